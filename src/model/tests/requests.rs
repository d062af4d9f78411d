use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::record::Behavior;

fn tool_round() -> Vec<Message> {
    vec![
        Message::Note(text("Earlier: nothing.")),
        user("Read \"é\"\n"),
        Message::Reply(vec![
            Block::Reasoning { text: text("hm"), signature: Some(text("sig")) },
            Block::Opaque(text(r#"{"type":"redacted_thinking","data":"d"}"#)),
            Block::Opaque(text(r#"{"encrypted_content":"e","id":"rs_1"}"#)),
            Block::Text(text("    \n")),
            Block::Opaque(text(r#"{"reasoning_details":[1]}"#)),
            Block::Opaque(text(r#"{"extra_content":{"g":1}}"#)),
            call("a", "read", r#"{"p":"x"}"#),
            call("b", "fn.odd name", ""),
        ]),
        result("a", "", false, Vec::new()),
        result("b", "interrupted", true, Vec::new()),
        Message::Reply(Vec::new()),
        user(" "),
    ]
}

pub fn with_tool(schema: Value) -> Request {
    let (name, description) = ("read".into(), "Reads".into());
    let tool =
        ToolDefinition { name, description, input_schema: schema, behavior: Behavior::default() };
    Request { tools: Arc::new([tool.into()]), ..request(&tool_round()) }
}

#[tokio::test]
async fn a_tool_round_as_anthropic_takes_it() {
    let settings = "thinking: {enabled: true}, reasoning_effort: low";
    let seen = sent(Provider::Anthropic, settings, with_tool(json!({}))).await;
    let mark = json!({"type": "ephemeral"});
    assert_eq!(
        (seen.header("x-api-key"), seen.header("anthropic-version")),
        (Some(KEY), Some("2023-06-01"))
    );
    assert_eq!(
        seen.json(),
        json!({
            "model": "m", "stream": true, "max_tokens": 8192,
            "thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": "low"},
            "tools": [{"name": "read", "description": "Reads", "input_schema": {"type": "object", "properties": {}}}],
            "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
            "messages": [
                {"role": "user", "content": [
                    {"type": "text", "text": "Earlier: nothing."}, {"type": "text", "text": "Read \"é\"\n"}]},
                {"role": "assistant", "content": [
                    {"type": "thinking", "thinking": "hm", "signature": "sig"},
                    {"type": "redacted_thinking", "data": "d"},
                    {"type": "tool_use", "id": "a", "name": "read", "input": {"p": "x"}},
                    {"type": "tool_use", "id": "b", "name": "fn_odd_name", "input": {}}]},
                {"role": "user", "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": "(no output)"},
                    {"type": "tool_result", "tool_use_id": "b", "is_error": true, "content": "interrupted"},
                    {"type": "text", "text": "(empty message)", "cache_control": mark}]},
            ],
        })
    );
    let plain = sent(Provider::Anthropic, "no_prompt_cache: true", request(&[user("hi")])).await;
    assert!(!plain.body.contains("cache_control") && !plain.body.contains("thinking"));
}

#[tokio::test]
async fn a_tool_round_as_chat_completions_takes_it() {
    let seen = sent(Provider::OpenAi, "reasoning_effort: low", with_tool(json!({}))).await;
    assert_eq!(seen.header("authorization").unwrap(), format!("Bearer {KEY}"));
    assert_eq!(
        seen.json(),
        json!({
            "model": "m", "stream": true, "stream_options": {"include_usage": true},
            "max_tokens": 8192, "reasoning_effort": "low",
            "tools": [{"type": "function", "function":
                {"name": "read", "description": "Reads", "parameters": {"type": "object", "properties": {}}}}],
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Earlier: nothing.\n\nRead \"é\"\n"},
                {"role": "assistant", "content": "", "reasoning_content": "hm", "reasoning_details": [1], "tool_calls": [
                    {"id": "a", "type": "function", "extra_content": {"g": 1},
                     "function": {"name": "read", "arguments": r#"{"p":"x"}"#}},
                    {"id": "b", "type": "function", "function": {"name": "fn_odd_name", "arguments": "{}"}}]},
                {"role": "tool", "tool_call_id": "a", "content": "(no output)"},
                {"role": "tool", "tool_call_id": "b", "content": "interrupted"},
                {"role": "user", "content": "(empty message)"},
            ],
        })
    );
}

#[tokio::test]
async fn branches_at_a_schemas_root_are_folded_in() {
    let schema = json!({
        "oneOf": [{"properties": {"op": {"const": 1}, "a": {}}}, {"$ref": "#/$defs/b"}],
        "anyOf": [{"properties": {"op": {"const": 2}}}, {"properties": {"op": {"const": 3}}}],
        "$defs": {"b": {"properties": {"op": {"const": 2}}}},
    });
    let seen = sent(Provider::Anthropic, "", with_tool(schema.clone())).await;
    assert_eq!(
        seen.json()["tools"][0]["input_schema"],
        json!({
            "type": "object",
            "properties": {"op": {"anyOf": [{"const": 2}, {"const": 3}, {"const": 1}]}, "a": {}},
            "$defs": schema["$defs"],
        })
    );
}

#[tokio::test]
async fn a_long_history_has_its_exact_length() {
    let long = "é\"\u{1}🌧".repeat(5000);
    for provider in BOTH {
        let seen = sent(provider, "", request(&[user(&long), said(&long), user("more")])).await;
        assert_eq!(seen.header("content-length").unwrap(), seen.body.len().to_string());
        assert_eq!(seen.json().to_string().matches(&json!(long).to_string()).count(), 2);
    }
}

#[tokio::test]
async fn every_spelling_of_a_base_reaches_the_route() {
    let server = TestServer::start(|_, _| ok()).await;
    for (base, anthropic, openai) in [
        ("", "/v1", "/v1"),
        ("/v1", "/v1", "/v1"),
        ("/v1/", "/v1", "/v1"),
        ("/v2/ai", "/v2/ai/v1", "/v2/ai"),
        ("/v1ROUTE", "/v1", "/v1"),
    ] {
        for (provider, root, route) in
            [(BOTH[0], anthropic, "/messages"), (BOTH[1], openai, "/chat/completions")]
        {
            let url = server.url.clone() + &base.replace("ROUTE", route);
            transcribe(&model_at(provider, &url, ""), request(&[user("hi")])).await;
            let head = server.seen().pop().unwrap().head;
            assert!(head.starts_with(&format!("POST {root}{route} ")), "{base}: {head}");
        }
    }
}

fn any_history() -> impl Strategy<Value = Vec<Message>> {
    let words = || prop::sample::select(&["", " \n", "     late start", "é\"\\"][..]);
    let block = (0..4, words()).prop_map(|(kind, words)| match kind {
        0 => Block::Text(text(words)),
        1 => Block::Reasoning { text: text(words), signature: None },
        2 => Block::Reasoning { text: text(words), signature: Some(text("s")) },
        _ => call("c", words, "{}"),
    });
    let step = (any::<bool>(), words(), prop::collection::vec(block, 0..4));
    let step = step.prop_map(|(is_user, words, blocks)| {
        let calls = blocks.iter().filter(|block| matches!(block, Block::Call(_))).count();
        let results = vec![result("c", words, false, Vec::new()); calls];
        if is_user { vec![user(words)] } else { [vec![Message::Reply(blocks)], results].concat() }
    });
    prop::collection::vec(step, 0..6).prop_map(|steps| steps.concat())
}

fn assert_anthropic_takes(messages: &[Value]) {
    assert_eq!(messages.len() % 2, 1, "it begins and ends with the user");
    let mut calls = 0;
    for (message, role) in messages.iter().zip(["user", "assistant"].iter().cycle()) {
        assert_eq!(message["role"], *role);
        let blocks = message["content"].as_array().unwrap();
        assert_ne!(blocks.last().unwrap()["type"], "thinking");
        assert!(blocks.iter().filter_map(|it| it["text"].as_str()).all(|it| !it.trim().is_empty()));
        assert_eq!(blocks.iter().take_while(|it| it["type"] == "tool_result").count(), calls);
        calls = blocks.iter().filter(|it| it["type"] == "tool_use").count();
    }
}

fn assert_openai_takes(messages: &[Value]) {
    assert_eq!(messages[1]["role"], "user");
    assert_ne!(messages.last().unwrap()["role"], "assistant");
    for (index, message) in messages.iter().enumerate().skip(1) {
        assert!(message["role"] == "tool" || message["role"] != messages[index - 1]["role"]);
        let calls = message["tool_calls"].as_array().map_or(0, Vec::len);
        assert!(calls > 0 || !message["content"].as_str().unwrap().trim().is_empty());
        let results = messages[index + 1..].iter().take_while(|it| it["role"] == "tool");
        assert!(message["role"] == "tool" || results.count() == calls);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 100, ..Default::default() })]

    #[test]
    fn any_history_is_legal_and_grows_only_at_its_end(history in any_history()) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let later = [history.clone(), vec![said("so"), user("next")]].concat();
        for (provider, check) in BOTH.into_iter().zip([assert_anthropic_takes, assert_openai_takes]) {
            let [before, after] = [&history, &later].map(|history| {
                let seen = runtime.block_on(sent(provider, "no_prompt_cache: true", request(history)));
                seen.json()["messages"].as_array().unwrap().clone()
            });
            check(&before);
            prop_assert!(after.starts_with(&before));
        }
        for (api, key) in [("api: responses", "input"), ("api: ollama", "messages")] {
            let [before, after] = [&history, &later].map(|history| {
                runtime.block_on(sent(BOTH[1], api, request(history))).json()[key].as_array().unwrap().clone()
            });
            prop_assert!(before.last().unwrap()["role"] != "assistant" && after.starts_with(&before));
        }
    }
}
