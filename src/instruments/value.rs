//! From an instrument's numbers and words to values, and back. It does no I/O.

use super::error::{Error, quoted};
use super::kernel_units;
use super::modbus::words::{from_words, to_words};
use crate::config::instruments::{Point, Source, VALUE, Writing, switch};
use crate::limits::instruments::WRITTEN_VALUE_MAX;

/// SCPI's stand-ins for infinity and for no number. Many instruments without SCPI use them too.
const OVERLOAD: f64 = 9.9e37;
const NOT_A_NUMBER: f64 = 9.91e37;

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Number(f64),
    Text(String),
}

/// A value as it goes to the instrument.
#[derive(Debug, PartialEq)]
pub enum Encoded {
    Text(String),
    Words(Vec<u16>),
    Level(bool),
}

pub fn unit(point: &Point) -> Option<&str> {
    point.unit.as_deref().or_else(|| match &point.source {
        Source::File(file) if (point.scale, point.offset) == (1.0, 0.0) => kernel_units::unit(file),
        _ => None,
    })
}

/// `12 V`
pub fn with_unit(point: &Point, value: f64) -> String {
    unit(point).map_or(value.to_string(), |unit| format!("{value} {unit}"))
}

/// `raw` × `scale` + `offset` as on paper: 3 tenths are 0.3, and not 0.30000000000000004.
pub fn scaled(raw: f64, scale: f64, offset: f64) -> f64 {
    if (scale, offset) == (1.0, 0.0) {
        return raw + 0.0;
    }
    rounded(raw * scale + offset, (raw * scale).abs().max(offset.abs()))
}

/// To the 14 digits that are sure, in a result of numbers as large as `size`.
fn rounded(number: f64, size: f64) -> f64 {
    let decimals = (13.0 - size.log10().floor()).clamp(0.0, 60.0) as usize;
    // Adding zero turns -0 into 0.
    format!("{number:.decimals$}").parse().unwrap_or(number) + 0.0
}

/// The value of what an instrument gave.
pub fn interpret(point: &Point, raw: Reading) -> Result<Reading, Error> {
    let value = match raw {
        Reading::Text(text) if point.is_text => return Ok(Reading::Text(text.trim().to_owned())),
        Reading::Text(text) => of_text(point, text.trim())?,
        Reading::Number(raw) => scaled(raw, point.scale, point.offset),
    };
    if !value.is_finite() {
        return Err(Error::NoValue(format!("it reports no number, but {value}")));
    }
    match check_limits(point, value) {
        // An output that somebody has set past its limits is reported as it is.
        Err(limit) if point.writing.is_none() => Err(Error::NoValue(format!(
            "the reading {} is out of range: it {limit}",
            with_unit(point, value)
        ))),
        _ => Ok(Reading::Number(value)),
    }
}

fn of_text(point: &Point, text: &str) -> Result<f64, Error> {
    let named = point.words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    if let Some(value) = named.map(|(_, value)| *value).or(switch(text)) {
        return Ok(value);
    }
    let Some((raw, rest)) = leading_number(text, point.has_decimal_comma) else {
        return Err(Error::NoValue(format!("the reply {} is not a number", quoted(text))));
    };
    // Any other unit could be a thousand times larger. With a `scale`, the instrument's unit is
    // expected to differ.
    let unit = point.unit.as_deref().filter(|_| (point.scale, point.offset) == (1.0, 0.0));
    let is_unit = unit.is_some_and(|unit| rest == unit || rest == unit.trim_start_matches('°'));
    if !rest.is_empty() && !is_unit {
        let hint =
            if rest.starts_with(',') { "`decimal_comma` or " } else { "the right `unit` or " };
        let cause =
            format!("the reply {} is not a number alone; set {hint}a `pattern`", quoted(text));
        return Err(Error::NoValue(cause));
    }
    match raw.abs() {
        NOT_A_NUMBER => Err(Error::NoValue(format!("it reports not a number (NaN): {text}"))),
        OVERLOAD.. => Err(Error::NoValue(format!("it reports an overload (infinity): {text}"))),
        _ => Ok(scaled(raw, point.scale, point.offset)),
    }
}

/// The number that `text` begins with, and what follows. Balances put spaces after the sign.
fn leading_number(text: &str, has_decimal_comma: bool) -> Option<(f64, &str)> {
    let unsigned = text.strip_prefix(['+', '-', '−']).unwrap_or(text).trim_start_matches(' ');
    let point = if has_decimal_comma { ',' } else { '.' };
    let mut rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == point);
    if let Some(power) = rest.strip_prefix(['e', 'E']) {
        let power = power.strip_prefix(['+', '-']).unwrap_or(power);
        if power.starts_with(|c: char| c.is_ascii_digit()) {
            rest = power.trim_start_matches(|c: char| c.is_ascii_digit());
        }
    }
    let size: f64 = unsigned[..unsigned.len() - rest.len()].replace(',', ".").parse().ok()?;
    Some((if text.starts_with(['-', '−']) { -size } else { size }, rest.trim_start()))
}

pub fn check_limits(point: &Point, value: f64) -> Result<(), String> {
    match (point.minimum, point.maximum) {
        (Some(least), _) if value < least => Err(format!("must be at least {least}, the minimum")),
        (_, Some(most)) if value > most => Err(format!("must be at most {most}, the maximum")),
        _ => Ok(()),
    }
}

/// Refuses a value that would reach the instrument as another. The error says what it must be.
pub fn encode(point: &Point, writing: &Writing, value: f64) -> Result<Encoded, String> {
    if !(-WRITTEN_VALUE_MAX..=WRITTEN_VALUE_MAX).contains(&value) {
        return Err(format!("must be between ±{WRITTEN_VALUE_MAX:e}"));
    }
    let Point { scale, offset, .. } = *point;
    let raw = match (scale, offset) == (1.0, 0.0) {
        true => value + 0.0,
        false => rounded((value - offset) / scale, value.abs().max(offset.abs()) / scale.abs()),
    };
    let text = |word: &str| Encoded::Text(writing.template.replace(VALUE, word));
    let (encoded, sent) = match &point.source {
        Source::Pin(_) if value == 0.0 || value == 1.0 => return Ok(Encoded::Level(value == 1.0)),
        Source::Pin(_) => return Err("must be 0 or 1".into()),
        Source::Register(register) => {
            let words = to_words(*register, raw).map_err(|ends| {
                let [a, b] = ends.map(|end| scaled(end, scale, offset));
                format!("must be from {} to {} to fit its type", a.min(b), a.max(b))
            })?;
            let sent = from_words(*register, &words);
            (Encoded::Words(words), sent)
        }
        _ if !point.words.is_empty() => {
            let word = point.words.iter().find(|(_, meaning)| *meaning == value);
            let all = point.words.iter().map(|(word, meaning)| format!("{meaning} ({word})"));
            let refusal = || format!("must be one of {}", Vec::from_iter(all).join(", "));
            return word.map(|(word, _)| text(word)).ok_or_else(refusal);
        }
        _ => {
            let word = writing.decimals.map_or(raw.to_string(), |count| format!("{raw:.count$}"));
            let mark = if point.has_decimal_comma { "," } else { "." };
            (text(&word.replace('.', mark)), word.parse().unwrap_or(f64::NAN))
        }
    };
    let nearest = scaled(sent, scale, offset);
    match (nearest - value).abs() <= value.abs().max(offset.abs()) * 1e-12 {
        true => Ok(encoded),
        false => Err(format!("cannot be sent exactly; the nearest that can is {nearest}")),
    }
}

/// Whether a reading confirms a write.
pub fn confirms(point: &Point, writing: &Writing, written: f64, read: f64) -> bool {
    // Firmware that speaks text mostly keeps its numbers in 32 bits.
    let precision = if matches!(point.source, Source::Register(_)) { 1e-12 } else { 2e-7 };
    (written - read).abs() <= writing.tolerance + written.abs().max(point.offset.abs()) * precision
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::config::instruments::Instrument;

    fn point(protocol: &str, keys: &str) -> Point {
        let text = format!("{{name: a, protocol: {protocol}, tcp: a, points: {{p: {{{keys}}}}}}}");
        Instrument::parse(&text, Path::new("/")).unwrap().points.remove(0)
    }

    fn text_point(keys: &str) -> Point {
        point("scpi", &format!("read: A?, write: '{{value}}', {keys}"))
    }

    fn register(keys: &str) -> Point {
        point("modbus", &format!("register: holding, address: 0, writable: true, {keys}"))
    }

    fn read(point: &Point, text: &str) -> Result<Reading, Error> {
        interpret(point, Reading::Text(text.into()))
    }

    fn sent(point: &Point, value: f64) -> Result<Encoded, String> {
        encode(point, point.writing.as_ref().unwrap(), value)
    }

    #[test]
    fn numbers_are_read_as_instruments_write_them() {
        for (keys, text, value) in [
            ("", "+1.23400000E+01", 12.34),
            ("", "-.5", -0.5),
            ("", "007.", 7.0),
            ("", "On", 1.0),
            ("unit: g", "-   12.345 g ", -12.345),
            ("unit: °C", "−80.5C", -80.5),
            ("unit: eV", "3eV", 3.0),
            ("decimal_comma: true", "21,5", 21.5),
            ("words: {OPEN: 2}", "open", 2.0),
            ("scale: 0.1", "3", 0.3),
            ("scale: 0.1, offset: -273.15", "2732", 0.05),
        ] {
            assert_eq!(read(&text_point(keys), text), Ok(Reading::Number(value)), "{text}");
        }
    }

    #[test]
    fn what_could_be_another_number_is_none() {
        for (keys, text, cause) in [
            ("", "+9.90000000E+37", "overload"),
            ("", "-9.9E37", "overload"),
            ("", "1e999", "overload"),
            ("", "9.91E37", "NaN"),
            ("", "nan", "not a number"),
            ("", "", "not a number"),
            ("", "--5", "not a number"),
            ("", "21.521.6", "not a number"),
            ("", "1,234", "decimal_comma"),
            ("", "12 34", "not a number alone"),
            ("", "1.5E", "not a number alone"),
            ("", "0x1F", "not a number alone"),
            ("unit: V", "12 mV", "not a number alone"),
            ("unit: V, scale: 0.001", "12 V", "not a number alone"),
            ("decimal_comma: true", "1.234", "not a number alone"),
        ] {
            let error = read(&text_point(keys), text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn limits_bound_what_a_sensor_is_believed_but_not_what_an_output_shows() {
        assert!(read(&point("scpi", "read: A?, maximum: 50"), "3276.7").is_err());
        assert_eq!(read(&text_point("maximum: 12"), "15"), Ok(Reading::Number(15.0)));
    }

    #[test]
    fn a_value_is_sent_exactly_or_not_at_all() {
        let text = |text: &str| Ok(Encoded::Text(text.into()));
        assert_eq!(sent(&text_point(""), 1e-7), text("0.0000001"));
        assert_eq!(sent(&text_point(""), -0.0), text("0"));
        assert_eq!(sent(&text_point("scale: 0.001"), 1.1), text("1100"));
        assert_eq!(sent(&text_point("decimals: 2, decimal_comma: true"), 5.0), text("5,00"));
        assert_eq!(sent(&text_point("words: {ON: 1}"), 1.0), text("ON"));
        let tenths = register("type: int16, scale: 0.1");
        assert_eq!(sent(&tenths, -80.0), Ok(Encoded::Words(vec![64736])));
        for (point, value, cause) in [
            (&tenths, 20.04, "the nearest that can is 20"),
            (&tenths, 3276.8, "from -3276.8 to 3276.7"),
            (&tenths, f64::NAN, "between"),
            (&register("type: uint16"), -1.0, "from 0 to 65535"),
            (&register("type: float32"), 16_777_217.0, "16777216"),
            (&text_point("decimals: 1"), 0.04, "the nearest that can is 0"),
            (&text_point("words: {ON: 1}"), 2.0, "1 (ON)"),
        ] {
            let error = sent(point, value).unwrap_err();
            assert!(error.contains(cause), "{value}: {error}");
        }
    }

    fn scaling() -> impl Strategy<Value = String> {
        let scales = select(&["1", "0.1", "0.001", "10", "-0.5", "0.0625", "0.0003052"][..]);
        (scales, select(&["0", "-273.15", "4"][..]))
            .prop_map(|(scale, offset)| format!("scale: {scale}, offset: {offset}"))
    }

    fn of_words(point: &Point, words: &[u16]) -> Result<Reading, Error> {
        interpret(point, Reading::Number(from_words(point.register(), words)))
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn registers_that_are_read_and_written_again_stay_the_same(
            words: [u16; 2],
            kind in select(&["int16", "uint16", "int32", "uint32, word_order: low_first"][..]),
            scaling in scaling(),
        ) {
            let point = register(&format!("type: {kind}, {scaling}"));
            let words = &words[..if kind.contains("32") { 2 } else { 1 }];
            let Ok(Reading::Number(value)) = of_words(&point, words) else { panic!("no value") };
            prop_assert_eq!(sent(&point, value), Ok(Encoded::Words(words.to_vec())));
        }

        #[test]
        fn a_value_that_is_taken_reads_back_as_itself(
            digits in -999_999..999_999,
            power in -6..4,
            kind in select(&["int16", "int32", "float32", "float32, word_order: low_first"][..]),
            scaling in scaling(),
        ) {
            let value: f64 = format!("{digits}e{power}").parse().unwrap();
            for point in [register(&format!("type: {kind}, {scaling}")), text_point(&scaling)] {
                let back = match sent(&point, value) {
                    Ok(Encoded::Words(words)) => of_words(&point, &words),
                    Ok(Encoded::Text(text)) => read(&point, &text),
                    _ => {
                        prop_assert!(matches!(point.source, Source::Register(_)), "text takes any");
                        continue;
                    }
                };
                let Ok(Reading::Number(back)) = back else { panic!("no value") };
                prop_assert!((back - value).abs() <= 1e-9 * value.abs().max(1.0), "{value} {back}");
                prop_assert!(confirms(&point, point.writing.as_ref().unwrap(), value, back));
            }
            prop_assert!(sent(&register("type: float32"), value).is_ok());
        }
    }
}
