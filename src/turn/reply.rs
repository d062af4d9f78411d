//! One model call, from its request to its journaled reply.

use std::io;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::context::Context;
use super::run::Runner;
use super::settle::{Halt, clipped};
use crate::access::Role;
use crate::limits::config::TOOL_NAME_BYTES_MAX;
use crate::limits::{
    BLOCKS_PER_REPLY_MAX, CALL_ID_BYTES_MAX, CALLS_PER_REPLY_MAX, MIB, REPLY_BYTES_MAX,
};
use crate::model::{self, Model, Output};
use crate::record::{
    Block, Call, Channel, FailureCode, Reason, Record, Text, ToolDefinition, now, random_hex,
    sha256_hex,
};

pub const NO_MODEL: &str = "no model is set: the owner can set one in the console, or with `llm.model` in the \
    configuration, or with --provider, --base-url and --model. Tools run without one: send /NAME or /NAME {json}";

/// What the model is told before the conversation. It is fixed for a run, which keeps the
/// provider's cache and the reasoning's signatures valid.
#[derive(Clone)]
pub struct Briefing {
    system: Arc<str>,
    tools: Arc<[ToolDefinition]>,
    hash: String,
}

impl Runner {
    pub(super) async fn ask_model(&mut self) -> Result<(), Halt> {
        let setup = self.setup.clone();
        let model = setup.model.as_ref().ok_or_else(|| Halt::because(Reason::Error, NO_MODEL))?;
        self.compact_if_nearly_full(model).await?;
        let mut overflows = 0;
        loop {
            match self.stream_reply(model).await {
                Err(halt)
                    if halt.code == Some(FailureCode::ContextExceeded)
                        && !self.writer.state.is_streaming() =>
                {
                    overflows += 1;
                    if !self.compact_after_overflow(model, overflows).await? {
                        return Err(halt);
                    }
                }
                outcome => return outcome,
            }
        }
    }

    async fn briefing(&mut self, model: &Model) -> Briefing {
        if let Some(briefing) = &self.briefing {
            return briefing.clone();
        }
        let (toolbox, read_only) = (&self.setup.toolbox, self.caller.role == Role::Viewer);
        let mut tools = toolbox.definitions();
        if read_only {
            tools = tools.iter().filter(|tool| toolbox.is_read_only(&tool.name)).cloned().collect();
        }
        let guidance = toolbox.guidance(&self.memories(), read_only).await;
        let mut system = self.setup.config.system_prompt.clone();
        if !guidance.is_empty() {
            system = format!("{system}\n\n{}", guidance.trim_start());
        }
        let tools_json = serde_json::to_string(&*tools).expect("definitions are JSON");
        let hash = sha256_hex(&[model.provider().name(), model.name(), &system, &tools_json]);
        self.briefing.insert(Briefing { system: system.into(), tools, hash }).clone()
    }

    async fn stream_reply(&mut self, model: &Model) -> Result<(), Halt> {
        let Briefing { system, tools, hash } = self.briefing(model).await;
        let summary = self.writer.state.carried.summary.clone();
        let prefix =
            format!("{}.{}", &hash[..16], summary.as_ref().map_or(0, |summary| summary.through));
        let context =
            Context::open(self.thread(), self.agent.store.clone(), summary, prefix.clone()).await?;
        let max_output_tokens = self.setup.config.llm.budget.max_output_tokens;
        let request =
            model::Request { system, tools, transcript: Box::new(context), max_output_tokens };
        let mut reply = Box::pin(self.begin_reply(model, request)).await?;

        let (mut intake, mut redacting) = (Intake::default(), self.redactor.stream());
        loop {
            let output = self.attend(reply.next()).await??;
            // Not before the first output, so that a request that fails leaves no message.
            if !std::mem::replace(&mut intake.begun, true) {
                self.writer.write(Record::Reply { at: now(), prefix: prefix.clone() }).await?;
            }
            let (channel, text) = match output {
                Output::Text(text) => (Channel::Text, redacting.push_text(text)),
                Output::Reasoning(text) => (Channel::Reasoning, redacting.push_text(text)),
                _ => (intake.latest.unwrap_or(Channel::Text), redacting.finish_text()),
            };
            self.stream_delta(&mut intake, channel, text).await?;
            match output {
                Output::Text(_) | Output::Reasoning(_) => intake.latest = Some(channel),
                // A signature does not fit reasoning from which a secret was taken.
                Output::BlockEnd { .. } if std::mem::take(&mut redacting.count) > 0 => {
                    let unsigned = Output::BlockEnd { signature: None };
                    Box::pin(self.take_block(&mut intake, unsigned)).await?
                }
                Output::Done { stop, usage } => {
                    self.agent.tally.count_tokens(usage);
                    self.writer.close_block(None).await?;
                    // It needs no sync of its own: nothing acts on it before a later record has one.
                    return Ok(self
                        .writer
                        .write(Record::ReplyEnd { stop, usage })
                        .await
                        .map(drop)?);
                }
                block => Box::pin(self.take_block(&mut intake, block)).await?,
            }
        }
    }

    async fn begin_reply(
        &mut self,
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
            match self.attend(step).await? {
                Ok(reply) => return Ok(reply?),
                Err(number) => drop(self.writer.write(Record::Retry(number)).await?),
            }
        }
    }

    async fn stream_delta(
        &mut self,
        intake: &mut Intake,
        channel: Channel,
        text: &str,
    ) -> Result<(), Halt> {
        if text.is_empty() {
            return Ok(());
        }
        if intake.channel.replace(channel).is_some_and(|open| open != channel) {
            intake.count_block()?;
            self.writer.close_block(None).await?;
        }
        intake.count_bytes(text.len() as u64)?;
        Ok(self.writer.stream(channel, text).await?)
    }

    async fn take_block(&mut self, intake: &mut Intake, output: Output<'_>) -> Result<(), Halt> {
        intake.count_block()?;
        intake.channel = None;
        if let Output::BlockEnd { signature } = output {
            return Ok(self.writer.close_block(signature).await?);
        }
        self.writer.close_block(None).await?;
        if !matches!(output, Output::Opaque(_))
            && self.writer.state.calls.len() >= CALLS_PER_REPLY_MAX
        {
            let cause = format!(
                "the model made more than the limit of {CALLS_PER_REPLY_MAX} tool calls in one reply; none was run"
            );
            return Err(Halt::because(Reason::Error, cause));
        }
        match output {
            Output::Opaque(json) => {
                intake.count_bytes(json.len() as u64)?;
                let json = self.writer.text(&json).await?;
                self.writer.write(Record::Block(Block::Opaque(json))).await?;
            }
            Output::Call { id, name, mut arguments } => {
                // It can be neither journaled as it is, nor run as something else.
                let arguments = match self.redacted(&mut arguments).await? {
                    Some(_) => Err("not run: its arguments hold a secret".to_owned()),
                    None => Ok(self.writer.spooled(arguments).await?),
                };
                self.write_call(id, &name, arguments).await?;
            }
            Output::BadCall { id, name, cause } => {
                let cause = self.redactor.redact(&cause).into_owned();
                self.write_call(id, &name, Err(cause)).await?
            }
            _ => {}
        }
        Ok(())
    }

    /// Journals a call under an id and a name that every provider takes back.
    pub(super) async fn write_call(
        &mut self,
        id: String,
        name: &str,
        arguments: Result<Text, String>,
    ) -> io::Result<()> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let is_usable = (1..=CALL_ID_BYTES_MAX).contains(&id.len())
            && id.chars().all(is_legal)
            && !self.writer.state.carried.call_ids.may_hold(&id)
            && self.agent.was_withdrawn(&self.writer.key, &id).await.is_ok_and(|was| !was);
        let id = if is_usable { id } else { format!("call_{}", random_hex::<12>()) };
        let legal_name: String = name
            .chars()
            .map(|c| if is_legal(c) { c } else { '_' })
            .take(TOOL_NAME_BYTES_MAX)
            .collect();
        // A name that had to be mended might now be another tool's.
        let arguments =
            arguments.and_then(|arguments| match legal_name == name && !name.is_empty() {
                true => Ok(arguments),
                false => Err(format!("there is no tool named {name:?}")),
            });
        let name = if legal_name.is_empty() { "unnamed".to_owned() } else { legal_name };
        let call = match arguments {
            Ok(arguments) => Call { id, name, arguments, fault: None },
            Err(cause) => {
                Call { id, name, arguments: Text::Inline("{}".into()), fault: Some(clipped(cause)) }
            }
        };
        self.writer.write(Record::Block(Block::Call(call))).await.map(drop)
    }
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
