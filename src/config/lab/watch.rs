//! A watch: where its readings come from, and when they are an alarm.

use std::time::Duration;

use regex_lite::Regex;
use serde_json::json;

use super::{
    Head, ToolCall, head, interval, names, one_of, parse_span, refuse, short_text, tool_call,
};
use crate::config::is_tool_name;
use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::Field;
use crate::limits::lab::{
    ACTIONS_PER_HOUR_DEFAULT, ACTIONS_PER_HOUR_MAX, INTERVAL_MIN, LABEL_BYTES_MAX, REPEAT_DEFAULT,
    RULES_PER_WATCH_MAX, UNIT_BYTES_MAX,
};

#[derive(Debug)]
pub struct Watch {
    pub head: Head,
    pub label: String,
    pub unit: String,
    /// None: its readings are pushed.
    pub poll: Option<Poll>,
    pub stale_after: Option<Duration>,
    /// None: for ever.
    pub keep: Option<Duration>,
    /// None: every channel.
    pub notify: Option<Vec<String>>,
    pub rules: Vec<Rule>,
}

#[derive(Debug)]
pub struct Poll {
    pub call: ToolCall,
    pub every: Duration,
    pub pick: Pick,
}

/// Where the number is in a tool's output.
#[derive(Debug)]
pub enum Pick {
    Only,
    Pointer(String),
    Pattern(Regex),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Above,
    Below,
}

#[derive(Debug)]
pub struct Rule {
    pub side: Side,
    pub limit: f64,
    /// Between this and the limit lies the deadband.
    pub clear: f64,
    pub delay: Duration,
    pub clear_delay: Duration,
    pub repeat: Option<Duration>,
    pub escalation: Option<Escalation>,
    pub action: Option<Action>,
}

#[derive(Debug)]
pub struct Escalation {
    pub after: Duration,
    /// None: every channel.
    pub notify: Option<Vec<String>>,
}

#[derive(Debug)]
pub struct Action {
    pub call: ToolCall,
    pub max_per_hour: u32,
}

impl Side {
    pub fn word(self) -> &'static str {
        match self {
            Self::Above => "above",
            Self::Below => "below",
        }
    }

    pub fn is_past(self, value: f64, limit: f64) -> bool {
        match self {
            Self::Above => value > limit,
            Self::Below => value < limit,
        }
    }
}

pub(super) fn read(field: Field) -> Result<Watch, Fault> {
    let field = field.with_keys(
        "name label tool arguments point every pointer pattern unit stale_after keep notify alarms",
    )?;
    let (head, poll) = (head(&field)?, poll(&field)?);
    let every = poll.as_ref().map(|poll| poll.every);
    let stale_after = interval(&field.get("stale_after"))?;
    if stale_after.is_some() && stale_after <= every {
        return Err(field.get("stale_after").fault("must be longer than `every`"));
    }
    let label = short_text(&field.get("label"), LABEL_BYTES_MAX)?.filter(|it| !it.is_empty());
    Ok(Watch {
        label: label.unwrap_or_else(|| head.name.clone()),
        unit: short_text(&field.get("unit"), UNIT_BYTES_MAX)?.unwrap_or_default(),
        stale_after: stale_after.or(every.map(|every| 3 * every)),
        keep: field.get("keep").parsed(parse_keep)?,
        notify: names(&field.get("notify"))?,
        rules: rules(&field.get("alarms"))?,
        head,
        poll,
    })
}

/// Whoever writes `keep: 6m` means months, and would lose the readings.
fn parse_keep(text: &str) -> Result<Duration, String> {
    match crate::config::syntax::duration::parse(text)? {
        keep if keep.as_secs() < 3600 => {
            Err(format!("must be at least 1h, not `{text}`; months are `M`"))
        }
        keep => Ok(keep),
    }
}

fn poll(field: &Field) -> Result<Option<Poll>, Fault> {
    let (call, pick) = match one_of(field, &["tool", "point"])? {
        Some("tool") => (tool_call(field)?, pick(field)?),
        Some(_) => {
            refuse(field, "arguments pointer pattern", "cannot go with `point`")?;
            point(&field.get("point"))?
        }
        None => {
            let why = "needs a `tool` or a `point`; without one, readings are pushed";
            return refuse(field, "every arguments pointer pattern", why).map(|()| None);
        }
    };
    let every = interval(&field.get("every"))?;
    let every = every.ok_or_else(|| field.get("every").fault("needs a value, such as 10s"))?;
    Ok(Some(Poll { call, every, pick }))
}

fn point(field: &Field) -> Result<(ToolCall, Pick), Fault> {
    let parts = field.required()?.split_once('.');
    let (instrument, point) = parts
        .filter(|(instrument, point)| is_tool_name(instrument) && is_tool_name(point))
        .ok_or_else(|| {
            field.fault("must be an instrument and its point, as in chiller.temperature")
        })?;
    let arguments = json!({ "point": point }).to_string().into();
    let call = ToolCall { tool: format!("{instrument}_read"), arguments };
    Ok((call, Pick::Pointer(format!("/{point}/value"))))
}

fn pick(field: &Field) -> Result<Pick, Fault> {
    match one_of(field, &["pointer", "pattern"])?.map(|key| (key, field.get(key))) {
        None => Ok(Pick::Only),
        Some(("pointer", pointer)) => match pointer.required()? {
            text if text.starts_with('/') => Ok(Pick::Pointer(text.to_owned())),
            text => Err(pointer.fault(format!("must begin with `/`, as in /{text}"))),
        },
        Some((_, pattern)) => match pattern.regex()? {
            regex if regex.captures_len() <= 2 => Ok(Pick::Pattern(regex)),
            _ => {
                Err(pattern.fault("must have one group, around the number; write others as (?:…)"))
            }
        },
    }
}

fn rules(field: &Field) -> Result<Vec<Rule>, Fault> {
    let mut rules: Vec<Rule> = Vec::new();
    for item in field.items()? {
        let rule = rule(item.clone())?;
        let identity = |rule: &Rule| (rule.side, rule.limit, rule.delay);
        if rules.len() == RULES_PER_WATCH_MAX {
            return Err(
                item.fault(format!("is past the limit of {RULES_PER_WATCH_MAX} for a watch"))
            );
        } else if rules.iter().any(|earlier| identity(earlier) == identity(&rule)) {
            return Err(item.fault("has the same limit and `for` as an earlier one"));
        }
        rules.push(rule);
    }
    rules.shrink_to_fit();
    Ok(rules)
}

fn rule(field: Field) -> Result<Rule, Fault> {
    let field = field.with_keys("above below for clear clear_for repeat escalate run")?;
    if field.get("above").is_set() && field.get("below").is_set() {
        return Err(field.fault("has both `above` and `below`; give each an alarm of its own"));
    }
    let side = if field.get("above").is_set() { Side::Above } else { Side::Below };
    let limit = number(&field.get(side.word()))?;
    let limit = limit.ok_or_else(|| field.fault("needs `above` or `below`"))?;
    let clear = number(&field.get("clear"))?.unwrap_or(limit);
    if side.is_past(clear, limit) {
        let cause =
            format!("cannot be {} the limit of {limit}: it is where the alarm ends", side.word());
        return Err(field.get("clear").fault(cause));
    }
    let repeat = field.get("repeat").parsed(parse_span)?.unwrap_or(REPEAT_DEFAULT);
    if !repeat.is_zero() && repeat < INTERVAL_MIN {
        return Err(field.get("repeat").fault("must be at least 1s, or 0 for no repeats"));
    }
    Ok(Rule {
        delay: field.get("for").parsed(parse_span)?.unwrap_or_default(),
        clear_delay: field.get("clear_for").parsed(parse_span)?.unwrap_or_default(),
        repeat: Some(repeat).filter(|repeat| !repeat.is_zero()),
        escalation: Some(field.get("escalate"))
            .filter(Field::is_set)
            .map(escalation)
            .transpose()?,
        action: Some(field.get("run")).filter(Field::is_set).map(action).transpose()?,
        side,
        limit,
        clear,
    })
}

fn number(field: &Field) -> Result<Option<f64>, Fault> {
    field.parsed(|text| {
        let number = text.trim().replace(['−', '–'], "-").parse::<f64>().ok();
        let number = number.filter(|number| number.is_finite());
        number.ok_or_else(|| format!("must be a number such as -70.5, with no unit, not `{text}`"))
    })
}

fn escalation(field: Field) -> Result<Escalation, Fault> {
    let field = field.with_keys("after notify")?;
    let after = interval(&field.get("after"))?;
    Ok(Escalation {
        after: after.ok_or_else(|| field.get("after").fault("needs a value, such as 15m"))?,
        notify: names(&field.get("notify"))?,
    })
}

fn action(field: Field) -> Result<Action, Fault> {
    let field = field.with_keys("tool arguments max_per_hour")?;
    let cap = field.get("max_per_hour").parsed(|text| {
        let cap = text.parse().ok().filter(|cap| (1..=ACTIONS_PER_HOUR_MAX).contains(cap));
        cap.ok_or_else(|| format!("must be from 1 to {ACTIONS_PER_HOUR_MAX}, not `{text}`"))
    })?;
    Ok(Action { call: tool_call(&field)?, max_per_hour: cap.unwrap_or(ACTIONS_PER_HOUR_DEFAULT) })
}
