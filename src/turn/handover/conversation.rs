//! Writing a conversation anew in another thread, a few records at a time.
//!
//! It is not copied record for record, since a log also holds what edits and resets took back,
//! standing approvals and messages that wait. None of those may reach the recipient.

use std::io;

use crate::journal::{Claim, Durability, Parts, TextReader};
use crate::limits::{COPY_RECORDS_MAX, HANDOVER_BATCH_BYTES};
use crate::record::{
    Block, Channel, Ending, FileRef, Part, Reason, Record, Run, Seq, Summary, Text, ThreadKey,
    Turn, Warning,
};
use crate::store::copy_file;
use crate::turn::halt::{Halt, cancelled};
use crate::turn::read::Thread;
use crate::turn::request::Refusal;
use crate::turn::state::State;
use crate::turn::threads::Threads;

pub struct Copier<'a> {
    threads: &'a Threads,
    original: Thread,
    texts: TextReader,
    copy: &'a ThreadKey,
    claim: &'a mut dyn Claim,
    /// The copy's, with the records in `batch`.
    state: State,
    batch: Vec<Record>,
    /// Of the parts in `batch`.
    batch_bytes: usize,
    /// How the latest turn ended. A compaction after it does not count.
    turn_ending: Option<Ending>,
}

impl<'a> Copier<'a> {
    /// `claim` holds a thread that has only its head.
    pub async fn begin(
        threads: &'a Threads,
        original: Thread,
        copy: &'a ThreadKey,
        claim: &'a mut dyn Claim,
    ) -> io::Result<Self> {
        // After a power cut, the head is what leads to the files that must be removed.
        claim.append(&[], Durability::Synced).await?;
        Ok(Self {
            texts: original.texts(),
            threads,
            original,
            copy,
            claim,
            state: State { head: 1, ..State::default() },
            batch: Vec::new(),
            batch_bytes: 0,
            turn_ending: None,
        })
    }

    /// Of the summaries it keeps only `latest`, which is the one that the model is given.
    pub async fn copy_all(&mut self, latest: Option<&Summary>) -> Result<(), Refusal> {
        let mut path = self.original.path(1).await?;
        let mut cursor = self.original.cursor(1, Parts::Include);
        let mut summarised_through: Seq = 0;
        while let Some((seq, record)) = path.next(&mut cursor, self.original.head).await? {
            if self.threads.shutdown.draining.is_cancelled() {
                return Err(Refusal::Draining);
            }
            let kept = match record {
                Record::Summary(mut summary) if Some(&summary) == latest => {
                    summary.through = summarised_through;
                    self.copy_text(&mut summary.text).await?;
                    Some(Record::Summary(summary))
                }
                record => self.adapted(record).await?,
            };
            if let Some(record) = kept {
                self.push(record).await?;
            }
            if latest.is_some_and(|summary| seq <= summary.through) {
                summarised_through = self.state.head;
            }
        }
        Ok(self.close_calls().await?)
    }

    /// The record as the copy has it, once the texts and files that it points at are there.
    async fn adapted(&mut self, mut record: Record) -> io::Result<Option<Record>> {
        match &mut record {
            Record::Turn(turn) => *turn = self.adapted_turn((**turn).clone()).await?,
            Record::Resume(run) => *run = copied(run.clone()),
            Record::Block(Block::Text(text)) => self.claim_streamed(text).await?,
            Record::Block(Block::Reasoning { text, signature }) => {
                self.claim_streamed(text).await?;
                if let Some(signature) = signature {
                    self.copy_text(signature).await?;
                }
            }
            Record::Block(Block::Opaque(json)) => self.copy_text(json).await?,
            Record::Block(Block::Call(call)) => self.copy_text(&mut call.arguments).await?,
            Record::Question(question) => self.copy_text(&mut question.asks).await?,
            Record::Answer(answered) => self.copy_text(&mut answered.answer).await?,
            Record::Result(result) => {
                self.copy_text(&mut result.output).await?;
                self.copy_files(&result.files).await?;
            }
            Record::End(ending) => {
                if self.state.run.as_ref().is_some_and(|(_, run)| !run.only_compacts) {
                    self.turn_ending = Some(ending.clone());
                }
            }
            // A value is copied with the record that points at it, if that one is.
            Record::Part(Part { channel: Channel::Value, .. })
            | Record::Head(_)
            | Record::Allow { .. }
            | Record::Queued(_)
            | Record::Deferred(_)
            | Record::Summary(_)
            | Record::Title(_)
            | Record::Metadata(_) => return Ok(None),
            Record::Part(_)
            | Record::Reply { .. }
            | Record::ReplyEnd { .. }
            | Record::Start { .. }
            | Record::Retry(_)
            | Record::Warning(_)
            | Record::Damaged => {}
        }
        Ok(Some(record))
    }

    async fn adapted_turn(&mut self, turn: Turn) -> io::Result<Box<Turn>> {
        let Turn { run, mut prompt, mut note, .. } = turn;
        if let Some(prompt) = &mut prompt {
            // A sub-agent keeps its side for the sender alone, so this box's model goes on.
            (prompt.agent, prompt.end_user) = (None, None);
            self.copy_text(&mut prompt.text).await?;
            self.copy_files(&prompt.files).await?;
        }
        // It tells the model what replaced turns did to the equipment, which still holds.
        if let Some(note) = &mut note {
            self.copy_text(note).await?;
        }
        let mut turn = self.state.next_turn(copied(run), prompt);
        turn.note = note;
        Ok(turn)
    }

    /// Points a block's `text` at the parts that were copied as they came, just before it.
    async fn claim_streamed(&mut self, text: &mut Text) -> io::Result<()> {
        match (&*text, self.state.reply.as_ref().and_then(|reply| reply.loose.clone())) {
            (Text::Parts { .. }, Some(streamed)) => *text = streamed,
            _ => self.copy_text(text).await?,
        }
        Ok(())
    }

    /// Writes the parts of a long `text` to the copy, and points it at them.
    async fn copy_text(&mut self, text: &mut Text) -> io::Result<()> {
        if let Text::Parts { .. } = text {
            let (channel, first, mut bytes) = (Channel::Value, self.state.head + 1, 0);
            self.texts.open(text);
            while let Some(text) = self.texts.piece().await? {
                bytes += text.len() as u64;
                self.push(Record::Part(Part { channel, text })).await?;
            }
            *text = Text::Parts { channel, first, last: self.state.head, bytes };
        }
        Ok(())
    }

    async fn copy_files(&mut self, files: &[FileRef]) -> io::Result<()> {
        for file in files {
            copy_file(&*self.threads.store, file, &self.original.key, self.copy).await?;
        }
        Ok(())
    }

    /// Declines the open question, and the calls behind it.
    async fn close_calls(&mut self) -> io::Result<()> {
        if self.state.calls.is_empty() {
            return Ok(());
        }
        self.push(Record::Resume(copied(Run::new(None)))).await?;
        while let Some(open) = self.state.calls.front() {
            self.push(Record::Result(cancelled(open, "the chat was handed over"))).await?;
        }
        let ending = Halt::from(Reason::Stopped).ending(&self.state);
        self.turn_ending = Some(ending.clone());
        self.push(Record::End(ending)).await
    }

    async fn push(&mut self, record: Record) -> io::Result<()> {
        self.state.apply(self.state.head + 1, &record);
        if let Record::Part(part) = &record {
            self.batch_bytes += part.text.len();
        }
        self.batch.push(record);
        if self.batch.len() == COPY_RECORDS_MAX || self.batch_bytes >= HANDOVER_BATCH_BYTES {
            self.flush(Durability::Written).await?;
        }
        Ok(())
    }

    async fn flush(&mut self, durability: Durability) -> io::Result<()> {
        self.threads.ensure_room().await?;
        self.batch_bytes = 0;
        self.claim.append(&std::mem::take(&mut self.batch), durability).await
    }

    /// Tells the recipient and the model of the handover, and so makes the copy a chat.
    pub async fn finish(mut self, title: &str, from: &str, to: &str) -> io::Result<()> {
        self.flush(Durability::Synced).await?;
        // The recipient gets a token budget of their own.
        self.state.carried.totals.tokens = 0;
        let mut turn = self.state.next_turn(Run { only_notes: true, ..Run::new(None) }, None);
        turn.note = Some(Text::Inline(format!(
            "{from:?} handed a copy of this conversation to {to:?}, who speaks from here on. \
             Nothing that was approved or remembered for {from:?} holds for them."
        )));
        // A turn that broke off must not come to look whole.
        let halt = match self.turn_ending {
            Some(Ending { reason: Reason::Budget, .. }) => Reason::Stopped.into(),
            Some(Ending { reason, error, code, .. }) => Halt { reason, error, code },
            None => Reason::Completed.into(),
        };
        let records = [
            Record::Title(title.to_owned()),
            Record::Turn(turn),
            Record::Warning(Warning::new("handed_over", format!("handed over by {from} to {to}"))),
            Record::End(halt.ending(&self.state)),
        ];
        self.claim.append(&records, Durability::Synced).await
    }
}

fn copied(run: Run) -> Run {
    Run { is_copy: true, idempotency_key: None, ..run }
}
