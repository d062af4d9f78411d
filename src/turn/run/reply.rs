//! One model call, from its request to its journaled reply.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::compact;
use super::context::RunContext;
use super::personal::Screen;
use super::transcript::JournalTranscript;
use crate::access::Role;
use crate::limits::{BLOCKS_PER_REPLY_MAX, CALLS_PER_REPLY_MAX, MIB, REPLY_BYTES_MAX};
use crate::model::{self, Model, Output};
use crate::record::{Block, Channel, FailureCode, Reason, Record, ToolDefinition, now, sha256_hex};
use crate::turn::halt::Halt;

/// What the model is told before the conversation. It is fixed for a run, which keeps the
/// provider's cache and the reasoning's signatures valid.
struct Briefing {
    system: Arc<str>,
    tools: Arc<[ToolDefinition]>,
    hash: String,
    screen: Screen,
}

/// What a run remembers from one model call to the next.
#[derive(Default)]
pub struct Replies {
    briefing: Option<Briefing>,
    /// Whether the latest model call came straight after a compaction.
    just_compacted: bool,
}

impl Replies {
    pub async fn ask_model(&mut self, run: &mut RunContext) -> Result<(), Halt> {
        let setup = run.setup.clone();
        let model = setup.model.as_ref().ok_or_else(Halt::no_model)?;
        // Twice in a row would mean that the system prompt and the tools fill the window.
        self.just_compacted = !self.just_compacted && compact::if_nearly_full(run, model).await?;
        let briefing = match &mut self.briefing {
            Some(briefing) => briefing,
            none => none.insert(brief(run, model).await?),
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
                outcome => return outcome,
            }
        }
    }
}

async fn brief(run: &mut RunContext, model: &Model) -> Result<Briefing, Halt> {
    let screen = Screen::of(run).await?;
    let (toolbox, read_only) = (&run.setup.toolbox, run.caller.role == Role::Viewer);
    let mut tools = toolbox.definitions();
    if read_only {
        tools = tools.iter().filter(|tool| toolbox.is_read_only(&tool.name)).cloned().collect();
    }
    let guidance = screen.mask(toolbox.guidance(&run.memories(), read_only).await);
    let mut system = run.setup.config.system_prompt.clone();
    if !guidance.is_empty() {
        system = format!("{system}\n\n{}", guidance.trim_start());
    }
    let tools_json = serde_json::to_string(&*tools).expect("definitions are JSON");
    let hash = sha256_hex(&[model.provider().name(), model.name(), &system, &tools_json]);
    Ok(Briefing { system: system.into(), tools, hash, screen })
}

async fn stream_reply(
    run: &mut RunContext,
    model: &Model,
    briefing: &Briefing,
) -> Result<(), Halt> {
    let (system, tools, hash) = (briefing.system.clone(), briefing.tools.clone(), &briefing.hash);
    let summary = run.writer.state.carried.summary.clone();
    let prefix =
        format!("{}.{}", &hash[..16], summary.as_ref().map_or(0, |summary| summary.through));
    let transcript =
        JournalTranscript::open(run.thread(), run.services.store.clone(), summary, prefix.clone())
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
                run.services.tally.count_tokens(usage);
                run.writer.close_block(None).await?;
                // It needs no sync of its own: nothing acts on it before a later record has one.
                return Ok(run.writer.write(Record::ReplyEnd { stop, usage }).await.map(drop)?);
            }
            block => Box::pin(take_block(run, &briefing.screen, &mut intake, block)).await?,
        }
    }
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
    /// That of the open block.
    channel: Option<Channel>,
    /// That of the latest delta, even if all of it was held back.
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
