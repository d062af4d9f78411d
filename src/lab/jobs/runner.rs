//! The task of one job: it waits for each due time, claims it and runs the job.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::schedule::{Due, Last, LastState, Progress};
use crate::config::lab::{Job, Task};
use crate::lab::alarms::{Cause, Event, Message};
use crate::lab::clock::millis;
use crate::lab::definitions::{Defined, LabError};
use crate::lab::words;
use crate::lab::worker::Outcome;
use crate::limits::lab::{
    CLOCK_BEHIND_ALARM, JOB_LOOK_INTERVAL, JOB_SLOT_WAIT_MAX, TIME_SERVER_WAIT_MAX,
};
use crate::mutex::lock;
use crate::record::{Millis, now};
use crate::store::on_disk;

/// The key prefix of the alarm which says that a job cannot run at its times.
pub const HELD: &str = "held/";

pub struct Runner {
    pub defined: Defined<Job>,
    shared: Arc<Shared>,
    /// As it was last stored.
    progress: Mutex<Progress>,
    /// A pause that the store has not taken yet.
    is_held: AtomicBool,
    /// Locked during a run. It is shared with the runner that this one replaces.
    running: Arc<tokio::sync::Mutex<()>>,
    started: Instant,
    stop: CancellationToken,
}

impl Runner {
    pub(super) fn new(
        defined: Defined<Job>,
        earlier: Option<&Self>,
        shared: Arc<Shared>,
    ) -> Arc<Self> {
        let progress = Progress::of(&defined.definition, earlier.map(Self::progress), now());
        Arc::new(Self {
            progress: progress.into(),
            is_held: earlier.is_some_and(|it| it.is_held.load(Relaxed)).into(),
            running: earlier.map(|it| it.running.clone()).unwrap_or_default(),
            started: earlier.map_or_else(Instant::now, |it| it.started),
            stop: shared.shutdown.draining.child_token(),
            defined,
            shared,
        })
    }

    pub fn job(&self) -> &Job {
        &self.defined.definition
    }

    fn key(&self) -> String {
        format!("jobs/{}", self.defined.name())
    }

    fn cached(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    pub fn progress(&self) -> Progress {
        let mut progress = self.cached().clone();
        progress.is_paused |= self.is_held.load(Relaxed);
        progress
    }

    async fn update<T: Default>(&self, change: impl Fn(&mut Progress) -> T) -> io::Result<T> {
        let (is_held, time) = (self.is_held.load(Relaxed), now());
        let update = |stored: &mut Option<Progress>| {
            // What the store holds is then the successor's schedule, which this must not put back.
            let is_replaced =
                self.stop.is_cancelled() && !self.shared.shutdown.draining.is_cancelled();
            if !is_replaced {
                *stored = Some(Progress::of(self.job(), stored.take(), time));
            }
            let progress = stored.as_mut()?;
            progress.is_paused |= is_held;
            Some((change(progress), progress.clone()))
        };
        let Some((outcome, progress)) = self.shared.store.update(&self.key(), update).await? else {
            return Ok(T::default());
        };
        if is_held {
            self.is_held.store(false, Relaxed);
        }
        if std::mem::replace(&mut *self.cached(), progress.clone()) != progress {
            self.shared.changes.announce("jobs", None);
        }
        Ok(outcome)
    }

    /// Takes in what another box has stored.
    pub async fn refresh(&self) -> io::Result<()> {
        self.update(|_| ()).await
    }

    pub(super) async fn start(self: Arc<Self>, cut_short: &[String]) {
        let was_cut_short = cut_short.contains(&self.key());
        let is_loaded = self.load(was_cut_short).await.is_ok();
        tokio::spawn(self.keep_time(is_loaded, was_cut_short));
    }

    async fn load(&self, was_cut_short: bool) -> io::Result<()> {
        let loaded = self.update(|progress| {
            if let Some(last) =
                progress.last.as_mut().filter(|it| was_cut_short && it.state == LastState::Running)
            {
                last.state = LastState::Interrupted;
            }
        });
        loaded.await
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) async fn forget(&self) {
        if let Err(error) =
            self.shared.store.update(&self.key(), |it: &mut Option<Progress>| *it = None).await
        {
            tracing::warn!(job = self.defined.name(), %error, "Could not remove a job's record");
        }
    }

    pub(super) fn hold(&self) {
        self.is_held.store(true, Relaxed);
        self.shared.changes.announce("jobs", None);
    }

    /// If the store fails, the job is paused all the same, and its task goes on trying.
    pub async fn pause(&self) -> io::Result<()> {
        self.hold();
        self.refresh().await
    }

    pub async fn resume(&self) -> io::Result<()> {
        self.update(|progress| progress.resume(now())).await
    }

    /// Whatever its times are, and even if it is paused.
    pub fn run_now(self: &Arc<Self>) -> Result<(), LabError> {
        let busy = |_| LabError::Conflict(format!("the job {} is running", self.defined.name()));
        let (alone, runner, time) =
            (self.running.clone().try_lock_owned().map_err(busy)?, self.clone(), now());
        self.shared.shutdown.tasks.spawn(async move {
            runner.begin().await;
            runner.record(Last { time, state: LastState::Running }).await;
            runner.run(time, alone, true).await;
        });
        Ok(())
    }

    async fn keep_time(self: Arc<Self>, mut is_loaded: bool, was_cut_short: bool) {
        let (name, alarms) = (self.defined.name(), &self.shared.alarms);
        let held = format!("{HELD}{name}");
        self.stop.run_until_cancelled(wait_for_time_server(alarms.clock.uptime())).await;
        while !self.stop.is_cancelled() {
            let looked = match is_loaded {
                true => Box::pin(self.look()).await,
                false => Box::pin(self.load(was_cut_short)).await,
            };
            let (progress, now) = (self.progress(), now());
            is_loaded |= looked.is_ok();
            let behind = progress.handled.saturating_sub(now);
            match &looked {
                Err(cause) => alarms.raise(Cause::of_box(&held, format!("The job {name} cannot run, as its times cannot be stored: {cause}"))),
                Ok(()) if behind > millis(CLOCK_BEHIND_ALARM) => alarms.raise(Cause::of_box(&held, format!(
                    "The job {name} waits, as the clock is {} behind its last due time. If the clock is right now, resume the job.",
                    words::span(behind / 60_000 * 60_000)
                ))),
                Ok(()) => alarms.clear(&held, &format!("The job {name} keeps its times again.")),
            }
            let next = progress
                .upcoming(self.job(), 0)
                .next()
                .filter(|_| looked.is_ok() && !progress.is_paused);
            let wait = next
                .map_or(JOB_LOOK_INTERVAL, |next| Duration::from_millis(next.saturating_sub(now)));
            self.stop.run_until_cancelled(sleep(wait.min(JOB_LOOK_INTERVAL))).await;
        }
    }

    async fn look(self: &Arc<Self>) -> io::Result<()> {
        let (progress, job) = (self.progress(), self.job());
        let due = progress.upcoming(job, 0).next().filter(|next| *next <= now());
        let is_due = due.is_some();
        if self.is_held.load(Relaxed) || is_due && progress.is_paused {
            return self.refresh().await;
        } else if !is_due {
            return Ok(());
        }
        if let Some(restored) = self.shared.restored.filter(|it| due <= Some(*it) && *it <= now()) {
            if let Some(skipped) = self.update(|it| it.skip_until(job, restored)).await? {
                let (name, runs) = (self.defined.name(), self.describe(skipped));
                let why = "that is between the backup and its restore, so it may have run then";
                self.report("missed", format!("The job {name} leaves out {runs}: {why}."));
            }
            return Ok(());
        }
        let _tracked = self.shared.shutdown.tasks.token();
        let alone = self.running.clone().try_lock_owned().ok();
        if alone.is_some() {
            self.begin().await;
        }
        let due = self.update(|progress| {
            let (now, awake) = (now(), millis(self.started.elapsed()));
            match self.stop.is_cancelled() {
                true => Due::default(),
                false => progress.take_due(job, now, now.saturating_sub(awake), alone.is_none()),
            }
        });
        let due = due.await;
        if let Ok(Due { missed: Some(missed), .. }) = due {
            self.report_missed(missed, alone.is_none());
        }
        match (&due, alone) {
            (Ok(Due { run: Some(time), .. }), Some(alone)) => {
                self.shared.shutdown.tasks.spawn(self.clone().run(*time, alone, false));
            }
            (_, Some(_)) => self.shared.alarms.change(|board, _| board.finish(&self.key())),
            (_, None) => {}
        }
        due.map(drop)
    }

    /// It comes before the claim, so that no crash can swallow a due time in silence.
    async fn begin(&self) {
        let name = self.defined.name();
        let text = format!(
            "The box stopped as the job {name} was due or running. It may not have run to its end."
        );
        self.shared.alarms.change(|board, _| board.begin(&self.key(), text));
        self.shared.alarms.settle().await;
    }

    fn describe(&self, [first, last]: [Millis; 2]) -> String {
        let time = |time| words::time(time, &self.job().zone);
        match first == last {
            true => format!("its run of {}", time(first)),
            false => format!("its runs from {} to {}", time(first), time(last)),
        }
    }

    fn report_missed(&self, missed: [Millis; 2], was_busy: bool) {
        let (name, runs) = (self.defined.name(), self.describe(missed));
        let why = if was_busy {
            "the run before had not ended"
        } else {
            "the box was off, or its clock jumped"
        };
        self.report("missed", format!("The job {name} missed {runs}: {why}."));
    }

    fn report(&self, what: &str, text: String) {
        let channels = self.job().notify.clone().filter(|channels| !channels.is_empty());
        self.shared
            .alarms
            .note(Cause::of_box(format!("{what}/{}", self.key()), text).told_to(channels));
    }

    async fn run(self: Arc<Self>, time: Millis, _alone: OwnedMutexGuard<()>, is_by_hand: bool) {
        let (name, job) = (self.defined.name(), self.job());
        let (state, said) = match self.perform(is_by_hand).await {
            Outcome::Done(said) => (LastState::Done, Some(said)),
            Outcome::Asked => {
                let text = format!("The job {name} waits for an answer in the console.");
                self.shared.alarms.change(|board, now| {
                    board.send(Message::new(Event::Question, &text, now.wall), &job.notify, now)
                });
                (LastState::Waiting, None)
            }
            Outcome::Stopped => (LastState::Stopped, None),
            Outcome::Busy => {
                self.report(
                    "missed",
                    format!("The job {name} was missed: the box had no turn to spare."),
                );
                (LastState::Missed, None)
            }
            Outcome::Failed(error) => {
                self.report("failed", format!("The job {name} failed: {error}"));
                (LastState::Failed, None)
            }
        };
        let is_told = job.notify.is_some() || matches!(job.task, Task::Prompt { .. });
        self.record(Last { time, state }).await;
        self.shared.alarms.change(|board, now| {
            if let Some(said) = said.filter(|_| is_told) {
                let text = if said.trim().is_empty() { "Done." } else { said.trim() };
                let message = Message {
                    label: Some(name.into()),
                    ..Message::new(Event::Job, text, now.wall)
                };
                board.send(message, &job.notify, now);
            }
            board.finish(&self.key());
        });
    }

    async fn perform(&self, is_by_hand: bool) -> Outcome {
        let (name, maker, worker) =
            (self.defined.name(), self.defined.maker.as_deref(), &self.shared.worker);
        let (began, mut may_be_paused) = (Instant::now(), is_by_hand && self.progress().is_paused);
        loop {
            // Someone may have stopped everything since the claim.
            may_be_paused &= self.progress().is_paused;
            if !may_be_paused && self.progress().is_paused {
                return Outcome::Stopped;
            }
            let outcome = match &self.job().task {
                Task::Tool(call) => worker.run(format!("job {name}"), maker, call).await,
                Task::Prompt { text, max_tokens } => {
                    worker.prompt(name, maker, text, *max_tokens).await
                }
            };
            if !matches!(outcome, Outcome::Busy)
                || began.elapsed() >= JOB_SLOT_WAIT_MAX
                || self.stop.run_until_cancelled(sleep(JOB_LOOK_INTERVAL)).await.is_none()
            {
                return outcome;
            }
        }
    }

    async fn record(&self, last: Last) {
        if let Err(error) = self.update(|progress| progress.last = Some(last.clone())).await {
            tracing::warn!(job = self.defined.name(), %error, "Could not record a job's run");
        }
    }
}

/// A board without a battery clock starts at the time when it last ran. Where systemd is about to
/// correct that, a job waits for it; a lab without a time server is not held up for long.
async fn wait_for_time_server(uptime: Duration) {
    let deadline = Instant::now() + TIME_SERVER_WAIT_MAX.saturating_sub(uptime);
    while Instant::now() < deadline
        && on_disk(|| Ok(crate::tls::awaits_time_server())).await.unwrap_or(false)
    {
        sleep(JOB_LOOK_INTERVAL).await;
    }
}
