//! MCP has no idempotency keys, and its clients send a broken call again under a new id. So an
//! action that one asked for stays open, in the ledger too, until its result has reached the
//! client. Until then the same call from the same token means that run.

use std::sync::Arc;

use tokio::time::sleep;

use super::register::{Register, Tracked};
use super::run::Run;
use crate::limits::runs::UNCOLLECTED_LIFE;

/// The run that `new` repeats.
pub fn repeated_by(register: &Register, new: &Run) -> Option<Arc<Tracked>> {
    let is_same = |run: &Run| {
        // The fingerprint matches reordered arguments; the request hash matches a redefined tool.
        let is_same_call = run.fingerprint == new.fingerprint || run.request == new.request;
        let is_same_client =
            (&run.actor.account, &run.actor.token) == (&new.actor.account, &new.actor.token);
        run.is_uncollected && is_same_call && is_same_client
    };
    new.is_uncollected.then(|| register.matching(is_same).pop()).flatten()
}

pub fn collect(register: &Arc<Register>, tracked: &Arc<Tracked>) {
    if register.change(tracked, |run| std::mem::take(&mut run.is_uncollected)) {
        drop(register.store(tracked));
    }
    tracked.collected.cancel();
}

/// A client that has not come back after so long means a new call.
pub fn lapse_in_time(register: &Arc<Register>, tracked: &Arc<Tracked>) {
    if !tracked.run().is_uncollected {
        return;
    }
    let (register, tracked) = (register.clone(), tracked.clone());
    tokio::spawn(async move {
        tracked.settled.cancelled().await;
        if tracked.run().is_uncollected {
            tracked.collected.run_until_cancelled(sleep(UNCOLLECTED_LIFE)).await;
            collect(&register, &tracked);
        }
    });
}
