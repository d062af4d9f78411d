//! A question as an interrupt.

use serde_json::{Value, json};

use crate::record::{Asks, Prompted, Question, QuestionKind};

fn id(Question { kind, call, attempt, .. }: &Question) -> String {
    match attempt {
        1 => format!("{}:{call}", kind.name()),
        _ => format!("{}:{call}:{attempt}", kind.name()),
    }
}

/// The kind, the call and the attempt.
pub fn parse_id(id: &str) -> Option<(QuestionKind, &str, u32)> {
    let (kind, rest) = id.split_once(':').filter(|(_, rest)| !rest.is_empty())?;
    let again =
        rest.rsplit_once(':').and_then(|(call, attempt)| Some((call, attempt.parse().ok()?)));
    let (call, attempt) = again.unwrap_or((rest, 1));
    Some((QuestionKind::named(kind)?, call, attempt))
}

pub fn interrupt(question: &Question, asks: &Asks) -> Value {
    let mut metadata = json!({ "kind": question.kind });
    let (reason, field, shape) = match asks {
        Asks::Approval { path, tag, .. } => {
            (metadata["command"], metadata["tag"]) = (json!(path), json!(tag));
            ("tool_call", "approved", json!({ "type": "boolean" }))
        }
        Asks::Human(Prompted::Confirm { .. }) => {
            ("confirmation", "confirmed", json!({ "type": "boolean" }))
        }
        Asks::Human(Prompted::Select { options, .. }) => {
            metadata["options"] = json!(options);
            (
                "input_required",
                "index",
                choice(
                    "integer",
                    options
                        .iter()
                        .enumerate()
                        .map(|(index, option)| (json!(index), option.as_str())),
                ),
            )
        }
        Asks::Human(Prompted::Input { default, .. }) if default.is_empty() => {
            ("input_required", "value", json!({ "type": "string" }))
        }
        Asks::Human(Prompted::Input { default, .. }) => {
            ("input_required", "value", json!({ "type": "string", "default": default }))
        }
    };
    let mut schema =
        json!({ "type": "object", "properties": { field: shape }, "required": [field] });
    // Optional, as assistant-ui draws its own control only if `approved` is all that is required.
    if question.kind == QuestionKind::Approve {
        let choices =
            [("no", "No"), ("once", "Yes, once"), ("always", "Yes, always in this conversation")];
        schema["properties"]["approval"] =
            choice("string", choices.into_iter().map(|(value, title)| (json!(value), title)));
    }
    json!({
        "id": id(question),
        "reason": reason,
        "message": asks.message(),
        "toolCallId": question.call,
        "responseSchema": schema,
        "metadata": metadata,
    })
}

fn choice<'a>(kind: &str, choices: impl Iterator<Item = (Value, &'a str)>) -> Value {
    let (values, titled): (Vec<_>, Vec<_>) = choices
        .map(|(value, title)| (value.clone(), json!({ "const": value, "title": title })))
        .unzip();
    json!({ "type": kind, "enum": values, "oneOf": titled })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::record::Text;

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn an_id_names_its_question(
            kind in "approve|confirm|select|input", call in "[A-Za-z0-9_-]{1,9}", attempt in 1..4_u32,
        ) {
            let (kind, asks) = (QuestionKind::named(&kind).unwrap(), Text::Inline(String::new()));
            let id = id(&Question { call: call.clone(), attempt, kind, asks, far: None });
            prop_assert_eq!(parse_id(&id), Some((kind, &*call, attempt)));
        }
    }
}
