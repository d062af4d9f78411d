//! One run: it does what the state asks for next, and heeds signals while it waits.

use std::future::Future;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::reply::Briefing;
use super::settle::Halt;
use super::state::Step;
use super::writer::Writer;
use super::{Agent, Setup, Thread};
use crate::access::{Caller, Redactor};
use crate::journal::{Signal, Signalled};
use crate::limits::STOP_WAITERS_MAX;
use crate::record::{Address, Answer, Ending, Reason, Run, Stop, Via, sha256_hex};

pub struct Runner {
    pub agent: Arc<Agent>,
    pub setup: Arc<Setup>,
    pub caller: Caller,
    pub writer: Writer,
    /// The answer that this run brought, until its call takes it.
    pub answer: Option<Answer>,
    /// A prompt came with that answer, so further questions are declined.
    pub moving_on: bool,
    pub via: Via,
    pub redactor: Redactor,
    pub briefing: Option<Briefing>,
    /// Whether the latest model call came straight after a compaction.
    pub just_compacted: bool,
    pub stop: CancellationToken,
    signals: mpsc::Receiver<Signalled>,
    stop_waiters: Vec<oneshot::Sender<()>>,
    /// One for each box at most, since a sender holds the thread's lane.
    late_letters: Vec<oneshot::Sender<()>>,
    // Kept across waits, since making them for each delta would cost more than the delta.
    stopped: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    flush_timer: Pin<Box<Sleep>>,
}

/// What may need attention while the run waits for a model or a tool.
pub enum Nudge {
    Signal(Signalled),
    Stopped,
    Flush,
}

impl Runner {
    pub fn new(
        agent: Arc<Agent>,
        setup: Arc<Setup>,
        caller: Caller,
        writer: Writer,
        signals: mpsc::Receiver<Signalled>,
    ) -> Self {
        let stop = agent.aborting.child_token();
        Self {
            stopped: Some(Box::pin(stop.clone().cancelled_owned())),
            flush_timer: Box::pin(tokio::time::sleep_until(Instant::now())),
            agent,
            setup,
            caller,
            writer,
            answer: None,
            moving_on: false,
            via: Via::default(),
            redactor: Redactor::default(),
            briefing: None,
            just_compacted: false,
            stop,
            signals,
            stop_waiters: Vec::new(),
            late_letters: Vec::new(),
        }
    }

    pub fn thread(&self) -> Thread {
        self.agent.thread(&self.writer.key, self.writer.row())
    }

    fn current(&self) -> &Run {
        &self.writer.state.run.as_ref().expect("a runner's opening wrote its run").1
    }

    pub fn address(&self) -> Address {
        let key = self.writer.key.clone();
        Address { kind: key.kind(), key, thread: self.writer.row().thread.clone() }
    }

    /// Whose memories the turn reaches: the account's, or those of a person for whom it speaks.
    pub fn memories(&self) -> String {
        let account = &self.caller.account;
        match self.writer.state.prompt.as_ref().and_then(|prompt| prompt.end_user.as_ref()) {
            Some(person) => format!("{account}-{}", sha256_hex(&[&person.id])),
            None => account.clone(),
        }
    }

    /// This run, and then those of the messages that waited for it.
    pub async fn run(mut self) {
        loop {
            self.tell_observers();
            let ending = self.run_to_its_ending().await;
            let log = self.log_of(&ending);
            // If that fails, so does the ending below, and says why.
            if !Box::pin(self.go_on_after(&ending)).await.unwrap_or(false) {
                log(&self.writer.end(ending).await);
                break;
            }
            log(&ending);
        }
        for waiter in self.stop_waiters {
            let _ = waiter.send(());
        }
    }

    async fn run_to_its_ending(&mut self) -> Ending {
        let Err(mut halt) = self.work().await;
        if let Err(cause) = self.leave_nothing_open(&halt).await
            && halt.error.is_none()
        {
            halt = cause.into();
        }
        halt.error = halt.error.map(|error| self.redactor.redact(&error).into_owned());
        self.agent.tally.count(|counts| {
            counts.turns += 1;
            counts.failed_turns += u64::from(halt.error.is_some());
        });
        self.writer.state.ending_for(halt)
    }

    /// Logs a question at once, and returns what logs the ending once that is stored.
    fn log_of(&self, ending: &Ending) -> impl FnOnce(&Ending) + use<> {
        let (session, turn, caller) =
            (self.writer.key.session.clone(), self.current().id.clone(), self.caller.name.clone());
        let question = self.writer.state.question().filter(|_| ending.reason == Reason::Asked);
        let asked = question.is_some();
        if let Some((call, asked)) = question {
            let (kind, tool_use) = (asked.question.kind.name(), &call.id);
            tracing::info!(
                channel = "web",
                session,
                caller,
                turn,
                kind,
                tool_use,
                "Ending the turn on a question"
            );
        }
        move |ending| {
            let (reason, error) = (ending.reason.terminal(), &ending.error);
            tracing::info!(
                channel = "web",
                session,
                caller,
                turn,
                reason,
                error,
                asked,
                "A turn ended"
            );
        }
    }

    async fn work(&mut self) -> Result<std::convert::Infallible, Halt> {
        if self.current().only_compacts {
            return Err(self.compact_on_command().await);
        }
        if self.current().only_notes {
            return Err(Reason::Completed.into());
        }
        loop {
            while let Ok(signalled) = self.signals.try_recv() {
                self.heed(Nudge::Signal(signalled)).await?;
            }
            if self.stop.is_cancelled() {
                return Err(Reason::Stopped.into());
            }
            self.call_directly_if_asked().await?;
            let budget = &self.setup.config.llm.budget;
            match self.writer.state.next(budget) {
                Step::Call => self.settle_call().await?,
                Step::Dequeue(queued) => self.dequeue(queued, self.current().clone()).await?,
                Step::Model if self.agent.draining.is_cancelled() => {
                    return Err(Reason::Drained.into());
                }
                Step::Model => self.ask_model().await?,
                Step::Completed => return Err(Reason::Completed.into()),
                Step::Failed(stop) => return Err(Halt::of_stop(stop)),
                Step::OutOfTokens => {
                    return Err(Halt::out_of_tokens(self.writer.state.carried.totals.tokens));
                }
                Step::OutOfIterations => {
                    return Err(Halt::out_of_iterations(budget.max_iterations));
                }
            }
        }
    }

    async fn leave_nothing_open(&mut self, halt: &Halt) -> io::Result<()> {
        let (stop, why) = match halt.reason {
            _ if self.current().only_compacts => return Ok(()),
            Reason::Asked | Reason::Completed => return Ok(()),
            Reason::Stopped => (Stop::Stopped, "the turn was stopped"),
            Reason::Budget => (Stop::Cut, "the conversation's token budget is spent"),
            _ => (Stop::Cut, "the turn failed"),
        };
        self.writer.cut_reply(stop).await?;
        self.writer.cancel_calls(why).await?;
        // A stop is for what waits too: nothing may start after a person has pressed it.
        match halt.reason {
            Reason::Stopped => Box::pin(self.pass_over(&self.current().clone(), true)).await,
            _ => Ok(()),
        }
    }

    /// Waits for `work`, and drops it if the run is stopped first.
    pub async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let mut work = pin!(work);
        while self.stopped.is_some() {
            tokio::select! {
                biased;
                nudge = self.nudged() => self.heed(nudge).await?,
                outcome = &mut work => return Ok(outcome),
            }
        }
        Err(Reason::Stopped.into())
    }

    /// Safe to cancel.
    pub async fn nudged(&mut self) -> Nudge {
        let flush_at = self.writer.flush_at;
        if let Some(due) = flush_at.filter(|due| *due != self.flush_timer.deadline()) {
            self.flush_timer.as_mut().reset(due);
        }
        tokio::select! {
            biased;
            Some(()) = OptionFuture::from(self.stopped.as_mut()) => Nudge::Stopped,
            Some(signalled) = self.signals.recv() => Nudge::Signal(signalled),
            () = &mut self.flush_timer, if flush_at.is_some() => Nudge::Flush,
            else => std::future::pending().await,
        }
    }

    pub async fn heed(&mut self, nudge: Nudge) -> io::Result<()> {
        match nudge {
            Nudge::Stopped => self.stopped = None,
            Nudge::Flush => self.writer.flush().await?,
            Nudge::Signal(Signalled { signal: Signal::Stop, done }) => {
                self.stop.cancel();
                if self.stop_waiters.len() < STOP_WAITERS_MAX {
                    self.stop_waiters.push(done);
                } else {
                    let _ = done.send(());
                }
            }
            // Its sender waits until the claim is free, and so begins a turn that is not stopped.
            Nudge::Signal(Signalled { signal: Signal::Letter(_), done })
                if self.stop.is_cancelled() =>
            {
                self.late_letters.push(done);
            }
            Nudge::Signal(Signalled { signal, done }) => {
                if Box::pin(self.writer.amend(self.thread(), signal)).await? {
                    let _ = done.send(());
                }
            }
        }
        Ok(())
    }
}
