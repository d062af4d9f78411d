//! The messages that wait in a thread: they join its turn, or get one after it.

use std::io;

use super::context::RunContext;
use crate::access::Role;
use crate::journal::Parts;
use crate::record::{Ending, Reason, Record, Run, Seq, WaitingMessage, WhenBusy};

async fn waiting_at(run: &RunContext, seq: Seq) -> io::Result<Option<Record>> {
    run.thread().cursor(seq, Parts::Skip).record_at(seq).await
}

/// Begins a turn with the prompt that waits in record `queued`.
pub async fn dequeue(run: &mut RunContext, queued: Seq, begun: Run) -> io::Result<()> {
    let prompt = match waiting_at(run, queued).await? {
        Some(Record::Queued(prompt)) => Some(prompt),
        Some(Record::Deferred(message)) => Some(message.prompt),
        _ => None,
    };
    let mut turn = run.writer.state.next_turn(Run { idempotency_key: None, ..begun }, prompt);
    turn.queued_at = Some(queued);
    run.writer.write(Record::Turn(turn)).await.map(drop)
}

/// Makes what waits a part of the conversation, with no turn for any of it. Notes never get
/// one, so they do not stay behind with the other deferred messages.
pub async fn pass_over(run: &mut RunContext, begun: &Run, deferred_too: bool) -> io::Result<()> {
    let mut passed = run.writer.state.carried.queue.clone();
    for &seq in &run.writer.state.carried.deferred {
        let is_note = |it| matches!(it, Record::Deferred(it) if it.when_busy == WhenBusy::Note);
        if deferred_too || waiting_at(run, seq).await?.is_some_and(is_note) {
            passed.push(seq);
        }
    }
    for seq in passed {
        dequeue(run, seq, begun.clone()).await?;
    }
    Ok(())
}

/// If a message waits for this run to end, ends it and begins that message's, under the same
/// claim and in the same slot.
pub async fn go_on_after(run: &mut RunContext, ending: &Ending) -> io::Result<bool> {
    let halts = matches!(ending.reason, Reason::Asked | Reason::Stopped)
        || run.services.shutdown.draining.is_cancelled();
    let next = run.writer.state.carried.deferred.first().copied().filter(|_| !halts);
    let Some(seq) = next else { return Ok(false) };
    let message = match waiting_at(run, seq).await? {
        Some(Record::Deferred(message)) => Some(*message),
        _ => None,
    };
    let only_notes = message.as_ref().is_none_or(|message| message.when_busy == WhenBusy::Note);
    run.moving_on = false;
    run.setup = run.services.configuration.fresh().await;
    let prompt = message.map(
        |WaitingMessage { prompt, read_only, is_owners, token, no_approvals, via, .. }| {
            run.caller.role = match (read_only, is_owners) {
                (true, _) => Role::Viewer,
                (_, false) => Role::Member,
                (_, true) => Role::Owner,
            };
            (run.caller.token, run.caller.no_approvals) = (token, no_approvals);
            run.via = via;
            prompt
        },
    );
    let model = run.setup.model.as_ref().map(|model| model.name().to_owned());
    let mut turn = run.writer.state.next_turn(Run { only_notes, ..Run::new(model) }, prompt);
    turn.queued_at = Some(seq);
    run.writer.commit(vec![Record::End(ending.clone()), Record::Turn(turn)]).await?;
    Ok(true)
}
