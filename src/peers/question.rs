//! A question and its answer, as the socket, the session API and the bridge spell them.

use serde::{Deserialize, Serialize};

use crate::access::Redactor;
use crate::record::{Answer, Approval, Asks, FarQuestion, Prompted, Question, QuestionKind};

#[derive(Serialize, Deserialize)]
pub struct WireQuestion {
    pub id: String,
    attempt: u32,
    kind: QuestionKind,
    /// The exact command, or the question.
    text: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    tool: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    options: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    default: String,
}

impl WireQuestion {
    pub fn new(question: &Question, asks: Asks) -> Self {
        let mut wire = Self {
            id: question.call.clone(),
            attempt: question.attempt,
            kind: asks.kind(),
            text: asks.message().to_owned(),
            tool: String::new(),
            options: Vec::new(),
            default: String::new(),
        };
        match asks {
            Asks::Approval { path, .. } => wire.tool = path,
            Asks::Human(Prompted::Select { options, .. }) => wire.options = options,
            Asks::Human(Prompted::Input { default, .. }) => wire.default = default,
            Asks::Human(Prompted::Confirm { .. }) => {}
        }
        wire
    }

    /// As Markdown, for a client that knows no questions.
    pub fn in_words(&self, where_to_answer: &str) -> String {
        let Self { text, tool, .. } = self;
        let asked = match self.kind {
            QuestionKind::Approve => {
                // Indented, since no command can end such a block.
                let command = text.replace(['\n', '\r'], "\n    ");
                // A sub-agent chooses the name. At the start of a line, it could open a block.
                let tool = tool.replace(['\n', '\r'], " ");
                format!("The tool {tool} needs approval to run:\n\n    {command}")
            }
            _ => self.options.iter().fold(text.clone(), |all, option| format!("{all}\n- {option}")),
        };
        format!("{asked}\n\n{where_to_answer}")
    }

    /// As the user of another box is asked it.
    pub(super) fn asked_by(self, agent: &str, redactor: &Redactor) -> (FarQuestion, Asks) {
        let Self { id, attempt, kind, text, tool, options, default } = self;
        let redact = |text: String| redactor.redact(&text).into_owned();
        let [text, tool, default] = [text, tool, default].map(redact);
        let options = options.into_iter().map(redact).collect();
        let question = format!("{agent} asks: {text}");
        let asks = match kind {
            QuestionKind::Approve => Asks::Approval {
                path: format!("{tool} on {agent}"),
                tag: "ai:confirm".into(),
                command: text,
                argv: Vec::new(),
                definition: String::new(),
            },
            QuestionKind::Confirm => Asks::Human(Prompted::Confirm { question }),
            QuestionKind::Select => Asks::Human(Prompted::Select { question, options }),
            QuestionKind::Input => Asks::Human(Prompted::Input { question, default }),
        };
        (FarQuestion { call: id, attempt }, asks)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct WireAnswer {
    pub id: String,
    pub attempt: Option<u32>,
    approval: Option<Approval>,
    confirmed: Option<bool>,
    index: Option<usize>,
    value: Option<String>,
}

impl WireAnswer {
    pub(super) fn new(question: FarQuestion, answer: Answer) -> Self {
        let wire = Self { id: question.call, attempt: Some(question.attempt), ..Self::default() };
        match answer {
            Answer::Approve(approval) => Self { approval: Some(approval), ..wire },
            Answer::Confirm(confirmed) => Self { confirmed: Some(confirmed), ..wire },
            Answer::Select(index) => Self { index: Some(index), ..wire },
            Answer::Input(value) => Self { value: Some(value), ..wire },
        }
    }

    pub fn answer(&self) -> Result<Answer, &'static str> {
        match (self.approval, self.confirmed, self.index, &self.value) {
            (Some(approval), None, None, None) => Ok(Answer::Approve(approval)),
            (None, Some(confirmed), None, None) => Ok(Answer::Confirm(confirmed)),
            (None, None, Some(index), None) => Ok(Answer::Select(index)),
            (None, None, None, Some(value)) => Ok(Answer::Input(value.clone())),
            _ => Err("an answer has exactly one of `approval`, `confirmed`, `index` and `value`"),
        }
    }
}
