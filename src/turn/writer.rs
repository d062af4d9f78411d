//! A claimed thread. Every record goes through here, to the journal, the state and the readers.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use super::halt::{Halt, cancelled, denial, interrupted, lost_result};
use super::live::{OpenTail, Tail};
use super::read::Thread;
use super::state::{Progress, State};
use crate::journal::{Claim, Durability, Signal};
use crate::limits::{INLINE_BYTES_MAX, LIVE_TAIL_AGE, LIVE_TAIL_BYTES, PART_BYTES_MAX, QUEUE_MAX};
use crate::record::{
    Address, Block, Channel, Ending, Metadata, Part, Question, Reason, Record, Row, Run, Seq, Stop,
    Text, ThreadKey, Usage, WaitingMessage, WhenBusy, escaped_bytes, split_escaped,
};
use crate::store::Spool;

pub struct Writer {
    pub key: ThreadKey,
    pub state: State,
    claim: Box<dyn Claim>,
    tail: OpenTail,
    /// The JSON size of the text in the slot's buffer, which also bounds its raw size.
    pending_bytes: usize,
    /// When that text is due in the log.
    pub flush_at: Option<Instant>,
}

impl Writer {
    /// `state` is the claimed thread's. Whatever a dead process left open in it is ended first.
    pub async fn open(
        key: ThreadKey,
        claim: Box<dyn Claim>,
        state: State,
        tail: OpenTail,
    ) -> io::Result<Self> {
        let mut writer = Self { key, state, claim, tail, pending_bytes: 0, flush_at: None };
        writer.recover().await?;
        Ok(writer)
    }

    pub fn row(&self) -> &Row {
        self.claim.row()
    }

    pub fn address(&self) -> Address {
        let key = self.key.clone();
        Address { kind: key.kind(), key, thread: self.row().thread.clone() }
    }

    pub fn tail(&self) -> &Arc<Tail> {
        &self.tail.tail
    }

    /// Appends without waiting for the device, and returns the record's place.
    pub async fn write(&mut self, record: Record) -> io::Result<Seq> {
        self.append(vec![record], Durability::Written).await
    }

    /// Appends what must survive a power cut. Readers see it only once it would.
    pub async fn commit(&mut self, records: Vec<Record>) -> io::Result<Seq> {
        self.append(records, Durability::Synced).await
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        if self.flush_at.is_some() {
            self.append(Vec::new(), Durability::Written).await?;
        }
        Ok(())
    }

    async fn append(&mut self, records: Vec<Record>, durability: Durability) -> io::Result<Seq> {
        let is_listed = records.iter().any(|record| {
            use Record::{Allow, Resume, Title, Turn};
            matches!(record, Turn(_) | Resume(_) | Title(_) | Allow { .. })
        });
        let flushed = self.store(records, durability).await?;
        if is_listed {
            self.tail.announce();
        }
        let head = self.state.head;
        self.tail().publish(|live| {
            (live.visible, live.pending, live.flushed) = (head, None, flushed.or(live.flushed));
            live.slot.iter_mut().for_each(|slot| slot.buffer().clear());
        });
        Ok(head)
    }

    /// Appends the pending text, then `records`. Returns that text's place and length.
    async fn store(
        &mut self,
        mut records: Vec<Record>,
        durability: Durability,
    ) -> io::Result<Option<(Seq, usize)>> {
        let pending = {
            let live = &mut *self.tail().live();
            live.pending
                .zip(live.slot.as_mut())
                .map(|(channel, slot)| Part { channel, text: slot.buffer().to_string() })
        };
        let flushed = pending.as_ref().map(|part| (self.state.head + 1, part.text.len()));
        records.splice(..0, pending.map(Record::Part));
        self.claim.append(&records, durability).await?;
        for record in &records {
            self.state.apply(self.state.head + 1, record);
        }
        assert_eq!(self.state.head, self.claim.row().head);
        (self.pending_bytes, self.flush_at) = (0, None);
        Ok(flushed)
    }

    /// Shows `text` to readers at once; it reaches the log a little later.
    pub async fn stream(&mut self, channel: Channel, mut text: &str) -> io::Result<()> {
        if self.tail().live().pending.is_some_and(|pending| pending != channel) {
            self.flush().await?;
        }
        while !text.is_empty() {
            let (fitting, rest) = split_escaped(text, LIVE_TAIL_BYTES - self.pending_bytes);
            if !fitting.is_empty() {
                self.pending_bytes += escaped_bytes(fitting);
                self.flush_at.get_or_insert_with(|| Instant::now() + LIVE_TAIL_AGE);
                self.tail().publish(|live| {
                    live.pending = Some(channel);
                    let slot = live.slot.as_mut().expect("only a turn streams, and it has a slot");
                    slot.buffer().push_str(fitting).expect("it was cut to fit");
                });
            }
            if !rest.is_empty() {
                self.flush().await?;
            }
            text = rest;
        }
        Ok(())
    }

    /// Makes `text` fit in a record, by writing it ahead as parts if it is long.
    pub async fn text(&mut self, text: &str) -> io::Result<Text> {
        if split_escaped(text, INLINE_BYTES_MAX).1.is_empty() {
            return Ok(Text::Inline(text.to_owned()));
        }
        self.flush().await?;
        let first = self.state.head + 1;
        self.parts(text).await?;
        Ok(self.parts_since(first, text.len() as u64))
    }

    pub async fn json(&mut self, value: &(impl Serialize + Sync)) -> io::Result<Text> {
        self.text(&serde_json::to_string(value)?).await
    }

    /// As [`Writer::text`], a piece at a time.
    pub async fn spooled(&mut self, mut spool: Spool) -> io::Result<Text> {
        self.flush().await?;
        let (first, bytes, mut offset) = (self.state.head + 1, spool.bytes(), 0);
        while offset < bytes {
            let read = spool.read_with(move |reader| {
                reader.seek(io::SeekFrom::Start(offset))?;
                io::Result::Ok(
                    reader.fill_buf()?.utf8_chunks().next().map(|chunk| chunk.valid().to_owned()),
                )
            });
            let piece = read.await??.filter(|piece| !piece.is_empty());
            let piece =
                piece.ok_or_else(|| io::Error::other("a call's arguments are not UTF-8"))?;
            if piece.len() as u64 == bytes {
                return self.text(&piece).await;
            }
            self.parts(&piece).await?;
            offset += piece.len() as u64;
        }
        Ok(self.parts_since(first, bytes))
    }

    async fn parts(&mut self, mut text: &str) -> io::Result<()> {
        while !text.is_empty() {
            let (part, rest) = split_escaped(text, PART_BYTES_MAX);
            self.write(Record::Part(Part { channel: Channel::Value, text: part.to_owned() }))
                .await?;
            text = rest;
        }
        Ok(())
    }

    fn parts_since(&self, first: Seq, bytes: u64) -> Text {
        Text::Parts { channel: Channel::Value, first, last: self.state.head, bytes }
    }

    /// Ends the run. Readers see the ending only once the claim and the slot are free, so a
    /// client may post again at once.
    pub async fn end(mut self, ending: Ending) -> Ending {
        let stored = self.store(vec![Record::End(ending.clone())], Durability::Synced).await;
        let unwritten = stored.err().map(|cause| match ending.error {
            Some(_) => ending.clone(),
            None => Halt::from(cause).ending(&self.state),
        });
        self.claim.release().await;
        let head = self.state.head;
        self.tail.tail.publish(|live| {
            (live.visible, live.slot, live.pending, live.unwritten) =
                (head, None, None, unwritten.clone());
        });
        unwritten.unwrap_or(ending)
    }

    pub async fn release(self) {
        self.claim.release().await;
    }

    /// Makes a block of the text that has streamed since the last one.
    pub async fn close_block(&mut self, signature: Option<String>) -> io::Result<()> {
        self.flush().await?;
        let loose = self.state.reply.as_ref().and_then(|reply| reply.loose.clone());
        let signature = match signature {
            Some(signature) => Some(self.text(&signature).await?),
            None => None,
        };
        let block = match (loose, &signature) {
            (Some(text @ Text::Parts { channel: Channel::Text, .. }), _) => Block::Text(text),
            (Some(text), _) => Block::Reasoning { text, signature },
            (None, Some(_)) => Block::Reasoning { text: Text::Inline(String::new()), signature },
            (None, None) => return Ok(()),
        };
        self.write(Record::Block(block)).await.map(drop)
    }

    /// Closes a model message that did not finish. Its calls never run.
    pub async fn cut_reply(&mut self, stop: Stop) -> io::Result<()> {
        let Some(reply) = &self.state.reply else { return Ok(()) };
        if reply.stop.is_none() {
            self.close_block(None).await?;
            self.write(Record::ReplyEnd { stop, usage: Usage::default() }).await?;
        }
        match self.state.reply.as_ref().and_then(|reply| reply.stop) {
            Some(Stop::Done | Stop::Pause) => Ok(()),
            _ => self.cancel_calls("the model's message did not finish").await,
        }
    }

    /// Gives every open call a result, without running any.
    pub async fn cancel_calls(&mut self, why: &str) -> io::Result<()> {
        while let Some(open) = self.state.calls.front() {
            self.write(Record::Result(cancelled(open, why))).await?;
        }
        Ok(())
    }

    /// Closes the open question about `call`, which was settled outside the chat, and with it the turn.
    pub async fn close_question(&mut self, call: &str, why: &str) -> io::Result<()> {
        if self.state.question().is_none_or(|(open, _)| open.id != call) {
            return Ok(());
        }
        self.write(Record::Resume(Run::new(None))).await?;
        self.write(Record::Result(denial(call, why))).await?;
        self.cancel_calls("the turn was stopped").await?;
        self.commit(vec![Record::End(Halt::from(Reason::Stopped).ending(&self.state))])
            .await
            .map(drop)
    }

    /// Ends a run that has nothing to do with the open question, if there is one, by putting it again.
    pub async fn ask_again(&mut self) -> io::Result<Reason> {
        let Some((_, asked)) = self.state.question() else { return Ok(Reason::Completed) };
        let question = Question {
            attempt: asked.question.attempt + u32::from(asked.answered),
            ..asked.question.clone()
        };
        self.write(Record::Question(question)).await?;
        Ok(Reason::Asked)
    }

    /// Ends a dead process's run. It calls no model and starts no tool.
    async fn recover(&mut self) -> io::Result<()> {
        if !self.state.needs_recovery() {
            return Ok(());
        }
        self.cut_reply(Stop::Cut).await?;
        while let Some(open) =
            self.state.calls.iter().find(|open| open.progress != Progress::Waiting)
        {
            self.write(Record::Result(lost_result(&open.call.id))).await?;
        }
        tracing::warn!(session = self.key.session, "Ended an interrupted turn");
        self.commit(vec![Record::End(interrupted().ending(&self.state))]).await.map(drop)
    }

    /// Records the change that `signal` asks for. `false`: it is a stop, or a message that was refused.
    pub async fn amend(&mut self, thread: Thread, signal: Signal) -> io::Result<bool> {
        let record = match signal {
            Signal::Stop => return Ok(false),
            Signal::Message(message) => return self.take_message(message).await,
            Signal::Title(title) => Record::Title(title),
            Signal::AskAgain => Record::Allow { definition: String::new() },
            Signal::Metadata(change) => {
                // Damaged metadata is replaced, and must not fail the turn that was asked to do it.
                let mut metadata = thread.metadata(self.row()).await.unwrap_or_default();
                merge(&mut metadata, change);
                Record::Metadata(self.json(&metadata).await?)
            }
        };
        self.commit(vec![record]).await.map(|_| true)
    }

    /// Says whether it was taken. If not, its sender looks at the thread again.
    pub async fn take_message(&mut self, mut message: Box<WaitingMessage>) -> io::Result<bool> {
        let is_idle = !self.state.is_open() && self.state.question().is_none();
        let refused = if is_idle {
            message.when_busy != WhenBusy::Note
        } else {
            self.state.waiting() >= QUEUE_MAX
        };
        if refused {
            return Ok(false);
        }
        let joins = self.state.can_be_joined_by(&message);
        if let Text::Inline(text) = &message.prompt.text {
            message.prompt.text = self.text(text).await?;
        }
        let records = if is_idle {
            self.cancel_calls("the conversation moved on").await?;
            let turn = self
                .state
                .next_turn(Run { only_notes: true, ..Run::new(None) }, Some(message.prompt));
            vec![Record::Turn(turn), Record::End(Halt::from(Reason::Completed).ending(&self.state))]
        } else if joins {
            vec![Record::Queued(message.prompt)]
        } else {
            vec![Record::Deferred(message)]
        };
        self.commit(records).await.map(|_| true)
    }
}

pub fn merge(metadata: &mut Metadata, change: Metadata) {
    for (name, group) in change {
        match (metadata.get_mut(&name), group) {
            (Some(Value::Object(known)), Value::Object(group)) => known.extend(group),
            (_, group) => drop(metadata.insert(name, group)),
        }
    }
}
