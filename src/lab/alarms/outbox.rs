//! Messages that some channel has not taken yet, oldest first.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::lab::words::cut;
use crate::limits::lab::{MESSAGE_BYTES_MAX, OUTBOX_BYTES_MAX};
use crate::record::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Raised,
    Repeat,
    Cleared,
    Job,
    Question,
    Test,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// Stays the same when a delivery is tried again.
    pub id: String,
    pub event: Event,
    pub text: String,
    /// When it happened, however late it is delivered.
    pub time: Millis,
    pub watch: Option<String>,
    pub label: Option<String>,
    pub value: Option<f64>,
    pub alarm: Option<String>,
    /// Acknowledges the alarm, once.
    pub token: Option<String>,
}

impl Message {
    pub fn new(event: Event, text: &str, time: Millis) -> Self {
        let (id, text) = (crate::record::random_hex::<8>(), cut(text, MESSAGE_BYTES_MAX));
        Self {
            id,
            event,
            text,
            time,
            watch: None,
            label: None,
            value: None,
            alarm: None,
            token: None,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outbox {
    waiting: VecDeque<Waiting>,
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    message: Message,
    channels: Vec<String>,
}

impl Outbox {
    /// Returns the channels that lost a message to make room.
    pub fn add(&mut self, message: Message, mut channels: Vec<String>) -> Vec<String> {
        // A channel that is down gets no pile of reminders when it comes back.
        if message.event == Event::Repeat {
            channels
                .retain(|channel| !self.to(channel).any(|earlier| earlier.alarm == message.alarm));
        }
        if !channels.is_empty() {
            self.waiting.push_back(Waiting { message, channels });
        }
        let bytes = |it: &Waiting| 2 * size_of::<Waiting>() + it.message.text.len();
        let mut losers = Vec::new();
        while self.waiting.iter().map(bytes).sum::<usize>() > OUTBOX_BYTES_MAX {
            let mut earlier = self.waiting.iter().take(self.waiting.len() - 1);
            let least =
                earlier.position(|it| !matches!(it.message.event, Event::Raised | Event::Cleared));
            losers.extend(
                self.waiting.remove(least.unwrap_or(0)).into_iter().flat_map(|it| it.channels),
            );
        }
        losers
    }

    pub fn to<'a>(&'a self, channel: &str) -> impl Iterator<Item = &'a Message> {
        let is_for = move |it: &&Waiting| it.channels.iter().any(|name| name == channel);
        self.waiting.iter().filter(is_for).map(|it| &it.message)
    }

    /// Keeps a message for a channel only if `is_owed` says so. Says whether any went.
    pub fn retain(&mut self, is_owed: impl Fn(&Message, &str) -> bool) -> bool {
        let mut has_changed = false;
        self.waiting.retain_mut(|Waiting { message, channels }| {
            has_changed |=
                channels.extract_if(.., |channel| !is_owed(message, channel)).count() > 0;
            !channels.is_empty()
        });
        if self.waiting.is_empty() {
            self.waiting.shrink_to_fit();
        }
        has_changed
    }
}
