//! What has been found out about a model and its server. It lasts until the settings change.

use std::sync::{Arc, Mutex, MutexGuard};

use super::Request;
use super::dialect::{Dialect, Thinking};
use crate::config::Api;
use crate::limits::model::{
    BYTES_PER_TOKEN_MAX, FIRST_PROMPT_BYTES_MAX, INPUT_TOKENS_CREDIBLE_MIN,
};
use crate::mutex::lock;

pub struct Known {
    pub dialect: Dialect,
    /// The context window, as the server gives it.
    pub window: Option<u64>,
    pub is_local: bool,
    /// The server has listed the model.
    pub was_listed: bool,
    /// The model has answered, so it exists, whatever the list says.
    pub has_answered: bool,
    /// The server says that the model cannot use tools.
    pub lacks_tools: bool,
    /// What replies have shown of the same. It overrules what the server says.
    pub dropped_tools: Option<bool>,
}

#[derive(Clone)]
pub struct SharedKnown(Arc<Mutex<Known>>);

impl SharedKnown {
    pub fn new(dialect: Dialect) -> Self {
        Self(Arc::new(Mutex::new(Known {
            dialect,
            window: None,
            is_local: false,
            was_listed: false,
            has_answered: false,
            lacks_tools: false,
            dropped_tools: None,
        })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Known> {
        lock(&self.0)
    }
}

/// What a whole reply has shown.
pub struct Evidence {
    pub input_tokens: u64,
    pub has_calls: bool,
    /// It had a signed block of reasoning.
    pub has_thought: bool,
}

/// Learns from the reply to one request.
pub struct Observer {
    known: SharedKnown,
    /// The fewest tokens that the system prompt and the tools can take. None without tools.
    preamble_tokens_min: Option<u64>,
    /// Little else was sent, so a count above that minimum includes the tools.
    is_short: bool,
}

impl Observer {
    pub fn new(known: SharedKnown, request: &Request, body_bytes: u64) -> Self {
        let (mut prose, mut schemas) = (request.system.len() as u64, 0);
        for tool in request.tools.iter() {
            prose += (tool.name.len() + tool.description.len()) as u64;
            schemas += tool.input_schema.to_string().len() as u64;
        }
        // Some servers rewrite a schema in a far shorter notation.
        let tokens_min = (prose + schemas / 3) / BYTES_PER_TOKEN_MAX;
        Self {
            known,
            preamble_tokens_min: (!request.tools.is_empty()).then_some(tokens_min),
            is_short: body_bytes <= prose + schemas + FIRST_PROMPT_BYTES_MAX,
        }
    }

    pub fn observe(&self, Evidence { input_tokens, has_calls, has_thought }: Evidence) {
        let mut known = self.known.lock();
        known.has_answered = true;
        // It thinks unasked, and shows a summary only if thinking is asked for.
        if has_thought && known.dialect.api == Api::Messages {
            known.dialect.thinking.get_or_insert(Thinking::Adaptive);
        }
        let Some(tokens_min) = self.preamble_tokens_min else { return };
        known.dropped_tools = match input_tokens {
            _ if has_calls => Some(false),
            ..INPUT_TOKENS_CREDIBLE_MIN => return,
            tokens if tokens < tokens_min => Some(true),
            _ if self.is_short && !known.lacks_tools => Some(false),
            _ => return,
        };
    }
}
