//! A reply, decoded while it streams.

mod anthropic;
mod assembly;
mod chat;
mod events;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod json;
mod kind;
mod ollama;
mod pending_call;
mod responses;
mod think_tags;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::failure::Failure;
use super::known::{Evidence, Observer};
use super::server::Endpoint;
use super::{ModelError, Output};
use crate::config::Api;
use crate::limits::SPOOL_MEMORY_BYTES;
use crate::limits::model::{ERROR_BODY_BYTES_MAX, REPLY_PIECE_BYTES};
use crate::net::Response;
use crate::net::sse::Event;
use crate::record::Stop;

use assembly::{Assembly, Item};
use events::Events;
use kind::Kind;

type Verdict = Pin<Box<dyn Future<Output = io::Result<Output<'static>>> + Send>>;

pub struct Reply {
    endpoint: Arc<Endpoint>,
    /// Gone, and the connection with it, once the reply has ended.
    events: Option<Box<Events>>,
    decoder: Decoder,
    assembly: Assembly,
    observer: Observer,
    /// The check of a call's arguments, kept here so that it survives a cancelled `next`.
    verdict: Option<Verdict>,
}

impl Reply {
    /// Reads up to the first output.
    pub(super) async fn begin(
        endpoint: Arc<Endpoint>,
        api: Api,
        response: Response,
        patience: Duration,
        observer: Observer,
    ) -> Result<Self, Failure> {
        let events = Events::new(response, patience);
        let mut reply = Self {
            events: Some(Box::new(if api == Api::Ollama { events.in_lines() } else { events })),
            decoder: Decoder::new(api),
            observer,
            assembly: Assembly::new(endpoint.spool_dir.clone()),
            verdict: None,
            endpoint,
        };
        reply.read().await?;
        Ok(reply)
    }

    /// Cancel-safe. The last output is `Done`.
    pub async fn next(&mut self) -> Result<Output<'_>, ModelError> {
        if self.verdict.is_none() {
            self.read().await.map_err(|failure| self.endpoint.report(failure))?;
            match self.assembly.ready.pop_front() {
                Some(Item::Delta(kind, range)) => return Ok(self.delta(kind, range)),
                Some(Item::BlockEnd(signature)) => return Ok(Output::BlockEnd { signature }),
                Some(Item::Opaque(json)) => return Ok(Output::Opaque(json)),
                Some(Item::Call(call)) => self.verdict = Some(Box::pin(call.judge())),
                None => {}
            }
        }
        let Some(verdict) = &mut self.verdict else {
            let stop = self.assembly.stop.unwrap_or(Stop::Done);
            return Ok(Output::Done { stop, usage: self.assembly.usage });
        };
        let output = verdict.await;
        self.verdict = None;
        output.map_err(|error| self.endpoint.report(error.into()))
    }

    fn delta(&mut self, kind: Kind, range: std::ops::Range<usize>) -> Output<'_> {
        let text = &self.assembly.text[range.clone()];
        let piece = &text[..text.floor_char_boundary(REPLY_PIECE_BYTES)];
        if piece.len() < text.len() {
            self.assembly.ready.push_front(Item::Delta(kind, range.start + piece.len()..range.end));
        }
        match kind {
            Kind::Text => Output::Text(piece),
            Kind::Reasoning => Output::Reasoning(piece),
        }
    }

    /// Reads until something is ready, or the reply has ended.
    async fn read(&mut self) -> Result<(), Failure> {
        while self.assembly.ready.is_empty()
            && let Some(events) = &mut self.events
        {
            let reply = &mut self.assembly;
            reply.recycle();
            if let Some(event) = events.next()? {
                self.decoder.event(&event, reply)?;
                if std::mem::take(&mut reply.progressed) {
                    events.note_progress();
                }
                if reply.stop.is_some() {
                    events.hurry();
                }
            } else {
                spill(reply).await?;
                match events.fill().await {
                    Ok(true) => {}
                    Ok(false) => end_of_body(events, &mut self.decoder, reply)?,
                    // Only the usage can be missing.
                    Err(_) if reply.stop.is_some() => reply.ended = true,
                    Err(failure) => return Err(failure),
                }
            }
            if reply.ended {
                self.finish()?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Failure> {
        let stop = self.assembly.stop.unwrap_or(Stop::Done);
        if stop == Stop::Cut {
            return Err(Failure::transient("the model server gave up in the middle of its reply"));
        }
        if let Decoder::Chat(decoder) = &mut self.decoder {
            decoder.finish(&mut self.assembly);
        }
        self.assembly.finish(stop);
        if let Some(events) = self.events.take() {
            events.release();
        }
        self.observer.observe(Evidence {
            input_tokens: self.assembly.usage.input,
            has_calls: self.assembly.has_calls(),
            has_thought: self.assembly.has_thought,
        });
        Ok(())
    }
}

/// Keeps the arguments of all waiting calls together within one spool's memory.
async fn spill(reply: &mut Assembly) -> io::Result<()> {
    let mut held = 0;
    for call in reply.calls.iter_mut().rev() {
        held += call.arguments.memory_bytes();
        if held > SPOOL_MEMORY_BYTES && call.arguments.memory_bytes() > 0 {
            Box::pin(call.arguments.flush()).await?;
        }
    }
    Ok(())
}

fn end_of_body(
    events: &mut Events,
    decoder: &mut Decoder,
    reply: &mut Assembly,
) -> Result<(), Failure> {
    if let Some(event) = events.last() {
        let is_whole = serde_json::from_slice::<serde::de::IgnoredAny>(event.data).is_ok();
        if is_whole || event.data.trim_ascii() == b"[DONE]" {
            decoder.event(&event, reply)?;
        }
    }
    reply.ended |= reply.stop.is_some();
    match events.content_type() {
        _ if reply.ended => Ok(()),
        other
            if !other.contains("event-stream")
                && !other.contains("ndjson")
                && !reply.has_begun() =>
        {
            Err(Failure::permanent(format!(
                "the server's answer ({other}) is not a model's reply; \
                 check the address and the provider"
            )))
        }
        _ => Err(Failure::transient("the model's reply was cut off before its end")),
    }
}

enum Decoder {
    Anthropic(anthropic::Decoder),
    Chat(chat::Decoder),
    Responses(responses::Decoder),
    Ollama,
}

impl Decoder {
    fn new(api: Api) -> Self {
        match api {
            Api::Messages => Self::Anthropic(anthropic::Decoder::default()),
            Api::Chat => Self::Chat(chat::Decoder::default()),
            Api::Responses => Self::Responses(responses::Decoder::default()),
            Api::Ollama => Self::Ollama,
        }
    }

    fn event(&mut self, event: &Event, reply: &mut Assembly) -> Result<(), Failure> {
        let data = str::from_utf8(event.data)
            .map_or_else(|_| String::from_utf8_lossy(event.data), std::borrow::Cow::Borrowed);
        match (event.name, data.trim(), self) {
            (b"error", data, _) => return Err(Failure::in_stream(data)),
            (_, "[DONE]", _) => reply.ended = true,
            (b"ping" | b"keep-alive" | b"keepalive" | b"heartbeat", ..) | (_, "" | "null", _) => {}
            (name, data, Self::Anthropic(decoder)) => decoder.event(name, data, reply)?,
            (_, data, Self::Responses(decoder)) => decoder.event(data, reply)?,
            (_, data, Self::Ollama) => ollama::line(data, reply)?,
            (b"" | b"message", data, Self::Chat(decoder)) => decoder.event(data, reply)?,
            (_, data, Self::Chat(decoder)) if data.starts_with('{') => {
                decoder.event(data, reply)?
            }
            _ => {}
        }
        Ok(())
    }
}

/// Skipping such an event could drop a piece from the middle of a call's arguments.
fn unreadable(cause: &serde_json::Error, data: &str) -> Failure {
    // Far more than is shown, so that the key is taken out before the cut.
    let start = &data[..data.floor_char_boundary(ERROR_BODY_BYTES_MAX)];
    Failure::permanent(format!(
        "the model sent an event that is not valid JSON ({cause}): {start:?}"
    ))
}
