//! What a turn asks a person, and the answers.

use serde::{Deserialize, Serialize};

use super::{Millis, Text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub call: String,
    /// From 1, and raised when what is asked has changed or an answer was voided. With `call` it
    /// is the question's id, so an old answer cannot settle a new question.
    pub attempt: u32,
    pub kind: QuestionKind,
    /// [`Asks`], as JSON.
    pub asks: Text,
    /// Set if a sub-agent asks it. The call has then started, and waits again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub far: Option<FarQuestion>,
}

impl Question {
    /// A sub-agent may ask about one command after another under the same call. An approval that
    /// does not say which it is for could then be a repeat, and is good only for the first.
    pub fn is_meant_by(&self, attempt: Option<u32>) -> bool {
        let is_ambiguous = self.far.is_some() && self.kind == QuestionKind::Approve;
        attempt.or(is_ambiguous.then_some(1)).is_none_or(|attempt| attempt == self.attempt)
    }
}

/// A question's id on the box that asked it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FarQuestion {
    pub call: String,
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QuestionKind {
    Approve,
    Confirm,
    Select,
    Input,
}

impl QuestionKind {
    const ALL: [Self; 4] = [Self::Approve, Self::Confirm, Self::Select, Self::Input];

    pub fn name(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Confirm => "confirm",
            Self::Select => "select",
            Self::Input => "input",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asks {
    /// The call runs only while all of this still holds.
    Approval {
        path: String,
        tag: String,
        command: String,
        argv: Vec<String>,
        definition: String,
    },
    Human(Prompted),
}

impl Asks {
    pub fn kind(&self) -> QuestionKind {
        match self {
            Self::Approval { .. } => QuestionKind::Approve,
            Self::Human(Prompted::Confirm { .. }) => QuestionKind::Confirm,
            Self::Human(Prompted::Select { .. }) => QuestionKind::Select,
            Self::Human(Prompted::Input { .. }) => QuestionKind::Input,
        }
    }

    /// The line that a person is shown.
    pub fn message(&self) -> &str {
        match self {
            Self::Approval { command, .. } => command,
            Self::Human(
                Prompted::Confirm { question }
                | Prompted::Select { question, .. }
                | Prompted::Input { question, .. },
            ) => question,
        }
    }
}

/// A question that the model puts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prompted {
    Confirm {
        question: String,
    },
    Select {
        question: String,
        options: Vec<String>,
    },
    /// `default` may be empty.
    Input {
        question: String,
        default: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Approve(Approval),
    Confirm(bool),
    Select(usize),
    Input(String),
}

impl Answer {
    /// Approving once and approving always do not contradict each other.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Approve(one), Self::Approve(other)) => {
                (*one == Approval::No) == (*other == Approval::No)
            }
            _ => self == other,
        }
    }

    pub fn kind(&self) -> QuestionKind {
        match self {
            Self::Approve(_) => QuestionKind::Approve,
            Self::Confirm(_) => QuestionKind::Confirm,
            Self::Select(_) => QuestionKind::Select,
            Self::Input(_) => QuestionKind::Input,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    No,
    Once,
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answered {
    pub call: String,
    pub attempt: u32,
    /// [`Answer`], as JSON.
    pub answer: Text,
    pub author: String,
    pub at: Millis,
}
