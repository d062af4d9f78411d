//! The events of OpenAI's Responses API.

use serde::Deserialize;
use serde_json::Value;

use super::assembly::{Assembly, stop_reason};
use super::json::{self, Field};
use super::kind::Kind;
use super::pending_call::{PendingCall, label};
use super::unreadable;
use crate::model::failure::Failure;
use crate::record::{Stop, Usage};

/// An event, an output item or a response: their fields do not clash.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Object<'a> {
    r#type: Field<'a>,
    delta: Field<'a>,
    output_index: Field<'a>,
    summary_index: Field<'a>,
    item: Field<'a>,
    response: Field<'a>,
    choices: Field<'a>,

    id: Field<'a>,
    status: Field<'a>,
    call_id: Field<'a>,
    name: Field<'a>,
    arguments: Field<'a>,
    phase: Field<'a>,
    content: Field<'a>,
    summary: Field<'a>,
    encrypted_content: Field<'a>,
    text: Field<'a>,
    refusal: Field<'a>,

    object: Field<'a>,
    output: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
    incomplete_details: Field<'a>,
}

#[derive(Default)]
pub struct Decoder {
    /// Text of the current item has come as deltas, which its closing event repeats.
    has_streamed: bool,
    /// Some item has been closed. The last event repeats them all.
    has_items: bool,
}

impl Decoder {
    pub fn event(&mut self, data: &str, reply: &mut Assembly) -> Result<(), Failure> {
        let event: Object = serde_json::from_str(data).map_err(|cause| unreadable(&cause, data))?;
        let index = json::count(event.output_index);
        let inner = |field| json::read::<Object>(field).unwrap_or_default();
        let kind = json::escaped(event.r#type).unwrap_or_default();
        match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_text.delta" | "refusal.delta" => self.text(Kind::Text, event.delta, reply),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.text(Kind::Reasoning, event.delta, reply);
            }
            "reasoning_summary_part.added" if json::count(event.summary_index) > Some(0) => {
                reply.write(Kind::Reasoning, "\n\n");
            }
            "function_call_arguments.delta" => arguments(index, event.delta, reply),
            "output_item.added" => self.open(index, &inner(event.item), reply),
            "output_item.done" => self.close(index, &inner(event.item), reply),
            "completed" | "incomplete" | "failed" => self.end(&inner(event.response), reply)?,
            _ if json::escaped(event.object) == Some("response") => self.end(&event, reply)?,
            _ if kind == "error" || json::is_filled(event.error) => {
                return Err(Failure::in_stream(data));
            }
            _ if event.choices.is_some() => return Err(Failure::other_format()),
            _ => {}
        }
        reply.ensure_clear()
    }

    fn text(&mut self, kind: Kind, delta: Field, reply: &mut Assembly) {
        self.has_streamed |= reply.delta(kind, delta);
    }

    fn open(&mut self, index: Option<u64>, item: &Object, reply: &mut Assembly) {
        (self.has_streamed, reply.progressed) = (false, true);
        match (json::escaped(item.r#type), json::escaped(item.phase)) {
            (Some("function_call"), _) => {
                if let Some(call) = reply.begin_call(index) {
                    [call.id, call.name] =
                        [item.call_id, item.name].map(|it| label(it).unwrap_or_default());
                }
            }
            (Some("message"), Some(phase)) => reply.opaque(format!(r#"{{"phase":"{phase}"}}"#)),
            _ => {}
        }
    }

    fn close(&mut self, index: Option<u64>, item: &Object, reply: &mut Assembly) {
        self.has_items = true;
        let has_streamed = std::mem::take(&mut self.has_streamed);
        let (kind, parts) = match json::escaped(item.r#type) {
            Some("function_call") => return self.close_call(index, item, reply),
            Some("message") => (Kind::Text, item.content),
            Some("reasoning") if json::is_filled(item.summary) => (Kind::Reasoning, item.summary),
            Some("reasoning") => (Kind::Reasoning, item.content),
            _ => return,
        };
        for part in json::read::<Vec<Object>>(parts.filter(|_| !has_streamed)).unwrap_or_default() {
            reply.delta(kind, part.text.or(part.refusal));
        }
        reply.end_block();
        let encrypted = json::escaped(item.encrypted_content);
        if let Some((content, id)) = encrypted.zip(json::escaped(item.id)) {
            reply.opaque(format!(r#"{{"encrypted_content":"{content}","id":"{id}"}}"#));
        }
    }

    /// The closing event's arguments are the whole, whatever the deltas were.
    fn close_call(&mut self, index: Option<u64>, item: &Object, reply: &mut Assembly) {
        let id = label(item.call_id).unwrap_or_default();
        let position = |reply: &Assembly| {
            reply.calls.iter().rposition(|call| match index.and(call.index) {
                Some(_) => call.index == index,
                None => call.id == id,
            })
        };
        if position(reply).is_none() {
            self.open(index, item, reply);
        }
        let Some(at) = position(reply) else { return };
        let call = &mut reply.calls[at];
        if json::is_filled(item.arguments) {
            call.forget_arguments();
            call.decode(item.arguments, &mut reply.scratch);
            call.push(&reply.scratch);
        }
        call.closed = json::escaped(item.status) != Some("incomplete");
    }

    fn end(&mut self, response: &Object, reply: &mut Assembly) -> Result<(), Failure> {
        // The rest of a response echoes the request, whose words must decide nothing.
        if let Some(error) = response.error.filter(|_| json::is_filled(response.error)) {
            return Err(Failure::in_stream(error.get()));
        }
        let unseen = response.output.filter(|_| !self.has_items && !reply.has_begun());
        for (index, item) in (0..).zip(json::read::<Vec<Object>>(unseen).unwrap_or_default()) {
            self.open(Some(index), &item, reply);
            self.close(Some(index), &item, reply);
        }
        let details = json::read::<Value>(response.incomplete_details).unwrap_or_default();
        reply.stop = Some(match json::escaped(response.status) {
            None | Some("completed") => Stop::Done,
            _ => (details["reason"].as_str().map(stop_reason))
                .filter(|stop| *stop != Stop::Done)
                .unwrap_or(Stop::Cut),
        });
        let usage = json::read::<Value>(response.usage).unwrap_or_default();
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        reply.usage = Usage {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_read: count(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write: count(&usage["input_tokens_details"]["cache_write_tokens"]),
        };
        reply.ended = true;
        Ok(())
    }
}

/// A piece that fits no call is left to the item's closing event, which holds them all.
fn arguments(index: Option<u64>, piece: Field, reply: &mut Assembly) {
    reply.progressed = true;
    let is_its = |call: &&mut PendingCall| index.is_some() && call.index == index;
    if let Some(call) = reply.calls.iter_mut().rfind(is_its) {
        call.decode(piece, &mut reply.scratch);
        call.push(&reply.scratch);
    }
}
