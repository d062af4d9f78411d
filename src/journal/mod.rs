//! Threads and claims. A thread is a list of records that only its claim's holder appends to.

mod all_rows;
mod bounded_sled;
mod claims;
pub mod copy;
mod cursor;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod jetstream;
mod line;
pub mod local;
mod log;
mod table;
#[cfg(test)]
mod tests;
mod verify;

use std::io;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::record::{
    Head, Metadata, Millis, Record, Row, Seq, ThreadKey, ThreadKind, WaitingMessage,
};

pub use all_rows::AllRows;
pub use cursor::{Cursor, TextReader};

#[async_trait]
pub trait Journal: Send + Sync {
    /// Takes a thread, making it from `head` if it is new. A thread that is released with
    /// nothing but its head is removed again.
    async fn claim(&self, key: &ThreadKey, head: Option<Head>) -> Result<Claimed, ClaimError>;

    async fn row(&self, key: &ThreadKey) -> io::Result<Option<Row>>;

    async fn list(&self, listing: Listing) -> io::Result<Vec<Row>>;

    /// The first account after `after`, in the order of their ids, that has a thread.
    async fn next_account(&self, after: String) -> io::Result<Option<String>>;

    fn log(&self, key: &ThreadKey) -> Box<dyn Log>;

    /// Asks the holder to act, and says whether it did. If not, the thread is or was just freed.
    async fn signal(&self, key: &ThreadKey, signal: Signal) -> io::Result<bool>;

    /// The next few of the threads that a dead process held.
    async fn abandoned(&self, after: Option<ThreadKey>) -> io::Result<Vec<ThreadKey>>;

    /// Some of the threads that changed after `place`, which it moves on; an unset one is set to
    /// now. Only a journal that several boxes share gives any.
    async fn changed_after(&self, _place: &mut Option<u64>) -> io::Result<Vec<ThreadKey>> {
        Ok(Vec::new())
    }

    /// Fails with `StorageFull` when no new work should begin.
    async fn ensure_room(&self) -> io::Result<()>;

    /// The last call of an orderly shutdown.
    async fn close(&self) -> io::Result<()>;
}

/// Dropping a claim frees the thread too, and leaves the rest to the next holder.
#[async_trait]
pub trait Claim: Send + Sync {
    fn row(&self) -> &Row;

    /// Appends after record `row().head`. After a failure the claim takes nothing more.
    async fn append(&mut self, records: &[Record], durability: Durability) -> io::Result<()>;

    async fn release(self: Box<Self>);

    async fn delete(self: Box<Self>) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Durability {
    /// A power cut may take it.
    Written,
    /// It is on the device, with all before it.
    Synced,
}

pub struct Claimed {
    pub claim: Box<dyn Claim>,
    pub signals: mpsc::Receiver<Signalled>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error("another turn has the thread")]
    Held,
    #[error("there is no such thread")]
    NoThread,
    #[error(transparent)]
    Storage(#[from] io::Error),
}

/// What others may ask of a claim's holder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Signal {
    Stop,
    Title(String),
    /// Withdraws the thread's standing approvals.
    AskAgain,
    Metadata(Metadata),
    #[serde(rename = "Letter")]
    Message(Box<WaitingMessage>),
}

pub struct Signalled {
    pub signal: Signal,
    /// Sent once it is done; dropped if it will not be.
    pub done: oneshot::Sender<()>,
}

#[async_trait]
pub trait Log: Send + Sync {
    /// Reads a bounded batch from the start of `from..=through`, which the caller knows to exist.
    /// Records that cannot be read come as one [`Record::Damaged`].
    async fn read(&mut self, from: Seq, through: Seq, parts: Parts) -> io::Result<Batch>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parts {
    Include,
    Skip,
}

#[derive(Default)]
pub struct Batch {
    pub records: Vec<(Seq, Record)>,
    /// Where the next batch starts: always past `from`.
    pub next: Seq,
}

#[derive(Clone)]
pub struct Listing {
    pub account: String,
    pub kind: ThreadKind,
    pub order: Order,
    /// The [`Order::place`] of the last row already seen.
    pub after: Option<(Millis, String)>,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Oldest,
    Newest,
    /// Latest activity first.
    Recent,
}

impl Order {
    pub fn place(self, row: &Row) -> (Millis, String) {
        (if self == Self::Recent { row.updated } else { row.created }, row.session.clone())
    }
}
