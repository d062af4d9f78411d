//! What every step of a run works with: the claimed thread, who it runs for, and the signals that
//! it must act on while it waits.

use std::future::Future;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;

use futures_util::future::OptionFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, Sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::result::Returned;
use crate::access::{Access, Caller, Entry, Redactor};
use crate::journal::{Signal, Signalled};
use crate::limits::config::TOOL_NAME_BYTES_MAX;
use crate::limits::{CALL_ID_BYTES_MAX, STOP_WAITERS_MAX};
use crate::record::{
    Answer, Asks, Block, Call, CallResult, Channel, Ending, Reason, Record, Run, Text, Via,
    random_hex, sha256_hex,
};
use crate::runs::{Executor, Withdrawal};
use crate::shutdown::Shutdown;
use crate::store::{Spool, Store};
use crate::turn::halt::{Halt, clipped, failure};
use crate::turn::read::Thread;
use crate::turn::setup::{Configuration, Setup};
use crate::turn::tally::Tally;
use crate::turn::threads::Threads;
use crate::turn::withdrawn;
use crate::turn::writer::Writer;

/// What all turns share.
pub struct Services {
    pub threads: Arc<Threads>,
    pub runs: Arc<Executor>,
    pub store: Arc<dyn Store>,
    pub access: Access,
    pub configuration: Arc<dyn Configuration>,
    pub tally: Arc<Tally>,
    pub shutdown: Shutdown,
}

pub struct RunContext {
    pub services: Arc<Services>,
    pub setup: Arc<Setup>,
    pub caller: Caller,
    pub writer: Writer,
    /// The answer that this run brought, until its call takes it.
    pub answer: Option<Answer>,
    /// A prompt came with that answer, so further questions are declined.
    pub moving_on: bool,
    pub via: Via,
    pub unattended_tokens: Option<u64>,
    pub redactor: Redactor,
    pub stop: CancellationToken,
    signals: mpsc::Receiver<Signalled>,
    stop_waiters: Vec<oneshot::Sender<()>>,
    /// Senders of messages that came after a stop, kept waiting until the run ends. There is one for
    /// each box at most, since a sender holds the thread's lane.
    late_messages: Vec<oneshot::Sender<()>>,
    // Kept across waits, since making them for each delta would cost more than the delta.
    stopped: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    flush_timer: Pin<Box<Sleep>>,
}

/// How a call was left.
pub enum Settled {
    /// It has its result.
    Done,
    /// It waits for a person's answer.
    Asked,
}

/// What may need attention while the run waits for a model or a tool.
enum Nudge {
    Signal(Signalled),
    Stopped,
    Flush,
}

impl RunContext {
    pub fn new(
        services: Arc<Services>,
        setup: Arc<Setup>,
        caller: Caller,
        writer: Writer,
        signals: mpsc::Receiver<Signalled>,
    ) -> Self {
        let stop = writer.tail().stop.clone();
        Self {
            stopped: Some(Box::pin(stop.clone().cancelled_owned())),
            flush_timer: Box::pin(tokio::time::sleep_until(Instant::now())),
            services,
            setup,
            caller,
            writer,
            answer: None,
            moving_on: false,
            via: Via::default(),
            unattended_tokens: None,
            redactor: Redactor::default(),
            stop,
            signals,
            stop_waiters: Vec::new(),
            late_messages: Vec::new(),
        }
    }

    pub fn thread(&self) -> Thread {
        self.services.threads.thread(&self.writer.key, self.writer.row())
    }

    pub fn current(&self) -> &Run {
        &self.writer.state.run.as_ref().expect("the opening wrote the run").1
    }

    /// Whose memories the turn reaches: the account's, or those of a person for whom it speaks.
    pub fn memories(&self) -> String {
        let account = &self.caller.account;
        match self.writer.state.prompt.as_ref().and_then(|prompt| prompt.end_user.as_ref()) {
            Some(person) => format!("{account}-{}", sha256_hex(&[&person.id])),
            None => account.clone(),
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
    async fn nudged(&mut self) -> Nudge {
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

    async fn heed(&mut self, nudge: Nudge) -> io::Result<()> {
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
            Nudge::Signal(Signalled { signal: Signal::Message(_), done })
                if self.stop.is_cancelled() =>
            {
                self.late_messages.push(done);
            }
            Nudge::Signal(Signalled { signal, done }) => {
                if Box::pin(self.writer.amend(self.thread(), signal)).await? {
                    let _ = done.send(());
                }
            }
        }
        Ok(())
    }

    pub async fn audit(&mut self, action: &str, command: &str) {
        self.services.access.audit.record(Entry::by(&self.caller, action, command)).await;
    }

    /// Tells the executor and the audit log that the open approval, if there is one, leads to no run.
    pub async fn withdraw_question(&mut self, why: Withdrawal<'_>) {
        if self.services.runs.withdraw_in(&self.writer.key, why) {
            return;
        }
        // The executor does not know it: a sub-agent or another box asked, or it is from format 1.
        let Some((_, asked)) = self.writer.state.question() else { return };
        let asks = self.thread().texts().json::<Asks>(&asked.question.asks).await;
        if let Ok(Asks::Approval { command, .. }) = asks {
            let is_refused = matches!(why, Withdrawal::Refused(_));
            self.audit(if is_refused { "approval.no" } else { "approval.dropped" }, &command).await;
        }
    }

    /// Gives every open call a result, without running any.
    pub async fn cancel_calls(&mut self, why: &str) -> io::Result<()> {
        self.withdraw_question(Withdrawal::Dropped(why)).await;
        self.writer.cancel_calls(why).await
    }

    /// Declines the open calls, for a user who has sent a new message in the meantime.
    pub async fn move_on(&mut self) -> io::Result<Settled> {
        self.cancel_calls("the user moved on").await.map(|()| Settled::Done)
    }

    /// Acts on the signals that have come, without waiting for more.
    pub async fn heed_signals(&mut self) -> io::Result<()> {
        while let Ok(signalled) = self.signals.try_recv() {
            self.heed(Nudge::Signal(signalled)).await?;
        }
        Ok(())
    }

    /// Ends the last run, frees the claim, and tells those who asked for a stop.
    pub async fn end(self, ending: Ending) -> Ending {
        let ending = self.writer.end(ending).await;
        for waiter in self.stop_waiters {
            let _ = waiter.send(());
        }
        ending
    }

    /// Waits for a call, streaming what it prints.
    pub async fn relay_output<T>(
        &mut self,
        mut printed: mpsc::Receiver<String>,
        mut running: impl Future<Output = T> + Unpin,
    ) -> io::Result<T> {
        let mut written = Ok(());
        let outcome = loop {
            let step = tokio::select! {
                biased;
                nudge = self.nudged(), if written.is_ok() => self.heed(nudge).await,
                Some(text) = printed.recv() => match written {
                    Ok(()) => self.writer.stream(Channel::Output, &text).await,
                    Err(_) => Ok(()),
                },
                outcome = &mut running => break outcome,
            };
            // The tool is stopped and waited for, not dropped, so that its cleanup runs.
            if step.is_err() {
                self.stop.cancel();
                written = step;
            }
        };
        written?;
        // What it printed as it ended.
        while let Ok(text) = printed.try_recv() {
            self.writer.stream(Channel::Output, &text).await?;
        }
        Ok(outcome)
    }

    /// The text without its secrets, if it holds any.
    pub async fn redacted(&self, text: &mut Spool) -> io::Result<Option<String>> {
        if self.redactor.is_empty() {
            return Ok(None);
        }
        let redactor = self.redactor.clone();
        let read = text.read_with(move |reader| {
            if !redactor.stream().finds_in(&mut *reader)? {
                return Ok(None);
            }
            reader.rewind()?;
            Ok(Some(redactor.redact(&io::read_to_string(reader)?).into_owned()))
        });
        read.await?
    }

    /// Journals a call under an id and a name that every provider takes back.
    pub async fn write_call(
        &mut self,
        id: String,
        name: &str,
        arguments: Result<Text, String>,
    ) -> io::Result<()> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let is_usable = (1..=CALL_ID_BYTES_MAX).contains(&id.len())
            && id.chars().all(is_legal)
            && !self.writer.state.carried.call_ids.may_hold(&id)
            && withdrawn::has(&*self.services.store, &self.writer.key, &id)
                .await
                .is_ok_and(|was| !was);
        let id = if is_usable { id } else { format!("call_{}", random_hex::<12>()) };
        let legal_name: String = name
            .chars()
            .map(|c| if is_legal(c) { c } else { '_' })
            .take(TOOL_NAME_BYTES_MAX)
            .collect();
        // A name that had to be mended might now be another tool's.
        let arguments =
            arguments.and_then(|arguments| match legal_name == name && !name.is_empty() {
                true => Ok(arguments),
                false => Err(format!("there is no tool named {name:?}")),
            });
        let name = if legal_name.is_empty() { "unnamed".to_owned() } else { legal_name };
        let call = match arguments {
            Ok(arguments) => Call { id, name, arguments, fault: None },
            Err(cause) => {
                Call { id, name, arguments: Text::Inline("{}".into()), fault: Some(clipped(cause)) }
            }
        };
        self.writer.write(Record::Block(Block::Call(call))).await.map(drop)
    }

    pub async fn finish(
        &mut self,
        call: &Call,
        Returned { output, is_error, files, end }: Returned,
    ) -> io::Result<()> {
        let output = self.writer.text(&self.redactor.redact(&output)).await?;
        let result = CallResult { is_error, files, end, ..failure(&call.id, output) };
        self.writer.commit(vec![Record::Result(result)]).await.map(drop)
    }
}
