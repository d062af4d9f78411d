//! The journal on this box's disk: a log file per thread, and a table of them in sled.

mod claim;
mod folders;
mod reading;
mod survey;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use super::claims::Claims;
use super::table::{Db, Table};
use super::{ClaimError, Claimed, Journal, Listing, Log, Signal, log};
use crate::record::{FORMAT, Head, Row, ThreadKey, fresh_id};
use crate::store::{disk, on_disk};
use folders::Folders;

pub use reading::{Logs, verify};

#[derive(Clone)]
pub struct LocalJournal(Arc<Shared>);

struct Shared {
    folders: Folders,
    table: Table,
    /// This process's name in the table's claims.
    holder: String,
    claims: Claims,
    _lock: File,
}

impl Shared {
    /// Blocks.
    fn change_table(&self, change: impl Fn(&Db) -> io::Result<()>) -> io::Result<()> {
        self.table.with(change).map(drop)
    }

    /// Blocks.
    fn entry(&self, key: &ThreadKey) -> io::Result<Option<log::Entry>> {
        self.table.with(|db| db.entry(key))?.map_or_else(|| survey::entry(&self.folders, key), Ok)
    }

    /// Blocks.
    fn list(&self, listing: &Listing) -> io::Result<Vec<Row>> {
        self.table
            .with(|db| db.list(listing))?
            .map_or_else(|| survey::list(&self.folders, listing), Ok)
    }
}

/// Makes a folder, and keeps every other bothy from locking it. Blocks.
fn lock(folder: &Path, state_dir: &Path) -> io::Result<File> {
    disk::make_folder(folder)?;
    let if_held = format!(
        "another bothy is already using the state directory {}; stop it, or give this one its own \
         --state-dir",
        state_dir.display()
    );
    disk::lock_now(folder, &if_held)
}

/// What a server holds for as long as it runs, on either back end. Blocks.
pub fn lock_state_dir(state_dir: &Path) -> io::Result<File> {
    lock(Folders::new(state_dir).root(), state_dir)
}

impl LocalJournal {
    /// Blocks.
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let folders = Folders::new(state_dir);
        disk::open_versioned(folders.root(), FORMAT)?;
        let _lock = lock(&folders.logs(), state_dir)?;
        let table = Table::open(folders.table(), Box::new(folders.clone()))?;
        let (holder, claims) = (fresh_id(), Claims::default());
        Ok(Self(Arc::new(Shared { folders, table, holder, claims, _lock })))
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
        if let Some(row) = self.0.claims.row(key) {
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
            if let Some(held) = self.0.claims.row(&key) {
                // `updated` stays as in the table, which sorts by it, or paging would skip or
                // repeat rows.
                *row = Row { updated: row.updated, ..held };
            }
        }
        Ok(rows)
    }

    /// From the logs, since a full disk may leave no table, and then this is needed most.
    async fn next_account(&self, after: String) -> io::Result<Option<String>> {
        self.on_disk(move |shared| shared.folders.next_account(&after)).await
    }

    fn log(&self, key: &ThreadKey) -> Box<dyn Log> {
        Box::new(log::LogReader::new(self.0.folders.log(key)))
    }

    async fn signal(&self, key: &ThreadKey, signal: Signal) -> io::Result<bool> {
        Ok(self.0.claims.signal(key, signal).await)
    }

    async fn abandoned(&self, after: Option<ThreadKey>) -> io::Result<Vec<ThreadKey>> {
        let found = self.on_disk(move |shared| {
            shared.table.with(|db| db.abandoned(&shared.holder, after.as_ref()))
        });
        Ok(found.await?.unwrap_or_default())
    }

    async fn ensure_room(&self) -> io::Result<()> {
        let logs = self.0.folders.logs();
        on_disk(move || disk::ensure_room(&logs, 0)).await
    }

    /// Spares the next start a look at the threads used last.
    async fn close(&self) -> io::Result<()> {
        self.on_disk(|shared| shared.change_table(Db::sync)).await
    }
}
