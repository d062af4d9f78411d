//! The journal on NATS JetStream, for several boxes. `docs/development/storage.md` describes the layout.
//!
//! A thread is a log ([`place`]) and a value ([`status`]). The value's [`lease`] decides who
//! should write; the log's expected sequence decides who can. The [`mirror`]s and the [`index`]
//! are this box's caches.

mod claim;
mod index;
mod lease;
mod mirror;
mod place;
mod signals;
mod status;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use super::claims::Claims;
use super::verify::{Verified, verify_log};
use super::{ClaimError, Claimed, Journal, Listing, Log, Signal};
use crate::limits::nats::TABLE_BATCH_MAX;
use crate::record::{Head, Row, ThreadKey, fresh_id};
use crate::store::jetstream::Streams;
use crate::store::{disk, on_disk};
use index::{Index, next_thread};
use mirror::{MirrorReader, Mirrors};

/// The folder of a server's caches, in its state directory. It exists only if the server last ran
/// on JetStream.
pub const CACHES: &str = "journal/cache";

pub struct JetStreamJournal(Arc<Shared>);

struct Shared {
    streams: Arc<Streams>,
    /// Starts the id of each of this process's claims.
    process: String,
    claims: Claims,
    mirrors: Mirrors,
    index: Index,
}

impl JetStreamJournal {
    /// The caches go in `folder`, which no other process may be using.
    pub async fn open(streams: Arc<Streams>, folder: &Path) -> io::Result<Self> {
        let (logs, source) = (folder.join("logs"), streams.clone());
        let mirrors = on_disk(|| Mirrors::open(logs, source)).await?;
        let (index, claims) = (Index::open(folder.into(), &streams).await?, Claims::default());
        Ok(Self(Arc::new(Shared { streams, process: fresh_id(), claims, mirrors, index })))
    }

    /// Every thread that there is, or has been. For commands: it holds all their names.
    pub async fn threads(&self) -> io::Result<Vec<ThreadKey>> {
        let (mut keys, mut seen, mut at) = (Vec::new(), HashSet::new(), 0);
        while let Some((key, _)) = next_thread(&self.0.streams, &mut at).await? {
            keys.extend(seen.insert(key.clone()).then_some(key));
        }
        Ok(keys)
    }

    /// Gives each damaged thread, and what is wrong with it, to `report`.
    pub async fn verify(&self, mut report: impl FnMut(&str, &str)) -> io::Result<Verified> {
        let mut verified = Verified::default();
        for key in self.threads().await? {
            match self.verify_thread(&key).await {
                Err(cause) if cause.kind() == io::ErrorKind::NotConnected => return Err(cause),
                outcome => verified.count(outcome, |fault| report(&key.session, fault)),
            }
        }
        Ok(verified)
    }

    async fn verify_thread(&self, key: &ThreadKey) -> io::Result<Option<u64>> {
        let Some(row) = self.row(key).await? else { return Ok(None) };
        let mirror = self.0.mirrors.of(key);
        mirror.fill(row.head).await?;
        on_disk(move || verify_log(&mirror.path)).await.map(Some)
    }
}

#[async_trait]
impl Journal for JetStreamJournal {
    async fn claim(&self, key: &ThreadKey, head: Option<Head>) -> Result<Claimed, ClaimError> {
        claim::take(&self.0, key, head).await
    }

    async fn row(&self, key: &ThreadKey) -> io::Result<Option<Row>> {
        if let Some(row) = self.0.claims.row(key) {
            return Ok(Some(row));
        }
        let mut look = self.0.look(key).await?;
        self.0.catch_up(key, &mut look.status).await?;
        let row = Row { running: look.live.is_some(), ..look.status.place.row };
        Ok((row.head > 0).then_some(row))
    }

    async fn list(&self, listing: Listing) -> io::Result<Vec<Row>> {
        self.0.follow_values().await?;
        let listed = self.0.index.with(move |db| {
            let with_mark = |row: Row| {
                let key =
                    ThreadKey { account: listing.account.clone(), session: row.session.clone() };
                Ok((row, db.is_marked(&key)?.then_some(key)))
            };
            db.list(&listing)?.into_iter().map(with_mark).collect::<io::Result<Vec<_>>>()
        });
        let mut rows = Vec::new();
        for (row, held) in listed.await? {
            let fresh = match held {
                Some(key) => self.row(&key).await?,
                None => None,
            };
            // `updated` stays as in the table, which sorts by it, or paging would skip or repeat
            // rows.
            let (created, updated) = (row.created, row.updated);
            rows.push(Row { created, updated, ..fresh.unwrap_or(row) });
        }
        Ok(rows)
    }

    async fn next_account(&self, after: String) -> io::Result<Option<String>> {
        self.0.follow_values().await?;
        self.0.index.with(move |db| db.next_account(&after)).await
    }

    fn log(&self, key: &ThreadKey) -> Box<dyn Log> {
        Box::new(MirrorReader::new(self.0.mirrors.of(key)))
    }

    async fn signal(&self, key: &ThreadKey, signal: Signal) -> io::Result<bool> {
        match self.0.claims.row(key) {
            Some(_) => Ok(self.0.claims.signal(key, signal).await),
            None => signals::send(&self.0, key, &signal).await,
        }
    }

    async fn abandoned(&self, mut after: Option<ThreadKey>) -> io::Result<Vec<ThreadKey>> {
        self.0.follow_values().await?;
        loop {
            let process = self.0.process.clone();
            let marked = self.0.index.with(move |db| db.abandoned(&process, after.as_ref()));
            let (marked, mut void) = (marked.await?, Vec::new());
            after = marked.last().cloned();
            for key in marked.into_iter().filter(|key| !self.0.claims.has(key)) {
                let look = self.0.look(&key).await?;
                void.extend((look.status.holder.is_some() && look.live.is_none()).then_some(key));
            }
            if !void.is_empty() || after.is_none() {
                return Ok(void);
            }
        }
    }

    async fn changed_after(&self, place: &mut Option<u64>) -> io::Result<Vec<ThreadKey>> {
        let mut at = match *place {
            Some(at) => at,
            None => self.0.streams.values.origin().await?.1,
        };
        let mut keys = Vec::new();
        while keys.len() < TABLE_BATCH_MAX
            && let Some((key, _)) = next_thread(&self.0.streams, &mut at).await?
        {
            keys.push(key);
        }
        *place = Some(at);
        Ok(keys)
    }

    async fn ensure_room(&self) -> io::Result<()> {
        let folder = self.0.mirrors.folder.clone();
        let room = on_disk(move || disk::ensure_room(&folder, 0)).await;
        room.inspect_err(|_| self.0.mirrors.forget_idle())
    }

    async fn close(&self) -> io::Result<()> {
        let folder = self.0.mirrors.folder.clone();
        on_disk(|| std::fs::remove_dir_all(folder)).await
    }
}
