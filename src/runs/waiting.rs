//! What becomes of a run while it waits for approval: it is approved, withdrawn, or expires.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::execution::NOT_STARTED;
use super::register::{Register, Tracked};
use super::run::Run;
use crate::access::Caller;
use crate::limits::runs::APPROVAL_LIFE;
use crate::record::{RunState, now};

/// Why a run stops waiting without having run.
#[derive(Clone, Copy)]
pub enum Withdrawal<'a> {
    Refused(&'a Caller),
    Stopped(&'a Caller),
    /// Its question was closed with no answer, for this reason.
    Dropped(&'a str),
    Expired,
}

pub async fn approve(register: &Arc<Register>, tracked: &Tracked, caller: &Caller, action: &str) {
    let approve = |run: &mut Run| run.state == RunState::Waiting && run.approve(caller, now());
    if register.change(tracked, approve) {
        let logging = register.log(&tracked.run(), Some(caller), action);
        logging.await;
    }
}

/// Says whether it was waiting.
pub fn withdraw(register: &Arc<Register>, tracked: &Arc<Tracked>, why: Withdrawal<'_>) -> bool {
    let (state, by, action, error) = match why {
        Withdrawal::Refused(by) => {
            (RunState::Denied, Some(by), "approval.no", format!("{} refused it", by.name))
        }
        Withdrawal::Stopped(by) => (RunState::Stopped, Some(by), "tool.stop", NOT_STARTED.into()),
        Withdrawal::Dropped(why) => (RunState::Expired, None, "approval.dropped", why.into()),
        Withdrawal::Expired => {
            (RunState::Expired, None, "approval.expired", "it was not approved in time".into())
        }
    };
    if tracked.run().state != RunState::Waiting {
        return false;
    }
    register.change(tracked, |run| run.end(state, Some(error)));
    register.settle(tracked, by, action);
    true
}

pub fn expire_in_time(register: &Arc<Register>, tracked: &Arc<Tracked>) {
    let Some(left) = time_left(&tracked.run()) else { return };
    let (register, tracked) = (register.clone(), tracked.clone());
    tokio::spawn(async move {
        if tracked.ended.run_until_cancelled(sleep(left)).await.is_some() {
            withdraw(&register, &tracked, Withdrawal::Expired);
        }
    });
}

/// Until it expires. `None` unless it waits outside a chat.
pub fn time_left(run: &Run) -> Option<Duration> {
    let waited = Duration::from_millis(now().saturating_sub(run.since));
    (run.state == RunState::Waiting && run.actor.thread().is_none())
        .then(|| APPROVAL_LIFE.saturating_sub(waited))
}
