//! What holds for any line of a sub-agent, and any answer of a client.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::json;

use super::{FarQuestion, Line, Returned, WireAnswer, WireQuestion, returned};
use crate::access::Redactor;
use crate::limits::ID_BYTES_MAX;
use crate::record::{Asks, Question, Text};

const SECRET: &str = "hunter2-hunter2";
static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Redactor::new([SECRET]));

/// No secret gets in, and a question or an answer means the same one box further on.
pub fn bridge(input: &[u8]) {
    if let Ok(wire) = serde_json::from_slice::<WireAnswer>(input)
        && let Ok(answer) = wire.answer()
    {
        let passed_on = WireAnswer::new(FarQuestion { call: wire.id, attempt: 1 }, answer.clone());
        let read: WireAnswer = serde_json::from_value(json!(passed_on)).unwrap();
        assert_eq!(read.answer(), Ok(answer));
    }
    let Ok(line) = serde_json::from_slice::<Line>(input) else { return };
    match returned(line, "far", &REDACTOR) {
        Ok(Returned::Said(text)) | Err(text) => assert!(!text.contains(SECRET)),
        Ok(Returned::Asks(far, asks)) => check_question(far, asks),
    }
}

fn check_question(far: FarQuestion, asks: Asks) {
    assert!(far.call.len() <= ID_BYTES_MAX && !json!(asks).to_string().contains(SECRET));
    let (call, attempt, kind) = (far.call.clone(), far.attempt, asks.kind());
    let question = Question { call, attempt, kind, asks: Text::Inline(String::new()), far: None };
    let wire = WireQuestion::new(&question, asks.clone());
    let read: WireQuestion = serde_json::from_value(json!(wire)).unwrap();
    let (passed_on, asked) = read.asked_by("near", &Redactor::default());
    assert!(passed_on == far && asked.kind() == kind && asked.message().ends_with(asks.message()));

    // As Markdown, all of a command is shown, and as code.
    let Asks::Approval { command, .. } = asks else { return };
    let words = wire.in_words("Answer here.");
    let mut events = Parser::new(&words);
    events.find(|event| matches!(event, Event::Start(Tag::CodeBlock(_))));
    let code = events.map_while(|event| match event {
        Event::Text(text) => Some(text.into_string()),
        _ => None,
    });
    let visible = |text: &str| text.replace(|c: char| c.is_whitespace() || c.is_control(), "");
    assert_eq!(visible(&code.collect::<String>()), visible(&command));
}
