//! What a thread is made of. `docs/development/storage.md` describes the format.
//!
//! A record is small and stands alone. A longer value is written first, as [`Part`]s, and counts
//! only once a later record points at it, so a crash never leaves half a value in use.

pub mod json;
mod message;
mod question;
mod run;
mod seen_ids;
mod text;
mod thread;
mod unescape;
mod waiting;

use serde::{Deserialize, Serialize};

pub use message::{
    Behavior, Block, Call, CallResult, EndUser, FileRef, Message, Prompt, Stop, ToolDefinition,
    Usage,
};
pub use question::{
    Answer, Answered, Approval, Asks, FarQuestion, Prompted, Question, QuestionKind,
};
pub use run::{CleanupState, MAY_HAVE_RUN, RunEnd, RunState};
pub use seen_ids::SeenIds;
pub use text::{Channel, Part, Text, escaped_bytes, split_escaped};
pub use thread::{Address, Head, Row, ThreadKey, ThreadKind};
pub use unescape::{Unescaper, unescape};
pub use waiting::{Via, WaitingMessage, WhenBusy};

/// The version of the records below. A thread with a higher one is refused untouched.
pub const FORMAT: u32 = 1;

/// A record's place in its thread, from 1 and without gaps.
pub type Seq = u64;
/// Milliseconds since 1970.
pub type Millis = u64;
/// A caller's own facts about a thread.
pub type Metadata = serde_json::Map<String, serde_json::Value>;

pub fn now() -> Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}

pub fn rfc3339(at: Millis) -> String {
    time::OffsetDateTime::from_unix_timestamp((at / 1000) as i64)
        .ok()
        .and_then(|at| at.format(&time::format_description::well_known::Rfc3339).ok())
        .unwrap_or_default()
}

pub fn random_bytes<const BYTES: usize>() -> [u8; BYTES] {
    let bytes = ring::rand::generate(&ring::rand::SystemRandom::new());
    bytes.expect("the system has a random source").expose()
}

/// Unguessable bytes, as twice as many hex digits.
pub fn random_hex<const BYTES: usize>() -> String {
    hex::encode(random_bytes::<BYTES>())
}

/// What Iris takes for an agent or a secret, and what needs no escaping in a path.
pub fn is_safe_id(id: &str) -> bool {
    (1..=128).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// A 27-character id for a run or a message, the length that Fisk's have.
pub fn fresh_id() -> String {
    let mut id = random_hex::<14>();
    id.pop();
    id
}

pub fn sha256_hex(pieces: &[&str]) -> String {
    use sha2::Digest;
    let mut hash = sha2::Sha256::new();
    for (index, piece) in pieces.iter().enumerate() {
        if index > 0 {
            hash.update([0]);
        }
        hash.update(piece);
    }
    hex::encode(hash.finalize())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// Always the first.
    Head(Head),
    Part(Part),
    /// A prompt or a reset, and the run that takes it.
    Turn(Box<Turn>),
    /// A later run on the same turn: an answer, a retry or a compaction.
    Resume(Run),
    /// A model message begins. `prefix` is a hash of the model, the system prompt and the tools: a
    /// provider takes the message's signed reasoning back only while those are the same.
    Reply {
        at: Millis,
        prefix: String,
    },
    Block(Block),
    ReplyEnd {
        stop: Stop,
        usage: Usage,
    },
    Question(Question),
    Answer(Answered),
    /// A standing approval for tools with this definition hash. An empty one withdraws them all.
    Allow {
        definition: String,
    },
    /// From here on the call may have taken effect.
    Start {
        call: String,
        at: Millis,
        /// The same for the same tool and arguments, where repeating a call would matter.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<u64>,
    },
    Result(CallResult),
    Summary(Summary),
    /// A prompt that joins the turn once its calls have results.
    Queued(Prompt),
    /// A prompt that waits for a run of its own.
    Deferred(Box<WaitingMessage>),
    /// The model's server failed, and is being asked again for this time.
    Retry(u32),
    Warning(Warning),
    End(Ending),
    Title(String),
    /// [`Metadata`], as JSON. The latest replaces the earlier ones.
    Metadata(Text),
    /// Records were lost here: a damaged tail was cut, or a line fails its checksum.
    Damaged,
}

impl Record {
    /// Whether it can be record `seq`: a head comes first, and references point backwards.
    /// Readers follow those references, and one that pointed forwards could lead them in circles.
    pub fn is_in_place(&self, seq: Seq) -> bool {
        match self {
            Self::Head(_) => seq == 1,
            Self::Turn(turn) => [turn.parent, turn.unbroken_from, turn.queued_at]
                .iter()
                .flatten()
                .all(|at| *at < seq),
            Self::Summary(summary) => summary.through < seq,
            _ => true,
        }
    }
}

/// One prompt and all that follows from it. It also holds all that earlier turns hand on, so a
/// thread's state is read from its latest turn alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The turn before this one in the conversation. An edit skips those that it replaces.
    pub parent: Option<Seq>,
    /// The earliest turn from which the log runs on to this one with nothing replaced.
    pub unbroken_from: Option<Seq>,
    pub run: Run,
    /// Absent for a reset, and for the turn that ends a handover.
    pub prompt: Option<Prompt>,
    /// Where the prompt waited, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<Seq>,
    /// Tells the model of a handover, or which calls had run in the turns that this one replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<Text>,
    pub carried: Carried,
}

/// One request's work, from its claim to its [`Ending`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    /// The id under which the reply streams, where a protocol has one message per turn.
    pub message_id: String,
    pub at: Millis,
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_compacts: bool,
    /// It adds its prompt to the conversation, and calls no model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_notes: bool,
    /// It took place in the thread that this one was handed over from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy: bool,
}

impl Run {
    /// One that begins now, and that no client has named.
    pub fn new(model: Option<String>) -> Self {
        let (id, message_id) = (fresh_id(), fresh_id());
        Self {
            id,
            message_id,
            at: now(),
            model,
            idempotency_key: None,
            only_compacts: false,
            only_notes: false,
            is_copy: false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Carried {
    pub totals: Totals,
    /// About how many tokens the next model call will take in.
    pub context_estimate: u64,
    /// Definition hashes that were approved for always.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<String>,
    #[serde(skip_serializing_if = "SeenIds::is_empty")]
    pub call_ids: SeenIds,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// The [`Record::Queued`] prompts that still wait, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queue: Vec<Seq>,
    /// Likewise the [`Record::Deferred`] ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deferred: Vec<Seq>,
    /// The last record before the latest reset.
    pub reset_at: Seq,
    /// Whether the chat has said that personal data is kept from the model.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub told_of_pii: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub turns: u64,
    pub tool_calls: u64,
    /// Input and output of every model call so far.
    pub tokens: u64,
    /// The latest model call's input.
    pub context_tokens: u64,
}

/// Stands in the model's context for every message up to and including record `through`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub text: Text,
    pub through: Seq,
    /// What writing it cost.
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub error: String,
}

impl Warning {
    /// One that is about no particular tool.
    pub fn new(kind: &str, error: impl Into<String>) -> Self {
        Self { kind: kind.into(), name: String::new(), error: error.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: Reason,
    /// A sentence for the user, when the run failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<FailureCode>,
    pub at: Millis,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Completed,
    /// A question is open.
    Asked,
    /// The box was shutting down.
    Drained,
    Stopped,
    /// The process died.
    Interrupted,
    Error,
    Budget,
    MaxIterations,
}

impl Reason {
    /// The coarser word that Fisk's listing and logs use.
    pub fn terminal(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Asked | Self::Drained | Self::Stopped => "suspended",
            Self::Interrupted | Self::Error => "error",
            Self::Budget => "budget",
            Self::MaxIterations => "max_iterations",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    /// A rate limit or an overload.
    ProviderBusy,
    /// A bad key or an unknown model.
    ProviderRefused,
    ContextExceeded,
}
