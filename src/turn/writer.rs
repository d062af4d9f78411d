//! A claimed thread. Every record goes through here, to the journal, the state and the readers.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Agent;
use super::slots::Slot;
use super::state::State;
use super::tail::{OpenTail, Tail};
use crate::journal::{Claim, ClaimError, Claimed, Durability, Signalled};
use crate::limits::{INLINE_BYTES_MAX, LIVE_TAIL_AGE, LIVE_TAIL_BYTES, PART_BYTES_MAX};
use crate::record::{
    Channel, Ending, Head, Part, Record, Row, Seq, Text, ThreadKey, escaped_bytes, split_escaped,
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
    /// Claims a thread, and first ends whatever a dead process left open in it.
    pub async fn open(
        agent: &Agent,
        key: &ThreadKey,
        head: Option<Head>,
        slot: Option<Slot>,
    ) -> Result<(Self, mpsc::Receiver<Signalled>), ClaimError> {
        let Claimed { claim, signals } = agent.journal.claim(key, head).await?;
        let state = agent.thread(key, claim.row()).state().await?;
        let tail = agent.tails.open(key, state.head, slot);
        let mut writer =
            Self { key: key.clone(), state, claim, tail, pending_bytes: 0, flush_at: None };
        writer.recover().await?;
        Ok((writer, signals))
    }

    pub fn row(&self) -> &Row {
        self.claim.row()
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
        let flushed = self.store(records, durability).await?;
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
            None => self.state.ending_for(cause.into()),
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
}
