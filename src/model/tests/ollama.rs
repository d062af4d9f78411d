//! Ollama's own API, and how a server is found to be Ollama.

use super::requests::with_tool;
use super::*;

#[tokio::test]
async fn a_tool_round() {
    let settings = "api: ollama, context_tokens: 9000, thinking: {enabled: false}";
    let mut body = sent(Provider::OpenAi, settings, with_tool(json!({}))).await.json();
    assert_eq!(body["tools"].take()[0]["function"]["name"], "read");
    assert_eq!(
        body,
        json!({
            "model": "m", "stream": true, "truncate": false, "shift": false, "think": false,
            "options": {"num_predict": 8192, "num_ctx": 9000}, "tools": null,
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Earlier: nothing."},
                {"role": "user", "content": "Read \"é\"\n"},
                {"role": "assistant", "content": "", "thinking": "hm", "tool_calls": [
                    {"id": "a", "function": {"name": "read", "arguments": {"p": "x"}}},
                    {"id": "b", "function": {"name": "fn_odd_name", "arguments": {}}}]},
                {"role": "tool", "tool_call_id": "a", "tool_name": "read", "content": "(no output)"},
                {"role": "tool", "tool_call_id": "b", "tool_name": "fn_odd_name", "content": "interrupted"},
                {"role": "user", "content": "(empty message)"},
            ],
        })
    );
}

#[tokio::test]
async fn its_window_is_known_once_the_model_is_loaded() {
    for (has_own_api, settings, path) in [
        (true, "", "/api/chat"),
        (true, "api: chat", "/v1/chat/completions"),
        (false, "", "/v1/chat/completions"),
    ] {
        let server = TestServer::start(move |seen, before| {
            let loaded = json!([{"name": "other"}, {"name": "m:latest", "context_length": 4096}]);
            let body = match seen.head.split(' ').nth(1).unwrap() {
                "/v1/models" => json!({"data": [{"id": "m:latest"}]}),
                "/api/ps" => json!({"models": if before > 3 { loaded } else { json!([]) }}),
                "/api/show" => json!({"capabilities": ["completion"]}),
                "/api/chat" if !has_own_api => return Answer::new(404, "", "404 page not found"),
                _ => return ok_for(seen),
            };
            Answer::new(200, "", body.to_string())
        })
        .await;
        let model = model_at(Provider::OpenAi, &server.url, settings);
        assert_eq!(model.context_tokens().await, None);
        assert!(model.tools_warning().unwrap().contains("cannot use tools"));
        assert_eq!(transcribe(&model, with_tool(json!({}))).await, ["text ok", "Done"]);
        let call = server.seen().pop().unwrap();
        assert!(call.head.starts_with(&format!("POST {path} ")), "{}", call.head);
        assert!(path == "/api/chat" || call.json()["messages"][2]["reasoning"] == "hm");
        assert_eq!(model.context_tokens().await, Some(4096));
    }
}
