//! Stand-ins for the journal and the store until NATS is reached. They fail as in any outage.

use std::io;
use std::sync::OnceLock;

use async_trait::async_trait;
use tokio::io::AsyncRead;

use crate::journal::jetstream::JetStreamJournal;
use crate::journal::{Batch, ClaimError, Claimed, Journal, Listing, Log, Parts, Signal};
use crate::record::{Head, Row, Seq, ThreadKey};
use crate::store::jetstream::{JetStreamStore, away};
use crate::store::{Blob, Store, Written};

#[derive(Default)]
pub struct Awaited(pub OnceLock<(JetStreamJournal, JetStreamStore)>);

fn not_yet() -> io::Error {
    away("it has not answered since the start")
}

impl Awaited {
    fn journal(&self) -> io::Result<&dyn Journal> {
        Ok(&self.0.get().ok_or_else(not_yet)?.0)
    }

    fn store(&self) -> io::Result<&dyn Store> {
        Ok(&self.0.get().ok_or_else(not_yet)?.1)
    }
}

#[async_trait]
impl Journal for Awaited {
    async fn claim(&self, key: &ThreadKey, head: Option<Head>) -> Result<Claimed, ClaimError> {
        self.journal()?.claim(key, head).await
    }

    async fn row(&self, key: &ThreadKey) -> io::Result<Option<Row>> {
        self.journal()?.row(key).await
    }

    async fn list(&self, listing: Listing) -> io::Result<Vec<Row>> {
        self.journal()?.list(listing).await
    }

    async fn next_account(&self, after: String) -> io::Result<Option<String>> {
        self.journal()?.next_account(after).await
    }

    fn log(&self, key: &ThreadKey) -> Box<dyn Log> {
        self.journal().map_or(Box::new(Unreachable), |journal| journal.log(key))
    }

    async fn signal(&self, key: &ThreadKey, signal: Signal) -> io::Result<bool> {
        self.journal()?.signal(key, signal).await
    }

    async fn abandoned(&self, after: Option<ThreadKey>) -> io::Result<Vec<ThreadKey>> {
        self.journal()?.abandoned(after).await
    }

    async fn changed_after(&self, place: &mut Option<u64>) -> io::Result<Vec<ThreadKey>> {
        self.journal()?.changed_after(place).await
    }

    async fn ensure_room(&self) -> io::Result<()> {
        self.journal()?.ensure_room().await
    }

    async fn close(&self) -> io::Result<()> {
        let Ok(journal) = self.journal() else { return Ok(()) };
        journal.close().await
    }
}

struct Unreachable;

#[async_trait]
impl Log for Unreachable {
    async fn read(&mut self, _: Seq, _: Seq, _: Parts) -> io::Result<Batch> {
        Err(not_yet())
    }
}

#[async_trait]
impl Store for Awaited {
    async fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.store()?.get(key).await
    }

    async fn swap(
        &self,
        key: &str,
        expected: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
    ) -> io::Result<bool> {
        self.store()?.swap(key, expected, new).await
    }

    async fn list(&self, folder: &str, after: &str, limit: usize) -> io::Result<Vec<String>> {
        self.store()?.list(folder, after, limit).await
    }

    async fn next_written(&self, folder: &str, revision: u64) -> io::Result<Option<Written>> {
        self.store()?.next_written(folder, revision).await
    }

    async fn folders(&self, folder: &str, prefix: &str) -> io::Result<Vec<String>> {
        self.store()?.folders(folder, prefix).await
    }

    async fn put_blob(
        &self,
        key: &str,
        content: &mut (dyn AsyncRead + Send + Unpin),
    ) -> io::Result<u64> {
        self.store()?.put_blob(key, content).await
    }

    async fn open_blob(&self, key: &str, offset: u64) -> io::Result<Option<Blob>> {
        self.store()?.open_blob(key, offset).await
    }

    async fn remove_all(&self, key: &str) -> io::Result<()> {
        self.store()?.remove_all(key).await
    }
}
