//! Jobs: each has a task that waits for its due times.
//!
//! A due time is claimed in the store before it runs, so it runs at most once, also among boxes
//! that share a store.

mod runner;
mod schedule;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::alarms::Alarms;
use super::definitions::{Catalog, LabError};
use super::worker::Worker;
use crate::changes::Changes;
use crate::mutex::lock;
use crate::record::Millis;
use crate::shutdown::Shutdown;
use crate::store::Store;
pub use runner::Runner;
pub use schedule::Progress;

pub struct Jobs {
    shared: Arc<Shared>,
    runners: Mutex<Vec<Arc<Runner>>>,
}

struct Shared {
    store: Arc<dyn Store>,
    alarms: Arc<Alarms>,
    worker: Arc<Worker>,
    shutdown: Shutdown,
    changes: Changes,
    /// When a backup was last restored. It does not know which due times ran after it was made.
    restored: Option<Millis>,
}

impl Jobs {
    pub fn new(
        store: Arc<dyn Store>,
        alarms: Arc<Alarms>,
        worker: Arc<Worker>,
        shutdown: Shutdown,
        changes: Changes,
        restored: Option<Millis>,
    ) -> Self {
        let shared = Shared { store, alarms, worker, shutdown, changes, restored };
        Self { shared: shared.into(), runners: Mutex::default() }
    }

    fn runners(&self) -> MutexGuard<'_, Vec<Arc<Runner>>> {
        lock(&self.runners)
    }

    pub fn all(&self) -> Vec<Arc<Runner>> {
        self.runners().clone()
    }

    pub fn find(&self, name: &str) -> Result<Arc<Runner>, LabError> {
        let found = self.runners().iter().find(|it| it.defined.name() == name).cloned();
        found.ok_or_else(|| LabError::Missing("job", name.to_owned()))
    }

    /// `cut_short` is the unattended work that was under way when the box last stopped.
    pub async fn apply(&self, catalog: &Catalog, cut_short: &[String]) {
        let (mut runners, mut new) = (Vec::new(), Vec::new());
        for defined in &catalog.jobs {
            runners.push(match self.find(defined.name()).ok() {
                Some(same)
                    if same.defined.is_same_as(defined)
                        && same.job().zone == defined.definition.zone =>
                {
                    same
                }
                earlier => {
                    let runner =
                        Runner::new(defined.clone(), earlier.as_deref(), self.shared.clone());
                    new.push(runner.clone());
                    runner
                }
            });
        }
        let mut gone = std::mem::replace(&mut *self.runners(), runners.clone());
        gone.retain(|it| !runners.iter().any(|kept| Arc::ptr_eq(kept, it)));
        gone.iter().for_each(|runner| runner.stop());
        for runner in gone.iter().filter(|it| self.find(it.defined.name()).is_err()) {
            runner.forget().await;
        }
        for runner in new {
            runner.start(cut_short).await;
        }
        self.shared.alarms.change(|board, now| {
            board.review(now, |cause| match cause.key.strip_prefix(runner::HELD) {
                Some(name) if self.find(name).is_err() => {
                    Err(format!("The job {name} was removed."))
                }
                _ => Ok(cause.telling.clone()),
            })
        });
        self.shared.changes.announce("jobs", None);
    }

    /// No job begins from the moment of the call. The future stores that, for after a restart.
    pub fn pause_all(&self) -> impl Future<Output = io::Result<()>> + use<> {
        let runners = self.all();
        runners.iter().for_each(|runner| runner.hold());
        async move {
            for runner in runners {
                runner.pause().await?;
            }
            Ok(())
        }
    }
}
