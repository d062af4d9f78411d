//! The journal on this box's disk: a log file per thread, and a table of them in sled.

mod claim;
mod folders;
mod line;
mod log;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod verify;

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use super::{ClaimError, Claimed, Journal, Listing, Log, Signal, Signalled};
use crate::record::{FORMAT, Head, Row, ThreadKey, fresh_id};
use crate::store::{disk, on_disk};
use folders::Folders;
use table::{Db, Table};

pub use verify::verify;

#[derive(Clone)]
pub struct LocalJournal(Arc<Shared>);

struct Shared {
    folders: Folders,
    table: Mutex<Table>,
    /// This process's name in the table's claims.
    holder: String,
    held: Mutex<HashMap<ThreadKey, Held>>,
    _lock: File,
}

struct Held {
    /// Fresher than the table's. Absent while the claim is being taken.
    row: Option<Row>,
    signals: mpsc::Sender<Signalled>,
}

impl Shared {
    fn held(&self) -> MutexGuard<'_, HashMap<ThreadKey, Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks. `None`: there is no table just now.
    fn table<T>(&self, work: impl Fn(&Db) -> io::Result<T>) -> io::Result<Option<T>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner).with(work)
    }

    /// Blocks.
    fn change_table(&self, change: impl Fn(&Db) -> io::Result<()>) -> io::Result<()> {
        self.table(change).map(drop)
    }

    /// Blocks.
    fn entry(&self, key: &ThreadKey) -> io::Result<Option<log::Entry>> {
        self.table(|db| db.entry(key))?.map_or_else(|| survey::entry(&self.folders, key), Ok)
    }

    /// Blocks.
    fn list(&self, listing: &Listing) -> io::Result<Vec<Row>> {
        self.table(|db| db.list(listing))?.map_or_else(|| survey::list(&self.folders, listing), Ok)
    }

    fn held_row(&self, key: &ThreadKey) -> Option<Row> {
        Some(Row { running: true, ..self.held().get(key)?.row.clone()? })
    }
}

impl LocalJournal {
    /// Blocks.
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let folders = Folders::new(state_dir);
        disk::make_folder(folders.root())?;
        let lock = File::open(folders.root())?;
        lock.try_lock().map_err(|refusal| match refusal {
            TryLockError::WouldBlock => io::Error::other(format!(
                "another bothy is already using the state directory {}; stop it, or give this one its own --state-dir",
                state_dir.display()
            )),
            TryLockError::Error(cause) => cause,
        })?;
        disk::open_versioned(folders.root(), FORMAT)?;
        disk::make_folder(&folders.logs())?;
        let table = Mutex::new(Table::open(folders.clone())?);
        Ok(Self(Arc::new(Shared {
            folders,
            table,
            holder: fresh_id(),
            held: Mutex::default(),
            _lock: lock,
        })))
    }

    /// Spares the next start a look at the threads used last.
    pub async fn close(&self) -> io::Result<()> {
        self.on_disk(|shared| shared.change_table(Db::sync)).await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Shared) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let shared = self.0.clone();
        on_disk(move || work(&shared)).await
    }
}

#[async_trait]
impl Journal for LocalJournal {
    async fn claim(&self, key: &ThreadKey, head: Option<Head>) -> Result<Claimed, ClaimError> {
        claim::take(self.0.clone(), key.clone(), head).await
    }

    async fn row(&self, key: &ThreadKey) -> io::Result<Option<Row>> {
        if let Some(row) = self.0.held_row(key) {
            return Ok(Some(row));
        }
        let key = key.clone();
        Ok(self.on_disk(move |shared| shared.entry(&key)).await?.map(|entry| entry.row))
    }

    async fn list(&self, listing: Listing) -> io::Result<Vec<Row>> {
        let account = listing.account.clone();
        let mut rows = self.on_disk(move |shared| shared.list(&listing)).await?;
        for row in &mut rows {
            let key = ThreadKey { account: account.clone(), session: row.session.clone() };
            if let Some(held) = self.0.held_row(&key) {
                // The place in the order stays the table's, or a cursor would skip or repeat rows.
                *row = Row { updated: row.updated, ..held };
            }
        }
        Ok(rows)
    }

    fn log(&self, key: &ThreadKey) -> Box<dyn Log> {
        Box::new(log::LogReader::new(self.0.folders.log(key)))
    }

    async fn signal(&self, key: &ThreadKey, signal: Signal) -> io::Result<bool> {
        let Some(holder) = self.0.held().get(key).map(|held| held.signals.clone()) else {
            return Ok(false);
        };
        let (done, was_done) = oneshot::channel();
        Ok(holder.send(Signalled { signal, done }).await.is_ok() && was_done.await.is_ok())
    }

    async fn abandoned(&self, after: Option<ThreadKey>) -> io::Result<Vec<ThreadKey>> {
        let found = self
            .on_disk(move |shared| shared.table(|db| db.abandoned(&shared.holder, after.as_ref())));
        Ok(found.await?.unwrap_or_default())
    }

    async fn ensure_room(&self) -> io::Result<()> {
        let logs = self.0.folders.logs();
        on_disk(move || disk::ensure_room(&logs, 0)).await
    }
}
