//! Any text and any calls, cut anywhere, arrive as they were meant.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::testing::{any_json, any_text, seeded};

/// `event` for each piece, with `PIECE` replaced. A cut may fall inside a surrogate pair.
fn in_pieces(text: &str, step: usize, event: Value) -> String {
    let units: Vec<u16> = text.encode_utf16().collect();
    let escaped = |piece: &[u16]| piece.iter().map(|it| format!("\\u{it:04x}")).collect::<String>();
    let event = sse(&[event]);
    units.chunks(step).map(|piece| event.replace("PIECE", &escaped(piece))).collect()
}

fn on_anthropic(text: &str, calls: &[String], step: usize) -> String {
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let mut body = in_pieces(text, step, delta(0, json!({"text": "PIECE"})));
    for (index, arguments) in (1..).zip(calls) {
        let block =
            json!({"type": "tool_use", "id": format!("c{index}"), "name": "f", "input": {}});
        body +=
            &sse(&[json!({"type": "content_block_start", "index": index, "content_block": block})]);
        body += &in_pieces(arguments, step, delta(index, json!({"partial_json": "PIECE"})));
        body += &sse(&[json!({"type": "content_block_stop", "index": index})]);
    }
    body + &sse(&[json!({"type": "message_stop"})])
}

fn on_openai(text: &str, calls: &[String], step: usize) -> String {
    let delta = |delta| json!({"choices": [{"delta": delta}]});
    let mut body = in_pieces(text, step, delta(json!({"content": "PIECE"})));
    for (index, arguments) in (1..).zip(calls) {
        let start = json!({"index": index, "id": format!("c{index}"), "function": {"name": "f"}});
        let more = json!({"index": index, "function": {"arguments": "PIECE"}});
        body += &sse(&[delta(json!({"tool_calls": [start]}))]);
        body += &in_pieces(arguments, step, delta(json!({"tool_calls": [more]})));
    }
    body + "data: [DONE]\n\n"
}

fn on_responses(text: &str, calls: &[String], step: usize) -> String {
    let mut body =
        in_pieces(text, step, json!({"type": "response.output_text.delta", "delta": "PIECE"}));
    for (index, arguments) in (1..).zip(calls) {
        let item = json!({"type": "function_call", "call_id": format!("c{index}"), "name": "f"});
        let kind = "response.function_call_arguments.delta";
        body += &sse(&[
            json!({"type": "response.output_item.added", "output_index": index, "item": item}),
        ]);
        body += &in_pieces(
            arguments,
            step,
            json!({"type": kind, "output_index": index, "delta": "PIECE"}),
        );
    }
    body + &sse(&[json!({"type": "response.completed", "response": {"status": "completed"}})])
}

fn on_ollama(text: &str, calls: &[String], step: usize) -> String {
    let mut body =
        in_pieces(text, step, json!({"message": {"content": "PIECE"}})).replace("data: ", "");
    for (index, arguments) in (1..).zip(calls) {
        let call =
            format!(r#"{{"id":"c{index}","function":{{"name":"f","arguments":{arguments}}}}}"#);
        body += &format!("{{\"message\":{{\"tool_calls\":[{call}]}}}}\n");
    }
    body + r#"{"done":true}"#
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_reply_is_decoded_as_it_was_meant(
        text in any_text(),
        calls in vec(any_json().prop_map(|value| json!({"a": value}).to_string()), 0..3),
        step in 1..9_usize,
        chunk in 1..200_usize,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let said = (!text.is_empty()).then(|| format!("text {text}"));
        let called = (1..).zip(&calls).map(|(index, arguments)| format!("call c{index} f {arguments}"));
        let expected: Vec<_> = said.into_iter().chain(called).chain(["Done".into()]).collect();
        let apis = [(BOTH[0], ""), (BOTH[1], ""), (BOTH[1], "api: responses"), (BOTH[1], "api: ollama")];
        for (api, write) in apis.into_iter().zip([on_anthropic, on_openai, on_responses, on_ollama]) {
            let answer = Answer::chunked(write(&text, &calls, step), chunk);
            prop_assert_eq!(&runtime.block_on(answered_with(api.0, api.1, answer)), &expected);
        }
    }

    #[test]
    fn a_leading_think_block_is_reasoning_wherever_it_is_cut(
        thought in "[a-z][a-z<>/ ]{0,12}(</thin)?",
        answer in "[A-Z][a-z< ]{0,8}(<think>x</think>)?",
        step in 1..9_usize,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let text = format!("\n<think>\n{thought}</think>\n\n{answer}");
        let expected = [format!("reasoning {thought}"), format!("text {answer}"), "Done".into()];
        for (api, body) in [("", on_openai(&text, &[], step)), ("api: ollama", on_ollama(&text, &[], step))] {
            prop_assert_eq!(&runtime.block_on(answered_with(BOTH[1], api, stream(body))), &expected);
        }
    }
}

#[tokio::test]
async fn text_that_only_resembles_a_think_block_is_kept() {
    for text in ["<th", " <thing>", "<b>No</b> <think>x</think>", "\n"] {
        let lines = answered(BOTH[1], stream(on_openai(text, &[], 1))).await;
        assert_eq!(lines, [format!("text {text}"), "Done".into()]);
    }
}
