//! What a request means for its thread. This only reads.

use std::io;

use sha2::{Digest, Sha256};

use crate::journal::Parts;
use crate::limits::{PROMPT_START_BYTES, REPEAT_TURNS_MAX, TURNS_BACK_MAX};
use crate::record::{Answer, Answered, Reason, Record, Seq, Text, Turn};
use crate::store::Spool;
use crate::turn::halt::Halt;
use crate::turn::read::{Span, Thread};
use crate::turn::request::{Input, Intent, NewAnswer, NewPrompt, Refusal};
use crate::turn::run::direct;
use crate::turn::setup::Setup;
use crate::turn::state::State;

pub enum Decision {
    /// The request has been taken before: give its events again.
    Repeat {
        span: Span,
        message_id: String,
    },
    /// Nothing is journaled, and the stream holds only this ending.
    Decline(Halt),
    Run(Opening),
}

/// How a run begins.
pub enum Opening {
    Prompt {
        replaces: Option<Box<Turn>>,
        is_direct: bool,
    },
    /// Goes on with the latest turn.
    Resume(Resumption),
    Compact,
    Reset,
}

impl Opening {
    /// Whether it only runs a tool that a person named.
    pub fn is_direct(&self) -> bool {
        match self {
            Self::Prompt { is_direct, .. } | Self::Resume(Resumption { is_direct, .. }) => {
                *is_direct
            }
            Self::Compact | Self::Reset => false,
        }
    }
}

#[derive(Default)]
pub struct Resumption {
    pub is_direct: bool,
    pub applies_answer: bool,
    pub queues_prompt: bool,
    /// Where the reader's events begin, if that is before this run.
    pub shown_from: Option<Seq>,
    pub repeat: bool,
    /// The reader does not have the open question's call.
    pub afresh: bool,
}

/// A run in the thread's recent past.
struct Past {
    turn: Seq,
    run: Seq,
    message_id: String,
}

pub struct Decider<'a> {
    pub thread: &'a Thread,
    pub state: &'a State,
    pub running: bool,
    pub setup: &'a Setup,
}

impl Decider<'_> {
    pub async fn decide(
        &self,
        input: &mut Input,
        idempotency_key: Option<&str>,
        revision: Option<Seq>,
    ) -> Result<Decision, Refusal> {
        if let Some(key) = idempotency_key
            && let Some((past, ())) =
                self.recall(|record| has_key(record, key).then_some(())).await?
        {
            return Ok(past.repeated());
        }
        if revision.is_some_and(|revision| !self.state.is_known_at(revision)) {
            return Err(Refusal::Stale);
        }
        match input {
            Input::Prompt(prompt) => Ok(self.prompt(prompt).await?),
            Input::Answer(answer, prompt) => self.answer(answer, prompt.as_mut()).await,
            Input::Compact => Ok(Decision::Run(Opening::Compact)),
            Input::Reset => Ok(Decision::Run(Opening::Reset)),
        }
    }

    async fn prompt(&self, prompt: &mut NewPrompt) -> io::Result<Decision> {
        let start = prompt.text.start(PROMPT_START_BYTES).await?;
        let is_direct = direct::parse(&start, &self.setup.toolbox).is_some();
        if start == direct::COMPACT && !is_direct && self.state.turn.is_some() {
            return Ok(Decision::Run(Opening::Compact));
        }
        let earlier = self.earlier_turn(prompt).await?;
        let regenerated =
            earlier.as_ref().filter(|_| prompt.intent != Intent::Edit).map(|(seq, _)| *seq);
        if let Some(turn) = regenerated
            && let Some(decision) = self.regenerate_in_place(turn).await?
        {
            return Ok(decision);
        }
        if !is_direct && self.state.out_of_tokens(&self.setup.config.llm.budget) {
            let spent = self.state.carried.totals.tokens;
            return Ok(Decision::Decline(Halt::not_taken(spent)));
        }
        let (replaces, is_direct) =
            (earlier.map(|(_, turn)| turn), is_direct && prompt.files.is_empty());
        Ok(Decision::Run(Opening::Prompt { replaces, is_direct }))
    }

    /// The turn that this prompt edits or regenerates.
    async fn earlier_turn(&self, prompt: &mut NewPrompt) -> io::Result<Option<(Seq, Box<Turn>)>> {
        let turns_back = match prompt.intent {
            Intent::New => 0,
            Intent::Unflagged => 1,
            Intent::Edit | Intent::Regenerate => TURNS_BACK_MAX,
        };
        let mut at = self.thread.latest_turn;
        for _ in 0..turns_back {
            let Some(seq) = at else { break };
            let Some(turn) = self.thread.turn_at(seq).await? else { break };
            if let Some(earlier) =
                turn.prompt.as_ref().filter(|earlier| Some(&earlier.id) == prompt.id.as_ref())
            {
                let meant = prompt.intent != Intent::Unflagged
                    || self.is_same(&earlier.text, &mut prompt.text).await?;
                return Ok(meant.then_some((seq, turn)));
            }
            at = turn.parent;
        }
        Ok(None)
    }

    async fn is_same(&self, stored: &Text, sent: &mut Spool) -> io::Result<bool> {
        let (mut texts, mut hash) = (self.thread.texts(), Sha256::new());
        texts.open(stored);
        while let Some(piece) = texts.piece().await? {
            hash.update(piece);
        }
        Ok(hash.finalize() == sent.sha256().await?)
    }

    /// Where doing a turn over would repeat what it did to the equipment, it is not replaced.
    async fn regenerate_in_place(&self, turn: Seq) -> io::Result<Option<Decision>> {
        let state = self.thread.state_of(turn).await?;
        let Some((run, latest)) = &state.run else { return Ok(None) };
        let is_latest = self.thread.latest_turn == Some(turn);
        if is_latest && state.was_cut_short() && state.acted {
            let resumption = Resumption { shown_from: Some(turn), ..Resumption::default() };
            return Ok(Some(Decision::Run(Opening::Resume(resumption))));
        }
        let span = Span { turn, shown_from: turn, run: *run };
        let is_settled = state.acted || state.question().is_some() && is_latest;
        Ok((state.is_direct() && is_settled)
            .then(|| Decision::Repeat { span, message_id: latest.message_id.clone() }))
    }

    async fn answer(
        &self,
        answer: &NewAnswer,
        mut prompt: Option<&mut NewPrompt>,
    ) -> Result<Decision, Refusal> {
        let is_resent = match (&mut prompt, &self.state.prompt) {
            (Some(NewPrompt { id: Some(id), .. }), _) => self.is_journaled(id).await?,
            // A script may give its messages no ids.
            (Some(prompt), Some(latest)) => self.is_same(&latest.text, &mut prompt.text).await?,
            _ => false,
        };
        let resume = |resumption| Ok(Decision::Run(Opening::Resume(resumption)));
        let open = self.state.question().filter(|_| !self.running);
        let is_about_open = open.is_some_and(|(call, _)| call.id == answer.call);
        let mut prompt = match prompt {
            // A page that regenerates has dropped the call, and must be given it again.
            Some(_) if answer.answer.is_none() && is_resent && is_about_open => {
                return resume(Resumption { repeat: true, ..Resumption::default() });
            }
            // A client dismisses whatever question it last saw, however long that has been closed.
            Some(prompt) if answer.answer.is_none() => return Ok(self.prompt(prompt).await?),
            prompt => prompt.filter(|_| !is_resent),
        };
        if let Some(((_, asked), given)) = open.zip(answer.answer.as_ref())
            && is_about_open
            && !asked.answered
            && given.kind() == asked.question.kind
            && asked.question.is_meant_by(answer.attempt)
        {
            let queues_prompt = match &mut prompt {
                Some(prompt) => prompt.text.start(PROMPT_START_BYTES).await? != direct::COMPACT,
                None => false,
            };
            return resume(Resumption {
                is_direct: self.state.is_direct() && !self.state.is_routed() && !queues_prompt,
                applies_answer: true,
                queues_prompt,
                ..Resumption::default()
            });
        }
        if let Some(prompt) = prompt {
            prompt.intent = Intent::New;
            return Ok(self.prompt(prompt).await?);
        }
        if !is_about_open && let Some(decision) = self.repeated_answer(answer).await? {
            return Ok(decision);
        }
        if open.is_some() || self.running {
            return resume(Resumption { afresh: !is_about_open, ..Resumption::default() });
        }
        let cause = "that question is no longer open; send a new message to go on";
        Ok(Decision::Decline(Halt::because(Reason::Error, cause)))
    }

    async fn is_journaled(&self, prompt_id: &str) -> io::Result<bool> {
        let has_id = |record: &Record| {
            let journaled = match record {
                Record::Turn(turn) => turn.prompt.as_ref()?,
                Record::Queued(queued) => queued,
                _ => return None,
            };
            (journaled.id == prompt_id).then_some(())
        };
        Ok(self.recall(has_id).await?.is_some())
    }

    async fn repeated_answer(&self, answer: &NewAnswer) -> Result<Option<Decision>, Refusal> {
        let about_call = |record: &Record| match record {
            Record::Answer(answered) if answered.call == answer.call => Some(answered.clone()),
            _ => None,
        };
        let Some((past, Answered { answer: first, .. })) = self.recall(about_call).await? else {
            return Ok(None);
        };
        let first: Answer = self.thread.texts().json(&first).await?;
        if answer.answer.as_ref().is_some_and(|given| !given.agrees_with(&first)) {
            return Err(Refusal::Contrary);
        }
        let in_latest_turn = self.thread.latest_turn == Some(past.turn);
        if in_latest_turn && self.state.was_cut_short() && !self.running {
            let resumption =
                Resumption { shown_from: Some(past.run), repeat: true, ..Resumption::default() };
            return Ok(Some(Decision::Run(Opening::Resume(resumption))));
        }
        let latest_run = self.state.run.as_ref().filter(|_| in_latest_turn).map(|(seq, _)| *seq);
        let span =
            Span { turn: past.turn, shown_from: past.run, run: latest_run.unwrap_or(past.run) };
        Ok(Some(Decision::Repeat { span, message_id: past.message_id }))
    }

    /// The last record of the recent turns in which `pick` finds something, with its run.
    async fn recall<T>(
        &self,
        pick: impl Fn(&Record) -> Option<T>,
    ) -> io::Result<Option<(Past, T)>> {
        let Some(mut from) = self.thread.latest_turn else { return Ok(None) };
        for _ in 1..REPEAT_TURNS_MAX {
            let Some(parent) = self.thread.turn_at(from).await?.and_then(|turn| turn.parent) else {
                break;
            };
            from = parent;
        }
        let mut cursor = self.thread.cursor(from, Parts::Skip);
        let (mut turn, mut run, mut found) = (from, (from, String::new()), None);
        while let Some((seq, record)) = cursor.next(self.thread.head).await? {
            match &record {
                Record::Turn(begun) => (turn, run) = (seq, (seq, begun.run.message_id.clone())),
                Record::Resume(resumed) => run = (seq, resumed.message_id.clone()),
                _ => {}
            }
            found = pick(&record)
                .map(|picked| (Past { turn, run: run.0, message_id: run.1.clone() }, picked))
                .or(found);
        }
        Ok(found)
    }
}

impl Past {
    fn repeated(self) -> Decision {
        Decision::Repeat {
            span: Span { turn: self.turn, shown_from: self.run, run: self.run },
            message_id: self.message_id,
        }
    }
}

fn has_key(record: &Record, key: &str) -> bool {
    let run = match record {
        Record::Turn(turn) => &turn.run,
        Record::Resume(run) => run,
        _ => return false,
    };
    run.idempotency_key.as_deref() == Some(key)
}
