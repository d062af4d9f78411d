//! A job: a tool or a prompt, and its times.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Head, ToolCall, head, interval, names, one_of, refuse, tool_call};
use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::Field;
use crate::limits::lab::JOB_TOKENS_DEFAULT;
use crate::record::Millis;

#[derive(Debug)]
pub struct Job {
    pub head: Head,
    pub schedule: Schedule,
    /// The last time at which it may be due.
    pub until: Option<Millis>,
    pub zone: TimeZone,
    pub task: Task,
    /// Where its result goes. None: a prompt's to every channel, and a tool's to none.
    pub notify: Option<Vec<String>>,
}

#[derive(Debug)]
pub enum Schedule {
    Cron(Box<Cron>),
    Every(Duration),
    At(Millis),
}

#[derive(Debug)]
pub enum Task {
    Tool(ToolCall),
    Prompt { text: String, max_tokens: u64 },
}

pub(super) fn read(field: Field, zone: &TimeZone) -> Result<Job, Fault> {
    let field =
        field.with_keys("name cron every at until tool arguments prompt max_tokens notify")?;
    let time = |key| field.get(key).parsed(|text| parse_time(text, zone));
    let schedule = match one_of(&field, &["cron", "every", "at"])? {
        Some("cron") => field.get("cron").parsed(|text| cron(text, zone))?.map(Schedule::Cron),
        Some("every") => interval(&field.get("every"))?.map(Schedule::Every),
        Some(_) => {
            refuse(&field, "until", "cannot go with `at`")?;
            time("at")?.map(Schedule::At)
        }
        None => None,
    };
    let task = match one_of(&field, &["tool", "prompt"])? {
        Some("tool") => {
            refuse(&field, "max_tokens", "goes only with `prompt`")?;
            Task::Tool(tool_call(&field)?)
        }
        Some(_) => {
            refuse(&field, "arguments", "goes only with `tool`")?;
            let max_tokens = field.get("max_tokens").count()?.unwrap_or(JOB_TOKENS_DEFAULT);
            Task::Prompt { text: field.get("prompt").required()?.to_owned(), max_tokens }
        }
        None => return Err(field.fault("needs a `tool` or a `prompt`")),
    };
    Ok(Job {
        head: head(&field)?,
        schedule: schedule.ok_or_else(|| field.fault("needs `cron`, `every` or `at`"))?,
        until: time("until")?,
        zone: zone.clone(),
        notify: names(&field.get("notify"))?,
        task,
    })
}

fn cron(text: &str, zone: &TimeZone) -> Result<Box<Cron>, String> {
    // As in Vixie cron, `0 2,14 * * *` runs twice on the days when the clocks change, too.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser.parse(text.trim()).map_err(|cause| {
        format!("must be minute, hour, day, month and weekday, as in \"0 8 * * 1-5\": {cause}")
    })?;
    match cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(zone.clone()), true) {
        Ok(_) => Ok(cron.into()),
        Err(_) => Err(format!("names a time that never comes: {text}")),
    }
}

/// RFC 3339, or the same without an offset, which is then in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Millis, String> {
    let text = text.trim();
    let time = text.parse().or_else(|_| zone.to_timestamp(text.parse::<DateTime>()?));
    let time = time.ok().and_then(|time: Timestamp| time.as_millisecond().try_into().ok());
    time.ok_or_else(|| format!("must be a time such as 2027-01-05T08:00, not `{text:.64}`"))
}
