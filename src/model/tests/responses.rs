//! OpenAI's Responses API.

use super::requests::with_tool;
use super::*;

async fn read(events: &[Value]) -> Vec<String> {
    answered_with(Provider::OpenAi, "api: responses", Answer::chunked(sse(events), 7)).await
}

fn item(stage: &str, item: &Value) -> Value {
    json!({"type": format!("response.output_item.{stage}"), "output_index": 0, "item": item})
}

fn ending(status: &str, mut response: Value) -> Value {
    response["status"] = status.into();
    json!({"type": format!("response.{status}"), "response": response})
}

#[tokio::test]
async fn a_tool_round() {
    let settings = "api: responses, reasoning_effort: low";
    let seen = sent(Provider::OpenAi, settings, with_tool(json!({}))).await;
    assert_eq!(
        seen.json(),
        json!({
            "model": "m", "stream": true, "store": false, "max_output_tokens": 8192,
            "include": ["reasoning.encrypted_content"], "reasoning": {"effort": "low", "summary": "auto"},
            "instructions": "Be brief.",
            "tools": [{"type": "function", "strict": false, "name": "read", "description": "Reads",
                       "parameters": {"type": "object", "properties": {}}}],
            "input": [
                {"role": "user", "content": "Earlier: nothing."},
                {"role": "user", "content": "Read \"é\"\n"},
                {"type": "reasoning", "summary": [], "encrypted_content": "e", "id": "rs_1"},
                {"type": "function_call", "call_id": "a", "name": "read", "arguments": r#"{"p":"x"}"#},
                {"type": "function_call", "call_id": "b", "name": "fn_odd_name", "arguments": "{}"},
                {"type": "function_call_output", "call_id": "a", "output": "(no output)"},
                {"type": "function_call_output", "call_id": "b", "output": "interrupted"},
                {"role": "user", "content": "(empty message)"},
            ],
        })
    );
}

#[tokio::test]
async fn items_that_were_not_streamed_are_read_once() {
    let output = [
        json!({"type": "reasoning", "id": "r", "summary": [{"text": "hm"}], "encrypted_content": "e"}),
        json!({"type": "message", "content": [{"text": "So"}]}),
        json!({"type": "function_call", "call_id": "a", "name": "f", "arguments": "{\"x\":1}"}),
    ];
    let usage = json!({"input_tokens": 9, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}});
    let end = ending("completed", json!({"output": output, "usage": usage, "error": null}));
    let opaque = r#"opaque {"encrypted_content":"e","id":"r"}"#;
    let expected = ["reasoning hm", opaque, "text So", r#"call a f {"x":1}"#, "Done 9 2 4 0"];
    let closed: Vec<_> = output.iter().map(|it| item("done", it)).chain([end.clone()]).collect();
    assert_eq!(read(&closed).await, expected);
    assert_eq!(read(&[end]).await, expected);
}

#[tokio::test]
async fn a_call_runs_only_from_a_whole_response() {
    let call =
        json!({"type": "function_call", "call_id": "a", "name": "f", "status": "incomplete"});
    let because = |reason| ending("incomplete", json!({"incomplete_details": {"reason": reason}}));
    let failed = json!({"error": {"code": "invalid_prompt", "message": "Invalid request"}, "instructions": "context window"});
    for (end, last) in [
        (because("max_output_tokens"), "Length"),
        (because("content_filter"), "Refusal"),
        (because("something new"), "error the model server gave up"),
        (ending("failed", failed), "error the model server reported an error: Invalid request"),
        (json!({"type": "response.in_progress"}), "error the model's reply was cut off"),
    ] {
        let said = json!({"type": "response.output_text.delta", "delta": "So"});
        let lines = read(&[said, item("added", &call), item("done", &call), end]).await;
        assert!(lines.last().unwrap().starts_with(last), "{lines:?}");
        assert!(!lines.iter().any(|line| line.starts_with("call")), "{lines:?}");
    }
}

#[tokio::test]
async fn images_go_inline_here_and_to_ollama() {
    let file = |name: &str| FileRef {
        name: name.into(),
        title: "t".into(),
        media_type: "image/png".into(),
        bytes: 3,
    };
    let history = [user_with("see", vec![file("a"), file("gone"), file("b")])];
    let body = sent(Provider::OpenAi, "api: responses", request(&history)).await.json();
    let image =
        json!({"type": "input_image", "detail": "auto", "image_url": "data:image/png;base64,eHh4"});
    assert_eq!(body["input"][0]["content"].as_array().unwrap()[1..], [image.clone(), image]);
    let body = sent(Provider::OpenAi, "api: ollama", request(&history)).await.json();
    assert_eq!(body["messages"][1]["images"], json!(["eHh4", "eHh4"]));
}
