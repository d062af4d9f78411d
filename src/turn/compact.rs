//! Compaction: a summary takes the place of the older messages in the model's context.

use std::io;
use std::sync::Arc;

use super::excerpt::{Excerpt, Selection, flatten};
use super::messages::Messages;
use super::reply::NO_MODEL;
use super::run::Runner;
use super::settle::{Halt, clipped};
use super::state::BYTES_PER_TOKEN;
use crate::limits::{
    COMPACT_AT_PERCENT, COMPACT_CHUNK_BYTES_MIN, COMPACT_KEEP_PERCENT, COMPACT_KEEP_TOKENS_MAX,
    COMPACT_PASSES_MAX, COMPACT_WINDOW_TOKENS_ASSUMED, SUMMARY_BYTES_MAX,
};
use crate::model::{self, Model, Output};
use crate::record::{FailureCode, Message, Reason, Record, Seq, Stop, Summary, Usage, Warning};

const SYSTEM: &str = "You summarise a conversation between a user and a lab's assistant, which goes on from your summary alone.";
const REQUEST: &str = "Summarise the conversation above. Keep the user's goals and open requests, what was decided, \
    measured values, file names, which commands were run or refused, and the state that equipment was left in.";

/// What stays as it is.
#[derive(Clone, Copy)]
enum Keep {
    /// This share of the bytes, and at least the last exchange.
    Share(f64),
    /// Only what cannot go: a prompt that has no answer yet, or calls that have no results.
    Least,
}

impl Runner {
    pub(super) async fn compact_on_command(&mut self) -> Halt {
        let setup = self.setup.clone();
        let Some(model) = &setup.model else { return Halt::because(Reason::Error, NO_MODEL) };
        match self.compact(model, Keep::Least).await {
            Err(halt) => halt,
            Ok(_) => self.writer.ask_again().await.unwrap_or_else(Halt::from),
        }
    }

    pub(super) async fn compact_if_nearly_full(&mut self, model: &Model) -> Result<(), Halt> {
        // Twice in a row would mean that the system prompt and the tools fill the window.
        if std::mem::take(&mut self.just_compacted) {
            return Ok(());
        }
        let Some(window) = self.attend(Box::pin(model.context_tokens())).await? else {
            return Ok(());
        };
        let estimate = self.writer.state.carried.context_estimate;
        if estimate.saturating_mul(100) < window.saturating_mul(COMPACT_AT_PERCENT) {
            return Ok(());
        }
        let kept_tokens = (window / 100 * COMPACT_KEEP_PERCENT).min(COMPACT_KEEP_TOKENS_MAX);
        match Box::pin(
            self.compact(model, Keep::Share(kept_tokens as f64 / estimate.max(1) as f64)),
        )
        .await
        {
            // The request may still fit.
            Err(Halt { error: Some(error), .. }) => {
                let warning = Warning::new("compaction_failed", clipped(error));
                self.writer.write(Record::Warning(warning)).await?;
            }
            outcome => self.just_compacted = outcome?,
        }
        Ok(())
    }

    /// Says whether the context is now smaller.
    pub(super) async fn compact_after_overflow(
        &mut self,
        model: &Model,
        overflows: usize,
    ) -> Result<bool, Halt> {
        for keep in [Keep::Share(0.0), Keep::Least].into_iter().skip(overflows - 1) {
            if Box::pin(self.compact(model, keep)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Summarises a window's worth at a time. Each summary is kept, so no work is lost.
    async fn compact(&mut self, model: &Model, keep: Keep) -> Result<bool, Halt> {
        let window =
            self.attend(model.context_tokens()).await?.unwrap_or(COMPACT_WINDOW_TOKENS_ASSUMED);
        let Some(goal) = self.last_to_summarise(keep).await? else { return Ok(false) };
        // A third, as the earlier summary and the new one need room too, and tokens may be short.
        let mut bytes_max = (window.saturating_mul(BYTES_PER_TOKEN) / 3)
            .clamp(COMPACT_CHUNK_BYTES_MIN as u64, u32::MAX as u64 / 2)
            as usize;
        for _ in 0..COMPACT_PASSES_MAX {
            let (selection, bytes) = self.select(goal, bytes_max).await?;
            let through = selection.through;
            match self.summarise(model, selection).await {
                Ok((text, usage)) => {
                    self.agent.tally.count_tokens(usage);
                    let text = self.writer.text(&text).await?;
                    self.writer
                        .commit(vec![Record::Summary(Summary { text, through, usage })])
                        .await?;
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

    async fn unsummarised(&self) -> io::Result<Messages> {
        let thread = self.thread();
        Ok(Messages::new(
            &thread,
            thread.unsummarised(self.writer.state.carried.summary.as_ref()).await?,
        ))
    }

    /// Cuts fall only before a prompt or a reply, so calls stay with their results.
    async fn last_to_summarise(&self, keep: Keep) -> io::Result<Option<Seq>> {
        let (mut messages, mut left, mut ends_in_prompt) = (self.unsummarised().await?, 0, false);
        while let Some(entry) = messages.next().await? {
            ends_in_prompt = matches!(entry.message, Message::User(_));
            left += size(entry.message, usize::MAX);
        }
        let state = &self.writer.state;
        let kept = match keep {
            _ if left == 0 => return Ok(None),
            Keep::Least if !ends_in_prompt && state.calls.is_empty() => {
                return Ok(Some(state.head));
            }
            Keep::Least => 0,
            Keep::Share(share) => (left as f64 * share) as usize,
        };
        let (mut messages, mut first, mut cut) = (self.unsummarised().await?, None, None);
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
    async fn select(&self, goal: Seq, bytes_max: usize) -> io::Result<(Selection, usize)> {
        let (thread, summary) = (self.thread(), self.writer.state.carried.summary.as_ref());
        let path = thread.unsummarised(summary).await?;
        let summary = summary.map(|summary| summary.text.clone());
        let mut selection =
            Selection { thread, path, summary, through: goal, bytes_max, request: REQUEST };
        let (mut messages, mut first, mut cut, mut bytes) =
            (self.unsummarised().await?, None, None, 0);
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
        &mut self,
        model: &Model,
        selection: Selection,
    ) -> Result<(String, Usage), Halt> {
        let request = model::Request {
            system: SYSTEM.into(),
            tools: Arc::new([]),
            max_output_tokens: self.setup.config.llm.budget.max_output_tokens,
            transcript: Box::new(Excerpt::new(selection)),
        };
        let mut reply = self.attend(model.call(request)).await??;
        let mut summary = String::new();
        while summary.len() < SUMMARY_BYTES_MAX {
            match self.attend(reply.next()).await?? {
                Output::Text(text) => {
                    summary.push_str(&text[..text.floor_char_boundary(SUMMARY_BYTES_MAX)])
                }
                Output::Done { stop, .. } if summary.trim().is_empty() || stop == Stop::Refusal => {
                    return Err(Halt::because(Reason::Error, "the model wrote no summary"));
                }
                Output::Done { stop: Stop::Length | Stop::ContextFull, usage } => {
                    return Ok((self.marked_as_cut(summary).await?, usage));
                }
                Output::Done { usage, .. } => return Ok((summary, usage)),
                _ => {}
            }
        }
        Ok((self.marked_as_cut(summary).await?, Usage::default()))
    }

    /// Half a summary keeps the thread alive, but neither side may take it for the whole.
    async fn marked_as_cut(&mut self, summary: String) -> io::Result<String> {
        let error = "the summary was cut off, so the model may have lost recent events";
        let warning = Warning::new("summary_cut", error);
        self.writer.write(Record::Warning(warning)).await?;
        Ok(summary + "\n[The summary was cut off here. Later events are missing.]")
    }
}

fn size(message: Message, text_bytes_max: usize) -> usize {
    flatten(message).iter().map(|text| (text.bytes() as usize).min(text_bytes_max)).sum()
}
