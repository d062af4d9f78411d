//! Running the cleanups that are owed, until they succeed.

use std::sync::Arc;

use tokio::time::sleep;

use super::locks::Locks;
use super::register::{Register, Tracked};
use super::run::Run;
use crate::access::Secrets;
use crate::instruments::Instruments;
use crate::limits::runs::{CLEANUP_RETRY_FIRST, CLEANUP_RETRY_MAX};
use crate::record::RunState;
use crate::tools::Cleanup;

/// The error completes a sentence about the run.
pub async fn carry_out(
    cleanup: &Cleanup,
    secrets: &Secrets,
    instruments: &Instruments,
) -> Result<(), String> {
    match cleanup {
        Cleanup::Program(program) => program.run(secrets).await,
        Cleanup::Write(write) => instruments.make_safe(write, secrets).await,
    }
}

pub struct Cleaner {
    pub register: Arc<Register>,
    pub locks: Arc<Locks>,
    pub secrets: Secrets,
    pub instruments: Arc<Instruments>,
}

impl Cleaner {
    /// One try, if a cleanup is owed. The caller holds the run's locks.
    pub async fn clean(&self, tracked: &Tracked) {
        let Some(cleanup) = tracked.run().owed.clone() else { return };
        self.register.change(tracked, |run| run.is_cleaning = true);
        let outcome = Box::pin(carry_out(&cleanup, &self.secrets, &self.instruments)).await;
        self.register.change(tracked, |run| match run.owed {
            Some(_) => run.note_cleanup(outcome),
            // A person cleared it meanwhile.
            None => run.is_cleaning = false,
        });
    }

    /// Until it succeeds, a person clears it, or the box shuts down. The next start goes on.
    pub fn keep_trying(self: &Arc<Self>, tracked: Arc<Tracked>) {
        if tracked.run().owed.is_some() {
            self.register.shutdown.tasks.spawn(self.clone().retry(tracked));
        }
    }

    async fn retry(self: Arc<Self>, tracked: Arc<Tracked>) {
        let (register, mut wait) = (&self.register, CLEANUP_RETRY_FIRST);
        let draining = &register.shutdown.draining;
        let tool = tracked.run().tool.clone();
        while draining.run_until_cancelled(sleep(wait)).await.is_some() {
            wait = CLEANUP_RETRY_MAX.min(wait * 2);
            let ticket = {
                let run = tracked.run();
                self.locks.join(
                    &run.locks,
                    run.shared_lock.clone(),
                    &run.id,
                    &format!("the cleanup of {tool}"),
                    &run.actor.name,
                )
            };
            let has_locks = draining.run_until_cancelled(ticket.wait(drop)).await.is_some();
            if !has_locks || tracked.run().owed.is_none() {
                return;
            }
            // It would undo what somebody has since started on purpose. A write checks that itself.
            let is_program = matches!(tracked.run().owed, Some(Cleanup::Program(_)));
            let is_in_use = |run: &Run| run.tool == tool && run.state == RunState::Running;
            if is_program && !register.matching(is_in_use).is_empty() {
                continue;
            }
            self.clean(&tracked).await;
            drop(ticket);
            if tracked.run().owed.is_none() {
                drop(register.log(&tracked.run(), None, "tool.cleanup"));
                return drop(register.store(&tracked));
            }
        }
    }
}
