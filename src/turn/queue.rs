//! Messages that may find their thread busy: they join its turn, or wait in its journal.

use std::io;
use std::sync::Arc;

use super::Agent;
use super::request::{Intent, NewPrompt, Refusal, Request, Wish};
use super::run::Runner;
use super::state::State;
use super::writer::Writer;
use crate::access::Role;
use crate::journal::{Parts, Signal};
use crate::limits::{CLAIM_ATTEMPTS_MAX, CLAIM_RETRY_PAUSE, QUEUE_MAX, QUEUED_BYTES_MAX};
use crate::record::{Ending, Letter, Manner, Reason, Record, Run, Seq, Text, fresh_id};
use crate::store::Spool;

impl Wish {
    /// A new message, and its id.
    pub fn message(text: Spool) -> (Self, String) {
        let id = fresh_id();
        let prompt =
            NewPrompt { id: Some(id.clone()), text, files: Vec::new(), intent: Intent::New };
        (Self::Prompt(prompt), id)
    }
}

impl Agent {
    /// As [`Agent::admit`], but a prompt that finds a turn running is stored, not refused.
    pub async fn send(self: &Arc<Self>, request: Request, manner: Manner) -> Result<(), Refusal> {
        let agent = self.clone();
        let sending = self.tasks.spawn(async move { agent.deliver(request, manner).await });
        sending.await.map_err(io::Error::from)?
    }

    async fn deliver(
        self: &Arc<Self>,
        mut request: Request,
        manner: Manner,
    ) -> Result<(), Refusal> {
        let key = request.address.key.clone();
        for _ in 0..CLAIM_ATTEMPTS_MAX {
            let lane = self.lane(&key).await;
            let row = self.row(&key).await?.unwrap_or_default();
            let state = self.thread(&key, &row).state().await?;
            let spares_question = matches!(manner, Manner::Notice | Manner::Note);
            let waits = row.running || spares_question && state.question().is_some();
            if !waits && manner != Manner::Note {
                let admitted = match self.pass_in_lane(&mut request).await {
                    // Another box began a turn just then.
                    Err(Refusal::Claimed(_)) => continue,
                    passed => self.begin(passed?, request).await?,
                };
                return admitted.feed.refusal_cause().map_or(Ok(()), |it| Err(Refusal::Spent(it)));
            }
            if waits && state.waiting() >= QUEUE_MAX {
                return Err(Refusal::QueueFull);
            }
            self.journal.ensure_room().await?;
            let letter = self.letter(&mut request, manner).await?;
            let head = Some(self.head_for(&request.address));
            if self.amend_in_lane(&key, head, Signal::Letter(letter)).await? {
                if waits {
                    tracing::info!(session = key.session, "Stored a message for a busy thread");
                }
                return Ok(());
            }
            drop(lane);
            tokio::time::sleep(CLAIM_RETRY_PAUSE).await;
        }
        Err(Refusal::Claimed(key.session))
    }

    async fn letter(&self, request: &mut Request, manner: Manner) -> Result<Box<Letter>, Refusal> {
        let Request { caller, wish: Wish::Prompt(prompt), envelope, .. } = request else {
            unreachable!("only a prompt is sent");
        };
        if prompt.text.bytes() > QUEUED_BYTES_MAX as u64 {
            return Err(Refusal::TooLongToWait);
        }
        let text = prompt.text.start(QUEUED_BYTES_MAX).await?;
        let text = self.setup().toolbox.redactor().await.redact(&text).into_owned();
        Ok(Box::new(Letter {
            prompt: envelope.clone().around(prompt.id.clone(), caller, Text::Inline(text)),
            manner,
            read_only: caller.role == Role::Viewer,
            via: envelope.via.clone(),
        }))
    }
}

impl State {
    pub fn waiting(&self) -> usize {
        self.carried.queue.len() + self.carried.deferred.len()
    }

    /// A command, a task for a sub-agent and a viewer's words each need a turn of their own.
    fn can_be_joined_by(&self, letter: &Letter) -> bool {
        let is_command = matches!(&letter.prompt.text, Text::Inline(text) if text.starts_with('/'));
        letter.manner == Manner::Join
            && !(is_command || letter.read_only || letter.prompt.agent.is_some())
            && self.carried.deferred.is_empty()
            && self.is_open()
            && !self.is_direct()
            && self.run.as_ref().is_some_and(|(_, run)| !run.only_compacts)
    }
}

impl Writer {
    /// Says whether it was taken. If not, its sender looks at the thread again.
    pub(super) async fn take_letter(&mut self, mut letter: Box<Letter>) -> io::Result<bool> {
        let is_idle = !self.state.is_open() && self.state.question().is_none();
        let refused =
            if is_idle { letter.manner != Manner::Note } else { self.state.waiting() >= QUEUE_MAX };
        if refused {
            return Ok(false);
        }
        let joins = self.state.can_be_joined_by(&letter);
        if let Text::Inline(text) = &letter.prompt.text {
            letter.prompt.text = self.text(text).await?;
        }
        let records = if is_idle {
            self.cancel_calls("the conversation moved on").await?;
            let turn = self
                .state
                .next_turn(Run { only_notes: true, ..Run::new(None) }, Some(letter.prompt));
            vec![Record::Turn(turn), Record::End(self.state.ending_for(Reason::Completed.into()))]
        } else if joins {
            vec![Record::Queued(letter.prompt)]
        } else {
            vec![Record::Deferred(letter)]
        };
        self.commit(records).await.map(|_| true)
    }
}

impl Runner {
    async fn waiting_at(&self, seq: Seq) -> io::Result<Option<Record>> {
        self.thread().cursor(seq, Parts::Skip).record_at(seq).await
    }

    /// Begins a turn with the prompt that waits in record `queued`.
    pub(super) async fn dequeue(&mut self, queued: Seq, run: Run) -> io::Result<()> {
        let prompt = match self.waiting_at(queued).await? {
            Some(Record::Queued(prompt)) => Some(prompt),
            Some(Record::Deferred(letter)) => Some(letter.prompt),
            _ => None,
        };
        let mut turn = self.writer.state.next_turn(Run { idempotency_key: None, ..run }, prompt);
        turn.queued_at = Some(queued);
        self.writer.write(Record::Turn(turn)).await.map(drop)
    }

    /// Makes what waits a part of the conversation, with no turn for any of it. Notes never get
    /// one, so they do not stay behind with the other deferred messages.
    pub(super) async fn pass_over(&mut self, run: &Run, deferred_too: bool) -> io::Result<()> {
        let mut passed = self.writer.state.carried.queue.clone();
        for &seq in &self.writer.state.carried.deferred {
            let is_note = |it| matches!(it, Record::Deferred(it) if it.manner == Manner::Note);
            if deferred_too || self.waiting_at(seq).await?.is_some_and(is_note) {
                passed.push(seq);
            }
        }
        for seq in passed {
            self.dequeue(seq, run.clone()).await?;
        }
        Ok(())
    }

    /// If a message waits for this run to end, ends it and begins that message's, under the same
    /// claim and in the same slot.
    pub(super) async fn go_on_after(&mut self, ending: &Ending) -> io::Result<bool> {
        let halts = matches!(ending.reason, Reason::Asked | Reason::Stopped)
            || self.agent.draining.is_cancelled();
        let next = self.writer.state.carried.deferred.first().copied().filter(|_| !halts);
        let Some(seq) = next else { return Ok(false) };
        let letter = match self.waiting_at(seq).await? {
            Some(Record::Deferred(letter)) => Some(*letter),
            _ => None,
        };
        let only_notes = letter.as_ref().is_none_or(|letter| letter.manner == Manner::Note);
        (self.briefing, self.moving_on) = (None, false);
        let prompt = letter.map(|Letter { prompt, read_only, via, .. }| {
            self.caller.role = if read_only { Role::Viewer } else { Role::Member };
            self.via = via;
            prompt
        });
        let model = self.setup.model.as_ref().map(|model| model.name().to_owned());
        let mut turn = self.writer.state.next_turn(Run { only_notes, ..Run::new(model) }, prompt);
        turn.queued_at = Some(seq);
        self.writer.commit(vec![Record::End(ending.clone()), Record::Turn(turn)]).await?;
        Ok(true)
    }
}
