//! A run that a chat asks about can be answered or stopped from outside it. The chat must follow.

use std::sync::Arc;

use super::App;
use crate::record::{Answer, Approval, RunState};
use crate::runs::{ChatQuestion, Tracked, Withdrawal};
use crate::turn::{Envelope, Input, NewAnswer, Refusal, Request};

/// Has the run's turn go on if it is approved, and closes its question if it never will be.
pub async fn follow(app: &Arc<App>, tracked: &Tracked, envelope: Envelope) -> Result<(), Refusal> {
    let run = tracked.run().clone();
    let (Some(address), Some(caller), Some(ChatQuestion { call, attempt })) =
        (run.actor.thread().cloned(), run.actor.caller(), run.question.clone())
    else {
        return Ok(());
    };
    if run.state == RunState::Waiting && run.is_approved() {
        let (key, answer) = (address.key.clone(), Some(Answer::Approve(Approval::Once)));
        let input = Input::Answer(NewAnswer { call, attempt: Some(attempt), answer }, None);
        let admitted =
            app.agent.admit(Request { envelope, ..Request::new(caller, address, input) }).await;
        let is_closed = match &admitted {
            Ok(admitted) => admitted.repeat || admitted.feed.refusal_cause().is_some(),
            Err(refusal) => matches!(refusal, Refusal::NoThread | Refusal::Contrary),
        };
        if !is_closed {
            return admitted.map(drop);
        }
        // Another box that shares the thread took an answer first.
        app.runs.withdraw_in(&key, Withdrawal::Dropped("its question is no longer open"));
        return Err(Refusal::Contrary);
    }
    if matches!(run.state, RunState::Denied | RunState::Stopped) && !run.has_started {
        let (threads, why) = (app.threads.clone(), run.error.unwrap_or_default());
        // If a turn holds the thread, it learns of the run's end when it comes to start it.
        let closing = async move { threads.close_question(&address.key, &call, &why).await };
        let _ = app.shutdown.tasks.spawn(closing).await;
    }
    Ok(())
}
