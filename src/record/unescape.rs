//! The inside of a JSON string, decoded in pieces.
//!
//! Browsers and servers that count in UTF-16 cut text between the halves of a surrogate pair,
//! which no JSON library reads back. Here halves are joined, and a lone one becomes U+FFFD.

#[derive(Default)]
pub struct Unescaper {
    high_half: Option<u16>,
}

pub fn unescape(escaped: &str) -> String {
    let (mut unescaper, mut text) = (Unescaper::default(), String::with_capacity(escaped.len()));
    unescaper.append(escaped, &mut text);
    unescaper.finish(&mut text);
    text
}

impl Unescaper {
    /// `escaped` is from JSON that has been checked. Returns the escape that its end cuts, if any.
    pub fn append<'a>(&mut self, mut escaped: &'a str, out: &mut String) -> &'a str {
        loop {
            let plain = memchr::memchr(b'\\', escaped.as_bytes()).unwrap_or(escaped.len());
            if plain > 0 {
                self.finish(out);
                out.push_str(&escaped[..plain]);
                escaped = &escaped[plain..];
            }
            let (unit, width) = match escaped.as_bytes().get(1) {
                None => return escaped,
                Some(b'u') if escaped.len() < 6 => return escaped,
                Some(b'u') => (u16::from_str_radix(&escaped[2..6], 16).unwrap_or(0xfffd), 6),
                Some(b'b') => (8, 2),
                Some(b't') => (9, 2),
                Some(b'n') => (10, 2),
                Some(b'f') => (12, 2),
                Some(b'r') => (13, 2),
                Some(&itself) => (itself.into(), 2),
            };
            self.push(unit, out);
            escaped = &escaped[width..];
        }
    }

    /// Stops waiting for the second half of a pair.
    pub fn finish(&mut self, out: &mut String) {
        out.extend(self.high_half.take().map(|_| char::REPLACEMENT_CHARACTER));
    }

    fn push(&mut self, unit: u16, out: &mut String) {
        let is_high = (0xd800..0xdc00).contains(&unit);
        let earlier = std::mem::replace(&mut self.high_half, is_high.then_some(unit));
        let units = earlier.into_iter().chain((!is_high).then_some(unit));
        out.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::record::{escaped_bytes, split_escaped};
    use crate::testing::{any_text, seeded, spelled};

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn any_spelling_cut_anywhere_gives_the_text(
            text in any_text(), style: u64, step in 1..14_usize,
        ) {
            let (mut unescaper, mut rest, mut out) = (Unescaper::default(), String::new(), String::new());
            for piece in spelled(&text, style).chars().collect::<Vec<_>>().chunks(step) {
                rest.extend(piece);
                rest = unescaper.append(&rest, &mut out).to_owned();
            }
            prop_assert_eq!((out, rest), (text, String::new()));
        }

        #[test]
        fn lone_halves_read_as_a_browser_shows_them(
            units in vec(prop_oneof![Just(0xd83c_u16), Just(0xdf21), any::<u16>()], 0..8),
        ) {
            let escaped: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            prop_assert_eq!(unescape(&escaped), String::from_utf16_lossy(&units));
        }

        #[test]
        fn a_split_fits_its_room_and_wastes_none(text in any_text(), room in 0..60_usize) {
            let (start, rest) = split_escaped(&text, room);
            prop_assert_eq!([start, rest].concat(), &*text);
            prop_assert!(serde_json::to_string(start).unwrap().len() - 2 <= room);
            prop_assert!(rest.is_empty() || escaped_bytes(&text[..text.ceil_char_boundary(start.len() + 1)]) > room);
        }
    }
}
