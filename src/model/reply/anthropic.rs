//! The events of Anthropic Messages.

use serde::Deserialize;

use super::assembly::{Assembly, Kind, stop_reason};
use super::call::label;
use super::json::{self, Field};
use super::unreadable;
use crate::model::failure::Failure;

/// An event, or a whole message.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    r#type: Field<'a>,
    index: Field<'a>,
    delta: Option<Part<'a>>,
    content_block: Field<'a>,
    message: Field<'a>,
    content: Field<'a>,
    stop_reason: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

/// A block, or a delta of one.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    r#type: Field<'a>,
    text: Field<'a>,
    thinking: Field<'a>,
    signature: Field<'a>,
    partial_json: Field<'a>,
    id: Field<'a>,
    name: Field<'a>,
    input: Field<'a>,
    data: Field<'a>,
    stop_reason: Field<'a>,
}

#[derive(Default)]
pub struct Decoder {
    /// The index of the text or thinking being written. Some servers let blocks overlap.
    writing: Option<u64>,
    uncached_input: u64,
}

impl Decoder {
    pub fn event(&mut self, name: &[u8], data: &str, reply: &mut Assembly) -> Result<(), Failure> {
        let event: Event = match serde_json::from_str(data) {
            Ok(event) => event,
            Err(_) if is_of_unknown_type(data) => return Ok(()),
            Err(cause) => return Err(unreadable(&cause, data)),
        };
        let index = json::count(event.index);
        let kind = json::escaped(event.r#type).map_or(name, str::as_bytes);
        if kind == b"error" || event.error.is_some() {
            return Err(Failure::in_stream(data));
        }
        match kind {
            b"content_block_delta" => self.delta(index, &event.delta.unwrap_or_default(), reply),
            b"content_block_start" => self.start(index, event.content_block, reply),
            b"content_block_stop" => self.stop(index, reply),
            b"message_start" => {
                self.usage(json::read::<Event>(event.message).and_then(|it| it.usage), reply);
            }
            b"message_delta" => {
                let reason = json::escaped(event.delta.unwrap_or_default().stop_reason);
                reply.stop = reason.map(stop_reason).or(reply.stop);
                self.usage(event.usage, reply);
            }
            b"message_stop" => reply.ended = true,
            b"message" if event.content.is_some() => self.whole(&event, reply),
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, message: &Event, reply: &mut Assembly) {
        let blocks = json::read::<Vec<Field>>(message.content).unwrap_or_default();
        for (index, block) in (0..).zip(blocks) {
            self.start(Some(index), block, reply);
            self.stop(Some(index), reply);
        }
        reply.stop = json::escaped(message.stop_reason).map(stop_reason);
        self.usage(message.usage, reply);
        reply.ended = true;
    }

    fn start(&mut self, index: Option<u64>, block: Field, reply: &mut Assembly) {
        let block: Part = json::read(block).unwrap_or_default();
        reply.progressed = true;
        match (json::escaped(block.r#type), block.data) {
            (Some("text" | "thinking"), _) => self.delta(index, &block, reply),
            (Some("redacted_thinking"), Some(data)) => {
                reply.opaque(format!(r#"{{"type":"redacted_thinking","data":{data}}}"#));
            }
            (Some("tool_use"), _) => {
                let Some(call) = reply.begin_call(index) else { return };
                call.id = label(block.id).unwrap_or_default();
                call.name = label(block.name).unwrap_or_default();
                // An empty input only announces the deltas.
                let input =
                    block.input.filter(|it| !it.get().trim_matches(['{', ' ', '}']).is_empty());
                arguments(index, input, reply);
            }
            _ => {}
        }
    }

    fn delta(&mut self, index: Option<u64>, delta: &Part, reply: &mut Assembly) {
        arguments(index, delta.partial_json, reply);
        let writes = [delta.text, delta.thinking, delta.signature];
        if writes.into_iter().any(|field| json::escaped(field).is_some()) {
            if std::mem::replace(&mut self.writing, index) != index {
                reply.end_block();
            }
            reply.delta(Kind::Reasoning, delta.thinking);
            reply.sign(delta.signature);
            reply.delta(Kind::Text, delta.text);
        }
    }

    fn stop(&self, index: Option<u64>, reply: &mut Assembly) {
        if index == self.writing {
            reply.end_block();
        }
        reply
            .calls
            .iter_mut()
            .filter(|call| call.index == index)
            .for_each(|call| call.closed = true);
    }

    /// Each report replaces the counts that it gives. Some servers give zero for "as before".
    fn usage(&mut self, report: Field, reply: &mut Assembly) {
        let Some(report) = json::read::<serde_json::Value>(report) else { return };
        let usage = &mut reply.usage;
        for (name, count) in [
            ("input_tokens", &mut self.uncached_input),
            ("output_tokens", &mut usage.output),
            ("cache_read_input_tokens", &mut usage.cache_read),
            ("cache_creation_input_tokens", &mut usage.cache_write),
        ] {
            *count = report[name].as_u64().filter(|tokens| *tokens > 0).unwrap_or(*count);
        }
        usage.input =
            self.uncached_input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
    }
}

fn arguments(index: Option<u64>, piece: Field, reply: &mut Assembly) {
    if piece.is_some()
        && let Some(call) = reply.calls.iter_mut().rfind(|call| call.index == index)
    {
        call.decode(piece, &mut reply.scratch);
        call.push(&reply.scratch);
        reply.progressed |= !reply.scratch.is_empty();
    }
}

/// New types of event may use the known fields in other ways.
fn is_of_unknown_type(data: &str) -> bool {
    let event = serde_json::from_str::<serde_json::Value>(data).unwrap_or_default();
    let known = ["content_block_", "message", "error"];
    event["type"].as_str().is_some_and(|kind| !known.iter().any(|start| kind.starts_with(start)))
}
