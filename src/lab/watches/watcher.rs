//! The task of one watch: it polls, stores the readings, and raises and clears alarms.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::sync::CancellationToken;

use super::monitor::{Finding, Monitor};
use super::readings::Readings;
use super::{Shared, action};
use crate::config::lab::{Poll, Rule, Side, Watch};
use crate::lab::alarms::{Alarms, Cause, Kind, Telling};
use crate::lab::clock::{Moment, millis};
use crate::lab::definitions::Defined;
use crate::lab::words;
use crate::limits::lab::{READING_AGE_MAX, RECALL_AGE_MAX, REPEAT_DEFAULT};
use crate::mutex::lock;
use crate::record::Millis;
use crate::series::Reading;

/// A poll's time is kept this coarsely, since its jitter would take more room than its value.
const POLL_TIME_STEP: Millis = 100;
const STORING_KEY: &str = "storing";

pub struct Watcher {
    pub defined: Defined<Watch>,
    shared: Arc<Shared>,
    live: Mutex<Live>,
    /// The monitor's next due time has moved.
    moved: Notify,
    /// Shared with the watcher that this one replaces, whose poll may be under way.
    polling: Arc<tokio::sync::Mutex<()>>,
    stop: CancellationToken,
}

struct Live {
    monitor: Monitor,
    latest: Option<Reading>,
    error: Option<String>,
}

pub struct Pushed {
    pub value: f64,
    pub time: Option<Millis>,
}

pub struct Status {
    pub latest: Option<Reading>,
    /// Stale wins, since the value is then not the present one.
    pub state: State,
    /// Whether an alarm for one of its limits is raised.
    pub is_past_limit: bool,
    /// Why the last poll failed, if it did.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    Alarm,
    Stale,
}

impl Watcher {
    pub(super) async fn new(
        defined: Defined<Watch>,
        earlier: Option<&Self>,
        shared: Arc<Shared>,
    ) -> Arc<Self> {
        let (watch, now) = (&defined.definition, shared.alarms.clock.now());
        let live = recall(watch, &shared, now).await.unwrap_or_else(|error| {
            tracing::error!(watch = watch.head.name, %error, "Could not read a watch's past");
            Live { monitor: Monitor::new(watch.clone(), None, now), latest: None, error: None }
        });
        Arc::new(Self {
            live: live.into(),
            moved: Notify::new(),
            polling: earlier.map(|it| it.polling.clone()).unwrap_or_default(),
            stop: shared.shutdown.draining.child_token(),
            defined,
            shared,
        })
    }

    pub fn watch(&self) -> &Watch {
        &self.defined.definition
    }

    fn live(&self) -> MutexGuard<'_, Live> {
        lock(&self.live)
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub fn status(&self) -> Status {
        let (live, board) = (self.live(), self.shared.alarms.board());
        let raised = board.alarms().iter().filter(|it| it.ended.is_none());
        let own = raised.filter(|it| it.cause.watch.as_deref() == Some(self.defined.name()));
        let is_stale = own.clone().any(|it| it.cause.kind == Kind::Stale);
        let is_past_limit = own.clone().any(|it| it.cause.kind != Kind::Stale);
        let state = match (is_stale, is_past_limit) {
            (true, _) => State::Stale,
            (false, true) => State::Alarm,
            (false, false) => State::Ok,
        };
        Status { latest: live.latest, state, is_past_limit, error: live.error.clone() }
    }

    pub(super) async fn run(self: Arc<Self>, stagger: Duration) {
        let polling = async {
            if let Some(poll) = &self.watch().poll {
                self.keep_polling(poll, stagger).await;
            }
        };
        tokio::join!(polling, self.stop.run_until_cancelled(self.keep_time()));
    }

    async fn keep_polling(&self, poll: &Poll, stagger: Duration) {
        let offset = Duration::from_millis(millis(stagger) % millis(poll.every));
        let mut ticks = interval_at(Instant::now() + offset, poll.every);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        while self.stop.run_until_cancelled(ticks.tick()).await.is_some() {
            let _alone = self.polling.lock().await;
            let read = self.shared.worker.read(self.defined.name(), poll).await;
            match read {
                _ if self.stop.is_cancelled() => return,
                Ok(value) => {
                    let now = self.shared.alarms.clock.now();
                    let reading =
                        Reading { time: now.wall / POLL_TIME_STEP * POLL_TIME_STEP, value };
                    self.judge(reading, now.steady);
                    let alarms = self.shared.alarms.clone();
                    let report = move |stored| note_storing(&alarms, &stored);
                    self.shared.series.record(self.defined.name(), reading, report);
                }
                Err(error) => {
                    if self.live().error.replace(error.clone()).is_none() {
                        tracing::warn!(watch = self.defined.name(), error, "A poll failed");
                    }
                }
            }
            self.shared.changes.announce("readings", Some(self.defined.name()));
        }
    }

    async fn keep_time(&self) {
        let clock = self.shared.alarms.clock;
        loop {
            let due = self.live().monitor.next_due();
            tokio::select! {
                () = self.moved.notified() => {}
                () = clock.sleep_until(due) => {
                    let findings = self.live().monitor.tick(clock.now().steady);
                    findings.into_iter().for_each(|finding| self.act_on(finding));
                }
            }
        }
    }

    /// Stores them all, and returns how many were recent enough to be judged.
    pub async fn push(&self, pushed: Vec<Pushed>) -> io::Result<usize> {
        let now = self.shared.alarms.clock.now();
        let (mut readings, mut judged) = (Vec::with_capacity(pushed.len()), 0);
        for Pushed { value, time } in pushed {
            let reading = Reading { time: time.unwrap_or(now.wall), value };
            readings.push(reading);
            // A sender whose clock is ahead is still telling of the present.
            let at = now.at_wall(reading.time.min(now.wall));
            let latest = self.live().latest.filter(|latest| latest.time <= now.wall);
            if latest.is_some_and(|latest| latest.time > at.wall) {
                continue;
            } else if now.wall - at.wall > millis(READING_AGE_MAX) {
                self.live().latest = Some(reading);
            } else {
                self.judge(Reading { time: at.wall, value }, at.steady);
                judged += 1;
            }
        }
        let Shared { series, alarms, changes, .. } = &*self.shared;
        let stored = series.append(self.defined.name(), readings).await;
        note_storing(alarms, &stored);
        changes.announce("readings", Some(self.defined.name()));
        alarms.settle().await;
        stored.map(|()| judged)
    }

    /// It comes before storing, so that no alarm waits for the disk.
    fn judge(&self, reading: Reading, at: Millis) {
        let findings = {
            let mut live = self.live();
            (live.latest, live.error) = (Some(reading), None);
            live.monitor.reading(reading.value, at)
        };
        let is_fresh = self
            .watch()
            .stale_after
            .is_none_or(|it| at + millis(it) > self.shared.alarms.clock.now().steady);
        if is_fresh {
            self.clear(&self.key(None), "has readings again", reading.value);
        }
        findings.into_iter().for_each(|finding| self.act_on(finding));
        self.shared.alarms.board().set_latest(
            self.defined.name(),
            reading.value,
            &self.watch().unit,
        );
        self.moved.notify_one();
    }

    fn act_on(&self, finding: Finding) {
        let Watch { label, unit, rules, .. } = self.watch();
        match finding {
            Finding::Broken { rule, value } => {
                let (condition, quantity) =
                    (words::condition(&rules[rule], unit), words::quantity(value, unit));
                if self.raise(
                    Some(&rules[rule]),
                    format!("{label} went {condition} (it read {quantity})."),
                    Some(value),
                ) {
                    action::start(&self.shared, &self.defined, rule, self.key(Some(&rules[rule])));
                }
            }
            Finding::Clear { rule, value } => {
                self.clear(&self.key(Some(&rules[rule])), "is back within its limit", value);
            }
            Finding::Stale => {
                let silence = words::span(self.watch().stale_after.map_or(0, millis));
                let why =
                    self.live().error.as_ref().map_or(".".into(), |error| format!(": {error}"));
                self.raise(None, format!("{label} has had no reading for {silence}{why}"), None);
            }
        }
    }

    /// Of a rule's alarm, or of the one for staleness.
    fn key(&self, rule: Option<&Rule>) -> String {
        match rule {
            Some(Rule { side, limit, delay, .. }) => {
                format!(
                    "watch/{}/{} {limit} for {}",
                    self.defined.name(),
                    side.word(),
                    millis(*delay)
                )
            }
            None => format!("watch/{}/stale", self.defined.name()),
        }
    }

    /// Who is told of the alarm with this key, if the watch has such an alarm.
    pub(super) fn telling(&self, key: &str) -> Option<Telling> {
        let Watch { rules, stale_after, notify, .. } = self.watch();
        let mut conditions = rules.iter().map(Some).chain(stale_after.map(|_| None));
        let rule = conditions.find(|rule| self.key(*rule) == key)?;
        // A silent probe may hide any of its alarms, so it escalates as the quickest of them does.
        let escalations =
            rule.map_or(&rules[..], std::slice::from_ref).iter().flat_map(|it| &it.escalation);
        let escalation = escalations.min_by_key(|it| it.after);
        Some(Telling {
            notify: notify.clone(),
            repeat: rule.map_or(Some(REPEAT_DEFAULT), |rule| rule.repeat).map(millis),
            escalate_after: escalation.map(|it| millis(it.after)),
            escalate_to: escalation.and_then(|it| it.notify.clone()),
        })
    }

    fn raise(&self, rule: Option<&Rule>, text: String, value: Option<f64>) -> bool {
        let (key, watch) = (self.key(rule), self.watch());
        let kind = match rule.map(|rule| rule.side) {
            Some(Side::Above) => Kind::Above,
            Some(Side::Below) => Kind::Below,
            None => Kind::Stale,
        };
        let (telling, label) = (self.telling(&key).unwrap_or_default(), Some(watch.label.clone()));
        let cause =
            Cause { key, kind, watch: Some(watch.head.name.clone()), label, text, value, telling };
        self.shared.alarms.change(|board, now| board.raise(cause, now))
    }

    fn clear(&self, key: &str, how: &str, value: f64) {
        self.shared.alarms.change(|board, now| {
            if board.is_raised(key) {
                let Watch { label, unit, .. } = self.watch();
                board.clear(
                    key,
                    &format!("{label} {how}: {}.", words::quantity(value, unit)),
                    Some(value),
                    now,
                );
            }
        });
    }

    pub fn readings(&self) -> Readings {
        Readings { series: self.shared.series.clone(), watch: self.defined.definition.clone() }
    }
}

fn note_storing(alarms: &Alarms, stored: &io::Result<()>) {
    match stored {
        Ok(()) => alarms.clear(STORING_KEY, "Readings are stored again."),
        Err(cause) => {
            let text =
                format!("Readings cannot be stored, though their alarms still work: {cause}");
            alarms.raise(Cause::of_box(STORING_KEY, text));
        }
    }
}

/// Picks up where the stored readings leave off, so that a restart puts off no alarm.
async fn recall(watch: &Arc<Watch>, shared: &Shared, now: Moment) -> io::Result<Live> {
    let (name, series) = (&watch.head.name, &shared.series);
    let latest = series.latest(name, now.wall + 1).await?;
    let mut monitor =
        Monitor::new(watch.clone(), latest.map(|it| now.at_wall(it.time).steady), now);
    let delay = watch.rules.iter().map(|rule| millis(rule.delay)).max().filter(|delay| *delay > 0);
    let recent = latest.filter(|latest| now.wall - latest.time <= millis(RECALL_AGE_MAX));
    if let Some((delay, recent)) = delay.zip(recent) {
        let mut export =
            series.export(name, recent.time.saturating_sub(delay)..now.wall + 1).await?;
        let mut reached = 0;
        while let Some(readings) = export.next().await? {
            for Reading { time, value } in readings {
                if time >= reached {
                    reached = time;
                    monitor.recall(value, now.at_wall(time).steady);
                }
            }
        }
    }
    Ok(Live { monitor, latest, error: None })
}
