//! `ask_human_*`: the model's questions to a person, and what it is told of the answers.

use serde_json::{Value, json};

use crate::limits::tools::{OPTIONS_MAX, QUESTION_CHARS_MAX};
use crate::record::{Answer, Prompted, QuestionKind};
use crate::tools::arguments::{self, Object};
use crate::tools::kind::{Action, Kind, Offered, Plan};

pub const GUIDANCE: &str = "When you need a decision or a fact that only the user has, ask with \
    an ask_human tool. Do not use one to get permission for another tool: a tool that needs \
    approval asks for it by itself.";

pub fn schema(kind: QuestionKind) -> Value {
    let mut properties = Object::new();
    let mut required = vec!["question"];
    properties
        .insert("question".into(), json!({"type": "string", "maxLength": QUESTION_CHARS_MAX}));
    if kind == QuestionKind::Select {
        let options = json!({"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": OPTIONS_MAX});
        properties.insert("options".into(), options);
        required.push("options");
    } else if kind == QuestionKind::Input {
        let default = json!({"type": "string", "description": "A suggested answer"});
        properties.insert("default".into(), default);
    }
    arguments::object_schema(properties, required)
}

impl Kind for QuestionKind {
    fn belongs_to_chats(&self) -> bool {
        true
    }

    fn plan(&self, _: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        question(*self, &given).map(Plan::Ask)
    }
}

fn question(kind: QuestionKind, given: &Object) -> Result<Prompted, String> {
    let field = |name| given.get(name).unwrap_or(&Value::Null);
    let question = || match line("`question`", field("question"))? {
        text if text.is_empty() => Err("`question` is required".to_owned()),
        text => Ok(text),
    };
    match kind {
        QuestionKind::Select => {
            arguments::refuse_unknown(given, &["question", "options"])?;
            Ok(Prompted::Select { question: question()?, options: options(field("options"))? })
        }
        QuestionKind::Input => {
            arguments::refuse_unknown(given, &["question", "default"])?;
            Ok(Prompted::Input {
                question: question()?,
                default: line("`default`", field("default"))?,
            })
        }
        QuestionKind::Confirm | QuestionKind::Approve => {
            arguments::refuse_unknown(given, &["question"])?;
            Ok(Prompted::Confirm { question: question()? })
        }
    }
}

fn options(given: &Value) -> Result<Vec<String>, String> {
    let options = given.as_array().filter(|options| (1..=OPTIONS_MAX).contains(&options.len()));
    let options = options.ok_or(format!("`options` must be a list of 1 to {OPTIONS_MAX} texts"))?;
    let option = |option| match line("an option", option)? {
        text if text.is_empty() => Err("an option is empty".to_owned()),
        text => Ok(text),
    };
    options.iter().map(option).collect()
}

/// One line with no terminal escapes. A long one goes back to the model: cut short, a question
/// could lose the very part that the answer is about.
fn line(what: &str, value: &Value) -> Result<String, String> {
    if value.is_array() || value.is_object() {
        return Err(format!("{what} must be text"));
    }
    let too_long = || format!("{what} is longer than {QUESTION_CHARS_MAX} characters; shorten it");
    // Far more than cleaning would take out, and not worth copying.
    if value.as_str().is_some_and(|text| text.len() > 32 * QUESTION_CHARS_MAX) {
        return Err(too_long());
    }
    let text = arguments::word(value);
    let mut pieces = text.split("\x1b[");
    let start = pieces.next().unwrap_or_default();
    let after_escapes = pieces.filter_map(|piece| piece.split_once(|c| ('@'..='~').contains(&c)));
    let plain: String = [start].into_iter().chain(after_escapes.map(|(_, rest)| rest)).collect();
    let line =
        plain.replace(char::is_control, " ").split_whitespace().collect::<Vec<_>>().join(" ");
    match line.chars().count() {
        0..=QUESTION_CHARS_MAX => Ok(line),
        _ => Err(too_long()),
    }
}

/// The tool's result for a person's answer, or why the answer does not fit the question.
pub fn answer_result(prompted: &Prompted, answer: &Answer) -> Result<String, String> {
    let result = match (prompted, answer) {
        (Prompted::Confirm { .. }, Answer::Confirm(confirmed)) => json!({"confirmed": confirmed}),
        (Prompted::Input { .. }, Answer::Input(value)) => json!({"value": value}),
        (Prompted::Select { options, .. }, Answer::Select(index)) => match options.get(*index) {
            Some(option) => json!({"selected": option}),
            None => {
                let count = options.len();
                let reason =
                    format!("there is no option {index}; the {count} options count from 0");
                json!({"selected": null, "reason": reason})
            }
        },
        _ => return Err(format!("the question takes no `{}` answer", answer.kind().name())),
    };
    Ok(result.to_string())
}
