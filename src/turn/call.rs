//! One call: checked, put to a person if it is gated, and run at most once.

use std::io;

use tokio::sync::mpsc;

use super::run::Runner;
use super::settle::{Halt, denial, failure};
use super::state::OpenCall;
use crate::access::Role;
use crate::limits::LIVE_OUTPUT_PIECES_MAX;
use crate::record::{
    Answer, Approval, Asks, Call, CallResult, Channel, Question, Reason, Record, Warning, now,
};
use crate::tools::{Outcome, Plan, Prepared, Scope, answer_result};

const REFUSED: &str = "the user refused this call; do not try it again unless they ask";

impl Runner {
    /// Gives the first open call its result, or halts on its question.
    pub(super) async fn settle_call(&mut self) -> Result<(), Halt> {
        let open = self.writer.state.calls.front().cloned().expect("the state asked for a call");
        let answer = self.answer.take();
        if let Some((Answer::Approve(approval), asked)) = answer.as_ref().zip(open.asked.as_ref()) {
            let asks: Asks = self.thread().texts().json(&asked.question.asks).await?;
            let action = match approval {
                Approval::No => "approval.no",
                Approval::Once => "approval.once",
                Approval::Always => "approval.always",
            };
            self.audit(action, asks.message()).await;
        }
        let is_far = open.asked.as_ref().is_some_and(|asked| asked.question.far.is_some());
        if answer == Some(Answer::Approve(Approval::No)) && !is_far {
            self.writer.commit(vec![Record::Result(denial(&open.call.id, REFUSED))]).await?;
            return Ok(());
        }
        let plan = match self.plan(&open).await? {
            Ok(plan) => plan,
            Err(cause) => return self.refuse(&open.call, cause).await,
        };
        if let Some(asks) = self.needs_asking(&open, &plan) {
            let is_unchanged = match &open.asked {
                Some(asked) => {
                    self.thread().texts().json::<Asks>(&asked.question.asks).await? == asks
                }
                None => false,
            };
            if answer.is_none() || !is_unchanged {
                return self.ask(&open, &asks, is_unchanged).await;
            }
        }
        let outcome = match (plan, answer) {
            (Plan::Delegate(delegation), answer) => {
                return Box::pin(self.delegate(&open, delegation, answer)).await;
            }
            (Plan::Run(prepared), answer) => self.run_tool(&open.call, prepared, answer).await?,
            (Plan::Ask(prompted), answer) => match answer_result(
                &prompted,
                &answer.expect("a question has been answered by now"),
            ) {
                Ok(output) => Outcome { output, is_error: false, files: Vec::new() },
                Err(cause) => failed(cause),
            },
        };
        Ok(self.finish(&open.call, outcome).await?)
    }

    /// In a thread that is routed to a sub-agent no model reads the result, so the turn fails.
    async fn refuse(&mut self, call: &Call, cause: String) -> Result<(), Halt> {
        self.finish(call, failed(cause.clone())).await?;
        match self.writer.state.is_routed() {
            true => Err(Halt::because(Reason::Error, cause)),
            false => Ok(()),
        }
    }

    pub(super) async fn audit(&mut self, action: &str, command: &str) {
        self.agent.access.audit(&self.caller.name, action, command).await;
    }

    /// The inner error is the model's to read.
    async fn plan(&mut self, OpenCall { call, .. }: &OpenCall) -> io::Result<Result<Plan, String>> {
        if let Some(fault) = &call.fault {
            return Ok(Err(fault.clone()));
        }
        let toolbox = self.setup.toolbox.clone();
        if !toolbox.definitions().iter().any(|tool| tool.name == call.name) {
            let warning = Warning {
                kind: "unknown_tool".into(),
                name: call.name.clone(),
                error: String::new(),
            };
            self.writer.write(Record::Warning(warning)).await?;
        }
        let arguments = self.thread().texts().whole(&call.arguments).await?;
        if arguments.len() as u64 != call.arguments.bytes() {
            return Ok(Err("not run: its arguments were damaged in the journal".into()));
        }
        // Asked anew, since a person may lose their rights during a long turn.
        let role = self.agent.access.role_now(&self.caller).await?;
        Ok(toolbox.plan(&call.name, &arguments).and_then(|plan| match (role, &plan) {
            (None, _) => Err("not run: the user's account no longer exists".into()),
            (Some(Role::Viewer), Plan::Run(prepared))
                if !prepared.read_only || prepared.gate.is_some() =>
            {
                Err("not run: a viewer may only use read-only tools that need no approval".into())
            }
            // The far box knows only this box's token, which may have more rights.
            (Some(Role::Viewer), Plan::Delegate(_)) => {
                Err("not run: a viewer may not hand work to another agent".into())
            }
            _ => Ok(plan),
        }))
    }

    fn needs_asking(&self, open: &OpenCall, plan: &Plan) -> Option<Asks> {
        let prepared = match plan {
            Plan::Ask(prompted) => return Some(Asks::Human(prompted.clone())),
            Plan::Run(prepared) => prepared,
            Plan::Delegate(_) => return None,
        };
        let is_gated = prepared.gate.is_some()
            && !self.writer.state.carried.allowed.contains(&prepared.definition_hash);
        // Once a person has been asked, only their answer runs it, whatever has changed since.
        (is_gated || open.asked.is_some()).then(|| Asks::Approval {
            path: prepared.path.clone(),
            tag: prepared.gate.clone().unwrap_or_default(),
            command: prepared.command.clone(),
            argv: prepared.argv.clone(),
            definition: prepared.definition_hash.clone(),
        })
    }

    async fn ask(&mut self, open: &OpenCall, asks: &Asks, is_unchanged: bool) -> Result<(), Halt> {
        if self.moving_on {
            return Ok(self.writer.cancel_calls("the user moved on").await?);
        }
        let attempt = open
            .asked
            .as_ref()
            .map_or(1, |asked| asked.question.attempt + u32::from(asked.answered || !is_unchanged));
        let question = Question {
            call: open.call.id.clone(),
            attempt,
            kind: asks.kind(),
            asks: self.writer.json(asks).await?,
            far: None,
        };
        self.writer.write(Record::Question(question)).await?;
        Err(Reason::Asked.into())
    }

    async fn run_tool(
        &mut self,
        call: &Call,
        prepared: Prepared,
        answer: Option<Answer>,
    ) -> io::Result<Outcome> {
        self.agent.tally.count(|counts| counts.tool_runs += 1);
        // Before the start, so that nothing can run and be missing from the audit log.
        self.audit("tool.run", &prepared.command).await;
        let allow = (answer == Some(Answer::Approve(Approval::Always)))
            .then(|| Record::Allow { definition: prepared.definition_hash.clone() });
        self.writer
            .commit(
                allow
                    .into_iter()
                    .chain([Record::Start { call: call.id.clone(), at: now() }])
                    .collect(),
            )
            .await?;

        let (sender, printed) = mpsc::channel(LIVE_OUTPUT_PIECES_MAX);
        let (toolbox, origin) = (self.setup.toolbox.clone(), self.via.origin.clone());
        let (thread, memories) = (self.address(), self.memories());
        let role = self.agent.access.role_now(&self.caller).await?.unwrap_or(Role::Viewer);
        let scope = Scope { thread: &thread, memories: &memories, role, origin: &origin };
        let running = Box::pin(toolbox.run(prepared, &scope, sender, self.stop.clone()));
        let outcome = self.relay_output(printed, running).await?;
        // It may have read a secret that was stored after the run began.
        self.redactor = toolbox.redactor().await;
        Ok(outcome)
    }

    /// Waits for a call, streaming what it prints.
    pub(super) async fn relay_output<T>(
        &mut self,
        mut printed: mpsc::Receiver<String>,
        mut running: impl Future<Output = T> + Unpin,
    ) -> io::Result<T> {
        let mut written = Ok(());
        let outcome = loop {
            let step = tokio::select! {
                biased;
                nudge = self.nudged(), if written.is_ok() => self.heed(nudge).await,
                Some(text) = printed.recv() => match written {
                    Ok(()) => self.writer.stream(Channel::Output, &text).await,
                    Err(_) => Ok(()),
                },
                outcome = &mut running => break outcome,
            };
            // The tool is stopped and waited for, not dropped, so that its cleanup runs.
            if step.is_err() {
                self.stop.cancel();
                written = step;
            }
        };
        written?;
        // What it printed as it ended.
        while let Ok(text) = printed.try_recv() {
            self.writer.stream(Channel::Output, &text).await?;
        }
        Ok(outcome)
    }

    pub(super) async fn finish(
        &mut self,
        call: &Call,
        Outcome { output, is_error, files }: Outcome,
    ) -> io::Result<()> {
        let output = self.writer.text(&self.redactor.redact(&output)).await?;
        let result = CallResult { is_error, files, ..failure(&call.id, output) };
        self.writer.commit(vec![Record::Result(result)]).await.map(drop)
    }
}

fn failed(output: String) -> Outcome {
    Outcome { output, is_error: true, files: Vec::new() }
}
