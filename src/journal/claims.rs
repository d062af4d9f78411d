//! The threads that this process has claimed.

use std::collections::{HashMap, hash_map};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{mpsc, oneshot};

use super::{ClaimError, Signal, Signalled};
use crate::limits::SIGNALS_MAX;
use crate::mutex::lock;
use crate::record::{Row, ThreadKey};

#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<ThreadKey, Held>>>);

struct Held {
    /// Fresher than the table's. Absent while the claim is being taken.
    row: Option<Row>,
    signals: mpsc::Sender<Signalled>,
}

/// Keeps this process's other claimants out until it is dropped.
pub struct ClaimGuard {
    pub key: ThreadKey,
    claims: Claims,
}

impl Claims {
    fn all(&self) -> MutexGuard<'_, HashMap<ThreadKey, Held>> {
        lock(&self.0)
    }

    pub fn take(
        &self,
        key: &ThreadKey,
    ) -> Result<(ClaimGuard, mpsc::Receiver<Signalled>), ClaimError> {
        let (sender, signals) = mpsc::channel(SIGNALS_MAX);
        match self.all().entry(key.clone()) {
            hash_map::Entry::Occupied(_) => return Err(ClaimError::Held),
            hash_map::Entry::Vacant(free) => free.insert(Held { row: None, signals: sender }),
        };
        Ok((ClaimGuard { key: key.clone(), claims: self.clone() }, signals))
    }

    pub fn has(&self, key: &ThreadKey) -> bool {
        self.all().contains_key(key)
    }

    pub fn row(&self, key: &ThreadKey) -> Option<Row> {
        Some(Row { running: true, ..self.all().get(key)?.row.clone()? })
    }

    /// Whether a holder in this process acted on it.
    pub async fn signal(&self, key: &ThreadKey, signal: Signal) -> bool {
        let Some(holder) = self.all().get(key).map(|held| held.signals.clone()) else {
            return false;
        };
        let (done, was_done) = oneshot::channel();
        holder.send(Signalled { signal, done }).await.is_ok() && was_done.await.is_ok()
    }
}

impl ClaimGuard {
    pub fn publish(&self, row: &Row) {
        if let Some(held) = self.claims.all().get_mut(&self.key) {
            held.row = Some(row.clone());
        }
    }
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        self.claims.all().remove(&self.key);
    }
}
