//! Values, times and definitions as people read them, in notifications and on approval cards.

use std::fmt::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::clock::millis;
use crate::config::lab::{Job, Rule, Schedule, Task, ToolCall, Watch};
use crate::record::Millis;

pub fn timestamp(time: Millis) -> Timestamp {
    let time = time.try_into().ok().and_then(|time| Timestamp::from_millisecond(time).ok());
    time.unwrap_or(Timestamp::MAX)
}

/// RFC 3339 in UTC, with milliseconds where there are any.
pub fn rfc3339(time: Millis) -> String {
    let digits = if time.is_multiple_of(1000) { 0 } else { 3 };
    format!("{:.digits$}", timestamp(time))
}

/// Such as `Tue 5 Jan 2027 08:00 GMT`.
pub fn time(time: Millis, zone: &TimeZone) -> String {
    timestamp(time).to_zoned_datetime(zone.clone()).strftime("%a %-d %b %Y %H:%M %Z").to_string()
}

/// Such as `1 h 30 min`.
pub fn span(span: Millis) -> String {
    let (mut left, mut words) = (span / 1000, Vec::new());
    for (unit, seconds) in [("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)] {
        if left >= seconds {
            words.push(format!("{} {unit}", left / seconds));
            left %= seconds;
        }
    }
    if words.is_empty() { format!("{span} ms") } else { words.join(" ") }
}

/// The shortest digits that give the same number back.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 | 1e-5..1e15 => value.to_string(),
        _ => format!("{value:e}"),
    }
}

pub fn quantity(value: f64, unit: &str) -> String {
    format!("{} {unit}", number(value)).trim_end().to_owned()
}

/// At most `bytes_max` of `text`, with a mark where it was cut.
pub fn cut(text: &str, bytes_max: usize) -> String {
    match text.len() > bytes_max {
        true => format!("{}…", &text[..text.floor_char_boundary(bytes_max - '…'.len_utf8())]),
        false => text.to_owned(),
    }
}

/// Such as `above -70 °C for 5 min`.
pub fn condition(rule: &Rule, unit: &str) -> String {
    let limit = format!("{} {}", rule.side.word(), quantity(rule.limit, unit));
    match rule.delay.is_zero() {
        true => limit,
        false => format!("{limit} for {}", span(millis(rule.delay))),
    }
}

pub fn call(call: &ToolCall) -> String {
    match &*call.arguments {
        "{}" => call.tool.clone(),
        arguments => format!("{} {arguments}", call.tool),
    }
}

pub fn watch(watch: &Watch) -> String {
    let mut words = match &watch.poll {
        Some(poll) => {
            let every = span(millis(poll.every));
            format!("Watch “{}” with {} every {every}.", watch.label, call(&poll.call))
        }
        None => format!("Watch “{}”, whose readings are pushed.", watch.label),
    };
    for rule in &watch.rules {
        let _ = write!(words, " Raise an alarm when it is {}", condition(rule, &watch.unit));
        if let Some(action) = &rule.action {
            let (call, cap) = (call(&action.call), action.max_per_hour);
            let _ = write!(words, ", and run {call}, at most {cap} times an hour");
        }
        words.push('.');
    }
    if let Some(keep) = watch.keep {
        let _ = write!(words, " Delete readings after {}.", span(millis(keep)));
    }
    words
}

pub fn schedule(job: &Job) -> String {
    let times = match &job.schedule {
        Schedule::Cron(cron) => cron.describe().trim_end_matches('.').to_owned(),
        Schedule::Every(every) => format!("Every {}", span(millis(*every))),
        Schedule::At(at) => format!("Once, on {}", time(*at, &job.zone)),
    };
    match job.until {
        Some(until) => format!("{times}, until {}", time(until, &job.zone)),
        None => times,
    }
}

pub fn job(job: &Job) -> String {
    match &job.task {
        Task::Tool(tool) => format!("{}: run {}.", schedule(job), call(tool)),
        Task::Prompt { text, .. } => format!("{}: ask the agent “{text}”", schedule(job)),
    }
}
