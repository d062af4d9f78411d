//! The one path from records to events. A feed is a cursor over the journal that then follows
//! the live tail, so a slow reader costs the turn nothing and misses nothing.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::event::{End, Event, OpenQuestion};
use super::messages::message_id;
use super::thread::{Path, Thread};
use crate::journal::{Cursor, Parts};
use crate::record::{
    CallResult, Channel, Ending, Millis, Question, Reason, Record, Seq, Text, Warning,
};
use crate::turn::halt::{Halt, interrupted};
use crate::turn::live::Tail;
use crate::turn::state::{Progress, State};

/// The answer to a request for compaction. It is no part of the conversation.
const COMPACTED: &str = "The conversation so far is compacted.";

/// Which records a feed covers.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// Reading starts at this turn, to learn what is open.
    pub turn: Seq,
    /// Earlier records give no events: the reader has had them.
    pub shown_from: Seq,
    /// The first ending after this record is the feed's last event.
    pub run: Seq,
}

pub struct Feed {
    /// For the long texts that events point at.
    pub thread: Thread,
    span: Span,
    path: Path,
    cursor: Cursor,
    tail: Option<Arc<Tail>>,
    polls: bool,
    state: State,
    ready: VecDeque<Event>,
    text: String,
    /// How much of the record at this place was taken from the live tail.
    taken: (Seq, usize),
    block: Option<Channel>,
    reply_id: String,
    /// The call that the reader already has, and whether it came as a question.
    announced: Option<(String, bool)>,
    /// The reader lacks the call of the open question, so it is announced again.
    afresh: bool,
    /// A call that the reader says it has, which `afresh` therefore does not announce again.
    held: Option<String>,
    /// How the latest turn that it has read ended, and how the one before it did.
    endings: [Option<Reason>; 2],
    /// The latest question that it has read.
    question: Option<Question>,
    /// Where the latest call started.
    call_start: Seq,
}

impl Feed {
    pub fn follow(thread: Thread, tail: Option<Arc<Tail>>, span: Span) -> Self {
        Self::new(thread, tail, span, Path::onwards(span.turn))
    }

    /// With no tail, goes on to the run's end instead of the journal's: another box has the run.
    pub fn on_any_box(self) -> Self {
        Self { polls: true, ..self }
    }

    /// The whole conversation as it stands.
    pub async fn replay(thread: Thread) -> io::Result<Self> {
        let path = thread.path(1).await?;
        Ok(Self::new(thread, None, Span { turn: 1, shown_from: 1, run: Seq::MAX }, path))
    }

    /// Only an ending, which is in no journal.
    pub fn refusal(thread: Thread, halt: Halt) -> Self {
        let mut feed = Self::follow(thread, None, Span { turn: 1, shown_from: 1, run: 1 });
        let prompt_not_taken = halt.reason == Reason::Budget;
        let ending = Some(halt.ending(&feed.state));
        feed.ready.push_back(Event::End(Box::new(End {
            ending,
            question: None,
            prompt_not_taken,
        })));
        feed
    }

    fn new(thread: Thread, tail: Option<Arc<Tail>>, span: Span, path: Path) -> Self {
        Self {
            cursor: thread.cursor(span.turn, Parts::Include),
            thread,
            span,
            path,
            tail,
            polls: false,
            state: State::default(),
            ready: VecDeque::new(),
            text: String::new(),
            taken: (0, 0),
            block: None,
            reply_id: String::new(),
            announced: None,
            afresh: false,
            held: None,
            endings: [None; 2],
            question: None,
            call_start: 0,
        }
    }

    /// Gives no events for the records up to `seq`, which the reader has in another way.
    pub fn skip_through(&mut self, seq: Seq) {
        self.span.shown_from = self.span.shown_from.max(seq + 1);
        self.afresh = false;
    }

    /// As of the latest record that it has read.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Why the request was not taken, if this feed is only that.
    pub fn refusal_cause(&self) -> Option<String> {
        let Some(Event::End(end)) = self.ready.front() else { return None };
        end.error().map(Into::into)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn message_id(&self, seq: Seq) -> String {
        message_id(self.state.run.as_ref().map_or("", |(_, run)| &run.id), seq)
    }

    /// How the turn before the latest prompt ended, if this feed has read that.
    pub fn previous_ending(&self) -> Option<Reason> {
        self.endings[1]
    }

    /// How the latest turn ended. A compaction after it does not count.
    pub fn turn_ending(&self) -> Option<Reason> {
        self.endings[0]
    }

    /// The last record that it has read or passed over.
    pub fn revision(&self) -> Seq {
        let is_replay = self.span.run == Seq::MAX;
        if is_replay { self.thread.head } else { self.cursor.position() - 1 }
    }

    /// What a person was asked about the call of the latest event.
    pub fn question_about(&self, call: &str) -> Option<&Question> {
        self.question.as_ref().filter(|question| question.call == call)
    }

    /// What the call of the latest result printed while it ran.
    pub fn printed(&self) -> Text {
        let (first, last) = (self.call_start, self.state.head);
        Text::Parts { channel: Channel::Output, first, last, bytes: 0 }
    }

    /// The id of the latest model message.
    pub fn reply_id(&self) -> &str {
        &self.reply_id
    }

    /// Safe to cancel. Do not call it again after [`Event::End`].
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return event;
            }
            if let Err(cause) = self.advance().await {
                self.end(Some(Halt::from(cause).ending(&self.state)));
            }
        }
    }

    async fn advance(&mut self) -> io::Result<()> {
        let Some(tail) = self.tail.clone() else {
            if self.read(self.thread.head).await? {
                return Ok(());
            }
            if !self.polls || !self.state.is_open() {
                self.end(self.state.ending.clone());
            } else if !self.thread.grow().await? {
                self.end(Some(interrupted().ending(&self.state)));
            }
            return Ok(());
        };
        let changed = tail.changed.notified();
        match self.look(&tail) {
            Some(visible) => drop(self.read(visible).await?),
            None if self.ready.is_empty() => changed.await,
            None => {}
        }
        Ok(())
    }

    /// Takes what the live tail has, unless there are records to read first: then up to where.
    fn look(&mut self, tail: &Tail) -> Option<Seq> {
        let live = &mut *tail.live();
        if live.flushed == Some(self.taken) && self.cursor.position() == self.taken.0 {
            self.cursor.seek(self.taken.0 + 1);
        }
        let seq = self.cursor.position();
        if seq <= live.visible {
            return Some(live.visible);
        }
        if let Some((channel, slot)) = live.pending.zip(live.slot.as_mut()) {
            self.part(seq, channel, slot.buffer());
        } else if live.closed {
            let crashed = || match self.state.is_open() {
                true => interrupted().ending(&self.state),
                false => Halt::from(Reason::Completed).ending(&self.state),
            };
            self.end(Some(live.unwritten.clone().unwrap_or_else(crashed)));
        }
        None
    }

    async fn read(&mut self, through: Seq) -> io::Result<bool> {
        let Some((seq, record)) = self.path.next(&mut self.cursor, through).await? else {
            return Ok(false);
        };
        if let Record::Part(part) = &record {
            if seq >= self.span.shown_from {
                self.part(seq, part.channel, &part.text);
            }
            return Ok(true);
        }
        let started = self.state.calls.front().and_then(|open| match open.progress {
            Progress::Started(at) => Some(at),
            _ => None,
        });
        if seq >= self.span.shown_from {
            self.announce(&record);
        }
        self.state.apply(seq, &record);
        self.follow_ids(seq, &record);
        if seq >= self.span.shown_from || matches!(record, Record::End(_)) {
            self.show(seq, record, started);
        }
        Ok(true)
    }

    fn follow_ids(&mut self, seq: Seq, record: &Record) {
        match record {
            Record::Question(question) => self.question = Some(question.clone()),
            Record::Start { .. } => self.call_start = seq,
            _ => {}
        }
        match record {
            Record::Turn(_) => self.endings = [None, self.endings[0]],
            Record::End(ending) if !self.only_compacts() => self.endings[0] = Some(ending.reason),
            Record::Reply { .. } => self.reply_id = self.message_id(seq),
            Record::Question(question)
                if seq < self.span.shown_from && self.reader_has(question) =>
            {
                self.announced = Some((question.call.clone(), true))
            }
            Record::Start { call, .. } if seq < self.span.shown_from && !self.afresh => {
                self.announced = Some((call.clone(), false))
            }
            _ => {}
        }
    }

    /// Whether the latest run that it has read is a compaction, and no part of its turn.
    pub fn only_compacts(&self) -> bool {
        self.state.run.as_ref().is_some_and(|(_, run)| run.only_compacts)
    }

    fn announce(&mut self, record: &Record) {
        let (Record::Start { call: id, .. } | Record::Result(CallResult { call: id, .. })) = record
        else {
            return;
        };
        if let Some(open) = self.state.calls.iter().find(|open| open.call.id == *id)
            && !self.has_announced(id)
        {
            self.ready.push_back(Event::Call(open.call.clone()));
            self.announced = Some((id.clone(), false));
        }
    }

    fn has_announced(&self, call: &str) -> bool {
        self.announced.as_ref().is_some_and(|(announced, _)| announced == call)
    }

    /// For a reader that no longer has the question that this feed goes on from.
    pub fn announce_afresh(&mut self) {
        self.afresh = true;
    }

    /// For a reader that says which call it has last.
    pub fn assume_held(&mut self, call: String) {
        self.held = Some(call);
    }

    fn reader_has(&self, question: &Question) -> bool {
        !self.afresh || self.held.as_ref() == Some(&question.call)
    }

    fn show(&mut self, seq: Seq, record: Record, started: Option<Millis>) {
        if matches!(
            record,
            Record::Turn(_)
                | Record::Reply { .. }
                | Record::Block(_)
                | Record::ReplyEnd { .. }
                | Record::Damaged
        ) {
            self.end_block();
        }
        let event = match record {
            Record::Turn(turn) => turn.prompt.map(Event::Prompt),
            Record::Reply { .. } => Some(Event::Reply),
            Record::Result(result) if self.has_announced(&result.call) => {
                let shown_as_question = self.announced.take().is_some_and(|(_, asked)| asked);
                Some(Event::Result { seq, result, started, shown_as_question })
            }
            Record::Warning(warning) => Some(Event::Warning(warning)),
            Record::Retry(number) => Some(Event::Retry(number)),
            Record::Summary(_) => Some(Event::Compacted),
            Record::Damaged => Some(Event::Warning(Warning::new(
                "journal_damaged",
                format!("record {seq} of this thread was damaged, so something is missing here"),
            ))),
            Record::End(ending) if seq > self.span.run => {
                if ending.reason == Reason::Completed && self.only_compacts() {
                    self.reply_id = self.message_id(seq);
                    self.part(seq, Channel::Text, COMPACTED);
                }
                return self.end(Some(ending));
            }
            _ => None,
        };
        self.ready.extend(event);
    }

    /// Gives out what is new in the part at `seq`, which may still be growing.
    fn part(&mut self, seq: Seq, channel: Channel, text: &str) {
        let new =
            text.get(if self.taken.0 == seq { self.taken.1 } else { 0 }..).unwrap_or_default();
        self.taken = (seq, text.len());
        let event = match (channel, &self.announced) {
            _ if new.is_empty() => return,
            (Channel::Value, _) | (Channel::Output, None) => return,
            (Channel::Output, Some((call, _))) => Event::Output(call.clone()),
            (Channel::Text | Channel::Reasoning, _) => {
                if self.block != Some(channel) {
                    self.end_block();
                    self.block = Some(channel);
                    self.ready.push_back(Event::BlockStart(channel, seq));
                }
                Event::Delta
            }
        };
        self.text.clear();
        self.text.push_str(new);
        self.ready.push_back(event);
    }

    fn end_block(&mut self) {
        self.ready.extend(self.block.take().map(Event::BlockEnd));
    }

    fn end(&mut self, ending: Option<Ending>) {
        self.end_block();
        let waits = ending.as_ref().is_some_and(|ending| ending.reason == Reason::Asked);
        let question = self.state.question().filter(|_| waits).map(|(call, asked)| OpenQuestion {
            call: call.clone(),
            asked: asked.clone(),
            announced: self.has_announced(&call.id),
        });
        self.ready.push_back(Event::End(Box::new(End {
            ending,
            question,
            prompt_not_taken: false,
        })));
    }
}
