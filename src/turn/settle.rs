//! Closing what is open, so that every call has a result and every history is valid.

use std::io;

use super::state::{Progress, State};
use super::writer::Writer;
use crate::limits::ERROR_BYTES_MAX;
use crate::model::ModelError;
use crate::record::{
    Block, CallResult, Channel, Ending, FailureCode, Question, Reason, Record, Stop, Text, Usage,
    now,
};

const MAY_HAVE_RUN: &str = "interrupted; it may or may not have taken effect";

/// Why a run ends.
pub struct Halt {
    pub reason: Reason,
    pub error: Option<String>,
    pub code: Option<FailureCode>,
}

impl Halt {
    pub fn because(reason: Reason, error: impl Into<String>) -> Self {
        Self { reason, error: Some(error.into()), code: None }
    }

    pub fn of_stop(stop: Stop) -> Self {
        let cause = match stop {
            Stop::Length => {
                "the model's reply was cut off at the output limit (`llm.budget.max_output_tokens`)"
            }
            Stop::ContextFull => {
                "the model's reply was cut off, as its context window is full; send /compact to make room"
            }
            Stop::Refusal => "the model refused to answer",
            _ => "the model's server says that its reply is not valid",
        };
        Self {
            code: (stop == Stop::ContextFull).then_some(FailureCode::ContextExceeded),
            ..Self::because(Reason::Error, cause)
        }
    }

    pub fn out_of_tokens(spent: u64) -> Self {
        let cause = format!(
            "this conversation has spent its token budget ({spent} tokens; `llm.budget.max_tokens`); start a new one"
        );
        Self::because(Reason::Budget, cause)
    }

    pub fn not_taken(spent: u64) -> Self {
        let halt = Self::out_of_tokens(spent);
        Self {
            error: halt.error.map(|cause| format!("your message was not delivered: {cause}")),
            ..halt
        }
    }

    pub fn out_of_iterations(limit: u32) -> Self {
        let cause = format!(
            "the turn reached its limit of {limit} model calls (`llm.budget.max_iterations`); send a message to go on"
        );
        Self::because(Reason::MaxIterations, cause)
    }
}

impl From<Reason> for Halt {
    fn from(reason: Reason) -> Self {
        Self { reason, error: None, code: None }
    }
}

impl From<io::Error> for Halt {
    fn from(cause: io::Error) -> Self {
        Self::because(Reason::Error, format!("the box's storage failed: {cause}"))
    }
}

impl From<ModelError> for Halt {
    fn from(failure: ModelError) -> Self {
        Self { reason: Reason::Error, error: Some(failure.message), code: failure.code }
    }
}

pub fn interrupted() -> Halt {
    Halt::because(Reason::Interrupted, "the turn was interrupted: bothy stopped before it ended")
}

pub fn clipped(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(ERROR_BYTES_MAX));
    text
}

/// The result of a call that a person did not allow.
pub fn denial(call: &str, reason: &str) -> CallResult {
    let output = serde_json::json!({ "allowed": false, "reason": reason }).to_string();
    CallResult { is_error: false, denied: true, ..failure(call, Text::Inline(output)) }
}

pub fn failure(call: &str, output: Text) -> CallResult {
    CallResult {
        call: call.to_owned(),
        output,
        is_error: true,
        denied: false,
        at: now(),
        files: Vec::new(),
    }
}

pub fn lost_result(call: &str) -> CallResult {
    failure(call, Text::Inline(MAY_HAVE_RUN.into()))
}

impl State {
    pub fn ending_for(&self, Halt { reason, error, code }: Halt) -> Ending {
        Ending { reason, error: error.map(clipped), code, at: now(), totals: self.carried.totals }
    }
}

impl Writer {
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
            let id = &open.call.id;
            let result = match (open.progress, &open.asked) {
                (Progress::Waiting, Some(_)) => denial(id, &format!("not answered: {why}")),
                (Progress::Waiting, None) => failure(id, Text::Inline(format!("not run: {why}"))),
                _ => lost_result(id),
            };
            self.write(Record::Result(result)).await?;
        }
        Ok(())
    }

    /// Ends a run that has nothing to do with the open question, if there is one, by putting it again.
    pub async fn ask_again(&mut self) -> io::Result<Halt> {
        let Some((_, asked)) = self.state.question() else { return Ok(Reason::Completed.into()) };
        let question = Question {
            attempt: asked.question.attempt + u32::from(asked.answered),
            ..asked.question.clone()
        };
        self.write(Record::Question(question)).await?;
        Ok(Reason::Asked.into())
    }

    /// Ends a dead process's run. It calls no model and starts no tool.
    pub(super) async fn recover(&mut self) -> io::Result<()> {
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
        self.commit(vec![Record::End(self.state.ending_for(interrupted()))]).await.map(drop)
    }
}
