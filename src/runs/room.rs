//! Whether there is room for another run. Turns, watches and jobs have limits of their own.

use std::sync::Arc;

use super::check::Refusal;
use super::register::{Register, Tracked};
use super::run::{Origin, Run};
use crate::limits::runs::{
    REQUESTED_READS_MAX, REQUESTED_RUNS_MAX, UNCOLLECTED_RUNS_MAX, WAITING_BYTES_MAX,
    WAITING_RUNS_MAX,
};
use crate::record::RunState;

pub fn ensure_to_run(register: &Register, new: &Run) -> Result<(), Refusal> {
    let is_requested = |run: &Run| matches!(run.actor.origin, Origin::Request | Origin::Mcp);
    let is_busy =
        |run: &Run| is_requested(run) && matches!(run.state, RunState::Queued | RunState::Running);
    let is_full = || {
        register.matching(is_busy).len() >= REQUESTED_RUNS_MAX
            || new.is_read()
                && register.matching(|run| is_busy(run) && run.is_read()).len()
                    >= REQUESTED_READS_MAX
    };
    if is_requested(new) && is_full() { Err(Refusal::Busy) } else { Ok(()) }
}

pub fn ensure_to_keep_result(register: &Register, new: &Run) -> Result<(), Refusal> {
    let is_kept = |run: &Run| run.is_uncollected && run.state.has_ended();
    match new.is_uncollected && register.matching(is_kept).len() >= UNCOLLECTED_RUNS_MAX {
        true => Err(Refusal::TooManyUncollected),
        false => Ok(()),
    }
}

/// The oldest of the runs that wait where `new` would, if there is no room beside them.
pub fn crowding(register: &Register, new: &Run) -> Option<Arc<Tracked>> {
    let in_chat = |run: &Run| run.actor.thread().is_some();
    let waiting =
        register.matching(|run| run.state == RunState::Waiting && in_chat(run) == in_chat(new));
    let size = |run: &Run| run.command.len() + run.arguments.as_ref().map_or(0, String::len);
    let bytes = waiting.iter().map(|tracked| size(&tracked.run())).sum::<usize>() + size(new);
    let is_full = waiting.len() >= WAITING_RUNS_MAX || bytes > WAITING_BYTES_MAX;
    waiting.into_iter().next().filter(|_| is_full)
}
