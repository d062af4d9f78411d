//! Reading a thread a record, or a piece of text, at a time.

use std::collections::VecDeque;
use std::io;

use serde::de::DeserializeOwned;

use super::{Log, Parts};
use crate::record::{Channel, Record, Seq, Text};

pub struct Cursor {
    log: Box<dyn Log>,
    parts: Parts,
    /// The highest record known to exist, so far as reading ahead may go.
    known: Seq,
    position: Seq,
    /// The records from `position` up to `fetched`, exclusive.
    ahead: VecDeque<(Seq, Record)>,
    fetched: Seq,
}

impl Cursor {
    pub fn new(log: Box<dyn Log>, parts: Parts, known: Seq) -> Self {
        Self { log, parts, known, position: 1, ahead: VecDeque::new(), fetched: 1 }
    }

    /// The first record that has not been passed yet.
    pub fn position(&self) -> Seq {
        self.position
    }

    pub fn seek(&mut self, seq: Seq) {
        if !(self.position..self.fetched).contains(&seq) {
            self.ahead.clear();
            self.fetched = seq;
        }
        while self.ahead.pop_front_if(|(at, _)| *at < seq).is_some() {}
        self.position = seq;
    }

    /// The next record, if there is one up to `through`. Safe to cancel.
    pub async fn next(&mut self, through: Seq) -> io::Result<Option<(Seq, Record)>> {
        self.known = self.known.max(through);
        while self.ahead.is_empty() && self.fetched <= through {
            let batch = self.log.read(self.fetched, self.known, self.parts).await?;
            assert!(batch.next > self.fetched, "a read of the log made no progress");
            (self.ahead, self.fetched) = (batch.records.into(), batch.next);
        }
        let found = self.ahead.pop_front_if(|(seq, _)| *seq <= through);
        self.position = found.as_ref().map_or(self.position.max(through + 1), |(seq, _)| seq + 1);
        Ok(found)
    }

    pub async fn record_at(&mut self, seq: Seq) -> io::Result<Option<Record>> {
        self.seek(seq);
        Ok(self.next(seq).await?.map(|(_, record)| record))
    }
}

/// Stands in for a part that fails its checksum.
const LOST_TEXT: &str = "[some text was lost to damage in the journal]";

pub struct TextReader {
    cursor: Cursor,
    open: Open,
}

enum Open {
    Nothing,
    Inline(String),
    Parts { channel: Channel, last: Seq },
}

impl TextReader {
    pub fn new(log: Box<dyn Log>, known: Seq) -> Self {
        Self { cursor: Cursor::new(log, Parts::Include, known), open: Open::Nothing }
    }

    pub fn open(&mut self, text: &Text) {
        self.open = match *text {
            Text::Inline(ref text) => Open::Inline(text.clone()),
            Text::Parts { channel, first, last, .. } => {
                self.cursor.seek(first);
                Open::Parts { channel, last }
            }
        };
    }

    /// The next piece of the open text.
    pub async fn piece(&mut self) -> io::Result<Option<String>> {
        if let Open::Parts { channel, last } = self.open {
            while let Some((_, record)) = self.cursor.next(last).await? {
                match record {
                    Record::Part(part) if part.channel == channel => return Ok(Some(part.text)),
                    Record::Damaged => return Ok(Some(LOST_TEXT.to_owned())),
                    _ => {}
                }
            }
        }
        match std::mem::replace(&mut self.open, Open::Nothing) {
            Open::Inline(text) => Ok(Some(text)),
            _ => Ok(None),
        }
    }

    /// Up to `bytes_max` from the start of `text`.
    pub async fn start_of(&mut self, text: &Text, bytes_max: usize) -> io::Result<String> {
        self.open(text);
        let mut start = String::with_capacity(bytes_max.min(text.bytes() as usize));
        while let Some(piece) = self.piece().await? {
            let fitting = piece.floor_char_boundary(bytes_max - start.len());
            start.push_str(&piece[..fitting]);
            if fitting < piece.len() {
                break;
            }
        }
        Ok(start)
    }

    /// Whether `text`, as `fold` leaves it, contains `phrase`.
    pub async fn contains(
        &mut self,
        text: &Text,
        phrase: &str,
        fold: fn(&str) -> String,
    ) -> io::Result<bool> {
        self.open(text);
        let mut window = String::new();
        while let Some(piece) = self.piece().await? {
            window.drain(..window.floor_char_boundary(window.len().saturating_sub(phrase.len())));
            window.push_str(&fold(&piece));
            if window.contains(phrase) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For the texts whose size was bounded when they were written.
    pub async fn whole(&mut self, text: &Text) -> io::Result<String> {
        self.start_of(text, usize::MAX).await
    }

    pub async fn json<T: DeserializeOwned>(&mut self, text: &Text) -> io::Result<T> {
        serde_json::from_str(&self.whole(text).await?).map_err(|cause| {
            io::Error::other(format!("a value in the journal is damaged: {cause}"))
        })
    }
}
