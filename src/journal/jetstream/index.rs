//! JetStream has no sorted listing, so each box keeps a thread table of its own, and updates it
//! from the threads' status values before each use.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::Shared;
use super::status::Status;
use crate::journal::log::Entry;
use crate::journal::table::{Db, Source, Table};
use crate::limits::nats::TABLE_BATCH_MAX;
use crate::record::{Row, ThreadKey};
use crate::store::jetstream::{Message, Revision, Streams};
use crate::store::{disk, on_disk};

pub struct Index {
    table: Arc<Table>,
    folder: PathBuf,
    /// The table's key for the last revision that it took in. It names the stream's origin, so that
    /// another stream's table is not taken for this one's.
    note: Arc<str>,
    following: tokio::sync::Mutex<()>,
}

/// The values' stream as it was at the start.
struct Values {
    note: Arc<str>,
    last: Revision,
}

impl Source for Values {
    fn fits(&self, db: &Db) -> io::Result<bool> {
        Ok(db.count(&self.note)?.is_some_and(|followed| followed <= self.last))
    }

    fn fill(&self, db: &Db) -> io::Result<()> {
        db.set_count(&self.note, 0)
    }
}

impl Index {
    pub async fn open(folder: PathBuf, streams: &Streams) -> io::Result<Self> {
        let (origin, last) = streams.values.origin().await?;
        let note: Arc<str> = format!("followed/{origin}").into();
        let (path, source) = (folder.join("table"), Box::new(Values { note: note.clone(), last }));
        let table = Arc::new(on_disk(|| Table::open(path, source)).await?);
        Ok(Self { table, folder, note, following: Default::default() })
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl Fn(&Db) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (table, folder) = (self.table.clone(), self.folder.clone());
        on_disk(move || {
            table.with(work)?.ok_or_else(|| {
                disk::ensure_room(&folder, 0).err().unwrap_or(io::ErrorKind::StorageFull.into())
            })
        })
        .await
    }
}

/// The thread whose value comes next after `after`.
pub async fn next_thread(
    streams: &Streams,
    after: &mut Revision,
) -> io::Result<Option<(ThreadKey, Message)>> {
    let found = streams.values.next(&streams.subject("thread", "*.*"), *after).await?;
    Ok(found.map(|message| {
        *after = message.revision;
        let mut tokens = message.subject.rsplit('.').map(str::to_owned);
        let mut token = || tokens.next().unwrap_or_default();
        (ThreadKey { session: token(), account: token() }, message)
    }))
}

impl Shared {
    pub(super) async fn follow_values(&self) -> io::Result<()> {
        let Index { note, following, .. } = &self.index;
        let _following = following.lock().await;
        loop {
            let note = note.clone();
            let name = note.clone();
            let from = self.index.with(move |db| db.count(&name)).await?;
            let (mut at, mut changes) = (from.unwrap_or(0), Vec::new());
            while changes.len() < TABLE_BATCH_MAX
                && let Some((key, message)) = next_thread(&self.streams, &mut at).await?
            {
                changes.push(self.change(key, &message));
            }
            if changes.is_empty() {
                return Ok(());
            }
            // If the table was thrown away meanwhile, the next round starts from nothing.
            let take_in = move |db: &Db| {
                if db.count(&note)? == from {
                    for (key, entry, is_held) in &changes {
                        db.set(key, entry.as_ref(), *is_held)?;
                    }
                    db.set_count(&note, at)?;
                }
                db.sync()
            };
            self.index.with(take_in).await?;
        }
    }

    fn change(&self, key: ThreadKey, message: &Message) -> (ThreadKey, Option<Entry>, bool) {
        let status = Status::of(message).unwrap_or_else(|cause| {
            tracing::warn!(session = key.session, error = %cause, "Left a thread out of the table");
            Status::default()
        });
        if !status.exists() {
            self.mirrors.forget_other_lives(&key, "");
        }
        let row = &status.place.row;
        // While it is claimed it is listed as updated then. The release puts the log's time back.
        let updated = row.updated.max(status.holder.as_ref().map_or(0, |holder| holder.since));
        let entry = Entry { row: Row { updated, ..row.clone() }, bytes: 0 };
        (key, status.exists().then_some(entry), status.holder.is_some())
    }
}
