//! What any protocol may ask of the agent, and what it gets back.

use std::io;

use super::read::Feed;
use crate::access::{Caller, NO_APPROVALS};
use crate::journal::ClaimError;
use crate::limits::{KIB, QUEUED_BYTES_MAX, TURNS_MAX};
pub use crate::record::Address;
use crate::record::{Answer, EndUser, FileRef, Prompt, Seq, Text, ThreadKey, Via, fresh_id, now};
use crate::store::{Reader, Spool};

pub struct Request {
    pub caller: Caller,
    pub address: Address,
    pub input: Input,
    pub envelope: Envelope,
    /// The client's name for this run, and for the message that it streams into.
    pub run_id: Option<String>,
    pub message_id: Option<String>,
    pub idempotency_key: Option<String>,
    /// How far the sender had read the thread. If a run has begun since, the request is refused.
    pub revision: Option<Seq>,
    /// The token budget of a turn that nobody attends. Such a turn leaves the last slot to people.
    pub unattended_tokens: Option<u64>,
}

/// What comes with a prompt, beside its text and its uploads.
#[derive(Clone, Default)]
pub struct Envelope {
    /// Absent: the caller.
    pub author: Option<String>,
    pub end_user: Option<EndUser>,
    /// The sub-agent that is to answer.
    pub agent: Option<String>,
    /// Files that the thread has already.
    pub files: Vec<FileRef>,
    pub via: Via,
}

impl Envelope {
    pub fn around(self, id: Option<String>, caller: &Caller, text: Text) -> Prompt {
        let Self { author, end_user, agent, files, .. } = self;
        let author = author.unwrap_or_else(|| caller.name.clone());
        Prompt { id: id.unwrap_or_else(fresh_id), author, at: now(), text, files, agent, end_user }
    }
}

pub enum Input {
    Prompt(NewPrompt),
    /// The prompt is often an old one: clients resend their history.
    Answer(NewAnswer, Option<NewPrompt>),
    Compact,
    /// Begins the conversation anew. Its files stay.
    Reset,
}

impl Input {
    /// A new message, and its id.
    pub fn message(text: Spool) -> (Self, String) {
        let id = fresh_id();
        let prompt =
            NewPrompt { id: Some(id.clone()), text, files: Vec::new(), intent: Intent::New };
        (Self::Prompt(prompt), id)
    }
}

pub struct NewPrompt {
    pub id: Option<String>,
    pub text: Spool,
    pub files: Vec<Upload>,
    pub intent: Intent,
}

/// What a prompt means if the thread already has one with its id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    /// It is a new message all the same, since scripts reuse ids.
    New,
    Edit,
    Regenerate,
    /// A regeneration if it is the latest prompt again, word for word.
    Unflagged,
}

/// It is read only once the turn is admitted.
pub struct Upload {
    pub title: String,
    pub content: Box<Reader>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewAnswer {
    pub call: String,
    /// Absent where the client cannot say which asking it answers.
    pub attempt: Option<u32>,
    /// Absent when the person dismissed the question.
    pub answer: Option<Answer>,
}

pub struct Admitted {
    pub feed: Feed,
    pub message_id: String,
    /// The request had been taken before, so its sender may already have some of the events.
    pub repeat: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such conversation")]
    NoThread,
    #[error("the box is running its limit of {TURNS_MAX} turns; try again shortly")]
    Busy,
    /// Holds the thread's session id.
    #[error("a turn is running in this conversation")]
    Claimed(String),
    #[error("the conversation has changed since it was read, so nothing was done")]
    Stale,
    #[error("that question was already answered otherwise, and the first answer stands")]
    Contrary,
    #[error("a viewer cannot approve or refuse a command")]
    Viewer,
    #[error("{NO_APPROVALS}")]
    NoApprovals,
    /// In Iris's words.
    #[error("Too many messages queued. Please wait.")]
    QueueFull,
    #[error("a message that waits or is only noted is at most {} KiB", QUEUED_BYTES_MAX / KIB)]
    TooLongToWait,
    /// The thread has spent its token budget.
    #[error("{0}")]
    Spent(String),
    #[error("the box is busy handing chats over; try again shortly")]
    HandingOver,
    #[error("the box is shutting down")]
    Draining,
    #[error(transparent)]
    Storage(#[from] io::Error),
}

impl Refusal {
    pub fn of_claim(key: &ThreadKey, failure: ClaimError) -> Self {
        match failure {
            ClaimError::Held => Self::Claimed(key.session.clone()),
            ClaimError::NoThread => Self::NoThread,
            ClaimError::Storage(cause) => Self::Storage(cause),
        }
    }
}

impl Request {
    pub fn new(caller: Caller, address: Address, input: Input) -> Self {
        Self {
            caller,
            address,
            input,
            envelope: Envelope::default(),
            run_id: None,
            message_id: None,
            idempotency_key: None,
            revision: None,
            unattended_tokens: None,
        }
    }
}
