//! A reply as it is put together from events, whichever provider sends them.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::json::{self, Field};
use super::kind::Kind;
use super::pending_call::PendingCall;
use super::think_tags::ThinkTags;
use crate::limits::CALLS_PER_REPLY_MAX;
use crate::limits::model::{EVENT_KEPT_BYTES, OPAQUE_BYTES_MAX};
use crate::model::failure::Failure;
use crate::record::{Stop, Unescaper, Usage};

pub enum Item {
    /// A range of [`Assembly::text`].
    Delta(Kind, Range<usize>),
    BlockEnd(Option<String>),
    Opaque(String),
    Call(Box<PendingCall>),
}

pub struct Assembly {
    /// What is ready to be handed over, in order.
    pub ready: VecDeque<Item>,
    pub text: String,
    /// Calls wait here, since their pieces may interleave and the ending may void them.
    pub calls: Vec<PendingCall>,
    /// A piece of arguments on its way into a call.
    pub scratch: String,
    pub stop: Option<Stop>,
    pub usage: Usage,
    /// The server has sent its closing event.
    pub ended: bool,
    /// Something other than a keep-alive has come since this was last cleared.
    pub progressed: bool,
    /// It cannot be told which call some piece belongs to.
    pub muddled: bool,
    /// A block of reasoning has been signed.
    pub has_thought: bool,
    think_tags: ThinkTags,
    open: Option<Kind>,
    has_written: bool,
    signature: String,
    unescaper: Unescaper,
    calls_begun: usize,
    spool_dir: Arc<Path>,
}

impl Assembly {
    pub fn new(spool_dir: Arc<Path>) -> Self {
        Self {
            ready: VecDeque::new(),
            text: String::new(),
            calls: Vec::new(),
            scratch: String::new(),
            stop: None,
            usage: Usage::default(),
            ended: false,
            progressed: false,
            muddled: false,
            has_thought: false,
            think_tags: ThinkTags::default(),
            open: None,
            has_written: false,
            signature: String::new(),
            unescaper: Unescaper::default(),
            calls_begun: 0,
            spool_dir,
        }
    }

    /// Makes the buffers ready for the next event, once all has been handed over.
    pub fn recycle(&mut self) {
        for buffer in [&mut self.text, &mut self.scratch] {
            buffer.clear();
            buffer.shrink_to(EVENT_KEPT_BYTES);
        }
    }

    pub fn has_begun(&self) -> bool {
        self.has_written || self.has_calls()
    }

    pub fn has_calls(&self) -> bool {
        self.calls_begun > 0
    }

    pub fn ensure_clear(&self) -> Result<(), Failure> {
        match self.muddled {
            false => Ok(()),
            true => Err(Failure::permanent(
                "the model server's stream does not make clear which tool call a piece belongs \
                 to, so none was run",
            )),
        }
    }

    /// The only call that awaits arguments, for a piece whose index is no call's.
    pub fn adopt(&mut self, index: Option<u64>) -> Option<usize> {
        let mut waiting = (0..self.calls.len()).filter(|at| self.calls[*at].awaits_arguments());
        let (Some(at), None) = (waiting.next(), waiting.next()) else { return None };
        self.calls[at].borrowed_index = self.calls[at].borrowed_index.or(index);
        Some(at)
    }

    /// Adds `field` to a block of its kind, and says whether it held any text.
    pub fn delta(&mut self, kind: Kind, field: Field<'_>) -> bool {
        let Some(escaped) = json::escaped(field) else { return false };
        self.progressed = true;
        let start = self.text.len();
        self.unescaper.append(escaped, &mut self.text);
        if self.text.len() > start {
            self.enter(kind);
            self.ready.push_back(Item::Delta(kind, start..self.text.len()));
        }
        true
    }

    /// As [`Assembly::delta`], for an answer that may begin with a `<think>` block.
    pub fn content(&mut self, field: Field<'_>) -> bool {
        if self.think_tags.is_past() {
            return self.delta(Kind::Text, field);
        }
        let Some(escaped) = json::escaped(field) else { return false };
        (self.progressed, self.has_written) = (true, true);
        let (mut tags, mut text) = (take(&mut self.think_tags), take(&mut self.scratch));
        text.clear();
        self.unescaper.append(escaped, &mut text);
        tags.push(&text, |kind, piece| self.write(kind, piece));
        (self.think_tags, self.scratch) = (tags, text);
        true
    }

    /// Adds text that is decoded already.
    pub fn write(&mut self, kind: Kind, text: &str) {
        if !text.is_empty() {
            let start = self.text.len();
            self.text += text;
            self.enter(kind);
            self.ready.push_back(Item::Delta(kind, start..self.text.len()));
        }
    }

    fn enter(&mut self, kind: Kind) {
        if self.open != Some(kind) {
            self.release_closed_calls();
            (self.open, self.has_written) = (Some(kind), true);
        }
    }

    pub fn sign(&mut self, field: Field<'_>) {
        let Some(escaped) = json::escaped(field) else { return };
        self.has_thought = true;
        if self.open != Some(Kind::Reasoning) {
            self.enter(Kind::Reasoning);
            self.ready.push_back(Item::Delta(Kind::Reasoning, 0..0));
        }
        if self.signature.len() <= OPAQUE_BYTES_MAX {
            Unescaper::default().append(escaped, &mut self.signature);
        }
    }

    pub fn end_block(&mut self) {
        if self.open.take().is_some() {
            let signature = take(&mut self.signature);
            let usable = (1..=OPAQUE_BYTES_MAX).contains(&signature.len());
            self.ready.push_back(Item::BlockEnd(usable.then_some(signature)));
        }
    }

    pub fn opaque(&mut self, json: String) {
        self.release_closed_calls();
        self.ready.extend((json.len() <= OPAQUE_BYTES_MAX).then_some(Item::Opaque(json)));
    }

    /// One call past the limit is kept, so that the turn sees the excess; the rest are dropped.
    pub fn begin_call(&mut self, index: Option<u64>) -> Option<&mut PendingCall> {
        self.calls_begun += 1;
        self.muddled |= index.is_some() && self.calls.iter().any(|it| it.borrowed_index == index);
        if self.is_dropping_calls() {
            return None;
        }
        self.calls.push(PendingCall::new(index, self.spool_dir.clone()));
        self.calls.last_mut()
    }

    pub fn is_dropping_calls(&self) -> bool {
        self.calls_begun > CALLS_PER_REPLY_MAX + 1
    }

    fn drop_echoes(&mut self) {
        for at in (1..self.calls.len()).rev() {
            let (earlier, call) = (&self.calls[..at], &self.calls[at]);
            let is_empty = call.name.is_empty() && !call.has_arguments();
            if call.closed && (is_empty || earlier.iter().any(|earlier| call.echoes(earlier))) {
                self.calls.remove(at);
            }
        }
    }

    /// Keeps finished calls in their place, ahead of the block that is about to begin.
    fn release_closed_calls(&mut self) {
        self.end_block();
        if !self.is_dropping_calls() {
            self.drop_echoes();
        }
        let closed = self.calls.iter().take_while(|call| call.closed).count();
        for mut call in self.calls.drain(..closed) {
            self.ready.extend(call.extra_content.take().map(Item::Opaque));
            self.ready.push_back(Item::Call(Box::new(call)));
        }
    }

    /// Releases all that still waits.
    pub fn finish(&mut self, stop: Stop) {
        take(&mut self.think_tags).finish(|kind, piece| self.write(kind, piece));
        for at in 0..self.calls.len() {
            let call = &self.calls[at];
            if call.is_hollow()
                && self.calls.iter().any(|other| other.holds_strays_of(call))
                && !call.name.is_empty()
            {
                self.calls[at]
                    .fault
                    .get_or_insert_with(|| "its arguments may have gone astray".into());
            }
        }
        let cut = matches!(stop, Stop::Length | Stop::ContextFull);
        for call in &mut self.calls {
            call.closed = true;
            // No arguments at all is a whole call only if the reply is whole.
            if cut && !call.looks_whole() {
                call.fault.get_or_insert_with(|| "the reply ran out of tokens inside it".into());
            } else if matches!(stop, Stop::Invalid | Stop::Refusal) {
                call.fault = Some("the provider withdrew the reply".into());
            }
        }
        self.release_closed_calls();
    }
}

/// Compatible servers mix the providers' words and add their own.
pub fn stop_reason(reason: &str) -> Stop {
    match reason.to_ascii_lowercase().as_str() {
        "length" | "max_tokens" | "max_output_tokens" => Stop::Length,
        "model_context_window_exceeded" | "model_length" => Stop::ContextFull,
        "refusal" | "content_filter" | "safety" | "recitation" | "sensitive" => Stop::Refusal,
        "schema_enforcement_failed" | "malformed_function_call" => Stop::Invalid,
        "pause_turn" => Stop::Pause,
        "error" | "insufficient_system_resource" | "network_error" | "timeout" => Stop::Cut,
        "abort" | "aborted" | "cancelled" | "canceled" | "incomplete" => Stop::Cut,
        _ => Stop::Done,
    }
}
