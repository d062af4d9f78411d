//! One call: checked, put to a person if it is gated, and run at most once.

use std::io;

use tokio::sync::mpsc;

use super::context::{RunContext, Settled};
use super::delegate::delegate;
use crate::access::Role;
use crate::limits::LIVE_OUTPUT_PIECES_MAX;
use crate::record::{Answer, Approval, Asks, Call, Question, Reason, Record, Warning, now};
use crate::tools::{Outcome, Plan, Prepared, Scope, answer_result};
use crate::turn::halt::{Halt, denial};
use crate::turn::state::OpenCall;

const REFUSED: &str = "the user refused this call; do not try it again unless they ask";

/// Gives the first open call its result, or puts its question.
pub async fn settle(run: &mut RunContext) -> Result<Settled, Halt> {
    let open = run.writer.state.calls.front().cloned().expect("the state asked for a call");
    let answer = run.answer.take();
    if let Some((Answer::Approve(approval), asked)) = answer.as_ref().zip(open.asked.as_ref()) {
        let asks: Asks = run.thread().texts().json(&asked.question.asks).await?;
        let action = match approval {
            Approval::No => "approval.no",
            Approval::Once => "approval.once",
            Approval::Always => "approval.always",
        };
        run.audit(action, asks.message()).await;
    }
    let is_far = open.asked.as_ref().is_some_and(|asked| asked.question.far.is_some());
    if answer == Some(Answer::Approve(Approval::No)) && !is_far {
        run.writer.commit(vec![Record::Result(denial(&open.call.id, REFUSED))]).await?;
        return Ok(Settled::Done);
    }
    let plan = match plan(run, &open).await? {
        Ok(plan) => plan,
        Err(cause) => return refuse(run, &open.call, cause).await,
    };
    if let Some(asks) = needs_asking(run, &open, &plan) {
        let is_unchanged = match &open.asked {
            Some(asked) => run.thread().texts().json::<Asks>(&asked.question.asks).await? == asks,
            None => false,
        };
        if answer.is_none() || !is_unchanged {
            return ask(run, &open, &asks, is_unchanged).await;
        }
    }
    let outcome = match (plan, answer) {
        (Plan::Delegate(delegation), answer) => {
            return Box::pin(delegate(run, &open, delegation, answer)).await;
        }
        (Plan::Run(prepared), answer) => run_tool(run, &open.call, prepared, answer).await?,
        (Plan::Ask(prompted), answer) => {
            match answer_result(&prompted, &answer.expect("a question has been answered by now")) {
                Ok(output) => Outcome { output, is_error: false, files: Vec::new() },
                Err(cause) => failed(cause),
            }
        }
    };
    run.finish(&open.call, outcome).await?;
    Ok(Settled::Done)
}

/// In a thread that is routed to a sub-agent no model reads the result, so the turn fails.
async fn refuse(run: &mut RunContext, call: &Call, cause: String) -> Result<Settled, Halt> {
    run.finish(call, failed(cause.clone())).await?;
    match run.writer.state.is_routed() {
        true => Err(Halt::because(Reason::Error, cause)),
        false => Ok(Settled::Done),
    }
}

/// The inner error is the model's to read.
async fn plan(
    run: &mut RunContext,
    OpenCall { call, .. }: &OpenCall,
) -> io::Result<Result<Plan, String>> {
    if let Some(fault) = &call.fault {
        return Ok(Err(fault.clone()));
    }
    let toolbox = run.setup.toolbox.clone();
    if !toolbox.definitions().iter().any(|tool| tool.name == call.name) {
        let warning =
            Warning { kind: "unknown_tool".into(), name: call.name.clone(), error: String::new() };
        run.writer.write(Record::Warning(warning)).await?;
    }
    let arguments = run.thread().texts().whole(&call.arguments).await?;
    if arguments.len() as u64 != call.arguments.bytes() {
        return Ok(Err("not run: its arguments were damaged in the journal".into()));
    }
    // Asked anew, since a person may lose their rights during a long turn.
    let role = run.services.access.role_now(&run.caller).await?;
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

fn needs_asking(run: &RunContext, open: &OpenCall, plan: &Plan) -> Option<Asks> {
    let prepared = match plan {
        Plan::Ask(prompted) => return Some(Asks::Human(prompted.clone())),
        Plan::Run(prepared) => prepared,
        Plan::Delegate(_) => return None,
    };
    let is_gated = prepared.gate.is_some()
        && !run.writer.state.carried.allowed.contains(&prepared.definition_hash);
    // Once a person has been asked, only their answer runs it, whatever has changed since.
    (is_gated || open.asked.is_some()).then(|| Asks::Approval {
        path: prepared.path.clone(),
        tag: prepared.gate.clone().unwrap_or_default(),
        command: prepared.command.clone(),
        argv: prepared.argv.clone(),
        definition: prepared.definition_hash.clone(),
    })
}

async fn ask(
    run: &mut RunContext,
    open: &OpenCall,
    asks: &Asks,
    is_unchanged: bool,
) -> Result<Settled, Halt> {
    if run.moving_on {
        return Ok(run.move_on().await?);
    }
    let attempt = open
        .asked
        .as_ref()
        .map_or(1, |asked| asked.question.attempt + u32::from(asked.answered || !is_unchanged));
    let question = Question {
        call: open.call.id.clone(),
        attempt,
        kind: asks.kind(),
        asks: run.writer.json(asks).await?,
        far: None,
    };
    run.writer.write(Record::Question(question)).await?;
    Ok(Settled::Asked)
}

async fn run_tool(
    run: &mut RunContext,
    call: &Call,
    prepared: Prepared,
    answer: Option<Answer>,
) -> io::Result<Outcome> {
    run.services.tally.count(|counts| counts.tool_runs += 1);
    // Before the start, so that nothing can run and be missing from the audit log.
    run.audit("tool.run", &prepared.command).await;
    let allow = (answer == Some(Answer::Approve(Approval::Always)))
        .then(|| Record::Allow { definition: prepared.definition_hash.clone() });
    run.writer
        .commit(
            allow.into_iter().chain([Record::Start { call: call.id.clone(), at: now() }]).collect(),
        )
        .await?;

    let (sender, printed) = mpsc::channel(LIVE_OUTPUT_PIECES_MAX);
    let (toolbox, origin) = (run.setup.toolbox.clone(), run.via.origin.clone());
    let (thread, memories) = (run.writer.address(), run.memories());
    let role = run.services.access.role_now(&run.caller).await?.unwrap_or(Role::Viewer);
    let scope = Scope { thread: &thread, memories: &memories, role, origin: &origin };
    let running = Box::pin(toolbox.run(prepared, &scope, sender, run.stop.clone()));
    let outcome = run.relay_output(printed, running).await?;
    // It may have read a secret that was stored after the run began.
    run.redactor = toolbox.redactor().await;
    Ok(outcome)
}

fn failed(output: String) -> Outcome {
    Outcome { output, is_error: true, files: Vec::new() }
}
