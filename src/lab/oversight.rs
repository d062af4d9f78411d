//! Follows the box's runs: a failed cleanup is an alarm, an approval that nobody attends to is a
//! notification, and whatever touched the equipment goes into the history.

use std::sync::Arc;

use super::Lab;
use super::alarms::{Cause, Event, Message};
use super::clock::millis;
use super::history::{Entry, What};
use super::worker::JOB_THREAD;
use crate::limits::lab::{REPEAT_DEFAULT, UNANSWERED_AFTER, UNWATCHED_AFTER};
use crate::record::{Millis, RunState};
use crate::runs::{Run, Tracked};
use crate::tools::Source;

const CLEANUP: &str = "cleanup/";

struct Followed {
    tracked: Arc<Tracked>,
    /// When to say that it waits, on the steady clock.
    tells_at: Option<Millis>,
}

/// Runs for ever, and wakes only when a run changes.
pub async fn follow_runs(lab: Arc<Lab>) {
    let (runs, clock) = (&lab.worker.runs, lab.alarms.clock);
    let (mut changes, mut followed) = (runs.subscribe(), Vec::<Followed>::new());
    loop {
        raise_failed_cleanups(&lab);
        let now = clock.now();
        for tracked in
            runs.matching(|run| !run.is_read() && !run.is_private && !run.state.has_ended())
        {
            if !followed.iter().any(|it| Arc::ptr_eq(&it.tracked, &tracked)) {
                let tells_at =
                    patience(&lab, &tracked.run(), now.wall).map(|patience| now.steady + patience);
                followed.push(Followed { tracked, tells_at });
            }
        }
        followed.retain_mut(|Followed { tracked, tells_at }| {
            let run = tracked.run();
            if tells_at.take_if(|at| *at <= now.steady).is_some() && run.state == RunState::Waiting
            {
                let text = format!(
                    "{} waits for approval, for {}. Answer it in the console.",
                    run.tool, run.actor.name
                );
                lab.alarms.change(|board, now| {
                    board.send(Message::new(Event::Question, &text, run.since), &None, now)
                });
            }
            let is_of_equipment = || runs.toolbox().source_of(&run.tool) != Some(Source::Lab);
            if run.state.has_ended()
                && run.has_started
                && is_of_equipment()
                && !lab.catalog().watches.is_empty()
            {
                let text = format!("{}, by {}: {}", run.tool, run.actor.name, run.state.name());
                let entry = Entry { end: run.ended, ..Entry::new(What::Run, text, run.since) };
                lab.alarms.change(|board, _| board.record(entry));
            }
            !run.state.has_ended()
        });
        tokio::select! {
            _ = changes.changed() => {}
            () = clock.sleep_until(followed.iter().filter_map(|it| it.tells_at).min()) => {}
        }
    }
}

/// How long a run may wait for approval before the channels are told, if they are to be.
fn patience(lab: &Lab, run: &Run, now: Millis) -> Option<Millis> {
    let thread = run.actor.thread();
    // A job tells of its own thread's question; and one from before this start has been told of.
    let is_told = thread.is_some_and(|it| it.thread.starts_with(JOB_THREAD))
        || run.since + millis(UNANSWERED_AFTER) < now;
    if run.state != RunState::Waiting || is_told || lab.catalog().channels.is_empty() {
        return None;
    }
    let may_be_seen = thread.is_some() || lab.services.changes.is_followed();
    Some(millis(if may_be_seen { UNANSWERED_AFTER } else { UNWATCHED_AFTER }))
}

fn raise_failed_cleanups(lab: &Lab) {
    let cause = |tracked: Arc<Tracked>| {
        let run = tracked.run();
        let text = format!(
            "The cleanup of {} failed, so the equipment may not be safe. Check it by hand.",
            run.tool
        );
        Cause::of_box(format!("{CLEANUP}{}", run.id), text).repeated(REPEAT_DEFAULT)
    };
    let failed =
        Vec::from_iter(lab.worker.runs.matching(|run| run.needs_clearing).into_iter().map(cause));
    lab.alarms.change(|board, now| {
        board.review(now, |cause| {
            match cause.key.starts_with(CLEANUP) && failed.iter().all(|it| it.key != cause.key) {
                true => Err("Someone has seen to the failed cleanup.".into()),
                false => Ok(cause.telling.clone()),
            }
        });
        failed.into_iter().for_each(|cause| _ = board.raise(cause, now));
    });
}
