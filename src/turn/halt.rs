//! Why a run ends early, and the results of the calls that it leaves open.

use std::io;

use super::state::{OpenCall, Progress, State};
use crate::limits::ERROR_BYTES_MAX;
use crate::model::ModelError;
use crate::record::{
    CallResult, Ending, FailureCode, MAY_HAVE_RUN, Reason, RunEnd, RunState, Stop, Text, now,
};

const NO_MODEL: &str = "no model is set: the owner can set one in the console, or with `llm.model` in the \
    configuration, or with --provider, --base-url and --model. Tools run without one: send /NAME or /NAME {json}";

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

    /// The record of it, for a thread that has come to `state`.
    pub fn ending(self, state: &State) -> Ending {
        let Self { reason, error, code } = self;
        Ending { reason, error: error.map(clipped), code, at: now(), totals: state.carried.totals }
    }

    pub fn no_model() -> Self {
        Self::because(Reason::Error, NO_MODEL)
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

/// The result of an open call that will not be run.
pub fn cancelled(open: &OpenCall, why: &str) -> CallResult {
    let id = &open.call.id;
    match (open.progress, &open.asked) {
        (Progress::Waiting, Some(_)) => denial(id, &format!("not answered: {why}")),
        (Progress::Waiting, None) => failure(id, Text::Inline(format!("not run: {why}"))),
        _ => lost_result(id),
    }
}

pub fn failure(call: &str, output: Text) -> CallResult {
    CallResult {
        call: call.to_owned(),
        output,
        is_error: true,
        denied: false,
        at: now(),
        files: Vec::new(),
        end: None,
    }
}

pub fn lost_result(call: &str) -> CallResult {
    let end = Some(RunEnd { state: RunState::Interrupted, exit_code: None, cleanup: None });
    CallResult { end, ..failure(call, Text::Inline(MAY_HAVE_RUN.into())) }
}
