//! Fisk's durations: Go's (`90s`, `1h30m`, `1.5h`), and days, weeks, months and years.

use std::time::Duration;

use crate::limits::config::DURATION_SECONDS_MAX;

pub fn parse(text: &str) -> Result<Duration, String> {
    let malformed = || format!("must be a duration such as 90s, 5m or 1h30m, not `{text}`");
    let numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut rest = text.trim();
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut seconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c)).ok_or_else(malformed)?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let number: f64 = number.parse().map_err(|_| malformed())?;
        seconds += number * unit_seconds(unit.trim()).ok_or_else(malformed)?;
        rest = tail;
        if seconds > DURATION_SECONDS_MAX {
            return Err(format!("is more than 100 years: {text}"));
        } else if rest.is_empty() {
            return Ok(Duration::from_secs_f64(seconds));
        }
    }
}

fn unit_seconds(unit: &str) -> Option<f64> {
    const DAY: f64 = 86_400.0;
    Some(match unit {
        "ns" => 1e-9,
        "us" | "µs" => 1e-6,
        "ms" => 1e-3,
        "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        "d" => DAY,
        "w" => 7.0 * DAY,
        "M" => 30.0 * DAY,
        "y" => 365.0 * DAY,
        _ => return None,
    })
}
