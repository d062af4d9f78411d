//! Watches: each has a task that polls it and keeps its time. Readings go to the series, and
//! what the [`monitor`] finds in them goes to the alarms.

mod action;
mod monitor;
pub mod number;
pub mod readings;
mod watcher;

use std::sync::{Arc, Mutex, MutexGuard};

use super::alarms::Alarms;
use super::definitions::{Catalog, LabError};
use super::worker::Worker;
use crate::changes::Changes;
use crate::limits::lab::POLL_STAGGER;
use crate::mutex::lock;
use crate::series::Series;
use crate::shutdown::Shutdown;
pub use watcher::{Pushed, State, Status, Watcher};

pub struct Watches {
    shared: Arc<Shared>,
    watchers: Mutex<Vec<Arc<Watcher>>>,
}

struct Shared {
    series: Series,
    alarms: Arc<Alarms>,
    worker: Arc<Worker>,
    shutdown: Shutdown,
    changes: Changes,
}

impl Watches {
    pub fn new(
        series: Series,
        alarms: Arc<Alarms>,
        worker: Arc<Worker>,
        shutdown: Shutdown,
        changes: Changes,
    ) -> Self {
        let shared = Shared { series, alarms, worker, shutdown, changes };
        Self { shared: shared.into(), watchers: Mutex::default() }
    }

    fn watchers(&self) -> MutexGuard<'_, Vec<Arc<Watcher>>> {
        lock(&self.watchers)
    }

    pub fn all(&self) -> Vec<Arc<Watcher>> {
        self.watchers().clone()
    }

    pub fn find(&self, name: &str) -> Result<Arc<Watcher>, LabError> {
        let found = self.watchers().iter().find(|it| it.defined.name() == name).cloned();
        found.ok_or_else(|| LabError::Missing("watch", name.to_owned()))
    }

    /// A watch whose definition is unchanged is not disturbed.
    pub async fn apply(&self, catalog: &Catalog) {
        let (mut watchers, mut new) = (Vec::new(), Vec::new());
        for defined in &catalog.watches {
            watchers.push(match self.find(defined.name()).ok() {
                Some(same) if same.defined.is_same_as(defined) => same,
                earlier => {
                    let watcher =
                        Watcher::new(defined.clone(), earlier.as_deref(), self.shared.clone())
                            .await;
                    new.push(watcher.clone());
                    watcher
                }
            });
        }
        let earlier = std::mem::replace(&mut *self.watchers(), watchers.clone());
        earlier
            .iter()
            .filter(|it| !watchers.iter().any(|kept| Arc::ptr_eq(kept, it)))
            .for_each(|it| it.stop());
        self.shared.alarms.change(|board, now| {
            board.review(now, |cause| {
                let Some(name) = &cause.watch else { return Ok(cause.telling.clone()) };
                let label = cause.label.as_ref().unwrap_or(name);
                let watcher = watchers.iter().find(|it| it.defined.name() == name);
                let watcher = watcher.ok_or_else(|| format!("{label} is no longer watched."))?;
                watcher
                    .telling(&cause.key)
                    .ok_or_else(|| format!("This alarm of {label} was changed or removed."))
            })
        });
        for (index, watcher) in (0..).zip(new) {
            tokio::spawn(watcher.run(index * POLL_STAGGER));
        }
        self.shared.changes.announce("watches", None);
    }
}
