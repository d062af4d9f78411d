//! The refusals that a changed request can get past. A change to the dialect is kept once it has
//! worked; a change to the rest of the shape holds for one call.

use std::mem::{replace, take};

use super::{Shape, Thinking};
use crate::config::Api::{self, Chat, Messages, Ollama, Responses};
use crate::model::failure::Failure;

struct Lesson {
    /// What is changed, for the log.
    part: &'static str,
    apis: &'static [Api],
    /// The refusal holds one of these, as [`Failure::mentions`] spells them.
    words: &'static [&'static str],
    /// Says whether it changed anything.
    change: fn(&mut Shape, &Failure) -> bool,
}

const ANY_WORDS: &[&str] = &[""];

/// The first that fits is taken.
const LESSONS: &[Lesson] = &[
    Lesson {
        part: "the output limit, which counts against the rate limit",
        apis: &[Chat, Responses],
        words: ANY_WORDS,
        change: |shape, failure| {
            let Some(allowed) = failure.exceeded_token_rate() else { return false };
            shape.dialect.input_tokens_max = Some(allowed - allowed / 4);
            lower_output_limit(shape, allowed / 4)
        },
    },
    Lesson {
        part: "the output limit, which is above the model's",
        apis: &[Messages, Chat, Responses],
        words: &["max tokens", "max completion tokens", "max output tokens"],
        change: |shape, failure| {
            let above = format!("max tokens: {} > ", shape.output_tokens());
            let leads = [&above, "at most ", "or equal to ", "or equal to `", "is [1, "];
            let highest = leads.into_iter().find_map(|lead| failure.number_after(lead));
            failure.code.is_none() && highest.is_some_and(|it| lower_output_limit(shape, it))
        },
    },
    Lesson {
        part: "the output limit, which leaves no room in the window",
        apis: &[Chat, Responses],
        words: ANY_WORDS,
        change: |shape, failure| {
            limit_cannot_fit(failure, shape.output_tokens()) && take(&mut shape.send_limit)
        },
    },
    Lesson {
        part: "the output limit's name",
        apis: &[Chat],
        words: &["max completion tokens"],
        change: |shape, failure| {
            failure.code.is_none()
                && replace(&mut shape.dialect.limit_name, "max_completion_tokens") == "max_tokens"
        },
    },
    Lesson {
        part: "Chat Completions, for the Responses API",
        apis: &[Chat],
        words: &["v1/responses", "responses api"],
        change: |shape, _| switch_api(shape, Responses),
    },
    Lesson {
        part: "the summary of reasoning",
        apis: &[Messages, Responses],
        words: &[".display", "reasoning.summary", "reasoning.effort", "reasoning summaries"],
        change: |shape, _| take(&mut shape.dialect.reasoning_summary),
    },
    Lesson {
        part: "disabled thinking",
        apis: &[Messages],
        words: &["thinking.type.disabled", "thinking cannot be disabled", "thinking is disabled"],
        change: |shape, _| switch_thinking(shape, Thinking::Disabled, Thinking::Adaptive),
    },
    Lesson {
        part: "adaptive thinking",
        apis: &[Messages],
        words: &["adaptive"],
        change: |shape, _| switch_thinking(shape, Thinking::Adaptive, Thinking::Budgeted),
    },
    Lesson {
        part: "thinking, which the model lacks",
        apis: &[Ollama],
        words: &["does not support thinking", "think value"],
        change: |shape, _| {
            shape.dialect.effort.take().is_some() | shape.dialect.thinking.take().is_some()
        },
    },
    Lesson {
        part: "cache marks",
        apis: &[Messages],
        words: &["cache control"],
        change: |shape, _| take(&mut shape.dialect.cache_marks),
    },
    Lesson {
        part: "usage reports",
        apis: &[Chat],
        words: &["stream options", "include usage"],
        change: |shape, _| take(&mut shape.dialect.stream_options),
    },
    Lesson {
        part: "the reasoning effort",
        apis: &[Chat],
        words: &["reasoning effort"],
        change: |shape, failure| {
            failure.mentions(&["tools"]) && shape.dialect.effort.take().is_some()
        },
    },
    Lesson {
        part: "the order of roles",
        apis: &[Chat],
        words: &["after role 'tool'", "roles must alternate"],
        change: |shape, _| !replace(&mut shape.dialect.reply_after_results, true),
    },
    Lesson {
        part: "call ids",
        apis: &[Chat],
        words: &["length of 9", "length 9"],
        change: |shape, _| !replace(&mut shape.dialect.short_call_ids, true),
    },
    Lesson {
        part: "replies without reasoning",
        apis: &[Chat],
        words: &["must be passed back", "missing `reasoning content", "content is missing"],
        change: |shape, _| {
            shape.dialect.reasoning_name = Some("reasoning_content");
            !replace(&mut shape.dialect.reasoning_in_every_reply, true)
        },
    },
    Lesson {
        part: "calls without a signature",
        apis: &[Chat],
        words: &[
            "missing a thought signature",
            "missing a `thought signature",
            "missing a 'thought",
        ],
        change: |shape, _| !replace(&mut shape.dialect.signed_calls, true),
    },
    Lesson {
        part: "the field for earlier reasoning",
        apis: &[Chat],
        words: &["reasoning content", "'reasoning'"],
        change: |shape, _| shape.dialect.reasoning_name.take().is_some(),
    },
    Lesson {
        part: "encrypted reasoning",
        apis: &[Responses],
        words: &["encrypted content is not supported"],
        change: |shape, _| take(&mut shape.dialect.encrypted_reasoning),
    },
    Lesson {
        part: "earlier reasoning",
        apis: &[Messages, Chat, Responses],
        words: &[
            "signature",
            "thinking` block",
            "thinking block",
            "reasoning details",
            "encrypted content",
            "of type 'reasoning'",
            "item with id",
        ],
        change: |shape, _| take(&mut shape.replay_reasoning),
    },
    Lesson {
        // A round of calls whose thinking is gone can only be finished without thinking.
        part: "thinking",
        apis: &[Messages],
        words: &["expected `thinking`", "start with a thinking block"],
        change: |shape, _| shape.dialect.thinking.is_some() && take(&mut shape.send_thinking),
    },
    Lesson {
        part: "an API that the server lacks, for Chat Completions",
        apis: &[Responses, Ollama],
        words: ANY_WORDS,
        change: |shape, failure| {
            let no_route = matches!(failure.status, Some(404 | 405))
                && !failure.mentions(&["model not found", "model '", "model \"", "model `"]);
            let not_for_this =
                failure.mentions(&["operation is unsupported", "api is enabled only"]);
            (no_route || not_for_this) && switch_api(shape, Chat)
        },
    },
];
const _: () = assert!(LESSONS.len() <= u32::BITS as usize);

impl Shape {
    /// Changes the part that `failure` objects to, and names it.
    pub fn give_way(&mut self, failure: &Failure) -> Option<&'static str> {
        // Local servers answer 500 to a request that their template cannot render.
        if !matches!(failure.status, None | Some(400 | 404 | 405 | 413 | 422 | 429 | 500)) {
            return None;
        }
        for (index, lesson) in LESSONS.iter().enumerate() {
            let fits = self.lessons_tried & 1 << index == 0
                && lesson.apis.contains(&self.dialect.api)
                && failure.mentions(lesson.words);
            if fits && (lesson.change)(self, failure) {
                self.lessons_tried |= 1 << index;
                return Some(lesson.part);
            }
        }
        None
    }
}

fn lower_output_limit(shape: &mut Shape, tokens: u64) -> bool {
    let is_lower = (1..shape.output_tokens().into()).contains(&tokens);
    if is_lower {
        shape.dialect.output_tokens_max = tokens as u32;
    }
    is_lower
}

fn switch_api(shape: &mut Shape, api: Api) -> bool {
    !shape.dialect.api_is_fixed && replace(&mut shape.dialect.api, api) != api
}

fn switch_thinking(shape: &mut Shape, from: Thinking, to: Thinking) -> bool {
    shape.dialect.thinking.as_mut().filter(|now| **now == from).map(|now| *now = to).is_some()
}

/// Some servers reserve the whole output limit in the window, and report that as an overflow. If
/// it takes more than compaction leaves free, no summary would ever cure it.
fn limit_cannot_fit(failure: &Failure, output_tokens: u32) -> bool {
    let window = failure.number_after("context length is ");
    let too_large = match window {
        Some(window) => u64::from(output_tokens) * 10 > window.saturating_mul(3),
        None => {
            failure.mentions(&["max tokens is too large", "max completion tokens is too large"])
        }
    };
    let reserved = [format!(": {output_tokens}"), format!(" {output_tokens} in the ")];
    let requested = format!("requested {output_tokens} output");
    too_large && failure.mentions(&[&reserved[0], &reserved[1], &requested])
}
