//! The lines of Ollama's `/api/chat`. Each call comes whole.

use serde::Deserialize;

use super::assembly::{Assembly, stop_reason};
use super::json::{self, Field};
use super::kind::Kind;
use super::pending_call::label;
use super::unreadable;
use crate::model::failure::Failure;
use crate::record::{Stop, Usage};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    message: Message<'a>,
    done: bool,
    done_reason: Field<'a>,
    prompt_eval_count: u64,
    eval_count: u64,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    content: Field<'a>,
    thinking: Field<'a>,
    tool_calls: Option<Vec<ToolCall<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ToolCall<'a> {
    id: Field<'a>,
    function: Function<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Field<'a>,
    arguments: Field<'a>,
}

pub fn line(data: &str, reply: &mut Assembly) -> Result<(), Failure> {
    let line: Line = serde_json::from_str(data).map_err(|cause| unreadable(&cause, data))?;
    if json::is_filled(line.error) {
        return Err(Failure::in_stream(data));
    }
    reply.delta(Kind::Reasoning, line.message.thinking);
    reply.content(line.message.content);
    for ToolCall { id, function } in line.message.tool_calls.unwrap_or_default() {
        reply.progressed = true;
        // An index of its own keeps a second call like the first from being taken for an echo.
        let at = reply.calls.len();
        if reply.begin_call(Some(at as u64)).is_some() {
            let call = &mut reply.calls[at];
            [call.id, call.name] = [id, function.name].map(|it| label(it).unwrap_or_default());
            call.decode(function.arguments, &mut reply.scratch);
            call.push(&reply.scratch);
        }
    }
    if line.done {
        reply.stop = Some(json::escaped(line.done_reason).map_or(Stop::Done, stop_reason));
        reply.usage =
            Usage { input: line.prompt_eval_count, output: line.eval_count, ..Usage::default() };
        reply.ended = true;
    }
    Ok(())
}
