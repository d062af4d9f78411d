use super::*;

fn start(index: u32, block: Value) -> Value {
    json!({"type": "content_block_start", "index": index, "content_block": block})
}

fn delta(index: u32, kind: &str, field: &str, value: &str) -> Value {
    json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, field: value}})
}

fn arguments(index: u32, piece: &str) -> Value {
    delta(index, "input_json_delta", "partial_json", piece)
}

fn stop(index: u32) -> Value {
    json!({"type": "content_block_stop", "index": index})
}

async fn read(events: &[Value], reason: &str) -> Vec<String> {
    let ending = json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    decoded(Provider::Anthropic, sse(events) + &sse(&[ending, json!({"type": "message_stop"})]))
        .await
}

#[tokio::test]
async fn every_kind_of_block_comes_in_order() {
    let usage = json!({"input_tokens": 3, "output_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 20});
    let events = [
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, "thinking_delta", "thinking", "hm"),
        delta(0, "signature_delta", "signature", "s1"),
        stop(0),
        json!({"type": "ping"}),
        start(1, json!({"type": "thinking", "thinking": ""})),
        delta(1, "signature_delta", "signature", "s2"),
        stop(1),
        start(2, json!({"type": "redacted_thinking", "data": "d"})),
        stop(2),
        start(3, json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})),
        arguments(3, r#"{"p":"#),
        arguments(3, r#""é"}"#),
        stop(3),
        start(4, json!({"type": "text", "text": "o"})),
        delta(4, "text_delta", "text", "k"),
        stop(4),
        start(5, json!({"type": "server_tool_use", "id": "s", "name": "search"})),
        arguments(5, "{}"),
        json!({"type": "new_kind_of_event", "delta": "of another shape"}),
        json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 7, "input_tokens": null}}),
    ];
    assert_eq!(
        read(&events, "tool_use").await,
        [
            "reasoning hm signed s1",
            "reasoning  signed s2",
            r#"opaque {"type":"redacted_thinking","data":"d"}"#,
            r#"call a f {"p":"é"}"#,
            "text ok",
            "Done 33 7 10 20",
        ]
    );
}

#[tokio::test]
async fn overlapping_blocks_and_missing_parts_are_read() {
    let events = [
        start(0, json!({"type": "thinking"})),
        delta(0, "thinking_delta", "thinking", "hm"),
        start(1, json!({"type": "text"})),
        delta(1, "text_delta", "text", "o"),
        delta(0, "signature_delta", "signature", ""),
        stop(0),
        delta(1, "text_delta", "text", "k"),
        start(2, json!({"type": "tool_use", "id": "a", "name": "f"})),
        start(3, json!({"type": "tool_use", "id": "b", "name": "g", "input": {"n": 1}})),
        start(4, json!({"type": "tool_use", "id": "c", "name": "h", "input": {}})),
        arguments(4, ""),
        arguments(2, r#"{"n":2}"#),
    ];
    assert_eq!(
        read(&events, "end_turn").await,
        [
            "reasoning hm",
            "text ok",
            r#"call a f {"n":2}"#,
            r#"call b g {"n":1}"#,
            "call c h {}",
            "Done"
        ]
    );
}

#[tokio::test]
async fn the_stop_reason_decides_whether_a_call_without_arguments_runs() {
    let events =
        [start(0, json!({"type": "tool_use", "id": "a", "name": "f", "input": {}})), stop(0)];
    for (reason, verdict, ending) in [
        ("tool_use", "call", "Done"),
        ("stop_sequence", "call", "Done"),
        ("pause_turn", "call", "Pause"),
        ("max_tokens", "bad", "Length"),
        ("model_context_window_exceeded", "bad", "ContextFull"),
        ("refusal", "bad", "Refusal"),
        ("schema_enforcement_failed", "bad", "Invalid"),
    ] {
        let lines = read(&events, reason).await;
        assert!(lines[0].starts_with(verdict) && lines[1] == ending, "{reason}: {lines:?}");
    }
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_read() {
    let content = json!([{"type": "text", "text": "a"}, {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 1}}]);
    let message = json!({"type": "message", "content": content, "stop_reason": "tool_use"});
    let lines = decoded(Provider::Anthropic, message.to_string()).await;
    assert_eq!(lines, ["text a", r#"call a f {"n":1}"#, "Done"]);
}
