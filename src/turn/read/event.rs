//! What a reader is told of a thread. Each protocol encodes these.

use crate::record::{Call, CallResult, Channel, Ending, Millis, Prompt, Reason, Seq, Warning};
use crate::turn::state::Asked;

#[derive(Debug)]
pub enum Event {
    Prompt(Prompt),
    /// A model message begins.
    Reply,
    /// Text or reasoning begins, at this record.
    BlockStart(Channel, Seq),
    /// More of the open block, in [`super::Feed::text`].
    Delta,
    BlockEnd(Channel),
    /// A call has been reached. Those behind a question are not announced until they are.
    Call(Call),
    /// More of what this call prints, in [`super::Feed::text`].
    Output(String),
    Result {
        seq: Seq,
        result: CallResult,
        started: Option<Millis>,
        shown_as_question: bool,
    },
    Warning(Warning),
    /// The model's server failed, and is being asked again for this time.
    Retry(u32),
    Compacted,
    /// Always the last.
    End(Box<End>),
}

#[derive(Debug, Default)]
pub struct End {
    /// Absent in a replay of a thread that is running or empty.
    pub ending: Option<Ending>,
    pub question: Option<OpenQuestion>,
    /// The request's prompt was not journaled, and the ending says why.
    pub prompt_not_taken: bool,
}

impl End {
    pub fn reason(&self) -> Option<Reason> {
        self.ending.as_ref().map(|ending| ending.reason)
    }

    pub fn error(&self) -> Option<&str> {
        self.ending.as_ref()?.error.as_deref()
    }
}

#[derive(Debug)]
pub struct OpenQuestion {
    pub call: Call,
    pub asked: Asked,
    /// Whether this reader was given the call before.
    pub announced: bool,
}
