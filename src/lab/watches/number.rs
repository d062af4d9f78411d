//! The number in a tool's output. Where it could be more than one, that is an error, not a guess.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::config::lab::Pick;
use crate::lab::words::cut;
use crate::limits::lab::READING_MAGNITUDE_MAX;

const MINUS_SIGNS: [char; 6] = ['-', '−', '–', '‒', '‐', '－'];
const QUOTED_BYTES_MAX: usize = 80;

pub fn read(output: &str, pick: &Pick) -> Result<f64, String> {
    let output = without_colours(output.trim_start_matches('\u{feff}'));
    let value = match pick {
        Pick::Only => only_number(&output)?,
        Pick::Pointer(pointer) => at_pointer(&output, pointer)?,
        Pick::Pattern(pattern) => {
            let mut matches = pattern.captures_iter(&output);
            let found = matches.next().and_then(|found| found.get(found.len() - 1));
            let found = found.ok_or_else(|| format!("`pattern` is not in {}", quoted(&output)))?;
            if matches.next().is_some() {
                return Err(format!("`pattern` matches more than once in {}", quoted(&output)));
            }
            refuse_part(&output, found.range())?;
            only_number(found.as_str())?
        }
    };
    check(value)
}

fn check(value: f64) -> Result<f64, String> {
    match value.abs() <= READING_MAGNITUDE_MAX {
        true => Ok(value),
        false => {
            Err(format!("{value:e} is no measurement; instruments send such a number on overload"))
        }
    }
}

fn quoted(text: &str) -> String {
    format!("{:?}", cut(text.trim(), QUOTED_BYTES_MAX))
}

/// A terminal's colour codes hold digits.
fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\u{1b}[");
    let first = pieces.next().unwrap_or_default();
    let after_code =
        |piece| str::split_once(piece, |c: char| c.is_ascii_alphabetic()).map(|it| it.1);
    [first].into_iter().chain(pieces.filter_map(after_code)).collect()
}

/// `([\d.]+)` would read a freezer at -80 as 80.
fn refuse_part(output: &str, found: std::ops::Range<usize>) -> Result<(), String> {
    let (before, text, after) =
        (&output[..found.start], &output[found.clone()], &output[found.end..]);
    let is_digit = |c: char| c.is_ascii_digit();
    let loses_sign =
        before.strip_suffix(MINUS_SIGNS).is_some_and(|it| !it.ends_with(char::is_alphanumeric));
    let goes_on = after.strip_prefix(['.', 'e', 'E']).map(|it| it.trim_start_matches(['+', '-']));
    match text.starts_with(is_digit) && loses_sign
        || text.ends_with(is_digit) && goes_on.is_some_and(|it| it.starts_with(is_digit))
    {
        true => Err(format!(
            "`pattern` takes only {} from {}; allow for a sign, decimals and an exponent, as in \
             ([-+\\d.eE]+)",
            quoted(text),
            quoted(output)
        )),
        false => Ok(()),
    }
}

/// It keeps to the raw text, since serde_json's own floats can be off in the last bit.
fn at_pointer(output: &str, pointer: &str) -> Result<f64, String> {
    let mut json: &RawValue = serde_json::from_str(output)
        .map_err(|_| format!("`pointer` needs JSON, but the output is {}", quoted(output)))?;
    for step in pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")) {
        let member = || serde_json::from_str::<BTreeMap<String, _>>(json.get()).ok()?.remove(&step);
        let item =
            || serde_json::from_str::<Vec<_>>(json.get()).ok()?.into_iter().nth(step.parse().ok()?);
        json = member()
            .or_else(item)
            .ok_or_else(|| format!("there is no {pointer} in {}", quoted(output)))?;
    }
    match (json.get(), serde_json::from_str::<String>(json.get())) {
        (_, Ok(text)) => only_number(&text),
        (flag @ ("true" | "false"), _) => Ok(f64::from(flag == "true")),
        (other, _) => {
            other.parse().map_err(|_| format!("{} is not a number", cut(other, QUOTED_BYTES_MAX)))
        }
    }
}

fn only_number(text: &str) -> Result<f64, String> {
    let mut words = text.split(|c: char| !c.is_alphabetic());
    let faults = ["nan", "inf", "infinity", "err", "error", "fail", "failed", "fault", "timeout"];
    if words.any(|word| faults.iter().any(|fault| word.eq_ignore_ascii_case(fault))) {
        return Err(format!(
            "{} reports a fault; if it does not, choose the number with `pattern` or `pointer`",
            quoted(text)
        ));
    }
    let mut numbers = Numbers { text, at: 0 };
    match (numbers.next(), numbers.next()) {
        (Some(number), None) => number,
        (None, _) => Err(format!("there is no number in {}", quoted(text))),
        _ => Err(format!(
            "there are several numbers in {}; choose one with `pattern`, or `pointer` for JSON",
            quoted(text)
        )),
    }
}

struct Numbers<'a> {
    text: &'a str,
    at: usize,
}

impl Iterator for Numbers<'_> {
    type Item = Result<f64, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_digit = |c: char| c.is_ascii_digit();
        let is_in_name = |c: char| c.is_alphabetic() || c == '_';
        loop {
            let mut start = self.at + self.text[self.at..].find(is_digit)?;
            let rest = &self.text[start..];
            // The digits of CO2 and DS18B20 are part of a name.
            if self.text[..start].ends_with(is_in_name) {
                self.at =
                    start + rest.find(|c| !is_in_name(c) && !is_digit(c)).unwrap_or(rest.len());
                if self.text[self.at..]
                    .strip_prefix(['.', ','])
                    .is_some_and(|it| it.starts_with(is_digit))
                {
                    self.at = self.text.len();
                    return Some(Err(unclear(self.text, "has a number that is joined to a word")));
                }
                continue;
            }
            let digits = rest.find(|c| !is_digit(c) && c != '.' && c != ',').unwrap_or(rest.len());
            self.at = start + rest[..digits].trim_end_matches([',']).len();
            if self.text[..start]
                .strip_suffix('.')
                .is_some_and(|it| !it.ends_with(char::is_alphanumeric))
            {
                start -= 1;
            }
            let mantissa = self.text[start..self.at].trim_end_matches('.');
            let exponent = self.exponent();
            return Some(self.value(start, mantissa, &exponent));
        }
    }
}

impl Numbers<'_> {
    fn exponent(&mut self) -> String {
        let Some(rest) = self.text[self.at..].strip_prefix(['e', 'E']) else {
            return String::new();
        };
        let unsigned = rest.strip_prefix(MINUS_SIGNS).or(rest.strip_prefix('+')).unwrap_or(rest);
        let digits = unsigned.find(|c: char| !c.is_ascii_digit()).unwrap_or(unsigned.len());
        if digits == 0 {
            return String::new();
        }
        self.at = self.text.len() - unsigned.len() + digits;
        format!("e{}{}", if rest.starts_with(MINUS_SIGNS) { "-" } else { "" }, &unsigned[..digits])
    }

    fn value(&self, start: usize, mantissa: &str, exponent: &str) -> Result<f64, String> {
        let (before, after) = (&self.text[..start], &self.text[self.at..]);
        let unclear = |why| Err(unclear(self.text, why));
        if mantissa == "0" && after.starts_with(['x', 'X']) {
            return unclear("is hexadecimal");
        }
        let sign = match before.trim_end_matches(' ').strip_suffix(MINUS_SIGNS) {
            None => "",
            // Scales print the sign in a column of its own.
            Some(rest) if rest.trim().is_empty() || rest.trim_end().ends_with([':', '=', ',']) => {
                "-"
            }
            Some(rest) if before.ends_with(' ') || rest.ends_with(char::is_alphanumeric) => {
                return unclear("has a dash that may or may not be a minus sign");
            }
            Some(_) => "-",
        };
        let Some(plain) = without_grouping(mantissa, !exponent.is_empty()) else {
            return unclear("could be read in more than one way");
        };
        format!("{sign}{plain}{exponent}").parse().or_else(|_| unclear("is not a number"))
    }
}

fn unclear(text: &str, why: &str) -> String {
    format!(
        "{} {why}; choose the number with `pattern`, or have the tool print it as in -1234.5",
        quoted(text)
    )
}

/// With a decimal point, and no separators of thousands. `None` for `1,234`, which is a thousand
/// times more in London than in Berlin, and for what is no number at all, such as `1.2.3`.
fn without_grouping(digits: &str, has_exponent: bool) -> Option<String> {
    let Some(last) = digits.rfind(['.', ',']) else { return Some(digits.to_owned()) };
    let (whole, mark, fraction) = (&digits[..last], &digits[last..=last], &digits[last + 1..]);
    let is_grouped = |whole: &str, separator| {
        let mut groups = whole.split(separator);
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        groups
            .next()
            .is_some_and(|it| (1..=3).contains(&it.len()) && !it.starts_with('0') && is_digits(it))
            && groups.all(|group| group.len() == 3 && is_digits(group))
    };
    if !whole.contains(['.', ',']) {
        let is_ambiguous = mark == "," && !has_exponent && is_grouped(digits, ',');
        return (!is_ambiguous).then(|| format!("{whole}.{fraction}"));
    }
    let other = if mark == "." { ',' } else { '.' };
    is_grouped(whole, other).then(|| format!("{}.{fraction}", whole.replace(other, "")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex_lite::Regex;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn numbers_are_read_as_equipment_prints_them() {
        for (output, expected) in [
            ("+2.15E+01\r\n", 21.5),
            ("-1,250E-03", -0.00125),
            ("21,5 °C", 21.5),
            ("0,125", 0.125),
            ("−70.2 °C", -70.2),
            ("\u{feff}temp=-80.0'C", -80.0),
            ("CO2: 415 ppm", 415.0),
            ("DS18B20 reads -.5", -0.5),
            ("3.2 m3/h", 3.2),
            ("It is 21.", 21.0),
            ("1,234.5 hPa", 1234.5),
            ("1.234,5 hPa", 1234.5),
            ("1.234", 1.234),
            ("-   12.30 g", -12.3),
            ("ST,GS,-  0.52 kg", -0.52),
            ("\u{1b}[1;32m7.4\u{1b}[0m", 7.4),
            ("5eV", 5.0),
            (r#"{"temp": -79.5}"#, -79.5),
        ] {
            assert_eq!(read(output, &Pick::Only), Ok(expected), "{output}");
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        for (output, expected) in [
            ("", "no number"),
            ("E04", "no number"),
            ("21.5 C, 40 %", "several numbers"),
            ("12:30 21.5", "several numbers"),
            ("1 234.5", "several numbers"),
            ("1,234", "more than one way"),
            ("21.5,40.1", "more than one way"),
            ("100,200,300", "more than one way"),
            ("192.168.1.20", "more than one way"),
            ("T21.5", "joined to a word"),
            ("probe - 21.5", "minus sign"),
            ("probe-2", "minus sign"),
            ("0x1F", "hexadecimal"),
            ("Error 5", "reports a fault"),
            ("probe 1: NaN", "reports a fault"),
            ("+9.90000000E+37", "overload"),
            ("1e999", "overload"),
        ] {
            let refusal = read(output, &Pick::Only).expect_err(output);
            assert!(refusal.contains(expected), "{output}: {refusal}");
        }
    }

    #[test]
    fn a_pointer_or_a_pattern_chooses() {
        let pointer =
            |at: &str| read(r#"{"a": [1, "2,5 V", true, null]}"#, &Pick::Pointer(at.into()));
        assert_eq!(["/a/0", "/a/1", "/a/2"].map(pointer), [Ok(1.0), Ok(2.5), Ok(1.0)]);
        assert!(pointer("/a/3").is_err() && pointer("/b").is_err());
        let pattern = |it| read("ch-1 T=-80.5 H=40", &Pick::Pattern(Regex::new(it).unwrap()));
        assert_eq!([r"T=(\S+)", r"H=\d+", r"ch-(\d)"].map(pattern), [Ok(-80.5), Ok(40.0), Ok(1.0)]);
        for partial in [r"(\d+\.\d+)", r"T=(-?\d+)"] {
            assert!(pattern(partial).unwrap_err().contains("allow for a sign"));
        }
        assert!(pattern(r"=(\S+)").unwrap_err().contains("more than once"));
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_printed_number_is_read_back(value in -1e12..1e12f64, shift in 0..24) {
            let value = value / 10f64.powi(shift);
            for output in [format!("T = {value} K"), format!("{value:+E}\r\n")] {
                prop_assert_eq!(read(&output, &Pick::Only), Ok(value));
            }
        }

        #[test]
        fn no_output_panics(output in "[0-9.,eExT_ +−é\u{1b}\\[-]{0,12}") {
            let _ = read(&output, &Pick::Only);
        }
    }
}
