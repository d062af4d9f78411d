//! The conversation as a model sees it.

use serde::{Deserialize, Serialize};

use super::{Millis, RunEnd, RunState, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(Prompt),
    /// bothy's own words to the model, in the user's role: a summary, or what an edit undid.
    Note(Text),
    Reply(Vec<Block>),
    Result(CallResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// The client's id for the message, else one of ours.
    pub id: String,
    pub author: String,
    pub at: Millis,
    pub text: Text,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileRef>,
    /// The sub-agent that answers it, in the model's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_user: Option<EndUser>,
}

/// A person for whom a program speaks. Each has memories of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndUser {
    pub id: String,
    pub name: Option<String>,
}

/// An immutable file in the store, under its thread's blob prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileRef {
    /// Unique in its thread, and safe as one path segment.
    pub name: String,
    /// What a person calls it.
    pub title: String,
    /// `image/png`, `image/jpeg`, `image/gif` and `image/webp` are only given to files that
    /// begin as such.
    pub media_type: String,
    pub bytes: u64,
}

/// A finished piece of a model's message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Text(Text),
    Reasoning {
        text: Text,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signature: Option<Text>,
    },
    /// JSON that the provider wants back as it came.
    Opaque(Text),
    Call(Call),
}

impl Block {
    pub fn call(&self) -> Option<&Call> {
        match self {
            Self::Call(call) => Some(call),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Unique in its thread, and legal for every provider.
    pub id: String,
    pub name: String,
    /// A whole JSON object.
    pub arguments: Text,
    /// Why it must not run, when the model sent it broken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub call: String,
    pub output: Text,
    pub is_error: bool,
    /// A person refused it, or moved on without answering.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
    pub at: Millis,
    /// What the tool shared with the user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileRef>,
    /// Absent for a call that never reached the executor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<RunEnd>,
}

impl CallResult {
    /// A non-zero exit is no error to a model, which reads the code. To a person it is a failure.
    pub fn went_well(&self) -> bool {
        !self.is_error && !self.denied && self.end.is_none_or(|end| end.state == RunState::Done)
    }
}

/// Why a model's message ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It is whole, with or without calls.
    Done,
    /// The provider wants the request again, to continue.
    Pause,
    /// It reached the output limit.
    Length,
    /// The window filled while it was written.
    ContextFull,
    Refusal,
    /// The provider says that its calls must not run.
    Invalid,
    /// A person stopped it.
    Stopped,
    /// The stream or the process died.
    Cut,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The whole prompt, cached tokens included.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

/// A tool as the model and the card see it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub input_schema: serde_json::Value,
    pub behavior: Behavior,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Behavior {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
}

impl Usage {
    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}
