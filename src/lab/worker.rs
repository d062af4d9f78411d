//! How the lab acts on the world: it runs tools through the executor, and gives prompts to the
//! agent. A definition with no maker is from the YAML, which counts as an owner's approval.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;

use super::definitions::Maker;
use super::watches::number;
use super::words;
use crate::access::{Access, Caller, Role};
use crate::config::Config;
use crate::config::lab::{Definition, Poll, ToolCall};
use crate::limits::lab::{CAUSE_BYTES_MAX, MESSAGE_BYTES_MAX, POLL_TIME_MAX};
use crate::record::{Reason, RunState, ThreadKind, now, random_hex};
use crate::runs::{Actor, Checked, Executor, Grants, Origin, Run, Surroundings};
use crate::shutdown::Shutdown;
use crate::store::Spool;
use crate::tools::{Gate, Plan, PlanError, Prepared, Source, Toolbox};
use crate::turn::{Agent, Envelope, Input, MessageEvent, MessageFeed, Refusal, Request, Threads};

/// Begins the id of a scheduled prompt's thread.
pub const JOB_THREAD: &str = "job-";

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// With the tool's output, or the agent's answer.
    Done(String),
    Failed(String),
    Stopped,
    /// It waits for a person.
    Asked,
    /// There is no turn slot to spare. Nothing was begun.
    Busy,
}

/// Why a call would fail if it were due now.
pub struct Obstacle {
    pub cause: String,
    /// The store, or the tool's MCP server, does not answer.
    pub is_outage: bool,
}

pub struct Worker {
    pub runs: Arc<Executor>,
    pub agent: Arc<Agent>,
    pub threads: Arc<Threads>,
    pub access: Access,
    pub shutdown: Shutdown,
    pub state_dir: Arc<Path>,
}

impl Worker {
    /// What changes when the tool does, and so ends an approval. Empty while its server is down.
    pub async fn fingerprint(&self, call: &ToolCall) -> Result<String, String> {
        let Some(mut prepared) = plan(&self.runs.toolbox(), call, false)? else {
            return Ok(String::new());
        };
        prepared.look_at_files().await.map_err(|cause| cause.to_string())?;
        Ok(prepared.definition_hash)
    }

    /// One poll's number.
    pub async fn read(&self, watch: &str, poll: &Poll) -> Result<f64, String> {
        number::read(&self.poll(watch, poll).await?, &poll.pick)
    }

    /// One poll's output. It has a viewer's rights and no account, so it can only look, and goes
    /// on when whoever defined it has left the lab.
    pub async fn poll(&self, watch: &str, poll: &Poll) -> Result<String, String> {
        let _turn = self.runs.instruments().poll_turn(&poll.call.tool).await;
        let name = format!("watch {watch}");
        let actor =
            Actor { name, account: None, role: Role::Viewer, token: None, origin: Origin::Watch };
        let time_max = poll.every.max(POLL_TIME_MAX);
        let run = Box::pin(self.execute(actor, None, &poll.call, Some(time_max))).await?;
        let output = run.output.as_deref().unwrap_or_default().trim();
        match run.state {
            RunState::Done if run.truncated => Err("its output is too long to read".into()),
            RunState::Done => Ok(output.to_owned()),
            RunState::Stopped => Err(format!("{} was stopped before it answered", run.tool)),
            _ if output.is_empty() => Err(failure(&run)),
            _ => Err(words::cut(&format!("{}: {output}", failure(&run)), CAUSE_BYTES_MAX)),
        }
    }

    /// A job's tool, or an alarm's action. `by` names it in the list of runs and the audit log.
    pub async fn run(&self, by: String, maker: Option<&Maker>, call: &ToolCall) -> Outcome {
        match Box::pin(self.execute(acting_for(by, maker), maker, call, None)).await {
            Err(cause) => Outcome::Failed(cause),
            Ok(run) => match run.state {
                RunState::Done => Outcome::Done(run.output.unwrap_or_default()),
                RunState::Stopped | RunState::Denied => Outcome::Stopped,
                RunState::Waiting => Outcome::Asked,
                _ => Outcome::Failed(failure(&run)),
            },
        }
    }

    /// Makes the checks of [`Worker::run`], and runs nothing.
    pub async fn obstacle(&self, maker: Option<&Maker>, call: &ToolCall) -> Option<Obstacle> {
        use crate::runs::Refusal::{Invalid, Storage};
        let arguments = typed_arguments(&self.runs.toolbox(), call);
        let plan = self.runs.check(acting_for(String::new(), maker), &call.tool, arguments).await;
        let outage = self.runs.toolbox().outage_behind(&call.tool);
        let plan = plan.and_then(|plan| match outage {
            Some(cause) => Err(Invalid(PlanError::ServerDown(cause))),
            None => Ok(plan),
        });
        let is_outage = matches!(plan, Err(Storage(_) | Invalid(PlanError::ServerDown(_))));
        let plan = plan.map_err(|refusal| refusal.to_string());
        let cause = match plan.and_then(|plan| approved(plan, maker, call)) {
            Ok(checked) => {
                format!(
                    "{} is missing or not executable",
                    checked.prepared.missing_program().await?
                )
            }
            Err(cause) => cause,
        };
        Some(Obstacle { cause: words::cut(&cause, CAUSE_BYTES_MAX), is_outage })
    }

    async fn execute(
        &self,
        actor: Actor,
        maker: Option<&Maker>,
        call: &ToolCall,
        time_max: Option<Duration>,
    ) -> Result<Run, String> {
        let refused =
            |refusal: crate::runs::Refusal| words::cut(&refusal.to_string(), CAUSE_BYTES_MAX);
        let arguments = typed_arguments(&self.runs.toolbox(), call);
        let plan = self.runs.check(actor, &call.tool, arguments).await.map_err(refused)?;
        let checked = approved(plan, maker, call)?;
        // One person's approval beforehand is not two people's.
        let grants = Grants {
            beforehand: checked.prepared.terms.gate != Gate::TwoPeople,
            ..Grants::default()
        };
        let stop = time_max.map(|_| self.shutdown.draining.child_token());
        let surroundings = Surroundings { stop: stop.clone(), ..Surroundings::default() };
        let tracked =
            self.runs.submit(checked, None, grants, surroundings).await.map_err(refused)?;
        if let Some((time_max, stop)) = time_max.zip(stop)
            && timeout(time_max, tracked.ended.cancelled()).await.is_err()
        {
            stop.cancel();
        }
        // A run that waits for approval outlasts a restart, so it need not hold one up.
        self.shutdown.draining.run_until_cancelled(tracked.ended.cancelled()).await;
        if tracked.run().state != RunState::Waiting {
            tracked.ended.cancelled().await;
        }
        Ok(tracked.run().clone())
    }

    /// In a fresh thread of the maker's, or of the first owner's.
    pub async fn prompt(
        &self,
        job: &str,
        maker: Option<&Maker>,
        text: &str,
        max_tokens: u64,
    ) -> Outcome {
        match Box::pin(self.admit(job, maker, text, max_tokens)).await {
            Ok(Some(feed)) => Box::pin(answer(feed)).await,
            Ok(None) => Outcome::Busy,
            Err(cause) => Outcome::Failed(cause.to_string()),
        }
    }

    async fn admit(
        &self,
        job: &str,
        maker: Option<&Maker>,
        prompt: &str,
        max_tokens: u64,
    ) -> Result<Option<MessageFeed>, Box<dyn std::error::Error + Send + Sync>> {
        let caller = match maker {
            Some(maker) => {
                let caller = self
                    .access
                    .account(&maker.account)
                    .await?
                    .ok_or("its maker's account is gone")?
                    .caller();
                Caller { role: caller.role.min(maker.role), ..caller }
            }
            None => self.access.account_named(None).await?.caller(),
        };
        let id = format!("{JOB_THREAD}{job}-{}-{}", now(), random_hex::<4>());
        let address = self.threads.address(&caller.account, ThreadKind::Web, &id).await?;
        let mut text = Spool::new(self.state_dir.clone());
        text.write(prompt.as_bytes()).await?;
        let request = Request {
            envelope: Envelope { author: Some(format!("job {job}")), ..Envelope::default() },
            unattended_tokens: Some(max_tokens),
            ..Request::new(caller, address, Input::message(text).0)
        };
        match self.agent.admit(request).await {
            Ok(admitted) => Ok(Some(admitted.feed.into())),
            Err(Refusal::Busy) => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }
}

fn acting_for(name: String, maker: Option<&Maker>) -> Actor {
    let (account, role) =
        maker.map_or((None, Role::Owner), |it| (Some(it.account.clone()), it.role));
    Actor { name, account, role, token: None, origin: Origin::Job }
}

/// Refuses a gated tool that is no longer what its maker approved.
fn approved(
    plan: Plan<Checked>,
    maker: Option<&Maker>,
    call: &ToolCall,
) -> Result<Checked, String> {
    let tool = &call.tool;
    let Plan::Run(checked) = plan else { return Err(format!("{tool} works only in a chat")) };
    let Prepared { terms, definition_hash, .. } = &checked.prepared;
    if terms.gate == Gate::OnePerson
        && maker.is_some_and(|it| it.approved.get(tool) != Some(definition_hash))
    {
        return Err(format!("{tool} has changed since it was approved; save the definition again"));
    }
    Ok(checked)
}

async fn answer(mut feed: MessageFeed) -> Outcome {
    let end = loop {
        if let MessageEvent::End(end) = feed.next().await {
            break end;
        }
    };
    match (end.reason(), end.error()) {
        (Some(Reason::Asked), _) => return Outcome::Asked,
        (Some(Reason::Stopped), _) => return Outcome::Stopped,
        (Some(Reason::Completed), None) => {}
        (_, error) => {
            return Outcome::Failed(words::cut(
                error.unwrap_or("the box stopped"),
                CAUSE_BYTES_MAX,
            ));
        }
    }
    let (mut said, mut texts) = (String::new(), feed.texts());
    for text in &feed.answer {
        match texts.start_of(text, (MESSAGE_BYTES_MAX + 4).saturating_sub(said.len())).await {
            Ok(start) => said += &start,
            Err(cause) => return Outcome::Failed(cause.to_string()),
        }
    }
    Outcome::Done(said)
}

/// Without the output, which is not for everyone who sees an alarm.
fn failure(run: &Run) -> String {
    match (&run.error, run.exit_code) {
        (None, Some(code)) => format!("{} exited with {code}", run.tool),
        (error, _) => words::cut(error.as_deref().unwrap_or(run.state.name()), CAUSE_BYTES_MAX),
    }
}

/// Checks a call that is to run unattended. `None` if its MCP server is down, and may come back.
pub fn plan(
    toolbox: &Toolbox,
    call: &ToolCall,
    must_only_read: bool,
) -> Result<Option<Prepared>, String> {
    let tool = &call.tool;
    if toolbox.source_of(tool) == Some(Source::Lab) {
        return Err(format!("{tool} is only for the agent"));
    }
    match toolbox.plan(tool, &typed_arguments(toolbox, call)) {
        Ok(Plan::Run(prepared))
            if must_only_read
                && !(prepared.terms.read_only && prepared.terms.gate == Gate::Open) =>
        {
            Err(format!(
                "a watch needs a tool that is read-only (the tag ai:read_only) and not gated, and {tool} is not"
            ))
        }
        Ok(Plan::Run(prepared)) => Ok(Some(prepared)),
        Ok(_) => Err(format!("{tool} works only in a chat")),
        Err(PlanError::ServerDown(_)) => Ok(None),
        Err(PlanError::BadArguments(cause)) => {
            Err(format!("the arguments of {tool} are wrong: {cause}"))
        }
        Err(unknown) => Err(unknown.to_string()),
    }
}

/// Holds the YAML's watches and jobs against its tools.
pub fn check_file(config: &Config, toolbox: &Toolbox) -> Result<(), String> {
    fn check<T: Definition>(
        all: &[Arc<T>],
        config: &Config,
        toolbox: &Toolbox,
    ) -> Result<(), String> {
        for definition in all {
            for (call, must_only_read) in definition.calls() {
                let (place, noun, name) = (config.place(T::KEY), T::NOUN, &definition.head().name);
                plan(toolbox, call, must_only_read)
                    .map_err(|cause| format!("{place}: in the {noun} `{name}`, {cause}"))?;
            }
        }
        Ok(())
    }
    check(&config.lab.watches, config, toolbox).and(check(&config.lab.jobs, config, toolbox))
}

/// The arguments as JSON, each of the type that the tool's schema asks for.
fn typed_arguments(toolbox: &Toolbox, call: &ToolCall) -> String {
    fn give_type(value: &mut Value, schema: &Value) {
        let takes_text = |schema: &Value| {
            let kind = &schema["type"];
            kind == "string"
                || kind.as_array().is_some_and(|kinds| kinds.contains(&"string".into()))
        };
        match value {
            Value::Object(members) => {
                members.iter_mut().for_each(|(key, it)| give_type(it, &schema["properties"][key]))
            }
            Value::Array(items) => items.iter_mut().for_each(|it| give_type(it, &schema["items"])),
            Value::String(_) if takes_text(schema) => {}
            Value::String(_)
                if schema["anyOf"].as_array().is_some_and(|any| any.iter().any(takes_text)) => {}
            Value::String(text) => {
                if let Ok(typed @ (Value::Number(_) | Value::Bool(_))) = serde_json::from_str(text)
                {
                    *value = typed;
                }
            }
            _ => {}
        }
    }
    let (definitions, mut arguments) =
        (toolbox.definitions(), serde_json::from_str(&call.arguments).unwrap_or_default());
    if let Some(tool) = definitions.iter().find(|tool| tool.name == call.tool) {
        give_type(&mut arguments, &tool.input_schema);
    }
    arguments.to_string()
}
