//! From bytes to lines, and from a line to a point's part of it. It does no I/O.

use crate::config::instruments::Line;
use crate::instruments::error::{Error, quoted};
use crate::limits::instruments::LINE_BYTES_MAX;

/// Frames that some balances put around a line.
const STX: char = '\x02';
const ETX: char = '\x03';

/// The whole lines in `bytes` that are not blank, and the start of the next. Instruments mix CR,
/// LF and both, so each ends a line.
pub fn split(bytes: &[u8], terminator: Option<u8>) -> (impl Iterator<Item = &[u8]>, &[u8]) {
    let ends = move |byte: &u8| matches!(byte, b'\r' | b'\n') || Some(*byte) == terminator;
    let (whole, rest) = bytes.split_at(bytes.iter().rposition(ends).map_or(0, |at| at + 1));
    (
        whole
            .split(ends)
            .filter(|line| line.len() > LINE_BYTES_MAX || !line.trim_ascii().is_empty()),
        rest,
    )
}

/// Refuses the bytes that a wrong speed or a bad cable makes.
pub fn decode(line: &[u8]) -> Result<String, Error> {
    if line.len() > LINE_BYTES_MAX {
        return Err(Error::TooLong(LINE_BYTES_MAX));
    }
    // Old instruments have ° and µ in Latin-1.
    let latin =
        |byte: &u8| (byte.is_ascii() || b"\xb0\xb5".contains(byte)).then_some(char::from(*byte));
    let text = String::from_utf8(line.to_vec()).ok().or_else(|| line.iter().map(latin).collect());
    let text = text.map(|text| text.trim_matches([STX, ETX, ' ', '\t']).to_owned());
    text.filter(|text| !text.contains(|c: char| c.is_control() && c != '\t')).ok_or_else(|| {
        let shown = quoted(&String::from_utf8_lossy(line));
        Error::Garbled(format!("{shown} is not text; check the speed, the parity and the cable"))
    })
}

/// The one line that answers `sent`, once it is there. An echo of `sent` is passed over.
pub fn reply(bytes: &[u8], terminator: Option<u8>, sent: &str) -> Result<Option<String>, Error> {
    let (lines, rest) = split(bytes, terminator);
    let mut lines = lines.filter(|line| line.trim_ascii() != sent.trim().as_bytes());
    match (lines.next().map(decode).transpose()?, lines.next()) {
        (None, _) if rest.len() > LINE_BYTES_MAX => Err(Error::TooLong(LINE_BYTES_MAX)),
        (Some(first), Some(second)) => Err(Error::Garbled(format!(
            "it has several lines, {} and {}",
            quoted(&first),
            quoted(&String::from_utf8_lossy(second))
        ))),
        (line, _) => Ok(line),
    }
}

/// `None` if the line is not of the point's pattern.
pub fn pick(point: &Line, line: &str) -> Option<Result<String, Error>> {
    let Some(pattern) = &point.pattern else { return Some(Ok(line.to_owned())) };
    let captures = pattern.captures(line)?;
    let (all, part) = (captures.get(0)?, captures.get(1)?);
    // `(\d+)` finds 80 in -80.5. A pattern that says what is beside its group is trusted.
    let (before, after) = (&line[..part.start()], &line[part.end()..]);
    let is_digit = |c: char| c.is_ascii_digit();
    let cuts_start = all.start() == part.start()
        && part.as_str().starts_with(|c| is_digit(c) || c == '.')
        && (before.ends_with(|c| is_digit(c) || c == '.') || before.trim_end().ends_with('-'));
    let goes_on = ["", ".", "e", "E", "e+", "E+", "e-", "E-"]
        .iter()
        .any(|joint| after.strip_prefix(joint).is_some_and(|rest| rest.starts_with(is_digit)));
    let cuts_end = all.end() == part.end() && part.as_str().ends_with(is_digit) && goes_on;
    Some(match cuts_start || cuts_end {
        true => Err(Error::NoValue(format!(
            "the pattern takes only a part of the number in {}",
            quoted(line)
        ))),
        false => Ok(part.as_str().to_owned()),
    })
}

/// Whether an entry of SCPI's error queue, such as `-113,"Undefined header"`, is an error.
pub fn is_error(entry: &str) -> Result<bool, Error> {
    match entry.split([',', ' ', ';', ':']).next().and_then(|code| code.parse::<i32>().ok()) {
        Some(code) => Ok(code != 0),
        None if entry.trim_matches('"').eq_ignore_ascii_case("no error") => Ok(false),
        None => Err(Error::Garbled(format!("{} is no entry of an error queue", quoted(entry)))),
    }
}

#[cfg(test)]
mod tests {
    use regex_lite::Regex;

    use super::*;

    #[test]
    fn a_reply_is_one_whole_line_of_text() {
        let reply = |bytes: &[u8]| reply(bytes, Some(b'>'), "T?");
        for bytes in [&b"21\n"[..], b"21\r", b"\n21\r\n", b"T?\r\n21>", b"\x0221\x03\r\n"] {
            assert_eq!(reply(bytes), Ok(Some("21".into())));
        }
        assert_eq!(reply(b"21\xb0C\n"), Ok(Some("21°C".into())));
        assert_eq!(reply(b"T?\n21.5"), Ok(None));
        for bytes in [&b"1\x005\n"[..], b"2\xff1\n", b"1\n2\n"] {
            assert!(matches!(reply(bytes), Err(Error::Garbled(_))));
        }
        assert_eq!(reply(&[b'1'; LINE_BYTES_MAX + 1]), Err(Error::TooLong(LINE_BYTES_MAX)));
    }

    #[test]
    fn a_pattern_never_takes_a_part_of_a_number() {
        let pick = |pattern: &str, line: &str| {
            let pattern = Some(Regex::new(pattern).unwrap());
            pick(&Line { query: None, pattern, ack: None, is_readable: true }, line).unwrap().ok()
        };
        assert_eq!(pick(r"T=(\S+)", "H=40 T=-80.5").unwrap(), "-80.5");
        assert_eq!(pick(r"CH1-([\d.]+)", "CH1-21.5").unwrap(), "21.5");
        assert_eq!(pick(r"^([^,]+)", "21.5,40").unwrap(), "21.5");
        for (pattern, line) in [
            (r"([\d.]+)", "T=-80.5"),
            (r"([\d.]+) g", "-   12.3 g"),
            (r"T=(\d+)", "T=21.5"),
            (r"V=([\d.]+)", "V=1.5E-03"),
            (r"(\d+) g", "12.345 g"),
        ] {
            assert_eq!(pick(pattern, line), None, "{pattern}");
        }
    }
}
