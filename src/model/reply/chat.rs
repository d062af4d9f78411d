//! The chunks of Chat Completions, as its many servers send them.

use serde::Deserialize;
use serde_json::Value;

use super::assembly::{Assembly, stop_reason};
use super::json::{self, Field, FirstAndRest};
use super::kind::Kind;
use super::pending_call::{PendingCall, label};
use super::unreadable;
use crate::limits::model::{CALL_LABEL_BYTES_MAX, OPAQUE_BYTES_MAX};
use crate::model::failure::Failure;
use crate::record::{Stop, Usage};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Chunk<'a> {
    choices: Option<FirstAndRest<Option<Choice<'a>>>>,
    object: Field<'a>,
    r#type: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Choice<'a> {
    delta: Option<Delta<'a>>,
    message: Option<Delta<'a>>,
    finish_reason: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Delta<'a> {
    content: Field<'a>,
    refusal: Field<'a>,
    reasoning_content: Field<'a>,
    reasoning: Field<'a>,
    reasoning_details: Field<'a>,
    tool_calls: Option<Vec<Option<CallPiece<'a>>>>,
    function_call: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct CallPiece<'a> {
    index: Field<'a>,
    id: Field<'a>,
    function: Option<Function<'a>>,
    extra_content: Field<'a>,
    /// Some put these beside `function`, not in it.
    name: Field<'a>,
    arguments: Field<'a>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Function<'a> {
    name: Field<'a>,
    arguments: Field<'a>,
    /// A chat template's own word for the arguments may come through.
    parameters: Field<'a>,
    input: Field<'a>,
    args: Field<'a>,
}

/// Mistral sends content as a list of these.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ContentPart<'a> {
    text: Field<'a>,
    thinking: Field<'a>,
}

#[derive(Default)]
pub struct Decoder {
    details: Vec<Value>,
    details_bytes: usize,
    /// A finished call's name came again. More arguments would then be a second call.
    named_again: bool,
}

impl Decoder {
    pub fn event(&mut self, data: &str, reply: &mut Assembly) -> Result<(), Failure> {
        let chunk: Chunk = match serde_json::from_str(data) {
            Ok(chunk) => chunk,
            Err(_) if matches!(data, "ping" | "keep-alive" | "keepalive") => return Ok(()),
            Err(cause) => return Err(unreadable(&cause, data)),
        };
        if chunk.choices.is_none() && json::escaped(chunk.r#type) == Some("content_block_delta") {
            return Err(Failure::other_format());
        }
        let choice = chunk.choices.map(merged).unwrap_or_default();
        let is_error = json::is_filled(chunk.error) || json::is_filled(choice.error);
        if is_error || json::escaped(chunk.object) == Some("error") {
            return Err(Failure::in_stream(data));
        }
        let reason = json::escaped(choice.finish_reason).filter(|it| *it != "null");
        let is_last = choice.delta.is_none() || reason.is_some();
        if let Some(delta) = choice.delta {
            self.delta(delta, reply);
        }
        if let Some(message) = choice.message.filter(|_| is_last) {
            self.whole(message, reply);
        }
        // A later "stop" does not make a reply whole that was cut short.
        if let Some(reason) = reason {
            reply.stop =
                reply.stop.filter(|stop| *stop != Stop::Done).or(Some(stop_reason(reason)));
        }
        if let Some(report) = json::read(chunk.usage.or(choice.usage)) {
            reply.usage = usage(&report).unwrap_or(reply.usage);
        }
        reply.ensure_clear()
    }

    /// Hands over OpenRouter's account of the reasoning, which it wants back with the calls.
    pub fn finish(&mut self, reply: &mut Assembly) {
        if !self.details.is_empty() && !reply.calls.is_empty() {
            let details = Value::Array(std::mem::take(&mut self.details));
            reply.opaque(format!(r#"{{"reasoning_details":{details}}}"#));
        }
    }

    /// A message that is not streamed. After deltas it repeats them, and may bring the calls.
    fn whole(&mut self, mut message: Delta, reply: &mut Assembly) {
        let calls = message.tool_calls.take().filter(|_| !reply.has_calls()).unwrap_or_default();
        if !reply.has_begun() {
            message.function_call = message.function_call.filter(|_| calls.is_empty());
            self.delta(message, reply);
            reply.ended = true;
        }
        for (index, piece) in (0..).zip(calls.iter().flatten()) {
            self.call_piece(Some(index), piece, reply);
        }
    }

    fn delta(&mut self, delta: Delta, reply: &mut Assembly) {
        // Some send the same reasoning under both names.
        if !reply.delta(Kind::Reasoning, delta.reasoning_content) {
            reply.delta(Kind::Reasoning, delta.reasoning);
        }
        self.keep_details(delta.reasoning_details);
        content(Kind::Text, delta.content, reply);
        reply.delta(Kind::Text, delta.refusal);
        for piece in delta.tool_calls.iter().flatten().flatten() {
            self.call_piece(json::count(piece.index), piece, reply);
        }
        if delta.function_call.is_some() && delta.tool_calls.is_none_or(|calls| calls.is_empty()) {
            let piece = CallPiece { function: delta.function_call, ..CallPiece::default() };
            self.call_piece(None, &piece, reply);
        }
    }

    fn call_piece(&mut self, index: Option<u64>, piece: &CallPiece, reply: &mut Assembly) {
        let function = piece.function.unwrap_or_default();
        let (id, name) = (label(piece.id), label(function.name.or(piece.name)));
        let Function { arguments, parameters, input, args, .. } = function;
        let arguments = [arguments, piece.arguments, parameters, input, args]
            .into_iter()
            .find_map(|field| field.filter(|raw| raw.get() != "\"\""));
        if (id.is_none() && name.is_none() && arguments.is_none()) || reply.is_dropping_calls() {
            return;
        }
        reply.progressed = true;
        let mut at = continued(&reply.calls, index, id.as_deref(), name.as_deref());
        let is_known = |call: &PendingCall| Some(&call.id) == id.as_ref();
        if name.is_none() && arguments.is_some() && !reply.calls.iter().any(is_known) {
            at = match at {
                Some(latest) => Some(owner_among_equals(latest, index, reply)),
                None if id.is_none() => reply.adopt(index),
                None => None,
            };
        }
        if let Some(call) = at.map(|at| &mut reply.calls[at]) {
            self.named_again = call.looks_whole() && (self.named_again || name.is_some());
            call.decode(arguments, &mut reply.scratch);
            let more = reply.scratch.starts_with('{') && !call.is_repeated_by(&reply.scratch);
            if self.named_again && more && !call.is_repeated_by("{}") {
                let name = call.name.clone();
                let Some(second) = reply.begin_call(index) else { return };
                second.name = name;
                at = Some(reply.calls.len() - 1);
            }
        } else if reply.begin_call(index).is_some() {
            let last = reply.calls.len() - 1;
            reply.calls[last].decode(arguments, &mut reply.scratch);
            (at, self.named_again) = (Some(last), false);
        }
        let Some(call) = at.map(|at| &mut reply.calls[at]) else { return };
        if call.id.is_empty() {
            call.id = id.unwrap_or_default();
        }
        if let Some(name) =
            name.filter(|it| *it != call.name && call.name.len() < CALL_LABEL_BYTES_MAX)
        {
            call.name += &name;
        }
        if let Some(extra) = piece.extra_content.filter(|it| it.get().len() < OPAQUE_BYTES_MAX) {
            call.extra_content = Some(format!(r#"{{"extra_content":{extra}}}"#));
        }
        call.push(&reply.scratch);
    }

    /// Joins the pieces of each detail, as a signature covers its whole text.
    fn keep_details(&mut self, field: Field) {
        for detail in json::read::<Vec<Value>>(field).unwrap_or_default() {
            let joins = ["text", "summary"]
                .into_iter()
                .find(|key| detail["type"] == format!("reasoning.{key}"));
            let same =
                |last: &&mut Value| ["type", "index"].iter().all(|key| last[key] == detail[key]);
            match (joins, self.details.last_mut().filter(same)) {
                (Some(key), Some(last)) => {
                    let more = detail[key].as_str().unwrap_or_default();
                    self.details_bytes += more.len();
                    match &mut last[key] {
                        Value::String(text) => *text += more,
                        absent => *absent = more.into(),
                    }
                    if detail["signature"].as_str().is_some_and(|it| !it.is_empty()) {
                        last["signature"] = detail["signature"].clone();
                    }
                }
                _ => {
                    self.details_bytes += detail.to_string().len();
                    self.details.push(detail);
                }
            }
            if self.details_bytes > OPAQUE_BYTES_MAX {
                self.details.clear();
            }
        }
    }
}

/// Only one choice is asked for, but some proxies give the calls choices of their own.
fn merged(FirstAndRest(first, rest): FirstAndRest<Option<Choice>>) -> Choice {
    let mut choice = first.flatten().unwrap_or_default();
    for other in rest.into_iter().flatten() {
        for (into, from) in [(&mut choice.delta, other.delta), (&mut choice.message, other.message)]
        {
            if let Some(calls) = from.and_then(|from| from.tool_calls) {
                into.get_or_insert_default().tool_calls.get_or_insert_default().extend(calls);
                choice.finish_reason = other.finish_reason.or(choice.finish_reason);
            }
        }
    }
    choice
}

/// The call that a piece adds to. `index` may be absent or always 0, and `id` may be absent,
/// repeated on every piece, fresh on every piece, or the same for every call.
fn continued(
    calls: &[PendingCall],
    index: Option<u64>,
    id: Option<&str>,
    name: Option<&str>,
) -> Option<usize> {
    let placed =
        |call: &PendingCall| index.is_none() || call.index.is_none() || call.index == index;
    let lost =
        |call: &PendingCall| name.is_none() && !calls.iter().any(placed) && !call.looks_whole();
    let same_id =
        calls.iter().rposition(|call| id == Some(&call.id) && (placed(call) || lost(call)));
    let at = same_id.or_else(|| calls.iter().rposition(placed))?;
    let call = &calls[at];
    let Some(name) = name.filter(|_| !call.name.is_empty()) else {
        let is_announced = id.is_some() && same_id.is_none() && call.looks_whole();
        return (!is_announced).then_some(at);
    };
    let other_id = id.is_some() && same_id.is_none() && !call.id.is_empty();
    let other_index = index.is_some() && call.index != index && same_id.is_none();
    let is_rest_of_name = index.is_some() && id.is_none() && !call.has_arguments();
    (!other_id && !other_index && (name == call.name || is_rest_of_name)).then_some(at)
}

/// The call that bare arguments belong to, where their index does not set `latest` apart.
fn owner_among_equals(latest: usize, index: Option<u64>, reply: &mut Assembly) -> usize {
    // Where no index tells calls apart, one that was left without arguments simply has none.
    let is_rival = |call: &PendingCall| match (index, call.index) {
        (None, Some(_)) if call.index != reply.calls[latest].index => call.awaits_arguments(),
        (Some(_), Some(_)) if call.index != index => false,
        _ => call.is_half_written(),
    };
    let mut rivals = (0..latest).filter(|at| is_rival(&reply.calls[*at]));
    let rivals = (rivals.next(), rivals.next());
    match rivals {
        (None, _) => latest,
        (Some(only), None)
            if reply.calls[only].is_half_written()
                && !reply.calls[latest].is_half_written()
                && !reply.calls[latest].is_hollow() =>
        {
            only
        }
        _ => {
            reply.muddled = true;
            latest
        }
    }
}

fn content(kind: Kind, field: Field, reply: &mut Assembly) {
    let has_text = if kind == Kind::Text { reply.content(field) } else { reply.delta(kind, field) };
    if has_text || !field.is_some_and(|raw| raw.get().starts_with('[')) {
        return;
    }
    for part in json::read::<Vec<ContentPart>>(field).unwrap_or_default() {
        if kind == Kind::Text {
            content(Kind::Reasoning, part.thinking, reply);
        }
        reply.delta(kind, part.text);
    }
}

fn usage(report: &Value) -> Option<Usage> {
    let details = &report["prompt_tokens_details"];
    let cached = details["cached_tokens"].as_u64().or(report["prompt_cache_hit_tokens"].as_u64());
    let usage = Usage {
        input: report["prompt_tokens"].as_u64().unwrap_or(0),
        output: report["completion_tokens"].as_u64().unwrap_or(0),
        cache_read: cached.unwrap_or(0),
        cache_write: details["cache_write_tokens"].as_u64().unwrap_or(0),
    };
    (usage != Usage::default()).then_some(usage)
}
