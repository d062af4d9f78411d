//! `watches`, `notify`, `heartbeat` and `jobs`. The routes take the same definitions as JSON.

mod channel;
mod job;
#[cfg(test)]
mod tests;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::syntax::fault::Fault;
use super::syntax::field::{Field, Reading, suggest};
use super::syntax::{duration, yaml};
use super::tool_name;
use crate::limits::lab::{CHANNELS_MAX, INTERVAL_MIN, JOBS_MAX, WATCHES_MAX};
pub use channel::{Channel, Heartbeat, HeartbeatTarget, Mail, Transport};
pub use job::{Job, Schedule, Task, parse_time};
pub use watch::{Pick, Poll, Rule, Side, Watch};

#[derive(Debug, Default)]
pub struct Lab {
    pub watches: Vec<Arc<Watch>>,
    pub channels: Vec<Arc<Channel>>,
    pub jobs: Vec<Arc<Job>>,
    pub heartbeat: Option<Heartbeat>,
}

/// What all kinds of definition have.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub name: String,
    /// The definition as JSON, with its scalars as they were typed.
    pub source: Box<str>,
}

/// A tool with its arguments. Their scalars are text until the tool's schema gives them a type.
#[derive(Clone, Debug)]
pub struct ToolCall {
    pub tool: String,
    pub arguments: Box<str>,
}

/// A watch, a job or a channel.
pub trait Definition: Sized {
    /// Its key in the YAML.
    const KEY: &str;
    const NOUN: &str;
    const COUNT_MAX: usize;

    fn head(&self) -> &Head;

    fn from_json(definition: &Value, zone: &TimeZone) -> Result<Self, String>;

    /// The channels that it names.
    fn channels(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The tools that it runs, each with whether that must be read-only.
    fn calls(&self) -> Vec<(&ToolCall, bool)> {
        Vec::new()
    }
}

impl Definition for Watch {
    const KEY: &str = "watches";
    const NOUN: &str = "watch";
    const COUNT_MAX: usize = WATCHES_MAX;

    fn head(&self) -> &Head {
        &self.head
    }

    fn from_json(definition: &Value, _: &TimeZone) -> Result<Self, String> {
        with_json(definition, watch::read)
    }

    fn channels(&self) -> Vec<&str> {
        let escalations = self.rules.iter().flat_map(|rule| &rule.escalation);
        let lists = escalations.map(|it| &it.notify).chain([&self.notify]);
        lists.flatten().flatten().map(String::as_str).collect()
    }

    fn calls(&self) -> Vec<(&ToolCall, bool)> {
        let actions = self.rules.iter().flat_map(|rule| &rule.action).map(|it| (&it.call, false));
        self.poll.iter().map(|poll| (&poll.call, true)).chain(actions).collect()
    }
}

impl Definition for Job {
    const KEY: &str = "jobs";
    const NOUN: &str = "job";
    const COUNT_MAX: usize = JOBS_MAX;

    fn head(&self) -> &Head {
        &self.head
    }

    fn from_json(definition: &Value, zone: &TimeZone) -> Result<Self, String> {
        with_json(definition, |field| job::read(field, zone))
    }

    fn channels(&self) -> Vec<&str> {
        self.notify.iter().flatten().map(String::as_str).collect()
    }

    fn calls(&self) -> Vec<(&ToolCall, bool)> {
        match &self.task {
            Task::Tool(call) => vec![(call, false)],
            Task::Prompt { .. } => Vec::new(),
        }
    }
}

impl Definition for Channel {
    const KEY: &str = "notify";
    const NOUN: &str = "channel";
    const COUNT_MAX: usize = CHANNELS_MAX;

    fn head(&self) -> &Head {
        &self.head
    }

    fn from_json(definition: &Value, _: &TimeZone) -> Result<Self, String> {
        with_json(definition, channel::read)
    }
}

/// The error names a channel of `definition` that is not among `known`.
pub fn check_channels(definition: &impl Definition, known: &[&str]) -> Result<(), String> {
    match definition.channels().into_iter().find(|name| !known.contains(name)) {
        Some(name) => Err(format!("names the unknown channel `{name}`; {}", suggest(name, known))),
        None => Ok(()),
    }
}

pub(super) fn read(root: &Field, zone: &TimeZone) -> Result<Lab, Fault> {
    let channels = list(root, &[], channel::read)?;
    Ok(Lab {
        watches: list(root, &channels, watch::read)?,
        jobs: list(root, &channels, |field| job::read(field, zone))?,
        heartbeat: channel::read_heartbeat(root.get("heartbeat"), &channels)?,
        channels,
    })
}

fn list<T: Definition>(
    root: &Field,
    channels: &[Arc<Channel>],
    read: impl Fn(Field) -> Result<T, Fault>,
) -> Result<Vec<Arc<T>>, Fault> {
    let channels: Vec<&str> = channels.iter().map(|channel| &*channel.head.name).collect();
    let mut all: Vec<Arc<T>> = Vec::new();
    for field in root.get(T::KEY).items()? {
        if all.len() == T::COUNT_MAX {
            return Err(field.fault(format!("is past the limit of {}", T::COUNT_MAX)));
        }
        let definition = read(field.clone())?;
        let name = &definition.head().name;
        if all.iter().any(|earlier| earlier.head().name.eq_ignore_ascii_case(name)) {
            return Err(field.get("name").fault(format!("repeats the name `{name}`")));
        }
        check_channels(&definition, &channels).map_err(|cause| field.fault(cause))?;
        all.push(definition.into());
    }
    Ok(all)
}

/// Reads JSON as the YAML is read, so both take the same keys and give the same errors.
fn with_json<T>(json: &Value, read: impl FnOnce(Field) -> Result<T, Fault>) -> Result<T, String> {
    fn node(json: &Value) -> yaml::Node {
        let value = match json {
            Value::Null => yaml::Value::Null,
            Value::String(text) => yaml::Value::Scalar(text.clone()),
            Value::Array(items) => yaml::Value::List(items.iter().map(node).collect()),
            Value::Object(members) => {
                yaml::Value::Map(members.iter().map(|(key, it)| (key.clone(), node(it))).collect())
            }
            scalar => yaml::Value::Scalar(scalar.to_string()),
        };
        yaml::Node { line: 0, value }
    }
    let reading = Reading {
        file: Path::new(""),
        variable: &|_| None,
        base: Path::new("/").to_owned().into(),
        warnings: Vec::new().into(),
    };
    let read = read(Field::root(&node(json), &reading));
    read.map_err(|fault| match fault.cause.strip_prefix("the file ") {
        Some(cause) => format!("the definition {cause}"),
        None => fault.cause,
    })
}

fn head(field: &Field) -> Result<Head, Fault> {
    Ok(Head { name: tool_name(&field.get("name"))?, source: field.json().to_string().into() })
}

/// The one of `keys` that is set, if any.
fn one_of<'a>(field: &Field<'a>, keys: &[&'static str]) -> Result<Option<&'static str>, Fault> {
    let is_given =
        |key: &&str| field.get(key).is_set() && !matches!(field.get(key).required(), Ok(""));
    let mut set = keys.iter().copied().filter(is_given);
    match (set.next(), set.next()) {
        (Some(first), Some(second)) => {
            Err(field.get(second).fault(format!("cannot go with `{first}`; choose one")))
        }
        (first, _) => Ok(first),
    }
}

/// Refuses `keys`, which are separated by spaces, where they would have no effect.
fn refuse(field: &Field, keys: &str, why: &str) -> Result<(), Fault> {
    match keys.split(' ').map(|key| field.get(key)).find(Field::is_set) {
        Some(given) => Err(given.fault(why)),
        None => Ok(()),
    }
}

/// Unlike other durations, these take no months: `for: 5M` must not silence an alarm till spring.
pub fn parse_span(text: &str) -> Result<Duration, String> {
    match text.contains('M') {
        true => Err(format!("cannot be `{text}`: minutes are `m`, and a month is `30d`")),
        false => duration::parse(text),
    }
}

fn interval(field: &Field) -> Result<Option<Duration>, Fault> {
    match field.parsed(parse_span)? {
        Some(interval) if interval < INTERVAL_MIN => Err(field.fault("must be at least 1s")),
        interval => Ok(interval),
    }
}

/// One line of text.
fn short_text(field: &Field, bytes_max: usize) -> Result<Option<String>, Fault> {
    field.parsed(|text| match text.trim() {
        text if text.len() > bytes_max => Err(format!("is longer than {bytes_max} bytes")),
        text if text.contains(char::is_control) => Err("must be one line of text".into()),
        text => Ok(text.to_owned()),
    })
}

/// A list, or one item alone. `None` if the key is absent.
fn names(field: &Field) -> Result<Option<Vec<String>>, Fault> {
    match field.required() {
        _ if !field.is_set() => Ok(None),
        Ok(name) => Ok(Some(vec![name.trim().to_owned()])),
        Err(_) => field.texts().map(Some),
    }
}

fn tool_call(field: &Field) -> Result<ToolCall, Fault> {
    let arguments = field.get("arguments").entries()?.into_iter();
    let arguments: Value = arguments.map(|(name, value)| (name, value.json())).collect();
    Ok(ToolCall { tool: tool_name(&field.get("tool"))?, arguments: arguments.to_string().into() })
}
