//! Streams that break the formats: what can mean only one thing is read, and otherwise no call runs.

use super::*;

const X: &str = r#"{"p":"x"}"#;
const HEAD: &str = r#"{"p":"#;
const TAIL: &str = r#""x"}"#;
const ONE: &[&str] = &[r#"call a f {"p":"x"}"#, "Done"];

fn piece(index: Option<u64>, id: &str, name: &str, arguments: &str) -> Value {
    let call =
        json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
    delta(json!({"tool_calls": [call]}))
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn start(index: u64, id: &str, input: Value) -> Value {
    let block = json!({"type": "tool_use", "id": id, "name": "f", "input": input});
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn more(index: Option<u64>, piece: &str) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": {"partial_json": piece}})
}

fn words(index: u64, text: &str) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": {"text": text}})
}

fn stop(index: u64) -> Value {
    json!({"type": "content_block_stop", "index": index})
}

/// `events`, and an ending that both decoders read.
fn ended(events: &[Value]) -> String {
    let ending = json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"},
        "choices": [{"finish_reason": "tool_calls"}]});
    sse(events) + &sse(&[ending]) + "data: [DONE]\n\n"
}

/// A call that was handed over does not run if its reply then fails.
fn runs_nothing(lines: &[String]) -> bool {
    lines.last().is_some_and(|line| line.starts_with("error"))
        || !lines.iter().any(|line| line.starts_with("call"))
}

#[tokio::test]
async fn chat_completions_call_is_read_once_and_whole() {
    let begun = |arguments: &str| piece(Some(0), "a", "f", arguments);
    let bare = |index, arguments: &str| piece(Some(index), "", "", arguments);
    let only = |call: Value| vec![delta(json!({"tool_calls": [null, call]}))];
    let message = json!({"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": X}}]});
    for (case, events) in [
        ("flat", only(json!({"id": "a", "name": "f", "arguments": X}))),
        ("half flat", only(json!({"id": "a", "function": {"name": "f"}, "arguments": X}))),
        (
            "parameters",
            only(json!({"id": "a", "function": {"name": "f", "parameters": {"p": "x"}}})),
        ),
        ("encoded twice", vec![begun(&json!(X).to_string())]),
        ("cumulative", vec![begun("{\"p"), bare(0, HEAD), bare(0, X)]),
        ("whole after a part", vec![begun(r#"{"p":"x"#), begun(X)]),
        ("empty object last", vec![begun(X), bare(0, "{}")]),
        ("labelled empty object last", vec![begun(X), begun("{}")]),
        ("repeated in another spelling", vec![begun(X), begun(r#"{ "p": "\u0078" }"#)]),
        ("index counts the chunks", vec![begun(""), bare(1, HEAD), bare(2, TAIL)]),
        ("an id alone", vec![begun(X), piece(Some(0), "z", "", "")]),
        (
            "empty errors",
            vec![json!({"error": {}, "choices": [null]}), json!({"error": ""}), begun(X)],
        ),
        (
            "message beside an empty delta",
            vec![json!({"choices": [{"delta": {}, "message": message, "finish_reason": "stop"}]})],
        ),
    ] {
        assert_eq!(decoded(Provider::OpenAi, ended(&events)).await, ONE, "{case}");
    }
    let late = [delta(json!({"content": "So"})), json!({"choices": [{"message": message}]})];
    assert_eq!(decoded(Provider::OpenAi, ended(&late)).await[1..], *ONE);
    let nested = [begun(HEAD), bare(0, r#"{"p":1}}"#)];
    assert_eq!(decoded(Provider::OpenAi, ended(&nested)).await[0], r#"call a f {"p":{"p":1}}"#);
    let overtaken = [begun(HEAD), piece(Some(0), "b", "f", X), bare(0, TAIL)];
    assert_eq!(decoded(Provider::OpenAi, ended(&overtaken)).await[0], ONE[0]);
}

#[tokio::test]
async fn messages_call_is_read_once_and_whole() {
    let begun = || start(0, "a", json!({}));
    let content = json!([{"type": "tool_use", "id": "a", "name": "f", "input": {"p": "x"}}]);
    let whole = json!({"type": "message", "content": content, "stop_reason": "tool_use"});
    for (case, events) in [
        ("no index", vec![begun(), more(None, X), stop(0)]),
        ("another index", vec![begun(), more(Some(1), HEAD), more(Some(1), TAIL), stop(0)]),
        (
            "start repeated",
            vec![begun(), begun(), more(Some(0), HEAD), begun(), more(Some(0), TAIL)],
        ),
        ("block repeated", vec![vec![begun(), more(Some(0), X), stop(0)]; 2].concat()),
        (
            "input, then deltas",
            vec![start(0, "a", json!({"p": "x"})), more(Some(0), HEAD), more(Some(0), TAIL)],
        ),
        ("deltas, then the message", vec![begun(), more(Some(0), X), stop(0), whole.clone()]),
        ("all in the start", vec![json!({"type": "message_start", "message": whole})]),
    ] {
        assert_eq!(decoded(Provider::Anthropic, ended(&events)).await, ONE, "{case}");
    }
}

#[tokio::test]
async fn no_call_runs_if_its_arguments_may_be_anothers() {
    let two = |arguments: &str| {
        vec![piece(Some(0), "a", "f", arguments), piece(Some(1), "b", "f", arguments)]
    };
    let cancelled = json!({"choices": [{"finish_reason": "cancelled"}]});
    for events in [
        [two(""), vec![piece(None, "", "", X)]].concat(),
        [two(HEAD), vec![piece(None, "", "", TAIL)]].concat(),
        [two("{}"), vec![piece(Some(7), "", "", X)]].concat(),
        vec![piece(Some(0), "a", "f", ""), piece(Some(1), "", "", X), piece(Some(1), "b", "g", "")],
        vec![piece(Some(0), "a", "f", ""), cancelled],
        vec![piece(None, "a", "f", ""), piece(None, "b", "g", HEAD), piece(None, "", "", HEAD)],
    ] {
        let lines = decoded(Provider::OpenAi, ended(&events)).await;
        assert!(runs_nothing(&lines), "{lines:?}");
    }
    let (a, b) = (|| start(0, "a", json!({})), || start(1, "b", json!({})));
    for events in [
        vec![more(Some(0), X), a(), stop(0)],
        vec![a(), b(), more(None, X)],
        vec![a(), more(Some(1), X), b()],
        vec![a(), stop(0), words(1, "So"), more(Some(0), X)],
        vec![a(), words(0, X), stop(0)],
        vec![a(), more(Some(0), X), stop(0), json!({"type": "message_start"}), b()],
    ] {
        let lines = decoded(Provider::Anthropic, ended(&events)).await;
        assert!(runs_nothing(&lines), "{lines:?}");
    }
}

#[tokio::test]
async fn a_call_without_arguments_may_come_before_one_in_bare_pieces() {
    let events =
        [piece(None, "z", "status", ""), piece(None, "a", "f", ""), piece(None, "", "", X)];
    let lines = decoded(Provider::OpenAi, ended(&events)).await;
    assert_eq!(lines[0], "call z status {}");
    assert_eq!(lines[1..], *ONE);
}

#[tokio::test]
async fn events_are_read_without_the_blank_lines_between_them() {
    let events = [
        [piece(Some(0), "a", "f", HEAD), piece(Some(0), "", "", TAIL)],
        [start(0, "a", json!({})), more(Some(0), X)],
    ];
    for (provider, events) in [Provider::OpenAi, Provider::Anthropic].into_iter().zip(events) {
        assert_eq!(decoded(provider, ended(&events).replace("\n\n", "\n")).await, ONE);
    }
}

#[tokio::test]
async fn the_other_providers_stream_is_an_error_and_not_an_empty_reply() {
    for (provider, event) in BOTH.into_iter().zip([delta(json!({"content": "a"})), words(0, "a")]) {
        let lines = decoded(provider, sse(&[event]) + "data: [DONE]\n\n").await;
        assert!(lines[0].contains("check the provider"), "{lines:?}");
    }
}
