//! The optional parts of a request. Servers differ in which they take, and say so only by refusing.

use std::sync::Arc;

use super::failure::Failure;
use crate::config::{Llm, Provider};

#[derive(Clone, Copy, PartialEq)]
pub enum Thinking {
    Adaptive,
    Budgeted,
    Disabled,
}

#[derive(Clone)]
pub struct Shape {
    pub provider: Provider,
    pub thinking: Option<Thinking>,
    pub effort: Option<Arc<str>>,
    pub cache_marks: bool,
    pub stream_options: bool,
    /// Chat Completions' name for the output limit.
    pub limit_name: &'static str,
    pub send_limit: bool,
    /// Whether earlier reasoning, signatures and opaque blocks go back.
    pub replay_reasoning: bool,
}

impl Shape {
    pub fn new(llm: &Llm, host: &str) -> Self {
        Self {
            provider: llm.provider,
            thinking: (llm.thinking.filter(|_| llm.provider == Provider::Anthropic))
                .map(|on| if on { Thinking::Adaptive } else { Thinking::Disabled }),
            effort: llm.reasoning_effort.as_deref().map(Arc::from),
            cache_marks: !llm.no_prompt_cache,
            stream_options: true,
            // Ollama ignores the newer name, and would write without a limit.
            limit_name: match host {
                "api.openai.com" => "max_completion_tokens",
                _ => "max_tokens",
            },
            send_limit: true,
            replay_reasoning: true,
        }
    }

    /// Takes over from a request that worked what holds for every thread.
    pub fn learn(&mut self, worked: &Self) {
        self.thinking = worked.thinking.or(self.thinking);
        self.cache_marks &= worked.cache_marks;
        self.stream_options &= worked.stream_options;
        self.limit_name = worked.limit_name;
    }

    /// Gives up the part that `failure` objects to, and names it. No step can be taken twice.
    pub fn give_way(&mut self, failure: &Failure, output_tokens: u32) -> Option<&'static str> {
        if !matches!(failure.status, None | Some(400 | 422 | 500)) {
            return None;
        }
        match self.provider {
            Provider::Anthropic => self.give_way_anthropic(failure),
            Provider::OpenAi => self.give_way_openai(failure, output_tokens),
        }
    }

    fn give_way_anthropic(&mut self, failure: &Failure) -> Option<&'static str> {
        if self.thinking == Some(Thinking::Adaptive) && failure.mentions(&["adaptive"]) {
            self.thinking = Some(Thinking::Budgeted);
            Some("adaptive thinking")
        } else if failure.mentions(&["cache control"]) && std::mem::take(&mut self.cache_marks) {
            Some("cache_control")
        } else if failure.mentions(&["signature", "thinking` block", "thinking block"])
            && std::mem::take(&mut self.replay_reasoning)
        {
            Some("earlier thinking")
        } else if failure.mentions(&["expected `thinking`", "start with a thinking block"]) {
            // A tool round whose thinking is gone can only be finished without thinking.
            self.thinking.take().map(|_| "thinking")
        } else {
            None
        }
    }

    fn give_way_openai(&mut self, failure: &Failure, output_tokens: u32) -> Option<&'static str> {
        if limit_cannot_fit(failure, output_tokens) && std::mem::take(&mut self.send_limit) {
            Some("the output limit")
        } else if self.limit_name == "max_tokens"
            && failure.code.is_none()
            && failure.mentions(&["max completion tokens"])
        {
            self.limit_name = "max_completion_tokens";
            Some("max_tokens")
        } else if failure.mentions(&["stream options", "include usage"])
            && std::mem::take(&mut self.stream_options)
        {
            Some("stream_options")
        } else if failure.mentions(&["reasoning effort"]) && failure.mentions(&["tools"]) {
            self.effort.take().map(|_| "reasoning_effort")
        } else if failure.mentions(&["reasoning content", "reasoning details", "signature"]) {
            std::mem::take(&mut self.replay_reasoning).then_some("earlier reasoning")
        } else {
            None
        }
    }
}

/// Some servers reserve the whole output limit in the window, and report that as an overflow. If
/// it takes more than compaction leaves free, no summary would ever cure it.
fn limit_cannot_fit(failure: &Failure, output_tokens: u32) -> bool {
    let window = failure.number_after("context length is ");
    let too_large = match window {
        Some(window) => u64::from(output_tokens) * 10 > window * 3,
        None => {
            failure.mentions(&["max tokens is too large", "max completion tokens is too large"])
        }
    };
    let reserved = [format!(": {output_tokens}"), format!(" {output_tokens} in the ")];
    let requested = format!("requested {output_tokens} output");
    too_large && failure.mentions(&[&reserved[0], &reserved[1], &requested])
}
