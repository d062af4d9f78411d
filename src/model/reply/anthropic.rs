//! The events of Anthropic Messages.

use serde::Deserialize;

use super::assembly::{Assembly, stop_reason};
use super::json::{self, Field};
use super::kind::Kind;
use super::pending_call::label;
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
    choices: Field<'a>,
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
    /// The index of a block that bothy ignores, such as a tool that the server runs.
    foreign: Option<Option<u64>>,
    /// The index of a call whose start held its arguments. Deltas take their place.
    announced: Option<Option<u64>>,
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
        if kind == b"error" || json::is_filled(event.error) {
            return Err(Failure::in_stream(data));
        }
        match kind {
            b"content_block_delta" => self.delta(index, &event.delta.unwrap_or_default(), reply),
            b"content_block_start" => self.start(index, event.content_block, reply),
            b"content_block_stop" => self.stop(index, reply),
            b"message_start" => {
                // A proxy that tries again in mid-stream would have the calls made twice.
                reply.muddled |= reply.has_calls();
                let message: Event = json::read(event.message).unwrap_or_default();
                self.usage(message.usage, reply);
                if json::escaped(message.stop_reason).is_some() && json::is_filled(message.content)
                {
                    self.whole(&message, reply);
                }
            }
            b"message_delta" => {
                let reason = json::escaped(event.delta.unwrap_or_default().stop_reason);
                reply.stop = reason.map(stop_reason).or(reply.stop);
                self.usage(event.usage, reply);
            }
            b"message_stop" => reply.ended = true,
            b"message" if event.content.is_some() => self.whole(&event, reply),
            _ if event.choices.is_some() && event.r#type.is_none() && !reply.has_begun() => {
                return Err(Failure::other_format());
            }
            _ => {}
        }
        reply.ensure_clear()
    }

    /// A message that is not streamed. After deltas it only repeats them.
    fn whole(&mut self, message: &Event, reply: &mut Assembly) {
        let content = message.content.filter(|_| !reply.has_begun());
        let blocks = json::read::<Vec<Field>>(content).unwrap_or_default();
        for (index, block) in (0..).zip(blocks) {
            self.start(Some(index), block, reply);
            self.stop(Some(index), reply);
        }
        reply.stop = json::escaped(message.stop_reason).map(stop_reason).or(reply.stop);
        self.usage(message.usage, reply);
        reply.ended = true;
    }

    fn start(&mut self, index: Option<u64>, block: Field, reply: &mut Assembly) {
        let block: Part = json::read(block).unwrap_or_default();
        reply.progressed = true;
        self.foreign = self.foreign.filter(|foreign| *foreign != index);
        match (json::escaped(block.r#type), block.data) {
            (Some("text" | "thinking"), _) => self.delta(index, &block, reply),
            (Some("redacted_thinking"), Some(data)) => {
                reply.opaque(format!(r#"{{"type":"redacted_thinking","data":{data}}}"#));
            }
            (Some("tool_use"), _) => {
                let [id, name] = [block.id, block.name].map(|it| label(it).unwrap_or_default());
                let is_begun = reply.calls.iter().any(|call| {
                    !call.closed
                        && !call.looks_whole()
                        && (call.index, &call.id, &call.name) == (index, &id, &name)
                });
                if !is_begun {
                    let Some(call) = reply.begin_call(index) else { return };
                    (call.id, call.name) = (id, name);
                }
                // An empty input only announces the deltas.
                let input =
                    block.input.filter(|it| !it.get().trim_matches(['{', ' ', '}']).is_empty());
                self.announced = None;
                self.arguments(index, input, reply);
                self.announced = input.map(|_| index);
            }
            _ => self.foreign = Some(index),
        }
    }

    fn delta(&mut self, index: Option<u64>, delta: &Part, reply: &mut Assembly) {
        self.arguments(index, delta.partial_json, reply);
        // Text inside a call's block may be its arguments.
        reply.muddled |= json::escaped(delta.text).is_some()
            && reply.calls.iter().any(|call| call.index == index && call.awaits_arguments());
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

    fn arguments(&mut self, index: Option<u64>, piece: Field, reply: &mut Assembly) {
        let is_empty = piece.is_none_or(|raw| raw.get() == "\"\"");
        if is_empty || self.foreign == Some(index) || reply.is_dropping_calls() {
            return;
        }
        let placed = reply.calls.iter().rposition(|call| call.index == index);
        let Some(at) = placed.or_else(|| reply.adopt(index)) else {
            reply.muddled |= json::escaped(piece) != Some("{}");
            return;
        };
        let call = &mut reply.calls[at];
        call.decode(piece, &mut reply.scratch);
        if reply.scratch != "{}" && self.announced.take_if(|it| *it == index).is_some() {
            call.forget_arguments();
        }
        call.push(&reply.scratch);
        reply.progressed |= !reply.scratch.is_empty();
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

/// New types of event may use the known fields in other ways.
fn is_of_unknown_type(data: &str) -> bool {
    let event = serde_json::from_str::<serde_json::Value>(data).unwrap_or_default();
    let known = ["content_block_", "message", "error"];
    event["type"].as_str().is_some_and(|kind| !known.iter().any(|start| kind.starts_with(start)))
}
