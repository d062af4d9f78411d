//! One run: it does what the state asks for next, until the turn is answered, asks or halts.

mod briefing;
mod calls;
mod compact;
mod context;
mod delegate;
pub mod direct;
mod excerpt;
mod personal;
pub mod queue;
mod reply;
mod result;
mod transcript;

use std::io;

use super::halt::Halt;
use super::observers;
use super::state::Step;
use crate::record::{Ending, Reason, Stop};

use context::Settled;
pub use context::{RunContext, Services};
use reply::Replies;

/// The run that `run` has opened, and then those of the messages that waited for it.
pub async fn run_all(mut run: RunContext) {
    loop {
        observers::offer(&run.thread(), &run.writer);
        let ending = run_to_its_ending(&mut run).await;
        let log = log_of(&run, &ending);
        // If that fails, so does the ending below, and says why.
        if !Box::pin(queue::go_on_after(&mut run, &ending)).await.unwrap_or(false) {
            return log(&run.end(ending).await);
        }
        log(&ending);
    }
}

async fn run_to_its_ending(run: &mut RunContext) -> Ending {
    let mut halt = work(run).await.map_or_else(|halt| halt, Halt::from);
    if let Err(cause) = leave_nothing_open(run, &halt).await
        && halt.error.is_none()
    {
        halt = cause.into();
    }
    halt.error = halt.error.map(|error| run.redactor.redact(&error).into_owned());
    run.services.tally.count(|counts| {
        counts.turns += 1;
        counts.failed_turns += u64::from(halt.error.is_some());
    });
    halt.ending(&run.writer.state)
}

/// Ends as `Completed` or `Asked`, unless something cuts it short.
async fn work(run: &mut RunContext) -> Result<Reason, Halt> {
    if run.current().only_compacts {
        return compact::on_command(run).await;
    }
    if run.current().only_notes {
        return Ok(Reason::Completed);
    }
    let mut replies = Replies::default();
    loop {
        run.heed_signals().await?;
        if run.stop.is_cancelled() {
            return Err(Reason::Stopped.into());
        }
        direct::call_if_asked(run).await?;
        let mut budget = run.setup.config.llm.budget.clone();
        budget.max_tokens = budget.max_tokens.into_iter().chain(run.unattended_tokens).min();
        match run.writer.state.next(&budget) {
            Step::Call => match calls::settle(run).await? {
                Settled::Done => {}
                Settled::Asked => return Ok(Reason::Asked),
            },
            Step::Dequeue(queued) => queue::dequeue(run, queued, run.current().clone()).await?,
            Step::Model if run.services.shutdown.draining.is_cancelled() => {
                return Err(Reason::Drained.into());
            }
            Step::Model => replies.ask_model(run).await?,
            Step::Completed => return Ok(Reason::Completed),
            Step::Failed(stop) => return Err(Halt::of_stop(stop)),
            Step::OutOfTokens => {
                return Err(Halt::out_of_tokens(run.writer.state.carried.totals.tokens));
            }
            Step::OutOfIterations => return Err(Halt::out_of_iterations(budget.max_iterations)),
        }
    }
}

async fn leave_nothing_open(run: &mut RunContext, halt: &Halt) -> io::Result<()> {
    let (stop, why) = match halt.reason {
        _ if run.current().only_compacts => return Ok(()),
        Reason::Asked | Reason::Completed => return Ok(()),
        Reason::Stopped => (Stop::Stopped, "the turn was stopped"),
        Reason::Budget => (Stop::Cut, "the conversation's token budget is spent"),
        _ => (Stop::Cut, "the turn failed"),
    };
    run.writer.cut_reply(stop).await?;
    run.cancel_calls(why).await?;
    // A stop is for what waits too: nothing may start after a person has pressed it.
    match halt.reason {
        Reason::Stopped => Box::pin(queue::pass_over(run, &run.current().clone(), true)).await,
        _ => Ok(()),
    }
}

/// Logs a question at once, and returns what logs the ending once that is stored.
fn log_of(run: &RunContext, ending: &Ending) -> impl FnOnce(&Ending) + use<> {
    let (session, turn, caller) =
        (run.writer.key.session.clone(), run.current().id.clone(), run.caller.name.clone());
    let question = run.writer.state.question().filter(|_| ending.reason == Reason::Asked);
    let asked = question.is_some();
    if let Some((call, asked)) = question {
        let (kind, tool_use) = (asked.question.kind.name(), &call.id);
        tracing::info!(
            channel = "web",
            session,
            caller,
            turn,
            kind,
            tool_use,
            "Ending the turn on a question"
        );
    }
    move |ending| {
        let (reason, error) = (ending.reason.terminal(), &ending.error);
        tracing::info!(
            channel = "web",
            session,
            caller,
            turn,
            reason,
            error,
            asked,
            "A turn ended"
        );
    }
}
