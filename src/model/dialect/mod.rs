//! What differs between model servers.
//!
//! A [`Dialect`] starts as [`servers`] has it for the address. Any other server says what it wants
//! only by refusing a request, and [`lessons`] lists those refusals.

mod lessons;
mod servers;

use std::sync::Arc;

use crate::config::{Api, Llm, Provider};
use crate::limits::model::{OUTPUT_TOKENS, OUTPUT_TOKENS_LARGE, OUTPUT_TOKENS_THINKING};

pub use servers::is_azure;

#[derive(Clone, Copy, PartialEq)]
pub enum Thinking {
    /// The model decides how much.
    Adaptive,
    Budgeted,
    Disabled,
}

/// What holds for every request to one model, until the settings change.
#[derive(Clone, PartialEq)]
pub struct Dialect {
    pub api: Api,
    /// The owner chose the API, so no other is tried.
    pub api_is_fixed: bool,
    /// None: the model's own default.
    pub thinking: Option<Thinking>,
    pub effort: Option<Arc<str>>,
    /// Ask for a summary of reasoning that would otherwise be hidden.
    pub reasoning_summary: bool,
    /// Ask for reasoning in a form that can be sent back.
    pub encrypted_reasoning: bool,
    pub cache_marks: bool,
    pub stream_options: bool,
    /// Chat Completions' name for the output limit.
    pub limit_name: &'static str,
    /// The output limit where the owner sets none.
    pub output_tokens: u32,
    /// The highest output limit that the server takes.
    pub output_tokens_max: u32,
    /// The most input that the account's rate limit lets one request hold.
    pub input_tokens_max: Option<u64>,
    /// The window that Ollama is told to load the model with.
    pub window_to_load: Option<u64>,
    /// Chat Completions' name for earlier reasoning. None: it is not sent back.
    pub reasoning_name: Option<&'static str>,
    /// Every earlier reply must have that field, not only those with calls.
    pub reasoning_in_every_reply: bool,
    /// Every earlier reply with calls must have Gemini's signature.
    pub signed_calls: bool,
    /// The user may not speak straight after a tool's result.
    pub reply_after_results: bool,
    /// A call's id must be nine letters and digits.
    pub short_call_ids: bool,
    /// A model that the server's list lacks does not exist.
    pub lists_every_model: bool,
    /// It is none of the known hosted services.
    pub may_be_ollama: bool,
}

impl Dialect {
    /// `routed` is the API whose route the address ends in.
    pub fn new(llm: &Llm, host: &str, routed: Option<Api>) -> Self {
        let mut dialect = Self {
            api: Api::Chat,
            api_is_fixed: false,
            thinking: (llm.thinking)
                .map(|on| if on { Thinking::Adaptive } else { Thinking::Disabled }),
            effort: llm.reasoning_effort.as_deref().map(Arc::from),
            reasoning_summary: true,
            encrypted_reasoning: true,
            cache_marks: !llm.no_prompt_cache,
            stream_options: true,
            // Many servers ignore the newer name, and would write without a limit.
            limit_name: "max_tokens",
            output_tokens: match llm.thinking {
                Some(true) => OUTPUT_TOKENS_THINKING,
                _ => OUTPUT_TOKENS,
            },
            output_tokens_max: u32::MAX,
            input_tokens_max: None,
            window_to_load: llm.context_tokens,
            reasoning_name: Some("reasoning_content"),
            reasoning_in_every_reply: false,
            signed_calls: false,
            reply_after_results: false,
            short_call_ids: false,
            lists_every_model: true,
            may_be_ollama: true,
        };
        match llm.provider {
            Provider::Anthropic => {
                (dialect.api, dialect.output_tokens) = (Api::Messages, OUTPUT_TOKENS_LARGE);
            }
            Provider::OpenAi => {
                servers::adjust(&mut dialect, host, &llm.base_url);
                dialect.api = llm.api.or(routed).unwrap_or(dialect.api);
                dialect.api_is_fixed = llm.api.is_some();
            }
        }
        dialect
    }

    /// Only Ollama's own API can be told to refuse a long prompt. The others drop its start.
    pub fn adopt_ollama(&mut self) {
        self.reasoning_name = Some("reasoning");
        if !self.api_is_fixed {
            self.api = Api::Ollama;
        }
    }

    /// Whether signed reasoning stays valid when what came before it changes.
    pub fn signatures_outlive_context(&self) -> bool {
        self.api == Api::Responses || self.signed_calls
    }
}

/// The form of one request: the dialect, less what only this conversation cannot send.
#[derive(Clone)]
pub struct Shape {
    pub dialect: Dialect,
    /// Whether the output limit is sent at all.
    pub send_limit: bool,
    /// Whether earlier reasoning, signatures and opaque blocks go back.
    pub replay_reasoning: bool,
    pub send_thinking: bool,
    output_tokens_wanted: u32,
    /// One bit for each of the lessons, so that none is tried twice.
    lessons_tried: u32,
}

impl Shape {
    pub fn new(dialect: Dialect, output_tokens: Option<u32>, window: Option<u64>) -> Self {
        // Some servers reserve the whole limit, so the default leaves most of a window to the input.
        let share = window.map_or(u64::MAX, |window| (window / 4).max(OUTPUT_TOKENS.into()));
        let default = dialect.output_tokens.min(share.try_into().unwrap_or(u32::MAX));
        Self {
            dialect,
            send_limit: true,
            replay_reasoning: true,
            send_thinking: true,
            output_tokens_wanted: output_tokens.unwrap_or(default),
            lessons_tried: 0,
        }
    }

    pub fn output_tokens(&self) -> u32 {
        self.output_tokens_wanted.min(self.dialect.output_tokens_max)
    }

    pub fn thinking(&self) -> Option<Thinking> {
        self.dialect.thinking.filter(|_| self.send_thinking)
    }
}
