use std::time::{Duration, Instant};

use super::*;
use crate::record::FailureCode::{ContextExceeded, ProviderBusy, ProviderRefused};

/// The error of a call to a server that always answers so, and how often it was asked.
async fn failed(provider: Provider, settings: &str, answer: Answer) -> (ModelError, usize) {
    let server = TestServer::start(move |_, _| answer.clone()).await;
    let call = model_at(provider, &server.url, settings).call(request(&[user("hi")])).await;
    (call.err().expect("the call fails"), server.seen().len())
}

#[tokio::test]
async fn an_overflow_is_known_in_every_servers_words() {
    let in_stream = |error: Value| stream(sse(&[json!({"error": error})]));
    let bare = |status, body: Value| Answer::new(status, "", body.to_string());
    for answer in [
        refusal(400, "prompt is too long: 213462 tokens > 200000 maximum"),
        refusal(400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000"),
        refusal(
            400,
            "This model's maximum context length is 65536 tokens. However, you requested 69000 tokens (60808 in the messages, 8192 in the completion).",
        ),
        refusal(
            400,
            "The input token count (1196265) exceeds the maximum number of tokens allowed",
        ),
        refusal(400, "This model's maximum prompt length is 131072 but the request contains more"),
        refusal(400, "Please reduce the length of the messages or completion."),
        refusal(400, "Input is too long for requested model."),
        refusal(500, "the request exceeds the available context size, try increasing it"),
        Answer::new(413, "", "<html>too large</html>"),
        bare(400, json!({"error": {"code": "context_length_exceeded", "message": "No."}})),
        bare(400, json!({"error": {"code": 400, "type": "exceed_context_size_error"}})),
        bare(
            400,
            json!({"error": "The number of tokens to keep is greater than the context length"}),
        ),
        bare(
            400,
            json!({"error": {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}}),
        ),
        in_stream(json!({"code": "400", "message": "Your input exceeds the context window"})),
    ] {
        for provider in BOTH {
            let (error, attempts) = failed(provider, "", answer.clone()).await;
            assert_eq!((error.code, attempts), (Some(ContextExceeded), 1), "{error}");
        }
    }
}

#[tokio::test]
async fn a_refusal_names_its_cause_and_is_retried_only_if_that_can_help() {
    let with = |status, headers: &str, body: Value| Answer::new(status, headers, body.to_string());
    let spent = json!({"error": {"details": {"error_code": "enforced_spend_limit_reached"}}});
    let echo = json!({"detail": [{"msg": "bad field", "input": {"message": "context length"}}]});
    for (answer, code, attempts, cause) in [
        (refusal(401, &format!("bad key {KEY}")), Some(ProviderRefused), 1, "401: bad key [key]"),
        (
            refusal(404, "no such model"),
            Some(ProviderRefused),
            1,
            "check the model and the address",
        ),
        (refusal(400, "odd\n\u{1b}[0m"), None, 1, "400: odd [0m"),
        (refusal(408, "slow"), None, 3, "slow"),
        (refusal(500, "oops"), None, 3, "oops"),
        (refusal(503, "Loading model"), Some(ProviderBusy), 3, "Loading model"),
        (refusal(529, "Overloaded"), Some(ProviderBusy), 3, "529"),
        (refusal(429, "Request too large for tokens per min"), Some(ProviderBusy), 3, "429"),
        (
            with(429, "", json!({"error": {"code": "insufficient_quota"}})),
            Some(ProviderRefused),
            1,
            "quota",
        ),
        (with(429, "", spent), Some(ProviderRefused), 1, "spend_limit"),
        (with(429, "retry-after: 3600\r\n", json!("later")), Some(ProviderBusy), 1, "later"),
        (
            with(
                429,
                "date: Mon, 01 Jan 2001 00:00:00 GMT\r\nretry-after: Mon, 01 Jan 2001 01:00:00 GMT\r\n",
                json!(0),
            ),
            Some(ProviderBusy),
            1,
            "429",
        ),
        (with(500, "x-should-retry: false\r\n", json!("no")), None, 1, "no"),
        (
            with(
                400,
                "x-should-retry: true\r\nretry-after-ms: 1\r\nretry-after: 999\r\n",
                json!("yes"),
            ),
            None,
            3,
            "yes",
        ),
        (with(422, "", echo), None, 1, "bad field"),
        (with(308, "location: /elsewhere\r\n", json!(0)), None, 1, "redirects"),
        (
            Answer::new(200, "content-type: text/html\r\n", "<html>"),
            None,
            1,
            "(text/html) is not a model's reply",
        ),
        (
            Answer::new(403, "", "<!DOCTYPE html><TITLE> Blocked </TITLE><style>p{}</style>"),
            Some(ProviderRefused),
            1,
            "403: a web page with the title \"Blocked\"",
        ),
        (stream("data: {oops\n\n"), None, 1, "not valid JSON"),
        (stream(format!("data: {}", "x".repeat(5 << 20))), None, 1, "limit of 4 MiB"),
        (refusal(400, &"long ".repeat(9000)), None, 1, "…"),
    ] {
        let (error, asked) = failed(Provider::OpenAi, "", answer).await;
        assert_eq!((error.code, asked), (code, attempts), "{error}");
        assert!(error.message.contains(cause) && error.message.len() < 700, "{error}");
    }
}

#[tokio::test]
async fn a_failure_before_any_output_is_retried_after_the_wait_asked_for() {
    let overloaded = "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\"}}\n\n";
    let hung_up = Answer { bytes: Vec::new(), stall: false };
    let asked = Answer::new(429, "retry-after-ms: 700\r\n", "");
    for (first, wait_ms) in
        [(stream(overloaded), 300), (stream(""), 300), (hung_up, 300), (asked, 700)]
    {
        let server = TestServer::start(move |_, n| if n == 0 { first.clone() } else { ok() }).await;
        let began = Instant::now();
        let lines =
            transcribe(&model_at(Provider::Anthropic, &server.url, ""), request(&[user("hi")]))
                .await;
        assert_eq!(lines, ["text ok", "Done"]);
        assert!(began.elapsed() >= Duration::from_millis(wait_ms));
    }
}

fn begun(rest: &str) -> Answer {
    let first = json!({"type": "content_block_delta", "delta": {"text": "So"}, "choices": [{"delta": {"content": "So"}}]});
    stream(sse(&[first]) + rest)
}

#[tokio::test]
async fn a_failure_after_output_keeps_the_output_and_is_not_retried() {
    let gave_up = json!({"type": "message_delta", "delta": {"stop_reason": "error"}, "choices": [{"finish_reason": "error"}]});
    for (rest, cause) in [
        ("", "cut off"),
        ("data: {\"choi", "cut off"),
        ("data: {\"error\":{\"code\":502,\"message\":\"upstream\"}}\n\n", "upstream"),
        ("event: error\ndata: plain words\n\n", "plain words"),
        ("error: {\"code\":500,\"message\":\"own field\"}\n\ndata: [DONE]\n\n", "own field"),
        (&sse(&[gave_up]), "gave up"),
    ] {
        for provider in BOTH {
            let lines = answered(provider, begun(rest)).await;
            assert!(lines[0] == "text So" && lines[1].contains(cause), "{rest}: {lines:?}");
        }
    }
}

#[tokio::test]
async fn silence_times_out_and_a_dropped_reply_hangs_up() {
    let settings = "budget: {call_timeout: 50ms}";
    for answer in [Answer { bytes: Vec::new(), stall: true }, stream(": hi\n\n").then_stall()] {
        let (error, _) = failed(Provider::OpenAi, settings, answer).await;
        assert!(error.message.contains("llm.budget.call_timeout"), "{error}");
    }
    let server = TestServer::start(|_, _| begun("").then_stall()).await;
    drop(model_at(Provider::OpenAi, &server.url, "").call(request(&[user("hi")])).await.unwrap());
    tokio::time::timeout(Duration::from_secs(60), server.left.notified()).await.unwrap();
}

#[tokio::test]
async fn a_part_that_the_server_refuses_is_left_out() {
    let (anthropic, openai) = (Provider::Anthropic, Provider::OpenAi);
    let thought = Block::Reasoning { text: text("hm"), signature: Some(text("s")) };
    let history = [
        user("hi"),
        Message::Reply(vec![thought, call("a", "f", "{}")]),
        result("a", "1", false, Vec::new()),
    ];
    for (provider, part, message, instead, remembered) in [
        (
            openai,
            "\"max_tokens",
            "Use 'max_completion_tokens' instead.",
            "max_completion_tokens",
            true,
        ),
        (openai, "stream_options", "Unrecognized argument: stream_options", "max_tokens", true),
        (
            openai,
            "reasoning_effort",
            "Function tools with reasoning_effort are not supported",
            "stream",
            true,
        ),
        (
            openai,
            "reasoning_content",
            "property 'reasoning_content' is unsupported",
            "tool_calls",
            true,
        ),
        (
            openai,
            "max_tokens",
            "'max_tokens' or 'max_completion_tokens' is too large: 8192. This model's maximum context length is 4096 tokens",
            "stream",
            false,
        ),
        (
            openai,
            ":8192",
            "max_tokens is too large: 8192. This model supports at most 4096 completion tokens",
            ":4096",
            true,
        ),
        (openai, ":8192", "`max_tokens` must be less than or equal to `4000`", ":4000", true),
        (
            anthropic,
            ":8192",
            "max_tokens: 8192 > 4096, which is the maximum allowed",
            ":4096",
            true,
        ),
        (
            anthropic,
            "display",
            "thinking.adaptive.display: Extra inputs are not permitted",
            "adaptive",
            true,
        ),
        (
            anthropic,
            "adaptive",
            "adaptive thinking is not supported on this model",
            "\"budget_tokens\":4096",
            true,
        ),
        (
            anthropic,
            "cache_control",
            "cache_control: Extra inputs are not permitted",
            "system",
            true,
        ),
        (anthropic, "signature", "Invalid `signature` in `thinking` block", "adaptive", false),
        (
            anthropic,
            "\"thinking\"",
            "Expected `thinking` or `redacted_thinking`. It must start with a thinking block",
            "tool_use",
            false,
        ),
    ] {
        let answer = move |seen: &Seen, _| {
            if seen.body.contains(part) { refusal(400, message) } else { ok() }
        };
        let server = TestServer::start(answer).await;
        let model =
            model_at(provider, &server.url, "thinking: {enabled: true}, reasoning_effort: low");
        assert_eq!(transcribe(&model, request(&history)).await, ["text ok", "Done"], "{message}");
        let before = server.seen().len();
        assert!(server.seen()[before - 1].body.contains(instead), "{message}");
        transcribe(&model, request(&history)).await;
        assert_eq!(server.seen().len() == before + 1, remembered, "{message}");
    }
}
