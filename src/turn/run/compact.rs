//! Compaction: a summary takes the place of the older messages in the model's context.

use std::io;
use std::sync::Arc;

use super::context::RunContext;
use super::excerpt::{Excerpt, Selection, flatten};
use super::personal::Screen;
use crate::limits::{
    COMPACT_AT_PERCENT, COMPACT_CHUNK_BYTES_MIN, COMPACT_KEEP_PERCENT, COMPACT_KEEP_TOKENS_MAX,
    COMPACT_PASSES_MAX, COMPACT_WINDOW_TOKENS_ASSUMED, SUMMARY_BYTES_MAX,
};
use crate::model::{self, Model, Output};
use crate::record::{FailureCode, Message, Reason, Record, Seq, Stop, Summary, Usage, Warning};
use crate::turn::halt::{Halt, clipped};
use crate::turn::read::Messages;
use crate::turn::state::BYTES_PER_TOKEN;

const SYSTEM: &str = "You summarise a conversation between a user and a lab's assistant, which goes on from your summary alone.";
const REQUEST: &str = "Summarise the conversation above. Keep the user's goals and open requests, what was decided, \
    measured values, file names, which commands were run or refused, and the state that equipment was left in.";

/// How much of the conversation's end is not summarised.
#[derive(Clone, Copy)]
enum Keep {
    /// This share of the bytes, and at least the last exchange.
    Share(f64),
    /// Only what cannot go: a prompt that has no answer yet, or calls that have no results.
    Least,
}

pub async fn on_command(run: &mut RunContext) -> Result<Reason, Halt> {
    let setup = run.setup.clone();
    let model = setup.model.as_ref().ok_or_else(Halt::no_model)?;
    compact(run, model, Keep::Least).await?;
    Ok(run.writer.ask_again().await?)
}

/// Says whether it compacted.
pub async fn if_nearly_full(run: &mut RunContext, model: &Model) -> Result<bool, Halt> {
    let Some(window) = run.attend(Box::pin(model.context_tokens())).await? else {
        return Ok(false);
    };
    let estimate = run.writer.state.carried.context_estimate;
    if estimate.saturating_mul(100) < window.saturating_mul(COMPACT_AT_PERCENT) {
        return Ok(false);
    }
    let kept_tokens = (window / 100 * COMPACT_KEEP_PERCENT).min(COMPACT_KEEP_TOKENS_MAX);
    match Box::pin(compact(run, model, Keep::Share(kept_tokens as f64 / estimate.max(1) as f64)))
        .await
    {
        // The request may still fit.
        Err(Halt { error: Some(error), .. }) => {
            let warning = Warning::new("compaction_failed", clipped(error));
            run.writer.write(Record::Warning(warning)).await?;
            Ok(false)
        }
        outcome => outcome,
    }
}

/// Says whether the context is now smaller.
pub async fn after_overflow(
    run: &mut RunContext,
    model: &Model,
    overflows: usize,
) -> Result<bool, Halt> {
    for keep in [Keep::Share(0.0), Keep::Least].into_iter().skip(overflows - 1) {
        if Box::pin(compact(run, model, keep)).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Summarises a window's worth at a time. Each summary is kept, so no work is lost.
async fn compact(run: &mut RunContext, model: &Model, keep: Keep) -> Result<bool, Halt> {
    let window = run.attend(model.context_tokens()).await?.unwrap_or(COMPACT_WINDOW_TOKENS_ASSUMED);
    let Some(goal) = last_to_summarise(run, keep).await? else { return Ok(false) };
    // A third, as the earlier summary and the new one need room too, and tokens may be short.
    let mut bytes_max = (window.saturating_mul(BYTES_PER_TOKEN) / 3)
        .clamp(COMPACT_CHUNK_BYTES_MIN as u64, u32::MAX as u64 / 2)
        as usize;
    for _ in 0..COMPACT_PASSES_MAX {
        let (selection, bytes) = select(run, goal, bytes_max).await?;
        let through = selection.through;
        match summarise(run, model, selection).await {
            Ok((text, usage)) => {
                run.services.tally.count_tokens(usage);
                let text = run.writer.text(&text).await?;
                run.writer.commit(vec![Record::Summary(Summary { text, through, usage })]).await?;
                if through >= goal {
                    break;
                }
            }
            Err(halt)
                if halt.code == Some(FailureCode::ContextExceeded)
                    && bytes_max > COMPACT_CHUNK_BYTES_MIN =>
            {
                bytes_max = (bytes_max.min(bytes) / 2).max(COMPACT_CHUNK_BYTES_MIN);
            }
            Err(halt) => {
                return Err(Halt {
                    error: halt.error.map(|cause| format!("compaction failed: {cause}")),
                    ..halt
                });
            }
        }
    }
    Ok(true)
}

async fn unsummarised(run: &RunContext) -> io::Result<Messages> {
    let thread = run.thread();
    Ok(Messages::new(
        &thread,
        thread.unsummarised(run.writer.state.carried.summary.as_ref()).await?,
    ))
}

/// Cuts fall only before a prompt or a reply, so calls stay with their results.
async fn last_to_summarise(run: &RunContext, keep: Keep) -> io::Result<Option<Seq>> {
    let (mut messages, mut left, mut ends_in_prompt) = (unsummarised(run).await?, 0, false);
    while let Some(entry) = messages.next().await? {
        ends_in_prompt = matches!(entry.message, Message::User(_));
        left += size(entry.message, usize::MAX);
    }
    let state = &run.writer.state;
    let kept = match keep {
        _ if left == 0 => return Ok(None),
        Keep::Least if !ends_in_prompt && state.calls.is_empty() => {
            return Ok(Some(state.head));
        }
        Keep::Least => 0,
        Keep::Share(share) => (left as f64 * share) as usize,
    };
    let (mut messages, mut first, mut cut) = (unsummarised(run).await?, None, None);
    while let Some(entry) = messages.next().await? {
        if entry.seq > *first.get_or_insert(entry.seq)
            && !matches!(entry.message, Message::Result(_))
        {
            cut = Some(entry.seq - 1);
            if left <= kept {
                break;
            }
        }
        left = left.saturating_sub(size(entry.message, usize::MAX));
    }
    Ok(cut)
}

/// As much as fits in `bytes_max` on the way to `goal`, and its size.
async fn select(run: &RunContext, goal: Seq, bytes_max: usize) -> io::Result<(Selection, usize)> {
    let (thread, summary) = (run.thread(), run.writer.state.carried.summary.as_ref());
    let path = thread.unsummarised(summary).await?;
    let summary = summary.map(|summary| summary.text.clone());
    let mut selection =
        Selection { thread, path, summary, through: goal, bytes_max, request: REQUEST };
    let (mut messages, mut first, mut cut, mut bytes) = (unsummarised(run).await?, None, None, 0);
    while let Some(entry) = messages.next().await?.filter(|entry| entry.seq <= goal) {
        if entry.seq > *first.get_or_insert(entry.seq)
            && !matches!(entry.message, Message::Result(_))
        {
            cut = Some(entry.seq - 1);
        }
        bytes += size(entry.message, selection.text_bytes_max());
        if let Some(cut) = cut.filter(|_| bytes > bytes_max) {
            selection.through = cut;
            break;
        }
    }
    Ok((selection, bytes))
}

async fn summarise(
    run: &mut RunContext,
    model: &Model,
    selection: Selection,
) -> Result<(String, Usage), Halt> {
    let request = model::Request {
        system: SYSTEM.into(),
        tools: Arc::new([]),
        max_output_tokens: run.setup.config.llm.budget.max_output_tokens,
        transcript: Box::new(Excerpt::new(selection)),
    };
    let request = Screen::of(run).await?.apply_to_excerpt(request);
    let mut reply = run.attend(model.call(request)).await??;
    let mut summary = String::new();
    while summary.len() < SUMMARY_BYTES_MAX {
        match run.attend(reply.next()).await?? {
            Output::Text(text) => {
                summary.push_str(&text[..text.floor_char_boundary(SUMMARY_BYTES_MAX)])
            }
            Output::Done { stop, .. } if summary.trim().is_empty() || stop == Stop::Refusal => {
                return Err(Halt::because(Reason::Error, "the model wrote no summary"));
            }
            Output::Done { stop: Stop::Length | Stop::ContextFull, usage } => {
                return Ok((marked_as_cut(run, summary).await?, usage));
            }
            Output::Done { usage, .. } => return Ok((summary, usage)),
            _ => {}
        }
    }
    Ok((marked_as_cut(run, summary).await?, Usage::default()))
}

/// Half a summary keeps the thread alive, but neither side may take it for the whole.
async fn marked_as_cut(run: &mut RunContext, summary: String) -> io::Result<String> {
    let error = "the summary was cut off, so the model may have lost recent events";
    let warning = Warning::new("summary_cut", error);
    run.writer.write(Record::Warning(warning)).await?;
    Ok(summary + "\n[The summary was cut off here. Later events are missing.]")
}

fn size(message: Message, text_bytes_max: usize) -> usize {
    flatten(message).iter().map(|text| (text.bytes() as usize).min(text_bytes_max)).sum()
}
