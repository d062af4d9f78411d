//! A thread as whole messages: for a model, a snapshot, a search or a summary.
//!
//! Whatever the records hold, each call is followed by exactly one result before anything else.

use std::collections::VecDeque;
use std::io;

use super::thread::{Path, Thread};
use crate::journal::{Cursor, Parts};
use crate::record::{Block, Message, Millis, Record, Seq, Stop};
use crate::turn::halt::lost_result;

pub struct Entry {
    pub seq: Seq,
    /// The run that wrote it.
    pub run: String,
    pub at: Millis,
    pub message: Message,
    /// For a reply: its `prefix`, and how it ended.
    pub reply: Option<(String, Stop)>,
}

/// The id under which what starts at record `seq` is streamed, and later replayed.
pub fn message_id(run: &str, seq: Seq) -> String {
    format!("{run}-{seq}")
}

pub struct Messages {
    path: Path,
    cursor: Cursor,
    head: Seq,
    run: String,
    reply: Option<OpenReply>,
    /// Calls that have been given out, and whose results have not.
    open_calls: Vec<String>,
    ready: VecDeque<Entry>,
}

struct OpenReply {
    seq: Seq,
    at: Millis,
    prefix: String,
    blocks: Vec<Block>,
}

impl Messages {
    /// Everything that was said, whatever has been summarised since.
    pub async fn all(thread: &Thread) -> io::Result<Self> {
        Ok(Self::new(thread, thread.path(1).await?))
    }

    pub fn new(thread: &Thread, path: Path) -> Self {
        Self {
            path,
            cursor: thread.cursor(1, Parts::Skip),
            head: thread.head,
            run: String::new(),
            reply: None,
            open_calls: Vec::new(),
            ready: VecDeque::new(),
        }
    }

    /// The last reply's calls may be left without results, while they wait or run.
    pub async fn next(&mut self) -> io::Result<Option<Entry>> {
        while self.ready.is_empty()
            && let Some((seq, record)) = self.path.next(&mut self.cursor, self.head).await?
        {
            self.take(seq, record);
        }
        Ok(self.ready.pop_front())
    }

    /// Once all are read: the last record before the reply that is still being written, if one is.
    pub fn whole_through(&self) -> Seq {
        self.reply.as_ref().map_or(self.head, |reply| reply.seq - 1)
    }

    /// As [`Messages::next`], for a reader that needs every call to have its result.
    pub async fn next_settled(&mut self) -> io::Result<Option<Entry>> {
        if let Some(entry) = self.next().await? {
            return Ok(Some(entry));
        }
        self.settle_calls(self.head);
        Ok(self.ready.pop_front())
    }

    fn take(&mut self, seq: Seq, record: Record) {
        match record {
            Record::Turn(turn) => {
                self.settle_calls(seq);
                self.run = turn.run.id;
                let said =
                    turn.note.map(Message::Note).into_iter().chain(turn.prompt.map(Message::User));
                said.for_each(|message| self.give(seq, turn.run.at, message, None));
            }
            Record::Resume(run) => self.run = run.id,
            Record::Reply { at, prefix } => {
                self.settle_calls(seq);
                self.reply = Some(OpenReply { seq, at, prefix, blocks: Vec::new() });
            }
            Record::Block(block) => {
                self.reply.iter_mut().for_each(|reply| reply.blocks.push(block.clone()))
            }
            Record::ReplyEnd { stop, .. } => {
                let Some(OpenReply { seq, at, prefix, blocks }) = self.reply.take() else { return };
                self.open_calls =
                    blocks.iter().filter_map(Block::call).map(|call| call.id.clone()).collect();
                self.give(seq, at, Message::Reply(blocks), Some((prefix, stop)));
            }
            Record::Result(result) => {
                if let Some(index) = self.open_calls.iter().position(|call| *call == result.call) {
                    self.open_calls.remove(index);
                    self.give(seq, result.at, Message::Result(result), None);
                }
            }
            // The reply is dropped: its arguments or signatures may be what was lost.
            Record::Damaged => self.reply = None,
            _ => {}
        }
    }

    /// Only damage leaves a call without its result.
    fn settle_calls(&mut self, seq: Seq) {
        self.reply = None;
        for call in std::mem::take(&mut self.open_calls) {
            self.give(seq, 0, Message::Result(lost_result(&call)), None);
        }
    }

    fn give(&mut self, seq: Seq, at: Millis, message: Message, reply: Option<(String, Stop)>) {
        self.ready.push_back(Entry { seq, run: self.run.clone(), at, message, reply });
    }
}
