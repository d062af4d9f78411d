//! Cells of CSV that a spreadsheet shows as text, and never computes.

const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A quoted cell. An apostrophe goes before what would be read as a formula, a number or a date.
pub fn text(text: &str) -> String {
    let is_numeric = |c: char| c.is_ascii_digit() || " .,:/%eE-".contains(c);
    let mut cell = String::from("\"");
    if text.contains(|c: char| c.is_ascii_digit()) && text.chars().all(is_numeric) {
        cell.push('\'');
    }
    // Where the list separator is `;`, Excel ignores these quotes and splits at each one.
    for part in text.split_inclusive([';', '\n', '\r']) {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(FORMULA_STARTS) && cell != "\"'" {
            cell.push('\'');
        }
        cell += &part.replace('"', "\"\"");
    }
    cell + "\""
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_change_is_marked() {
        for plain in ["", "e", "valvectl --port=3 -x", "/usr/bin/a; b", "Zoë\nO’Neil"] {
            assert_eq!(text(plain), format!("\"{plain}\""));
        }
        for marked in ["=1+1", "+1", "-1", "@A1", " \t=A1", "007", "1e5", "3-4"] {
            assert_eq!(text(marked), format!("\"'{marked}\""));
        }
        assert_eq!(text("a \"b\";=A1\n-2"), "\"a \"\"b\"\";'=A1\n'-2\"");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]
        #[test]
        fn nothing_is_lost_and_no_piece_is_a_formula(given in "[a1=+@;,\" \r\n-]{0,12}") {
            let cell = text(&given);
            let read = cell[1..cell.len() - 1].replace("\"\"", "\"");
            prop_assert_eq!(read.replace('\'', ""), given);
            for piece in read.split([';', '\r', '\n']) {
                prop_assert!(!piece.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS));
            }
        }
    }
}
