//! The alarms that are not over, and the messages about them. It reads no clock and no disk.
//!
//! It is stored whole, so an alarm and its notification are on disk together or not at all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::alarm::{Acknowledgement, Alarm, Cause, State, Telling};
use super::outbox::{Event, Message, Outbox};
use crate::lab::clock::{Moment, millis};
use crate::lab::history::{Entry, What};
use crate::lab::words;
use crate::limits::lab::{ACTION_WINDOW, EVENTS_MAX, RETURNED_ALARMS_MAX};
use crate::record::{Millis, random_hex, sha256_hex};

#[derive(Default, Serialize, Deserialize)]
pub struct Board {
    alarms: Vec<Alarm>,
    /// Until when each condition is muted, on the steady clock. A mute outlasts its alarm.
    mutes: BTreeMap<String, Millis>,
    /// When each condition's action ran within the last hour.
    actions: BTreeMap<String, Vec<Millis>>,
    /// Unattended work that has begun, with what to say if the box dies during it.
    underway: BTreeMap<String, String>,
    outbox: Outbox,
    #[serde(skip)]
    channels: Vec<String>,
    /// For the history.
    #[serde(skip)]
    pub(super) past: Vec<Entry>,
    /// Counts the changes that need saving.
    #[serde(skip)]
    pub(super) revision: u64,
}

impl Board {
    pub fn alarms(&self) -> &[Alarm] {
        &self.alarms
    }

    pub fn is_raised(&self, key: &str) -> bool {
        self.alarms.iter().any(|alarm| alarm.cause.key == key && alarm.ended.is_none())
    }

    pub fn muted_until(&self, alarm: &Alarm) -> Option<Millis> {
        self.mutes.get(&alarm.cause.key).copied()
    }

    /// Returns false if the alarm was raised already.
    pub fn raise(&mut self, cause: Cause, now: Moment) -> bool {
        if self.is_raised(&cause.key) {
            return false;
        }
        let earlier = self.alarms.extract_if(.., |alarm| alarm.cause.key == cause.key).next();
        let (id, count) =
            earlier.map_or_else(|| (random_hex::<6>(), 1), |it| (it.id, it.count + 1));
        self.alarms.push(Alarm {
            id,
            cause,
            since: now.wall,
            ended: None,
            acknowledged: None,
            count,
            // A late tap on the last notification must not acknowledge this one.
            token: Some(random_hex::<16>()),
            raised_at: now.steady,
            told_at: None,
            is_escalated: false,
            latest: None,
        });
        self.revision += 1;
        self.tick(now);
        true
    }

    /// For reminders. It is not stored.
    pub fn set_latest(&mut self, watch: &str, value: f64, unit: &str) {
        for alarm in self.alarms.iter_mut().filter(|it| it.cause.watch.as_deref() == Some(watch)) {
            alarm.latest = Some((value, words::quantity(value, unit)));
        }
    }

    /// For something that has happened and is over. It stays until someone has seen it. Further
    /// ones of its kind are counted, and told no more often than it would repeat.
    pub fn note(&mut self, cause: Cause, now: Moment) {
        let is_told = |alarm: &&mut Alarm| {
            alarm.cause.key == cause.key && alarm.tells_at().is_none_or(|at| at > now.steady)
        };
        if let Some(alarm) = self.alarms.iter_mut().find(is_told) {
            (alarm.since, alarm.ended) = (now.wall, Some(now.wall));
            (alarm.count, alarm.cause) = (alarm.count + 1, cause);
            let entry = Entry::of_alarm(alarm);
            return self.record(entry);
        }
        let key = cause.key.clone();
        self.raise(cause, now);
        self.end(&key, now);
    }

    /// `text` is the all-clear, for those who were told of the alarm.
    pub fn clear(&mut self, key: &str, text: &str, value: Option<f64>, now: Moment) {
        if let Some(alarm) = self.end(key, now).filter(|alarm| alarm.told_at.is_some()) {
            let message =
                Message { value, token: None, ..message(&alarm, Event::Cleared, text, now.wall) };
            self.send_to(message, self.audience(&alarm), now);
        }
    }

    fn end(&mut self, key: &str, now: Moment) -> Option<Alarm> {
        let alarm = self.alarms.iter_mut().find(|it| it.cause.key == key && it.ended.is_none())?;
        alarm.ended = Some(now.wall.max(alarm.since));
        let alarm = alarm.clone();
        self.record(Entry::of_alarm(&alarm));
        self.alarms.retain(|alarm| alarm.ended.is_none() || alarm.acknowledged.is_none());
        let mut returned = self.alarms.iter().enumerate().filter(|(_, it)| it.ended.is_some());
        if let Some((oldest, _)) = returned.nth_back(RETURNED_ALARMS_MAX) {
            self.alarms.remove(oldest);
        }
        Some(alarm)
    }

    /// Goes through the raised alarms. `verdict` gives each its present `Telling`, or the words
    /// with which it ends because nothing watches its condition any more.
    pub fn review(&mut self, now: Moment, verdict: impl Fn(&Cause) -> Result<Telling, String>) {
        let mut orphans = Vec::new();
        for Alarm { cause, .. } in self.alarms.iter_mut().filter(|alarm| alarm.ended.is_none()) {
            match verdict(cause) {
                Ok(telling) if telling == cause.telling => {}
                Ok(telling) => (cause.telling, self.revision) = (telling, self.revision + 1),
                Err(text) => orphans.push((cause.key.clone(), text)),
            }
        }
        orphans.iter().for_each(|(key, text)| self.clear(key, text, None, now));
    }

    /// The first acknowledgement stands. `None` if there is no such alarm.
    pub fn acknowledge(&mut self, id: &str, by: &str, now: Moment) -> Option<Alarm> {
        let at = self.alarms.iter().position(|alarm| alarm.id == id)?;
        let alarm = &mut self.alarms[at];
        if alarm.acknowledged.is_none() {
            alarm.acknowledged = Some(Acknowledgement { by: by.to_owned(), time: now.wall });
            (alarm.token, self.revision) = (None, self.revision + 1);
        }
        let alarm = alarm.clone();
        if alarm.ended.is_some() {
            self.alarms.remove(at);
            self.record(Entry::of_alarm(&alarm));
        }
        Some(alarm)
    }

    /// Whoever removes a watch has seen its alarms.
    pub fn acknowledge_watch(&mut self, watch: &str, by: &str, now: Moment) {
        let own = self.alarms.iter().filter(|alarm| alarm.cause.watch.as_deref() == Some(watch));
        for id in Vec::from_iter(own.map(|alarm| alarm.id.clone())) {
            self.acknowledge(&id, by, now);
        }
    }

    pub fn acknowledge_by_token(&mut self, token: &str, by: &str, now: Moment) -> Option<Alarm> {
        // Hashes are compared, so that the time taken tells nothing of the token.
        let hash = Some(sha256_hex(&[token]));
        let alarm =
            self.alarms.iter().find(|it| it.token.as_ref().map(|it| sha256_hex(&[it])) == hash);
        self.acknowledge(&alarm?.id.clone(), by, now)
    }

    /// Whether a button that went to `channel` may still be pressed.
    pub fn awaits_reply_from(&self, channel: &str) -> bool {
        let was_told = |alarm: &Alarm| self.audience(alarm).iter().any(|name| name == channel);
        self.alarms.iter().any(|alarm| alarm.token.is_some() && was_told(alarm))
    }

    /// A span of zero ends a mute.
    pub fn mute(&mut self, id: &str, span: Millis, by: &str, now: Moment) -> Option<Alarm> {
        let alarm = self.alarms.iter().find(|alarm| alarm.id == id)?.clone();
        self.mutes.insert(alarm.cause.key.clone(), now.steady + span);
        let text = match span {
            0 => format!("{by} ended the mute of: {}", alarm.cause.text),
            _ => format!("{by} muted for {}: {}", words::span(span), alarm.cause.text),
        };
        self.record(Entry {
            watch: alarm.cause.watch.clone(),
            ..Entry::new(What::Note, text, now.wall)
        });
        self.tick(now);
        Some(alarm)
    }

    pub fn next_due(&self) -> Option<Millis> {
        let due = self.alarms.iter().filter(|alarm| self.is_calling(alarm));
        let due = due.flat_map(|alarm| [alarm.tells_at(), alarm.escalates_at()]).flatten();
        due.chain(self.mutes.values().copied()).min()
    }

    fn is_calling(&self, alarm: &Alarm) -> bool {
        alarm.state() == State::Active && self.muted_until(alarm).is_none()
    }

    /// Announces, repeats and escalates what is due.
    pub fn tick(&mut self, now: Moment) {
        self.revision += self.mutes.extract_if(.., |_, until| *until <= now.steady).count() as u64;
        let is_due = |at: Option<Millis>| at.is_some_and(|at| at <= now.steady);
        let mut messages = Vec::new();
        for at in 0..self.alarms.len() {
            let alarm = &self.alarms[at];
            if !self.is_calling(alarm) {
                continue;
            }
            let (told, text) = (self.audience(alarm), &alarm.cause.text);
            let (tells, escalates) = (is_due(alarm.tells_at()), is_due(alarm.escalates_at()));
            let announcement = || message(alarm, Event::Raised, text, alarm.since);
            let reminder = || reminder(alarm, now);
            if tells {
                let message = if alarm.told_at.is_none() { announcement() } else { reminder() };
                messages.push((message, told.clone()));
            }
            if escalates {
                let (again, new): (Vec<_>, _) =
                    (self.named(&alarm.cause.telling.escalate_to).into_iter())
                        .partition(|channel| told.contains(channel));
                messages.push((announcement(), new));
                messages.extend((!tells).then(|| (reminder(), again)));
            }
            let alarm = &mut self.alarms[at];
            alarm.is_escalated |= escalates;
            alarm.told_at = if tells { Some(now.steady) } else { alarm.told_at };
        }
        for (message, channels) in messages {
            self.send_to(message, channels, now);
        }
    }

    fn audience(&self, alarm: &Alarm) -> Vec<String> {
        let telling = &alarm.cause.telling;
        let mut channels = self.named(&telling.notify);
        channels.extend(
            alarm.is_escalated.then(|| self.named(&telling.escalate_to)).into_iter().flatten(),
        );
        // A channel is not told of its own trouble.
        channels.retain(|channel| alarm.cause.key != channel_key(channel));
        channels.sort();
        channels.dedup();
        channels
    }

    /// If every channel that was named has gone, all are told rather than none.
    fn named(&self, names: &Option<Vec<String>>) -> Vec<String> {
        let mut channels = self.channels.clone();
        if let Some(names) =
            names.as_ref().filter(|it| it.is_empty() || it.iter().any(|it| channels.contains(it)))
        {
            channels.retain(|channel| names.contains(channel));
        }
        channels
    }

    /// A message that is about no alarm.
    pub fn send(&mut self, message: Message, to: &Option<Vec<String>>, now: Moment) {
        if !self.channels.is_empty() {
            self.send_to(message, self.named(to), now);
        }
    }

    fn send_to(&mut self, message: Message, channels: Vec<String>, now: Moment) {
        self.revision += 1;
        let mut losers = self.outbox.add(message, channels);
        losers.sort();
        losers.dedup();
        if !losers.is_empty() {
            let text = format!(
                "The outbox is full, so the oldest messages to {} were dropped.",
                losers.join(", ")
            );
            self.raise(Cause::of_box(OUTBOX_KEY, text), now);
        }
    }

    pub fn waiting_for(&self, channel: &str) -> impl Iterator<Item = &Message> {
        self.outbox.to(channel)
    }

    pub fn delivered(&mut self, id: &str, channel: &str, now: Moment) {
        self.outbox.retain(|message, to| message.id != id || to != channel);
        self.revision += 1;
        self.clear(
            &channel_key(channel),
            &format!("The channel {channel} delivers again."),
            None,
            now,
        );
        if self.channels.iter().all(|channel| self.outbox.to(channel).next().is_none()) {
            self.end(OUTBOX_KEY, now);
        }
    }

    pub fn set_channels(&mut self, channels: Vec<String>, now: Moment) {
        self.revision +=
            u64::from(self.outbox.retain(|_, to| channels.iter().any(|name| name == to)));
        self.channels = channels.clone();
        self.review(now, |cause| match cause.key.strip_prefix(&channel_key("")) {
            Some(name) if !channels.iter().any(|it| it == name) => {
                Err(format!("The channel {name} was removed."))
            }
            _ => Ok(cause.telling.clone()),
        });
    }

    /// Counts a run of a condition's action, unless it has had `cap` within the hour.
    pub fn admit_action(&mut self, key: &str, cap: u32, now: Moment) -> bool {
        self.actions.retain(|_, runs| {
            runs.retain(|at| at + millis(ACTION_WINDOW) > now.steady);
            !runs.is_empty()
        });
        let runs = self.actions.entry(key.to_owned()).or_default();
        let is_admitted = runs.len() < cap as usize;
        runs.extend(is_admitted.then_some(now.steady));
        self.revision += 1;
        is_admitted
    }

    /// `if_cut_short` becomes a note at the next start, unless [`Board::finish`] comes first.
    pub fn begin(&mut self, key: &str, if_cut_short: String) {
        self.underway.insert(key.to_owned(), if_cut_short);
        self.revision += 1;
    }

    pub fn finish(&mut self, key: &str) {
        self.revision += u64::from(self.underway.remove(key).is_some());
    }

    /// Returns their keys.
    pub fn note_what_was_cut_short(&mut self, now: Moment) -> Vec<String> {
        let underway = std::mem::take(&mut self.underway);
        for (key, text) in &underway {
            self.note(Cause::of_box(format!("cut short/{key}"), text.clone()), now);
        }
        underway.into_keys().collect()
    }

    pub fn record(&mut self, entry: Entry) {
        if self.past.len() < EVENTS_MAX {
            self.past.push(entry);
        }
        self.revision += 1;
    }
}

const OUTBOX_KEY: &str = "outbox";

/// The key of the alarm which says that a channel cannot deliver.
pub fn channel_key(channel: &str) -> String {
    format!("channel/{channel}")
}

fn message(alarm: &Alarm, event: Event, text: &str, time: Millis) -> Message {
    let Cause { watch, label, value, .. } = alarm.cause.clone();
    let (token, alarm) = (alarm.token.clone(), Some(alarm.id.clone()));
    Message { watch, label, value, alarm, token, ..Message::new(event, text, time) }
}

fn reminder(alarm: &Alarm, now: Moment) -> Message {
    let age = words::span((now.steady - alarm.raised_at).max(1000));
    let (mut text, mut value) =
        (format!("Not acknowledged after {age}: {}", alarm.cause.text), alarm.cause.value);
    if let Some((latest, quantity)) = &alarm.latest {
        (text, value) = (format!("{text} Its latest reading is {quantity}."), Some(*latest));
    }
    Message { value, ..message(alarm, Event::Repeat, &text, now.wall) }
}
