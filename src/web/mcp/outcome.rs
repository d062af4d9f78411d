//! How a run stands, in words for another agent's model.

use serde_json::{Value, json};

use super::listing::COLLECT;
use crate::access::Caller;
use crate::record::{CleanupState, RunState, rfc3339};
use crate::runs::{self, Run};

pub fn text_result(text: &str, is_error: bool) -> Value {
    json!({ "content": [{ "type": "text", "text": text }], "isError": is_error })
}

/// What a run that has not ended is doing. `console` is the box's address.
pub fn progress(run: &Run, console: &str) -> String {
    match (run.state, &run.holder) {
        (RunState::Waiting, _) if run.approvers.is_empty() => {
            format!("waiting for a person's approval at {console}/")
        }
        (RunState::Waiting, _) => format!("waiting for a second approval at {console}/"),
        (RunState::Queued, Some(holder)) => {
            format!("waiting for {}, run by {}", holder.tool, holder.by)
        }
        _ if run.is_cleaning => "cleaning up".into(),
        (state, _) => state.name().into(),
    }
}

/// Only a run that is done is no error: a client must not take one that waits for done.
pub fn of_run(run: &Run, caller: &Caller, console: &str, is_repeat: bool) -> Value {
    let repeat = is_repeat.then(|| {
        let made = rfc3339(run.since);
        let anew = if run.state.has_ended() { " Call again to run it anew." } else { "" };
        format!("This is the same call as at {made}, so it was not started a second time.{anew}")
    });
    let notes = Vec::from_iter(remarks(run, console).into_iter().chain(repeat));
    let output = run.output.as_deref().filter(|output| !output.is_empty());
    let mut texts = Vec::from_iter(output.into_iter().chain(notes.iter().map(String::as_str)));
    if texts.is_empty() {
        texts.push("Done, with no output.");
    }
    let content = texts.into_iter().map(|text| json!({ "type": "text", "text": text }));
    let mut result =
        json!({ "content": Vec::from_iter(content), "isError": run.state != RunState::Done });
    // Some clients show their model only this, so it has everything too.
    result["structuredContent"] = runs::shown_to(run, caller);
    if !notes.is_empty() {
        result["structuredContent"]["note"] = notes.join(" ").into();
    }
    result
}

fn remarks(run: &Run, console: &str) -> Vec<String> {
    let collect = format!("Call {COLLECT} with {} for its result.", json!({ "run": run.id }));
    let state = match (run.state, run.exit_code) {
        (RunState::Waiting | RunState::Queued, _) => {
            Some(format!("This call is not run yet: it is {}. {collect}", progress(run, console)))
        }
        (RunState::Running, _) => Some(format!("This call is still running. {collect}")),
        (RunState::Done, _) => None,
        (RunState::Failed, Some(code)) => Some(format!("It exited with {code}.")),
        (state, _) => {
            let effect = if run.has_started { "after it had started" } else { "and did not run" };
            let cause = run.error.as_deref().unwrap_or_default();
            Some(format!("It ended as {}, {effect}: {cause}.", state.name()))
        }
    };
    let cleanup = run.cleanup.map(|cleanup| match cleanup {
        CleanupState::Done => "Its cleanup ran.",
        CleanupState::Failed => "Its cleanup FAILED. Tell the user to check the equipment.",
    });
    let truncated = run.truncated.then_some("The middle of the output is left out.");
    state.into_iter().chain([cleanup, truncated].into_iter().flatten().map(Into::into)).collect()
}
