//! A model that calls the tools that a prompt names, and refuses a history that a provider would.

use std::collections::{HashSet, VecDeque};

use serde_json::{Value, json};

use crate::net::test_server::{Answer, Seen, TestServer};

/// A prompt is `do <tool>,<tool> <length of the answer> <anything>`. Each call has a word of its own.
pub async fn start(name: usize) -> TestServer {
    TestServer::start(move |request, count| {
        if request.body.is_empty() {
            return Answer::new(404, "", "");
        }
        let request = request.json();
        let last = request["messages"].as_array().unwrap().last().unwrap();
        let prompt =
            request["messages"].as_array().unwrap().iter().rfind(|it| it["role"] == "user");
        // A prompt that got no reply is joined to the next.
        let prompt = prompt.unwrap()["content"].to_string();
        let prompt = prompt.rsplit_once("do ").map_or_else(
            || {
                // A tear can take the text of a prompt that was never acknowledged.
                assert!(prompt.contains("lost to damage"), "{prompt}");
                " 9"
            },
            |(_, prompt)| prompt,
        );
        let mut words = prompt.split(' ');
        let (tools, length) = (words.next().unwrap(), words.next().unwrap().parse().unwrap());
        let call = |(index, tool)| {
            let word = format!("w{name}x{count}x{index}");
            let function = json!({"name": tool, "arguments": json!({"word": word}).to_string()});
            json!({"index": index, "id": word, "type": "function", "function": function})
        };
        let calls: Vec<_> = tools.split_terminator(',').enumerate().map(call).collect();
        let (delta, stop) = match last["role"] == "tool" || calls.is_empty() {
            true => (json!({"content": format!("{count:x<length$}")}), "stop"),
            false => (json!({"content": "Let me see.", "tool_calls": calls}), "tool_calls"),
        };
        let event = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": stop}]});
        Answer::chunked(format!("data: {event}\n\ndata: [DONE]\n\n"), 4096)
    })
    .await
}

pub fn check_history(request: &Seen) -> Result<(), String> {
    let (mut unanswered, mut ids, mut last) = (VecDeque::new(), HashSet::new(), "system");
    let request = request.json();
    let fault =
        |what| Err(format!("a history is not valid: {what}: {:.3000}", request.to_string()));
    for message in request["messages"].as_array().unwrap() {
        let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
        let role = message["role"].as_str().unwrap();
        match role {
            "tool" if unanswered.pop_front() != Some(&message["tool_call_id"]) => {
                return fault("a result has no call");
            }
            "tool" => {}
            _ if !unanswered.is_empty() => return fault("a call has no result"),
            "assistant" if last == "system" => return fault("the model speaks first"),
            _ if calls.is_empty() && [Value::Null, json!("")].contains(&message["content"]) => {
                return fault("a message is empty");
            }
            _ => unanswered.extend(calls.iter().map(|call| &call["id"])),
        }
        if !calls.iter().all(|call| ids.insert(call["id"].to_string())) {
            return fault("a call's id is used twice");
        }
        last = role;
    }
    match last == "assistant" || !unanswered.is_empty() {
        true => fault("it ends with the model's own message"),
        false => Ok(()),
    }
}
