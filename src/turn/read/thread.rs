//! A thread as it stood at one moment, for reading.

use std::io;
use std::sync::Arc;

use crate::journal::{Cursor, Journal, Parts, TextReader};
use crate::limits::EDITS_MAX;
use crate::limits::nats::FOLLOW_INTERVAL;
use crate::record::{Metadata, Record, Row, Seq, Summary, ThreadKey, Turn};
use crate::turn::state::{Place, State};

#[derive(Clone)]
pub struct Thread {
    pub key: ThreadKey,
    pub head: Seq,
    pub latest_turn: Option<Seq>,
    pub journal: Arc<dyn Journal>,
}

impl Thread {
    pub fn texts(&self) -> TextReader {
        TextReader::new(self.journal.log(&self.key), self.head)
    }

    pub fn cursor(&self, from: Seq, parts: Parts) -> Cursor {
        let mut cursor = Cursor::new(self.journal.log(&self.key), parts, self.head);
        cursor.seek(from);
        cursor
    }

    /// Waits until another box has added to it, or nobody will. Safe to cancel.
    pub async fn grow(&mut self) -> io::Result<bool> {
        loop {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            match self.journal.row(&self.key).await? {
                Some(row) if row.head > self.head => {
                    (self.head, self.latest_turn) = (row.head, row.latest_turn);
                    return Ok(true);
                }
                Some(row) if row.running => {}
                _ => return Ok(false),
            }
        }
    }

    pub async fn state(&self) -> io::Result<State> {
        // Parts matter only in a reply that was cut off, and skipping them is much quicker.
        let turn = self.latest_turn.unwrap_or(1);
        let mut state = self.state_of(turn).await?;
        if state.is_streaming() {
            state = self.fold(turn, Parts::Include).await?;
        }
        // Even if its own record is damaged, later turns must follow on from this one.
        let place = self.latest_turn.map(|seq| Place { seq, unbroken_from: 1 });
        Ok(State { head: self.head, turn: state.turn.or(place), ..state })
    }

    /// How the turn at record `turn` stands, or stood when the next one began.
    pub async fn state_of(&self, turn: Seq) -> io::Result<State> {
        self.fold(turn, Parts::Skip).await
    }

    async fn fold(&self, turn: Seq, parts: Parts) -> io::Result<State> {
        let (mut cursor, mut state) = (self.cursor(turn, parts), State::default());
        while let Some((seq, record)) = cursor.next(self.head).await? {
            if seq > turn && matches!(record, Record::Turn(_)) {
                break;
            }
            state.apply(seq, &record);
        }
        Ok(state)
    }

    /// `None` if the record is damaged.
    pub async fn turn_at(&self, seq: Seq) -> io::Result<Option<Box<Turn>>> {
        match Cursor::new(self.journal.log(&self.key), Parts::Skip, seq).record_at(seq).await? {
            Some(Record::Turn(turn)) => Ok(Some(turn)),
            _ => Ok(None),
        }
    }

    pub async fn metadata(&self, row: &Row) -> io::Result<Metadata> {
        match &row.metadata {
            Some(json) => self.texts().json(json).await,
            None => Ok(Metadata::new()),
        }
    }

    /// The part of the conversation that no summary stands for.
    pub async fn unsummarised(&self, summary: Option<&Summary>) -> io::Result<Path> {
        self.path(summary.map_or(1, |summary| summary.through + 1)).await
    }

    /// The conversation from record `from` on, without the turns that edits replaced.
    pub async fn path(&self, from: Seq) -> io::Result<Path> {
        let mut stretches = Vec::new();
        let mut last = self.latest_turn;
        while let Some(last_turn) = last.filter(|_| stretches.len() < EDITS_MAX) {
            // A damaged turn no longer says what it replaced, so all before it counts.
            let first = self
                .turn_at(last_turn)
                .await?
                .map_or(1, |turn| turn.unbroken_from.unwrap_or(last_turn));
            // The latest stretch is left open, for a reader that follows a running turn.
            stretches.push(Stretch {
                first: first.max(from),
                last_turn: if stretches.is_empty() { Seq::MAX } else { last_turn },
            });
            if first <= from {
                break;
            }
            last = self.turn_at(first).await?.and_then(|turn| turn.parent);
        }
        Ok(Path { stretches })
    }
}

#[derive(Clone, Copy)]
struct Stretch {
    first: Seq,
    last_turn: Seq,
}

/// Stretches of the log, latest first.
#[derive(Clone)]
pub struct Path {
    stretches: Vec<Stretch>,
}

impl Path {
    /// All that follows `first`.
    pub fn onwards(first: Seq) -> Self {
        Self { stretches: vec![Stretch { first, last_turn: Seq::MAX }] }
    }

    /// The next record on the path. Safe to cancel.
    pub async fn next(
        &mut self,
        cursor: &mut Cursor,
        through: Seq,
    ) -> io::Result<Option<(Seq, Record)>> {
        while let Some(stretch) = self.stretches.last() {
            cursor.seek(cursor.position().max(stretch.first));
            match cursor.next(through).await? {
                Some((seq, Record::Turn(_))) if seq > stretch.last_turn => {
                    self.stretches.pop();
                    cursor.seek(seq);
                }
                found => return Ok(found),
            }
        }
        Ok(None)
    }
}
