//! One run from its place in the line to its outcome.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc::{self, Sender};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::check::{Checked, Checker};
use super::cleanup::Cleaner;
use super::locks::{Holder, Ticket};
use super::register::{Register, Tracked};
use crate::limits::runs::{FAILED_CLEANUPS_MAX, LOCK_WAIT_MAX};
use crate::record::{RunState, ThreadKey};
use crate::tools::{End, Outcome, Scope, WholeOutput};

pub const NOT_STARTED: &str = "stopped before it started; it had no effect";
/// The folder and the memories of what the configuration file defines.
const NO_ACCOUNT: &str = "box";

/// What a turn adds to a run.
#[derive(Default)]
pub struct Surroundings {
    /// Gets what the tool prints, and must be read.
    pub live: Option<Sender<String>>,
    /// Gets all that it printed, if the outcome has less.
    pub whole: Option<oneshot::Sender<WholeOutput>>,
    /// Stops the run, and is cancelled when the run is stopped.
    pub stop: Option<CancellationToken>,
    /// Whose memories it reaches, if not the account's.
    pub memories: Option<String>,
    /// The box's address, for links.
    pub origin: String,
}

pub struct Execution {
    pub register: Arc<Register>,
    pub checker: Arc<Checker>,
    pub cleaner: Arc<Cleaner>,
    pub tracked: Arc<Tracked>,
    pub ticket: Ticket,
    pub stop: CancellationToken,
    /// Whether it must not run unless a restart would know that it did.
    pub must_be_recorded: bool,
}

impl Execution {
    pub async fn carry_out(self, checked: Checked, surroundings: Surroundings) {
        // Even a fault of bothy's own must leave the equipment safe.
        let attempt = AssertUnwindSafe(self.attempt(checked, surroundings)).catch_unwind();
        let panicked =
            |_| End::Failed("bothy failed while it ran; its log says more".into()).into();
        let outcome = Box::pin(attempt).await.unwrap_or_else(panicked);

        let Self { register, cleaner, tracked, ticket, stop, .. } = self;
        let is_well = matches!(outcome.end, End::Returned | End::Exited(0));
        register.change(&tracked, |run| {
            run.has_started &= !matches!(outcome.end, End::NotRun(_));
            run.owed.take_if(|_| is_well || !run.has_started);
        });
        cleaner.clean(&tracked).await;
        drop(ticket);
        let action = register.change(&tracked, |run| {
            let (state, error) = match outcome.end {
                End::Returned => (RunState::Done, None),
                End::Exited(code) => {
                    run.exit_code = Some(code);
                    (if code == 0 { RunState::Done } else { RunState::Failed }, None)
                }
                End::NotRun(cause) if stop.is_cancelled() => (RunState::Stopped, Some(cause)),
                End::Failed(cause) | End::NotRun(cause) => (RunState::Failed, Some(cause)),
                End::Stopped(cause) => (RunState::Stopped, Some(cause)),
            };
            run.output = run.has_started.then_some(outcome.output);
            (run.truncated, run.files) = (outcome.truncated, outcome.files);
            run.end(state, error);
            match run.has_started {
                false => "tool.not_run",
                // A read gets one entry, with its outcome.
                true if run.is_read() => "tool.run",
                true => "tool.end",
            }
        });
        register.settle(&tracked, None, action);
        cleaner.keep_trying(tracked);
    }

    async fn attempt(&self, mut checked: Checked, surroundings: Surroundings) -> Outcome {
        let Surroundings { live, whole, memories, origin, .. } = surroundings;
        let thread = checked.actor.thread().cloned();
        let account = checked.actor.account.clone().unwrap_or_else(|| NO_ACCOUNT.into());
        let scope = Scope {
            host: checked.prepared.host.clone(),
            folder: thread.as_ref().map_or(ThreadKey::outside_chats(&account), |it| it.key.clone()),
            thread,
            memories: memories.unwrap_or(account),
            role: checked.role,
            origin,
        };
        let readying = Box::pin(self.get_ready(&mut checked, &scope, live.as_ref()));
        match self.stop.run_until_cancelled(readying).await {
            Some(Ok(())) if !self.stop.is_cancelled() => {}
            Some(Err(cause)) => return End::NotRun(cause).into(),
            _ => return End::NotRun(NOT_STARTED.into()).into(),
        }
        let Checked { prepared, toolbox, .. } = checked;
        self.register.count_start();
        let (sender, printed) = mpsc::channel(1);
        let is_redacted = prepared.action.redacts_itself();
        let mut running = prepared.action.run(&scope, live.is_some().then_some(sender), &self.stop);
        let mut passing = pin!(self.pass_on(printed, live).fuse());
        let mut outcome = tokio::select! {
            outcome = &mut running => outcome,
            () = &mut passing => running.await,
        };
        if let Some((turn, whole)) = whole.zip(outcome.whole.take()) {
            let _ = turn.send(whole);
        }
        // The last of its output, if the reader has room. The outcome has it too, and a cleanup
        // may be due.
        let _ = passing.now_or_never();
        // A program's output is redacted as it comes, and its cleanup must not wait for the store.
        if matches!(outcome.end, End::Returned) && !is_redacted {
            outcome.output = toolbox.redactor().await.redact(&outcome.output).into_owned();
        }
        outcome
    }

    /// All that comes before the start. The error says why there is none.
    async fn get_ready(
        &self,
        checked: &mut Checked,
        scope: &Scope,
        live: Option<&Sender<String>>,
    ) -> Result<(), String> {
        let (register, tracked) = (&self.register, &self.tracked);
        let arguments = std::mem::take(&mut checked.arguments);
        if let Some(holder) = self.ticket.blocked_by() {
            self.wait_for_locks(&holder, live).await?;
            let (actor, fingerprint) = (checked.actor.clone(), checked.fingerprint());
            let again = self.checker.check_again(actor, &checked.tool, &fingerprint, arguments);
            again.await.map_err(|refusal| refusal.to_string())?;
        }
        let prepared = checked.prepared.action.prepare(scope).await;
        let owed = prepared.map_err(|cause| format!("not run: {cause}"))?;
        let has_cleanup = owed.is_some();
        if has_cleanup && register.matching(|run| run.needs_clearing).len() >= FAILED_CLEANUPS_MAX {
            return Err(format!(
                "not run: {FAILED_CLEANUPS_MAX} failed cleanups wait to be cleared"
            ));
        }
        let is_read = register.change(tracked, |run| {
            assert!(run.state == RunState::Queued && run.is_approved() && !run.has_started);
            (run.state, run.holder, run.has_started, run.owed) =
                (RunState::Running, None, true, owed);
            run.is_read()
        });
        if is_read && !has_cleanup {
            tracked.recorded.cancel();
            return Ok(());
        }
        // On a disk that takes nothing, a valve can still be closed.
        if let Err(cause) = register.store(tracked).await
            && (has_cleanup || self.must_be_recorded)
        {
            let what = if has_cleanup { "cleanup" } else { "start" };
            return Err(format!("not run: cannot record its {what}: {}", cause.kind()));
        }
        if !is_read {
            let logging = register.log(&tracked.run(), None, "tool.run");
            logging.await;
        }
        Ok(())
    }

    async fn wait_for_locks(
        &self,
        first: &Holder,
        live: Option<&Sender<String>>,
    ) -> Result<(), String> {
        let lock = &first.lock;
        let _ = live.map(|live| live.try_send(format!("[waiting for the lock {lock}]\n")));
        match self.tracked.run().is_read() {
            true => self.tracked.recorded.cancel(),
            false => drop(self.register.store(&self.tracked)),
        }
        let name = |holder| self.register.change(&self.tracked, |run| run.holder = Some(holder));
        let waited = timeout(LOCK_WAIT_MAX, self.ticket.wait(name)).await;
        waited.map_err(|_| format!("not run: the lock {lock} was busy for {LOCK_WAIT_MAX:?}"))
    }

    /// A reader that the disk holds up slows the tool, but not its stop.
    async fn pass_on(&self, mut printed: mpsc::Receiver<String>, live: Option<Sender<String>>) {
        let Some(live) = live else { return };
        while let Some(piece) = printed.recv().await {
            tokio::select! {
                biased;
                _ = live.send(piece) => {}
                () = self.stop.cancelled() => {}
            }
        }
    }
}
