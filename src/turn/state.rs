//! The turn as a state machine over records. It does no I/O and reads no clock.

use std::collections::VecDeque;

use crate::config::Budget;
use crate::limits::ALLOWED_MAX;
use crate::limits::runs::REPEATS_REMEMBERED_MAX;
use crate::record::{
    Block, Call, Carried, Channel, Ending, Millis, Prompt, Question, Reason, Record, Run, Seq,
    Stop, Text, Turn, WaitingMessage, WhenBusy,
};

/// The `prefix` of a reply that bothy made itself, for a direct run of a tool.
pub const DIRECT: &str = "direct";
/// Fisk's kinds of warning about personal data.
pub const PII_REDACTED: &str = "pii_redacted";
pub const PII_WITHHELD: &str = "pii_withheld";
pub const BYTES_PER_TOKEN: u64 = 4;

#[derive(Clone, Debug, Default)]
pub struct State {
    pub head: Seq,
    pub turn: Option<Place>,
    pub prompt: Option<Prompt>,
    /// The latest run, and where it began.
    pub run: Option<(Seq, Run)>,
    /// How that run ended; absent while it is open.
    pub ending: Option<Ending>,
    pub carried: Carried,
    /// The turn's latest model message.
    pub reply: Option<Reply>,
    /// Calls without a result, in the order they run.
    pub calls: VecDeque<OpenCall>,
    /// Model calls in this run, since its latest prompt.
    pub iterations: u32,
    /// Whether any call of this turn was answered or may have run.
    pub acted: bool,
    pub awaits_model: bool,
    /// The digests of the calls that this turn has started.
    pub started: VecDeque<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub seq: Seq,
    pub unbroken_from: Seq,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub direct: bool,
    /// Absent while it streams.
    pub stop: Option<Stop>,
    /// Streamed parts that no block has claimed yet.
    pub loose: Option<Text>,
}

#[derive(Clone, Debug)]
pub struct OpenCall {
    pub call: Call,
    pub asked: Option<Asked>,
    pub progress: Progress,
}

#[derive(Clone, Debug)]
pub struct Asked {
    pub seq: Seq,
    pub question: Question,
    /// Whether the call had been asked about before.
    pub again: bool,
    /// An answer holds only for the run that brought it.
    pub answered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    Waiting,
    Started(Millis),
    /// Records were lost while it was open, and its start may be among them.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Settle the first open call.
    Call,
    /// Begin a turn with the prompt that waits in this record.
    Dequeue(Seq),
    Model,
    Completed,
    /// The model's message ended in a way that fails the turn.
    Failed(Stop),
    OutOfTokens,
    OutOfIterations,
}

impl State {
    pub fn apply(&mut self, seq: Seq, record: &Record) {
        self.head = seq;
        match record {
            Record::Turn(turn) => {
                *self = Self {
                    head: seq,
                    turn: Some(Place { seq, unbroken_from: turn.unbroken_from.unwrap_or(seq) }),
                    awaits_model: turn.prompt.is_some(),
                    prompt: turn.prompt.clone(),
                    run: Some((seq, turn.run.clone())),
                    carried: turn.carried.clone(),
                    ..Self::default()
                };
                self.carried.queue.retain(|queued| Some(*queued) != turn.queued_at);
                self.carried.deferred.retain(|deferred| Some(*deferred) != turn.queued_at);
                if let Some(prompt) = &turn.prompt {
                    self.carried.totals.turns += 1;
                    self.grow_context(&prompt.text);
                }
            }
            Record::Resume(run) => {
                (self.run, self.ending, self.iterations) = (Some((seq, run.clone())), None, 0)
            }
            Record::Reply { prefix, .. } => {
                self.reply = Some(Reply { direct: prefix == DIRECT, stop: None, loose: None });
                self.iterations += 1;
            }
            Record::Part(part) => self.stream(seq, part.channel, part.text.len() as u64),
            Record::Block(block) => self.close_block(block),
            Record::ReplyEnd { stop, usage } => {
                if let Some(reply) = &mut self.reply {
                    reply.stop = Some(*stop);
                    self.awaits_model = !reply.direct
                        && (matches!(stop, Stop::Pause | Stop::Cut)
                            || *stop == Stop::Done && !self.calls.is_empty());
                }
                self.carried.totals.tokens =
                    self.carried.totals.tokens.saturating_add(usage.total());
                if usage.input > 0 {
                    self.carried.totals.context_tokens = usage.input;
                    self.carried.context_estimate = usage.total();
                }
            }
            Record::Question(question) => self.change(&question.call, |open| {
                if question.far.is_some() {
                    open.progress = Progress::Waiting;
                }
                open.asked = Some(Asked {
                    seq,
                    question: question.clone(),
                    again: open.asked.is_some(),
                    answered: false,
                });
            }),
            Record::Answer(answer) => {
                self.acted = true;
                self.change(&answer.call, |open| {
                    open.asked.iter_mut().for_each(|asked| asked.answered = true)
                });
            }
            Record::Allow { definition } if definition.is_empty() => self.carried.allowed.clear(),
            Record::Allow { definition } => {
                self.carried.allowed.insert(0, definition.clone());
                self.carried.allowed.truncate(ALLOWED_MAX);
            }
            Record::Start { call, at, digest } => {
                if self.started.len() == REPEATS_REMEMBERED_MAX {
                    self.started.pop_front();
                }
                self.started.extend(digest);
                self.acted = true;
                self.change(call, |open| open.progress = Progress::Started(*at));
            }
            Record::Result(result) => {
                self.calls.retain(|open| open.call.id != result.call);
                self.grow_context(&result.output);
            }
            Record::Summary(summary) => {
                self.carried.totals.tokens =
                    self.carried.totals.tokens.saturating_add(summary.usage.total());
                self.carried.context_estimate = summary.text.bytes() / BYTES_PER_TOKEN;
                self.carried.summary = Some(summary.clone());
            }
            Record::Queued(_) => self.carried.queue.push(seq),
            Record::Deferred(_) => self.carried.deferred.push(seq),
            Record::End(ending) => self.ending = Some(ending.clone()),
            Record::Warning(warning) => {
                self.carried.told_of_pii |= [PII_REDACTED, PII_WITHHELD].contains(&&*warning.kind)
            }
            Record::Damaged => {
                self.calls.iter_mut().for_each(|open| open.progress = Progress::Unknown)
            }
            Record::Head(_) | Record::Retry(_) | Record::Title(_) | Record::Metadata(_) => {}
        }
    }

    fn change(&mut self, call: &str, change: impl FnOnce(&mut OpenCall)) {
        self.calls.iter_mut().find(|open| open.call.id == call).map(change);
    }

    fn grow_context(&mut self, text: &Text) {
        self.carried.context_estimate =
            self.carried.context_estimate.saturating_add(text.bytes() / BYTES_PER_TOKEN);
    }

    fn stream(&mut self, seq: Seq, on: Channel, length: u64) {
        let Some(reply) =
            self.reply.as_mut().filter(|_| matches!(on, Channel::Text | Channel::Reasoning))
        else {
            return;
        };
        match &mut reply.loose {
            Some(Text::Parts { channel, last, bytes, .. }) if *channel == on => {
                (*last, *bytes) = (seq, *bytes + length)
            }
            loose => {
                *loose = Some(Text::Parts { channel: on, first: seq, last: seq, bytes: length })
            }
        }
    }

    fn close_block(&mut self, block: &Block) {
        if let Some(reply) = &mut self.reply {
            reply.loose = None;
        }
        match block {
            Block::Call(call) => {
                self.grow_context(&call.arguments);
                self.carried.totals.tool_calls += 1;
                self.carried.call_ids.insert(&call.id);
                self.calls.push_back(OpenCall {
                    call: call.clone(),
                    asked: None,
                    progress: Progress::Waiting,
                });
            }
            Block::Text(text) => self.grow_context(text),
            Block::Reasoning { .. } | Block::Opaque(_) => {}
        }
    }

    pub fn times_started(&self, digest: u64) -> u32 {
        self.started.iter().filter(|started| **started == digest).count() as u32
    }

    /// Whether someone who has read up to record `revision` knows of the latest run.
    pub fn is_known_at(&self, revision: Seq) -> bool {
        (self.run.as_ref().map_or(0, |(seq, _)| *seq)..=self.head).contains(&revision)
    }

    pub fn is_open(&self) -> bool {
        self.run.is_some() && self.ending.is_none()
    }

    /// Whether the process that last wrote here left things that nobody else may carry on with.
    pub fn needs_recovery(&self) -> bool {
        self.is_open() || self.calls.iter().any(|open| open.progress != Progress::Waiting)
    }

    pub fn is_streaming(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.stop.is_none())
    }

    /// Whether the latest run ended with work left that nobody has called off.
    pub fn was_cut_short(&self) -> bool {
        let failed = |ending: &Ending| {
            matches!(
                ending.reason,
                Reason::Error | Reason::Interrupted | Reason::Drained | Reason::MaxIterations
            )
        };
        self.ending.as_ref().is_some_and(failed)
            && (self.awaits_model || !self.calls.is_empty() || !self.carried.queue.is_empty())
    }

    /// The turn that follows on from this one.
    pub fn next_turn(&self, run: Run, prompt: Option<Prompt>) -> Box<Turn> {
        let (parent, unbroken_from) = self.turn.map(|turn| (turn.seq, turn.unbroken_from)).unzip();
        Box::new(Turn {
            parent,
            unbroken_from,
            run,
            prompt,
            queued_at: None,
            note: None,
            carried: self.carried.clone(),
        })
    }

    /// The call that a person was asked about, until it starts.
    pub fn question(&self) -> Option<(&Call, &Asked)> {
        let open = self.calls.front().filter(|open| open.progress == Progress::Waiting)?;
        Some((&open.call, open.asked.as_ref()?))
    }

    pub fn is_direct(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| reply.direct)
    }

    /// Whether a sub-agent answers in the model's place.
    pub fn is_routed(&self) -> bool {
        self.prompt.as_ref().is_some_and(|prompt| prompt.agent.is_some())
    }

    pub fn out_of_tokens(&self, budget: &Budget) -> bool {
        budget.max_tokens.is_some_and(|tokens| self.carried.totals.tokens >= tokens)
    }

    pub fn next(&self, budget: &Budget) -> Step {
        let stop = self.reply.as_ref().and_then(|reply| reply.stop);
        if let Some(stop @ (Stop::Length | Stop::ContextFull | Stop::Refusal | Stop::Invalid)) =
            stop
        {
            return Step::Failed(stop);
        }
        if self.out_of_tokens(budget) && self.awaits_model {
            return Step::OutOfTokens;
        }
        if !self.calls.is_empty() {
            return Step::Call;
        }
        match self.carried.queue.first() {
            Some(queued) => Step::Dequeue(*queued),
            None if !self.awaits_model => Step::Completed,
            None if self.iterations >= budget.max_iterations => Step::OutOfIterations,
            None => Step::Model,
        }
    }

    pub fn waiting(&self) -> usize {
        self.carried.queue.len() + self.carried.deferred.len()
    }

    /// A command, a task for a sub-agent and a viewer's words each need a turn of their own.
    pub fn can_be_joined_by(&self, message: &WaitingMessage) -> bool {
        let is_command =
            matches!(&message.prompt.text, Text::Inline(text) if text.starts_with('/'));
        message.when_busy == WhenBusy::Join
            && !(is_command
                || message.read_only
                || message.no_approvals
                || message.prompt.agent.is_some())
            && self.carried.deferred.is_empty()
            && self.is_open()
            && !self.is_direct()
            && self.run.as_ref().is_some_and(|(_, run)| !run.only_compacts)
    }
}
