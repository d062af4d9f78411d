//! The tool that an alarm runs when it is raised.

use std::sync::Arc;

use super::Shared;
use crate::config::lab::Watch;
use crate::lab::alarms::Cause;
use crate::lab::definitions::Defined;
use crate::lab::worker::Outcome;
use crate::limits::lab::REPEAT_DEFAULT;

/// Runs a rule's action, if it has one and its cap allows. `key` is that of the rule's alarm.
pub(super) fn start(shared: &Arc<Shared>, defined: &Defined<Watch>, rule: usize, key: String) {
    let watch = &defined.definition;
    let Some(action) = &watch.rules[rule].action else { return };
    let (call, cap) = (action.call.clone(), action.max_per_hour);
    let (what, notify) =
        (format!("{}, the action of {},", call.tool, watch.label), watch.notify.clone());
    let trouble =
        move |key: String, text| Cause::of_box(key, text).repeated(REPEAT_DEFAULT).told_to(notify);
    if !shared.alarms.change(|board, now| board.admit_action(&key, cap, now)) {
        let text = format!("{what} was not run: it has reached its cap of {cap} runs an hour.");
        return shared.alarms.note(trouble(format!("capped/{key}"), text));
    }
    let if_cut_short =
        format!("The box stopped as {what} was due or running. It was not run again.");
    shared.alarms.change(|board, _| board.begin(&key, if_cut_short));
    let (alarms, worker, defined) = (shared.alarms.clone(), shared.worker.clone(), defined.clone());
    shared.shutdown.tasks.spawn(async move {
        // So that a box that keeps crashing cannot pass the cap.
        alarms.settle().await;
        let by = format!("alarm of {}", defined.name());
        if let Outcome::Failed(error) = worker.run(by, defined.maker.as_deref(), &call).await {
            alarms.note(trouble(format!("failed/{key}"), format!("{what} failed: {error}")));
        }
        alarms.change(|board, _| board.finish(&key));
    });
}
