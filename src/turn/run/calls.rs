//! One call: checked, put to a person if the executor wants that, and run at most once.

use std::io;

use tokio::sync::{mpsc, oneshot};

use super::context::{RunContext, Settled};
use super::delegate::delegate;
use super::result::{REFUSED, Returned};
use crate::limits::runs::REPEATS_MAX;
use crate::limits::tools::SHOWN_ARGUMENTS_BYTES_MAX;
use crate::limits::{KIB, LIVE_OUTPUT_PIECES_MAX};
use crate::record::{Answer, Approval, Asks, Call, Question, Reason, Record, Warning, now};
use crate::runs::{Actor, ChatQuestion, Checked, Executor, Grants, Origin, Refusal};
use crate::runs::{Surroundings, Withdrawal};
use crate::tools::{Gate, Plan, PlanError, answer_result};
use crate::turn::halt::{Halt, denial};
use crate::turn::state::OpenCall;

/// Gives the first open call its result, or puts its question.
pub async fn settle(run: &mut RunContext) -> Result<Settled, Halt> {
    let open = run.writer.state.calls.front().cloned().expect("the state asked for a call");
    let answer = run.answer.take();
    let is_far = open.asked.as_ref().is_some_and(|asked| asked.question.far.is_some());
    if answer == Some(Answer::Approve(Approval::No)) && !is_far {
        let caller = run.caller.clone();
        run.withdraw_question(Withdrawal::Refused(&caller)).await;
        run.writer.commit(vec![Record::Result(denial(&open.call.id, REFUSED))]).await?;
        return Ok(Settled::Done);
    }
    match check(run, &open.call).await? {
        Ok(Plan::Run(checked)) => Box::pin(gate_and_run(run, &open, checked, answer)).await,
        Ok(Plan::Delegate(delegation)) => Box::pin(delegate(run, &open, delegation, answer)).await,
        Ok(Plan::Ask(prompted)) => {
            let asks = Asks::Human(prompted.clone());
            let is_unchanged = was_asked(run, &open, &asks).await?;
            let Some(answer) = answer.filter(|_| is_unchanged) else {
                return ask(run, &open, &asks, is_unchanged).await;
            };
            run.finish(&open.call, answer_result(&prompted, &answer).into()).await?;
            Ok(Settled::Done)
        }
        Err(cause) => refuse(run, &open.call, cause).await,
    }
}

/// In a thread that is routed to a sub-agent no model reads the result, so the turn fails.
async fn refuse(run: &mut RunContext, call: &Call, cause: String) -> Result<Settled, Halt> {
    run.withdraw_question(Withdrawal::Dropped(&cause)).await;
    run.finish(call, Err(cause.clone()).into()).await?;
    match run.writer.state.is_routed() {
        true => Err(Halt::because(Reason::Error, cause)),
        false => Ok(Settled::Done),
    }
}

/// The inner error is the model's to read.
async fn check(run: &mut RunContext, call: &Call) -> io::Result<Result<Plan<Checked>, String>> {
    if let Some(fault) = &call.fault {
        return Ok(Err(fault.clone()));
    }
    let arguments = run.thread().texts().whole(&call.arguments).await?;
    if arguments.len() as u64 != call.arguments.bytes() {
        return Ok(Err("not run: its arguments were damaged in the journal".into()));
    }
    let actor = Actor::user(&run.caller, Origin::Turn(run.writer.address()));
    let refusal = match run.services.runs.check(actor, &call.name, arguments).await {
        Ok(plan) => return Ok(Ok(plan)),
        Err(Refusal::Storage(cause)) => return Err(cause),
        Err(refusal) => refusal,
    };
    if matches!(refusal, Refusal::Invalid(PlanError::UnknownTool(_))) {
        let warning =
            Warning { kind: "unknown_tool".into(), name: call.name.clone(), error: String::new() };
        run.writer.write(Record::Warning(warning)).await?;
    }
    Ok(Err(refusal.to_string()))
}

async fn gate_and_run(
    run: &mut RunContext,
    open: &OpenCall,
    checked: Checked,
    answer: Option<Answer>,
) -> Result<Settled, Halt> {
    let (state, prepared) = (&run.writer.state, &checked.prepared);
    let grants = Grants {
        // A person's Always is for what they ask, and not for another agent that writes there.
        always: !run.caller.no_approvals
            && state.carried.allowed.contains(&prepared.definition_hash),
        repeats: checked.repeat_digest().map_or(0, |digest| state.times_started(digest)),
        beforehand: false,
    };
    let call = format!("{}.{}", run.writer.row().created, open.call.id);
    let id = Executor::id_in_chat(&checked, &call);
    let is_always =
        answer == Some(Answer::Approve(Approval::Always)) && prepared.terms.gate == Gate::OnePerson;
    // Once a person has been asked, only their answer runs it, whatever has changed since.
    let is_asked = checked.approvals_needed(grants) > 0 || open.asked.is_some();
    if is_asked && checked.arguments_bytes() > SHOWN_ARGUMENTS_BYTES_MAX {
        let limit = SHOWN_ARGUMENTS_BYTES_MAX / KIB;
        let cause =
            format!("not run: a call that needs approval may have {limit} KiB of arguments");
        return refuse(run, &open.call, cause).await;
    } else if is_asked {
        let asks = Asks::Approval {
            path: prepared.path.clone(),
            tag: prepared.gate.clone().unwrap_or_default(),
            command: prepared.action.command(),
            argv: prepared.action.argv(),
            definition: prepared.definition_hash.clone(),
        };
        let is_unchanged = was_asked(run, open, &asks).await?;
        let action = if is_always { "approval.always" } else { "approval.once" };
        let yes = answer.filter(|_| is_unchanged).map(|_| action);
        let attempt = next_attempt(open, is_unchanged);
        let question = ChatQuestion { call: open.call.id.clone(), attempt };
        if !run.services.runs.hold_for_chat(&checked, id.clone(), question, yes).await?
            || yes.is_none()
        {
            if let Some(warning) = why_ask(open, grants, yes.is_some()) {
                run.writer.write(Record::Warning(warning)).await?;
            }
            return ask(run, open, &asks, is_unchanged).await;
        }
    }
    let definition = prepared.definition_hash.clone();
    let start =
        Record::Start { call: open.call.id.clone(), at: now(), digest: checked.repeat_digest() };
    let allow = is_always.then_some(Record::Allow { definition });
    run.writer.commit(allow.into_iter().chain([start]).collect()).await?;
    // A read may well run again, and is spared the search for an earlier run.
    let id = (is_asked || !prepared.terms.read_only).then_some(id);
    let returned = run_tool(run, checked, id, grants).await?;
    run.finish(&open.call, returned).await?;
    Ok(Settled::Done)
}

/// For a question that its reader would not expect.
fn why_ask(open: &OpenCall, grants: Grants, has_said_yes: bool) -> Option<Warning> {
    let (kind, error) = if has_said_yes {
        ("second_approval", "a second member must approve this too; it runs when they have")
    } else if grants.repeats >= REPEATS_MAX && open.asked.is_none() {
        ("repeated_call", "the model has already made this same call twice for this prompt")
    } else {
        return None;
    };
    Some(Warning { name: open.call.name.clone(), ..Warning::new(kind, error) })
}

async fn was_asked(run: &mut RunContext, open: &OpenCall, asks: &Asks) -> io::Result<bool> {
    let Some(asked) = &open.asked else { return Ok(false) };
    Ok(run.thread().texts().json::<Asks>(&asked.question.asks).await? == *asks)
}

fn next_attempt(open: &OpenCall, is_unchanged: bool) -> u32 {
    let asked = open.asked.as_ref();
    asked.map_or(1, |asked| asked.question.attempt + u32::from(asked.answered || !is_unchanged))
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
    let question = Question {
        call: open.call.id.clone(),
        attempt: next_attempt(open, is_unchanged),
        kind: asks.kind(),
        asks: run.writer.json(asks).await?,
        far: None,
    };
    run.writer.write(Record::Question(question)).await?;
    Ok(Settled::Asked)
}

async fn run_tool(
    run: &mut RunContext,
    checked: Checked,
    id: Option<String>,
    grants: Grants,
) -> io::Result<Returned> {
    let (sender, printed) = mpsc::channel(LIVE_OUTPUT_PIECES_MAX);
    let (whole_sender, mut whole) = oneshot::channel();
    let surroundings = Surroundings {
        live: Some(sender),
        whole: Some(whole_sender),
        stop: Some(run.stop.clone()),
        memories: Some(run.memories()),
        origin: run.via.origin.clone(),
    };
    let (runs, store) = (run.services.runs.clone(), run.services.store.clone());
    let thread = run.writer.key.clone();
    let running = Box::pin(async {
        let tracked = runs.submit(checked, id, grants, surroundings).await?;
        tracked.settled.cancelled().await;
        // Only now, so that no cleanup and no lock waits for the disk.
        let saved = match whole.try_recv() {
            Ok(whole) => Some(whole.save(&*store, &thread).await),
            Err(_) => None,
        };
        Ok::<_, Refusal>(Returned::of(&tracked.run(), saved))
    });
    let returned = run.relay_output(printed, running).await?;
    // It may have read a secret that was stored after the run began.
    run.redactor = run.setup.toolbox.redactor().await;
    Ok(returned.unwrap_or_else(|refusal| Err(refusal.to_string()).into()))
}
