//! One alarm, and what it takes to raise one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::lab::clock::millis;
use crate::limits::lab::REPEAT_SLOW;
use crate::record::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Above,
    Below,
    Stale,
    Box,
}

/// ISA-18.2's states. An alarm that has both ended and been acknowledged is over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Active,
    Acknowledged,
    /// It ended before anyone saw it.
    Returned,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    /// Names the condition. There is at most one alarm for each.
    pub key: String,
    pub kind: Kind,
    pub watch: Option<String>,
    pub label: Option<String>,
    pub text: String,
    pub value: Option<f64>,
    pub telling: Telling,
}

/// Who is told, and how insistently.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Telling {
    /// None: every channel.
    pub notify: Option<Vec<String>>,
    pub repeat: Option<Millis>,
    pub escalate_after: Option<Millis>,
    pub escalate_to: Option<Vec<String>>,
}

impl Cause {
    /// One of the box's own.
    pub fn of_box(key: impl Into<String>, text: String) -> Self {
        let telling = Telling { repeat: Some(millis(REPEAT_SLOW)), ..Telling::default() };
        Self {
            key: key.into(),
            kind: Kind::Box,
            watch: None,
            label: None,
            text,
            value: None,
            telling,
        }
    }

    pub fn repeated(mut self, every: Duration) -> Self {
        self.telling.repeat = Some(millis(every));
        self
    }

    pub fn told_to(mut self, channels: Option<Vec<String>>) -> Self {
        self.telling.notify = channels;
        self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acknowledgement {
    pub by: String,
    pub time: Millis,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alarm {
    pub id: String,
    pub cause: Cause,
    pub since: Millis,
    pub ended: Option<Millis>,
    pub acknowledged: Option<Acknowledgement>,
    /// How often it was raised before anyone saw it.
    pub count: u32,
    pub(super) token: Option<String>,
    /// On the steady clock, as are the two below.
    pub(super) raised_at: Millis,
    /// None while a mute has kept it from being announced.
    pub(super) told_at: Option<Millis>,
    pub(super) is_escalated: bool,
    /// Its watch's latest value, and that with its unit.
    #[serde(skip)]
    pub(super) latest: Option<(f64, String)>,
}

impl Alarm {
    pub fn state(&self) -> State {
        match (&self.acknowledged, self.ended) {
            (Some(_), _) => State::Acknowledged,
            (None, Some(_)) => State::Returned,
            (None, None) => State::Active,
        }
    }

    pub(super) fn escalates_at(&self) -> Option<Millis> {
        Some(self.raised_at + self.cause.telling.escalate_after.filter(|_| !self.is_escalated)?)
    }

    /// When it is next announced or repeated.
    pub(super) fn tells_at(&self) -> Option<Millis> {
        self.told_at.map_or(Some(0), |told_at| Some(told_at + self.cause.telling.repeat?))
    }
}
