//! One model call, from its request to its journaled reply.

use tokio::sync::mpsc;

use super::briefing::Briefing;
use super::compact;
use super::context::RunContext;
use super::personal::Screen;
use super::transcript::{JournalTranscript, Signatures};
use crate::limits::{BLOCKS_PER_REPLY_MAX, CALLS_PER_REPLY_MAX, MIB, REPLY_BYTES_MAX};
use crate::model::{self, Model, Output};
use crate::record::{Block, Channel, FailureCode, Reason, Record, Stop, Usage, Warning, now};
use crate::turn::halt::Halt;

const NO_ANSWER: &str = "the model ended its reply without an answer, twice; try again, or put it \
    in other words";
/// Servers stop a few tokens short of a full window.
const WINDOW_SLACK_TOKENS: u64 = 16;

/// What a run remembers from one model call to the next.
#[derive(Default)]
pub struct Replies {
    briefing: Option<Briefing>,
    /// Whether the latest model call came straight after a compaction.
    just_compacted: bool,
    /// Whether the latest reply had neither an answer nor a call.
    was_blank: bool,
}

impl Replies {
    pub async fn ask_model(&mut self, run: &mut RunContext) -> Result<(), Halt> {
        let setup = run.setup.clone();
        let model = setup.model.as_ref().ok_or_else(Halt::no_model)?;
        // Twice in a row would mean that the system prompt and the tools fill the window.
        self.just_compacted = !self.just_compacted && compact::if_nearly_full(run, model).await?;
        let briefing = match &mut self.briefing {
            Some(briefing) => briefing,
            none => none.insert(Briefing::new(run, model).await?),
        };
        briefing.screen.check_prompt(run).await?;
        let mut overflows = 0;
        loop {
            match stream_reply(run, model, briefing).await {
                Err(halt)
                    if halt.code == Some(FailureCode::ContextExceeded)
                        && !run.writer.state.is_streaming() =>
                {
                    overflows += 1;
                    if !compact::after_overflow(run, model, overflows).await? {
                        return Err(halt);
                    }
                }
                Ok(Said::Nothing) if std::mem::replace(&mut self.was_blank, true) => {
                    return Err(Halt::because(Reason::Error, NO_ANSWER));
                }
                Ok(said) => {
                    self.was_blank = said == Said::Nothing;
                    return Ok(());
                }
                Err(halt) => return Err(halt),
            }
        }
    }
}

#[derive(PartialEq)]
enum Said {
    Something,
    /// The reply ended as if whole, with reasoning at most.
    Nothing,
}

async fn stream_reply(
    run: &mut RunContext,
    model: &Model,
    briefing: &Briefing,
) -> Result<Said, Halt> {
    let (system, tools) = (briefing.system.clone(), briefing.tools.clone());
    let summary = run.writer.state.carried.summary.clone();
    let prefix = briefing.prefix(summary.as_ref().map_or(0, |summary| summary.through));
    let signatures = match model.signatures_outlive_context() {
        true => Signatures::SameModel(prefix.clone()),
        false => Signatures::SamePrefix(prefix.clone()),
    };
    let transcript =
        JournalTranscript::open(run.thread(), run.services.store.clone(), summary, signatures)
            .await?;
    let max_output_tokens = run.setup.config.llm.budget.max_output_tokens;
    let request =
        model::Request { system, tools, transcript: Box::new(transcript), max_output_tokens };
    let mut reply = Box::pin(begin_reply(run, model, briefing.screen.apply(request))).await?;
    briefing.screen.tell(run).await?;

    let (mut intake, mut redacting) = (Intake::default(), run.redactor.stream());
    loop {
        let output = run.attend(reply.next()).await??;
        // Not before the first output, so that a request that fails leaves no message.
        if !std::mem::replace(&mut intake.begun, true) {
            run.writer.write(Record::Reply { at: now(), prefix: prefix.clone() }).await?;
        }
        let (channel, text) = match output {
            Output::Text(text) => (Channel::Text, redacting.push_text(text)),
            Output::Reasoning(text) => (Channel::Reasoning, redacting.push_text(text)),
            _ => (intake.latest.unwrap_or(Channel::Text), redacting.finish_text()),
        };
        stream_delta(run, &mut intake, channel, text).await?;
        match output {
            Output::Text(_) | Output::Reasoning(_) => intake.latest = Some(channel),
            // A signature does not fit reasoning from which a secret was taken.
            Output::BlockEnd { .. } if std::mem::take(&mut redacting.count) > 0 => {
                let unsigned = Output::BlockEnd { signature: None };
                Box::pin(take_block(run, &briefing.screen, &mut intake, unsigned)).await?
            }
            Output::Done { stop, usage } => {
                return Box::pin(end_reply(run, model, &intake, stop, usage)).await;
            }
            block => Box::pin(take_block(run, &briefing.screen, &mut intake, block)).await?,
        }
    }
}

async fn end_reply(
    run: &mut RunContext,
    model: &Model,
    intake: &Intake,
    stop: Stop,
    usage: Usage,
) -> Result<Said, Halt> {
    run.services.tally.count_tokens(usage);
    run.writer.close_block(None).await?;
    let has_calls = !run.writer.state.calls.is_empty();
    let is_blank = stop == Stop::Done && !has_calls && !intake.has_answer;
    let stop = match stop {
        // A paused reply is asked for again, with a note that the transcript adds.
        _ if is_blank => Stop::Pause,
        // Local servers give one reason for the output limit and for the end of the window.
        Stop::Length => match run.attend(model.context_tokens()).await? {
            Some(window) if usage.total().abs_diff(window) <= WINDOW_SLACK_TOKENS => {
                Stop::ContextFull
            }
            _ => stop,
        },
        _ => stop,
    };
    // It needs no sync of its own: nothing acts on it before a later record has one.
    run.writer.write(Record::ReplyEnd { stop, usage }).await?;
    if let Some(warning) = model.tools_warning().filter(|_| intake.has_answer) {
        run.writer.write(Record::Warning(Warning::new("tools_unavailable", warning))).await?;
    }
    Ok(if is_blank { Said::Nothing } else { Said::Something })
}

async fn begin_reply(
    run: &mut RunContext,
    model: &Model,
    request: model::Request,
) -> Result<model::Reply, Halt> {
    let (retried, mut retries) = mpsc::channel(1);
    let mut calling = Box::pin(model.call_noting_retries(request, Some(retried)));
    loop {
        let step = async {
            tokio::select! {
                biased;
                Some(number) = retries.recv() => Err(number),
                reply = &mut calling => Ok(reply),
            }
        };
        match run.attend(step).await? {
            Ok(reply) => return Ok(reply?),
            Err(number) => drop(run.writer.write(Record::Retry(number)).await?),
        }
    }
}

async fn stream_delta(
    run: &mut RunContext,
    intake: &mut Intake,
    channel: Channel,
    text: &str,
) -> Result<(), Halt> {
    if text.is_empty() {
        return Ok(());
    }
    if intake.channel.replace(channel).is_some_and(|open| open != channel) {
        intake.count_block()?;
        run.writer.close_block(None).await?;
    }
    intake.count_bytes(text.len() as u64)?;
    intake.has_answer = intake.has_answer || channel == Channel::Text && !text.trim().is_empty();
    Ok(run.writer.stream(channel, text).await?)
}

async fn take_block(
    run: &mut RunContext,
    screen: &Screen,
    intake: &mut Intake,
    output: Output<'_>,
) -> Result<(), Halt> {
    intake.count_block()?;
    intake.channel = None;
    if let Output::BlockEnd { signature } = output {
        return Ok(run.writer.close_block(signature).await?);
    }
    run.writer.close_block(None).await?;
    if !matches!(output, Output::Opaque(_)) && run.writer.state.calls.len() >= CALLS_PER_REPLY_MAX {
        let cause = format!(
            "the model made more than the limit of {CALLS_PER_REPLY_MAX} tool calls in one reply; none was run"
        );
        return Err(Halt::because(Reason::Error, cause));
    }
    match output {
        Output::Opaque(json) => {
            intake.count_bytes(json.len() as u64)?;
            let json = run.writer.text(&json).await?;
            run.writer.write(Record::Block(Block::Opaque(json))).await?;
        }
        Output::Call { id, name, mut arguments } => {
            // It can be neither journaled as it is, nor run as something else.
            let arguments = match run.redacted(&mut arguments).await? {
                Some(_) => Err("not run: its arguments hold a secret".to_owned()),
                None => match screen.fault_in(&mut arguments).await? {
                    Some(fault) => Err(fault),
                    None => Ok(run.writer.spooled(arguments).await?),
                },
            };
            run.write_call(id, &name, arguments).await?;
        }
        Output::BadCall { id, name, cause } => {
            let cause = run.redactor.redact(&cause).into_owned();
            run.write_call(id, &name, Err(cause)).await?
        }
        _ => {}
    }
    Ok(())
}

/// How much of a reply has come.
#[derive(Default)]
struct Intake {
    begun: bool,
    /// Text other than white space has come.
    has_answer: bool,
    /// The channel of the open block.
    channel: Option<Channel>,
    /// The channel of the latest delta, even if all of it was held back.
    latest: Option<Channel>,
    blocks: usize,
    bytes: u64,
}

impl Intake {
    fn count_block(&mut self) -> Result<(), Halt> {
        self.blocks += 1;
        within(self.blocks <= BLOCKS_PER_REPLY_MAX, || format!("{BLOCKS_PER_REPLY_MAX} blocks"))
    }

    fn count_bytes(&mut self, bytes: u64) -> Result<(), Halt> {
        self.bytes += bytes;
        within(self.bytes <= REPLY_BYTES_MAX, || format!("{} MiB", REPLY_BYTES_MAX / MIB as u64))
    }
}

fn within(holds: bool, limit: impl FnOnce() -> String) -> Result<(), Halt> {
    match holds {
        true => Ok(()),
        false => Err(Halt::because(
            Reason::Error,
            format!("the model's reply passed the limit of {}", limit()),
        )),
    }
}
