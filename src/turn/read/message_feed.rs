//! A run in whole messages and calls, for readers that want no deltas.

use super::event::{End, Event};
use super::feed::Feed;
use crate::journal::TextReader;
use crate::record::{
    Call, CallResult, Channel, Millis, Prompt, Reason, Run, Seq, Stop, Text, Warning,
};
use crate::turn::state::State;

pub enum MessageEvent {
    Prompt(Prompt),
    Reasoning(Text),
    /// The text of a model message that has ended.
    Said(Vec<Text>),
    Started(Call),
    /// What a sub-agent says of its progress.
    Status(String),
    Finished {
        call: Call,
        result: CallResult,
        duration_ms: Millis,
    },
    Retrying(u32),
    Compacted,
    Warning(Warning),
    /// Always the last.
    End(Box<End>),
}

/// How a run ended, for a reader that is given one reply. The texts are for its user.
pub enum Conclusion<'a> {
    /// With [`MessageFeed::answer`], or a question.
    Whole,
    /// The answer is good as far as it goes: the model ran out of room.
    Cut(&'a str),
    /// A tool that was run directly did not end well, and the answer is its result.
    ToolFailed(&'a str),
    Failed(&'a str),
    Stopped(&'a str),
    /// The box shut down or died first.
    BrokenOff(&'a str),
}

impl<'a> Conclusion<'a> {
    pub fn error(&self) -> Option<&'a str> {
        match *self {
            Self::Whole => None,
            Self::Cut(error)
            | Self::ToolFailed(error)
            | Self::Failed(error)
            | Self::Stopped(error)
            | Self::BrokenOff(error) => Some(error),
        }
    }
}

pub struct MessageFeed {
    pub run: Run,
    /// Where the run begins.
    pub seq: Seq,
    pub is_reset: bool,
    /// The latest model message's text, or the result of a direct run.
    pub answer: Vec<Text>,
    /// Why the direct run did not end well.
    tool_failure: Option<String>,
    feed: Feed,
    unsaid: Vec<Text>,
    /// Where the open block began, and its size so far.
    block: (Seq, u64),
    call: Option<Call>,
    /// The event that ended a model message, held back until that message has been given out.
    held: Option<Event>,
}

impl From<Feed> for MessageFeed {
    fn from(feed: Feed) -> Self {
        Self::new(feed, 0, Run::new(None), false)
    }
}

impl MessageFeed {
    pub fn new(mut feed: Feed, seq: Seq, run: Run, is_reset: bool) -> Self {
        // So that a call that waited for an answer is announced again when it starts.
        feed.announce_afresh();
        let (answer, unsaid) = (Vec::new(), Vec::new());
        Self {
            run,
            seq,
            is_reset,
            answer,
            tool_failure: None,
            feed,
            unsaid,
            block: (0, 0),
            call: None,
            held: None,
        }
    }

    /// As of the latest record that it has read.
    pub fn state(&self) -> &State {
        self.feed.state()
    }

    pub fn texts(&self) -> TextReader {
        self.feed.thread.texts()
    }

    /// As opposed to a reset, a compaction or a note.
    pub fn is_a_turn(&self) -> bool {
        !(self.is_reset || self.run.only_compacts || self.run.only_notes)
    }

    /// Whether a sub-agent answers in the model's place.
    pub fn is_routed(&self) -> bool {
        self.feed.state().is_routed()
    }

    pub fn conclusion<'a>(&'a self, end: &'a End) -> Conclusion<'a> {
        let stop = self.feed.state().reply.as_ref().and_then(|reply| reply.stop);
        let is_cut =
            matches!(stop, Some(Stop::Length | Stop::ContextFull)) && !self.answer.is_empty();
        match (end.reason(), end.error()) {
            (Some(Reason::Stopped), None) => Conclusion::Stopped("the turn was stopped"),
            (Some(Reason::Drained), None) => {
                Conclusion::BrokenOff("the box shut down before the turn ended")
            }
            (Some(Reason::Interrupted), Some(error)) => Conclusion::BrokenOff(error),
            (_, Some(error)) if is_cut => Conclusion::Cut(error),
            (_, Some(error)) => Conclusion::Failed(error),
            (_, None) => {
                self.tool_failure.as_deref().map_or(Conclusion::Whole, Conclusion::ToolFailed)
            }
        }
    }

    /// Whether messages wait for a later run.
    pub fn leaves_messages_waiting(&self) -> bool {
        self.feed.state().waiting() > 0
    }

    /// Safe to cancel. Do not call it again after [`MessageEvent::End`].
    pub async fn next(&mut self) -> MessageEvent {
        loop {
            let event = match self.held.take() {
                Some(event) => event,
                None => self.feed.next().await,
            };
            let ends_message =
                matches!(event, Event::Prompt(_) | Event::Reply | Event::Call(_) | Event::End(_));
            if ends_message && !self.unsaid.is_empty() {
                self.held = Some(event);
                self.answer = std::mem::take(&mut self.unsaid);
                return MessageEvent::Said(self.answer.clone());
            }
            if let Some(whole) = self.take(event) {
                return whole;
            }
        }
    }

    fn take(&mut self, event: Event) -> Option<MessageEvent> {
        match event {
            Event::Reply => (self.answer, self.tool_failure) = (Vec::new(), None),
            Event::BlockStart(_, seq) => self.block = (seq, 0),
            Event::Delta => self.block.1 += self.feed.text().len() as u64,
            Event::BlockEnd(_) if self.run.only_compacts => {}
            Event::BlockEnd(channel) => {
                let ((first, bytes), last) = (self.block, self.feed.state().head);
                let text = Text::Parts { channel, first, last, bytes };
                if channel == Channel::Reasoning {
                    return Some(MessageEvent::Reasoning(text));
                }
                self.unsaid.push(text);
            }
            Event::Output(_) => {
                return self
                    .is_routed()
                    .then(|| MessageEvent::Status(self.feed.text().trim().to_owned()));
            }
            Event::Call(call) => {
                self.call = Some(call.clone());
                return (!self.is_routed()).then_some(MessageEvent::Started(call));
            }
            Event::Result { result, started, .. } => {
                let call = self.call.take().filter(|_| !self.is_routed())?;
                if self.feed.state().is_direct() {
                    self.answer = vec![result.output.clone()];
                    self.tool_failure = (!result.went_well()).then(|| failure_of(&call, &result));
                }
                let duration_ms = started.map_or(0, |started| result.at.saturating_sub(started));
                return Some(MessageEvent::Finished { call, result, duration_ms });
            }
            Event::Prompt(prompt) => return Some(MessageEvent::Prompt(prompt)),
            Event::Retry(number) => return Some(MessageEvent::Retrying(number)),
            Event::Compacted => return Some(MessageEvent::Compacted),
            Event::Warning(warning) => return Some(MessageEvent::Warning(warning)),
            Event::End(end) => return Some(MessageEvent::End(end)),
        }
        None
    }
}

fn failure_of(Call { name, .. }: &Call, result: &CallResult) -> String {
    match (result.end.and_then(|end| end.exit_code), &result.output) {
        _ if result.denied => format!("{name} was declined, and did not run"),
        (Some(code), _) => format!("{name} exited with code {code}"),
        (None, Text::Inline(cause)) => cause.clone(),
        (None, Text::Parts { .. }) => format!("{name} failed; the reply's text says why"),
    }
}
