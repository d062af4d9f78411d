use std::task::Poll;

use super::*;
use crate::limits::{CALLS_PER_REPLY_MAX, TEXT_BYTES_MAX};

const OPENAI: Provider = Provider::OpenAi;

fn body(deltas: &[Value], finish: &str) -> String {
    let chunks: Vec<_> = deltas.iter().map(|it| json!({"choices": [{"delta": it}]})).collect();
    sse(&chunks) + &sse(&[json!({"choices": [{"delta": {}, "finish_reason": finish}]})])
}

/// Pieces of calls: index, id, name and arguments, where -1 and "" stand for absent.
fn calls(pieces: &[(i64, &str, &str, &str)]) -> Vec<Value> {
    let some = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let piece = |&(index, id, name, arguments): &(i64, &str, &str, &str)| {
        json!({"tool_calls": [{"index": (index >= 0).then_some(index), "id": some(id),
            "function": {"name": some(name), "arguments": arguments}}]})
    };
    pieces.iter().map(piece).collect()
}

#[tokio::test]
async fn calls_are_told_apart_however_their_pieces_are_labelled() {
    let (x, y, head, tail) = (r#"{"p":"x"}"#, r#"{"p":"y"}"#, r#"{"p":"#, r#""x"}"#);
    let one = [r#"call a read {"p":"x"}"#];
    let two = [r#"call a read {"p":"x"}"#, r#"call b read {"p":"y"}"#];
    let cases: &[(&str, &[_], &[&str])] = &[
        ("no index", &[(-1, "a", "read", head), (-1, "", "", tail)], &one),
        ("index only at first", &[(0, "a", "read", head), (-1, "", "", tail)], &one),
        ("labels on every piece", &[(0, "a", "read", head), (0, "a", "read", tail)], &one),
        ("a fresh id on every piece", &[(0, "a", "read", head), (0, "z", "", tail)], &one),
        ("index moves, id stays", &[(0, "a", "read", head), (1, "a", "", tail)], &one),
        ("name in pieces", &[(0, "a", "re", ""), (0, "", "ad", ""), (0, "", "", x)], &one),
        ("name last", &[(0, "a", "", x), (0, "", "read", "")], &one),
        ("repeated whole", &[(0, "a", "read", head), (0, "", "", tail), (0, "a", "read", x)], &one),
        (
            "empty object first",
            &[(0, "a", "read", "{}"), (0, "", "", head), (0, "", "", tail)],
            &one,
        ),
        ("empty pieces", &[(0, "a", "read", x), (1, "", "", "")], &one),
        ("interleaved", &[(0, "a", "read", head), (1, "b", "read", y), (0, "", "", tail)], &two),
        (
            "interleaved by id",
            &[(-1, "a", "read", head), (-1, "b", "read", y), (-1, "a", "", tail)],
            &two,
        ),
        ("index always 0", &[(0, "a", "read", x), (0, "b", "read", y)], &two),
        ("index from 1", &[(1, "a", "read", x), (3, "b", "read", y)], &two),
        (
            "no labels",
            &[(-1, "", "f", x), (-1, "", "f", y)],
            &[r#"call  f {"p":"x"}"#, r#"call  f {"p":"y"}"#],
        ),
        (
            "one id for all",
            &[(0, "a", "f", "{}"), (1, "a", "f", "{}")],
            &["call a f {}", "call a f {}"],
        ),
        (
            "no arguments",
            &[(0, "a", "f", ""), (0, "b", "g", " "), (0, "c", "h", "null")],
            &["call a f {}", "call b g {}", "call c h {}"],
        ),
    ];
    for (case, pieces, expected) in cases {
        let lines = decoded(OPENAI, body(&calls(pieces), "stop")).await;
        assert_eq!(lines, [expected, &["Done"][..]].concat(), "{case}");
    }
}

#[tokio::test]
async fn other_spellings_of_a_call_are_read() {
    for (delta, expected) in [
        (
            json!({"tool_calls": [{"id": 7, "index": "0", "function": {"name": "f", "arguments": {"a": 1}}}]}),
            r#"call 7 f {"a":1}"#,
        ),
        (
            json!({"tool_calls": [{"id": "fn.read:0", "function": {"name": "f"}}]}),
            "call fn.read:0 f {}",
        ),
        (
            json!({"function_call": {"name": "f", "arguments": "{}"}, "tool_calls": null}),
            "call  f {}",
        ),
    ] {
        assert_eq!(decoded(OPENAI, body(&[delta], "tool_calls")).await, [expected, "Done"]);
    }
}

#[tokio::test]
async fn a_call_that_is_not_whole_never_runs() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(70), "]".repeat(70));
    for (name, arguments, finish, cause) in [
        ("f", r#"{"p":"x"#, "tool_calls", "not whole, valid JSON"),
        ("f", r#"{"a":1}{"a":2}"#, "tool_calls", "not whole, valid JSON"),
        ("f", r#"{"a":"\ud83d"}"#, "tool_calls", "not whole, valid JSON"),
        ("f", &deep, "tool_calls", "not whole, valid JSON"),
        ("f", "[1]", "tool_calls", "not a JSON object"),
        ("f", "", "length", "ran out of tokens"),
        ("f", "{}", "content_filter", "withdrew"),
        ("", "{}", "tool_calls", "names no tool"),
    ] {
        let lines = decoded(OPENAI, body(&calls(&[(0, "a", name, arguments)]), finish)).await;
        assert!(lines[0].starts_with("bad a") && lines[0].contains(cause), "{lines:?}");
    }
    let begun = [json!({"content": "So"}), calls(&[(0, "a", "f", "{}")]).remove(0)];
    let lines = answered(OPENAI, stream(body(&begun, ""))).await;
    assert_eq!(lines, ["text So", "error the model's reply was cut off before its end"]);
}

fn long_call(bytes: usize) -> (String, Answer) {
    let arguments = format!(r#"{{"a":"{}"}}"#, "x".repeat(bytes - 8));
    let pieces =
        arguments.as_bytes().chunks(9000).map(|it| (0, "a", "f", str::from_utf8(it).unwrap()));
    let answer = stream(body(&calls(&pieces.collect::<Vec<_>>()), "tool_calls"));
    (arguments, answer)
}

#[tokio::test]
async fn arguments_may_reach_their_limit_and_not_pass_it() {
    let (arguments, answer) = long_call(TEXT_BYTES_MAX);
    assert!(answered(OPENAI, answer).await[0] == format!("call a f {arguments}"));
    let lines = answered(OPENAI, long_call(TEXT_BYTES_MAX + 1).1).await;
    assert!(lines[0].starts_with("bad a f") && lines[0].contains("1 MiB"));
}

#[tokio::test]
async fn one_call_past_the_limit_is_shown_and_no_more() {
    let pieces: Vec<_> = (0..200).map(|index| (index, "", "f", "{}")).collect();
    let lines = answered(OPENAI, stream(body(&calls(&pieces), "tool_calls"))).await;
    assert_eq!(lines.iter().filter(|line| *line == "call  f {}").count(), CALLS_PER_REPLY_MAX + 1);
}

#[tokio::test]
async fn next_loses_nothing_when_it_is_cancelled_at_every_wait() {
    let (arguments, answer) = long_call(300_000);
    let server = TestServer::start(move |_, _| {
        let mut answer = answer.clone();
        let head = answer.bytes.windows(5).position(|it| it == b"data:").unwrap();
        let first = sse(&[json!({"choices": [{"delta": {"content": "So"}}]})]);
        answer.bytes.splice(head..head, first.bytes());
        answer
    })
    .await;
    let mut reply = model_at(OPENAI, &server.url, "").call(request(&[user("hi")])).await.unwrap();
    let mut cancelled = 0;
    let call = loop {
        let mut next = std::pin::pin!(reply.next());
        match std::future::poll_fn(|context| Poll::Ready(next.as_mut().poll(context))).await {
            Poll::Ready(Ok(Output::Text(_) | Output::BlockEnd { .. })) => {}
            Poll::Ready(output) => break describe(output.unwrap()).await,
            Poll::Pending => cancelled += 1,
        }
        tokio::task::yield_now().await;
    };
    assert!(cancelled > 0 && call == format!("call a f {arguments}"));
}

#[tokio::test]
async fn reasoning_and_text_come_in_blocks_under_any_name() {
    let deltas = [
        json!({"role": "assistant", "content": null}),
        json!({"reasoning_content": "a", "reasoning": "a", "content": ""}),
        json!({"reasoning": "b"}),
        json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "c"}]}]}),
        json!({"content": "é\n\"", "reasoning_content": ""}),
        json!({"content": [{"type": "text", "text": "🌧"}]}),
        json!({"refusal": "no"}),
    ];
    let lines = decoded(OPENAI, body(&deltas, "length")).await;
    assert_eq!(lines, ["reasoning abc", "text é\n\"🌧no", "Length"]);
}

#[tokio::test]
async fn text_survives_split_surrogates_bad_bytes_and_great_length() {
    let chunk = |inside: &[u8]| {
        [br#"data:{"choices":[{"delta":{"content":""#, inside, b"\"}}]}\r\n\r\n"].concat()
    };
    let pieces: [&[u8]; 5] =
        [br"\ud83c", br"\udf27\u00e9\/\t", br"\udf27 \ud83c!", b"\xff", br"\\u"];
    let body = [b": wait\r\n\r\n".to_vec(), pieces.map(chunk).concat(), b"data: [DONE]".to_vec()];
    assert_eq!(
        decoded(OPENAI, body.concat()).await,
        ["text 🌧é/\t\u{fffd} \u{fffd}!\u{fffd}\\u", "Done"]
    );

    let long = "aé🌧".repeat(40_000);
    let body = [chunk(long.as_bytes()), b"data: [DONE]\n\n".to_vec()].concat();
    assert!(answered(OPENAI, stream(body)).await[0] == format!("text {long}"));
}

#[tokio::test]
async fn usage_after_the_finish_is_recorded_but_not_waited_for_long() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}});
    let finished = body(&[json!({"content": "a"})], "stop");
    let counted =
        finished.clone() + &sse(&[json!({"choices": [], "usage": usage}), json!({"usage": null})]);
    assert_eq!(decoded(OPENAI, &counted).await, ["text a", "Done 9 2 4 0"]);
    let closed = stream(counted + "data: [DONE]\n\n").then_stall();
    assert_eq!(answered(OPENAI, closed).await, ["text a", "Done 9 2 4 0"]);
    assert_eq!(answered(OPENAI, stream(finished).then_stall()).await, ["text a", "Done"]);
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_read() {
    let call = json!({"function": {"name": "f", "arguments": "{}"}});
    let message = json!({"content": "a", "tool_calls": [call, call]});
    let whole = json!({"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 1}});
    let lines = decoded(OPENAI, format!("\n {whole:#}")).await;
    assert_eq!(lines, ["text a", "call  f {}", "call  f {}", "Done 1 0 0 0"]);
}

#[tokio::test]
async fn what_must_go_back_with_a_call_is_kept() {
    let deltas = [
        json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "a"}]}),
        json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"}]}),
        json!({"tool_calls": [{"id": "a", "function": {"name": "f"}, "extra_content": {"g": 1}}]}),
    ];
    assert_eq!(
        decoded(OPENAI, body(&deltas, "stop")).await,
        [
            r#"opaque {"reasoning_details":[{"type":"reasoning.text","index":0,"text":"ab","signature":"s"}]}"#,
            r#"opaque {"extra_content":{"g":1}}"#,
            "call a f {}",
            "Done",
        ]
    );
}

#[tokio::test]
async fn calls_in_a_second_choice_are_kept() {
    let calls = json!([{"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}]);
    for key in ["delta", "message"] {
        let choices = json!([
            {"index": 0, key: {"content": "So"}, "finish_reason": "stop"},
            {"index": 1, key: {"tool_calls": calls}, "finish_reason": "tool_calls"},
        ]);
        let lines = decoded(Provider::OpenAi, sse(&[json!({"choices": choices})])).await;
        assert_eq!(lines, ["text So", "call a f {}", "Done"]);
    }
}
