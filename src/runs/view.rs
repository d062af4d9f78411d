//! What a person may see of a run, and whether they may answer for it.

use serde_json::{Value, json};

use super::run::{Origin, Run};
use crate::access::{Caller, NO_APPROVALS, Role};
use crate::record::{RunState, rfc3339};

/// Why somebody's answer does not count.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NotTheirs {
    #[error("a viewer cannot approve or refuse a command")]
    Viewer,
    #[error("only the account that asked for this run can answer for it")]
    OtherAccount,
    #[error("the second approval must come from a person who is signed in, not from a token")]
    Token,
    #[error("{NO_APPROVALS}")]
    NoApprovals,
    #[error(
        "a token cannot answer for a call that it made over MCP; a person does, in the console"
    )]
    McpClient,
}

pub fn may_answer(run: &Run, caller: &Caller) -> Result<(), NotTheirs> {
    let is_second = run.approvals_needed > 1 && !run.actor.is(caller);
    match () {
        () if caller.role == Role::Viewer => Err(NotTheirs::Viewer),
        () if caller.no_approvals => Err(NotTheirs::NoApprovals),
        () if run.actor.is_mcp_client(caller) => Err(NotTheirs::McpClient),
        () if is_second && caller.token.is_some() => Err(NotTheirs::Token),
        () if is_second || run.is_answered_by(caller) => Ok(()),
        () => Err(NotTheirs::OtherAccount),
    }
}

/// Its command and its output.
pub fn may_see_details(run: &Run, caller: &Caller) -> bool {
    let is_asked = run.state == RunState::Waiting && may_answer(run, caller).is_ok();
    let has_approved = run.approvers.iter().any(|approver| approver.account == caller.account);
    run.actor.is(caller)
        || !run.is_private && (caller.role == Role::Owner || is_asked || has_approved)
}

pub fn is_listed_for(run: &Run, caller: &Caller) -> bool {
    let is_hidden = run.is_poll() || run.is_private && run.state != RunState::Waiting;
    let may_know = run.actor.is(caller) || caller.role > Role::Viewer && !run.is_private;
    may_know && (run.needs_clearing || !run.state.has_ended() && !is_hidden)
}

pub fn shown_to(run: &Run, caller: &Caller) -> Value {
    let is_waiting = run.state == RunState::Waiting;
    let has_approved = run.approvers.iter().any(|approver| approver.account == caller.account);
    // In a chat a yes that found no free turn has started nothing, and may be given again.
    let can_answer = may_answer(run, caller).is_ok() && (!has_approved || run.is_approved());
    let approvals: Vec<_> = run.approvers.iter().map(|approver| &approver.name).collect();
    let details = may_see_details(run, caller).then_some(run);
    let mut shown = json!({
        "id": run.id,
        "tool": run.tool,
        "by": run.actor.name,
        "mcp_client": run.actor.token.as_ref().filter(|_| matches!(run.actor.origin, Origin::Mcp)),
        "since": rfc3339(run.since),
        "state": run.state,
        "ended": run.ended.map(rfc3339),
        "holder": run.holder,
        "approvals": (run.approvals_needed > 0).then_some(approvals),
        "approvals_needed": Some(run.approvals_needed).filter(|needed| *needed > 0),
        "can_answer": is_waiting.then_some(can_answer),
        "cleaning": run.is_cleaning.then_some(true),
        "cleanup": run.cleanup,
        "needs_clearing": run.needs_clearing.then_some(true),
        "thread": run.actor.thread().filter(|_| run.actor.is(caller)).map(|it| &it.key.session),
        "command": details.map(|run| &run.command),
        "exit_code": details.and_then(|run| run.exit_code),
        "output": details.and_then(|run| run.output.as_ref()),
        "truncated": details.and_then(|run| run.truncated.then_some(true)),
        "error": details.and_then(|run| run.error.as_ref()),
        "cleanup_error": details.and_then(|run| run.cleanup_error.as_ref()),
    });
    shown.as_object_mut().expect("an object").retain(|_, value| !value.is_null());
    shown
}
