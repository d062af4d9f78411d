//! Holding a thread: the only way to write to its log.

use std::fs::{File, OpenOptions};
use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use super::Shared;
use crate::journal::log::{self, Entry};
use crate::journal::{Claim, ClaimError, Claimed, Durability, claims, line};
use crate::record::{Head, Record, Row, ThreadKey, now};
use crate::store::{disk, on_disk};

/// Keeps other claimants out until it is dropped. Disk work takes it along, so a caller that
/// stops waiting cannot free the thread under a write.
struct ClaimGuard {
    shared: Arc<Shared>,
    held: claims::ClaimGuard,
}

impl ClaimGuard {
    fn open(&self, head: Option<Head>) -> io::Result<Option<(File, Entry)>> {
        let (shared, key) = (&self.shared, &self.held.key);
        let path = shared.folders.log(key);
        let known = shared.entry(key)?;
        let (file, entry) =
            match (disk::if_found(log::open(&path, OpenOptions::new().write(true)))?, head) {
                // Its head could not be written, and no other record may come first.
                (Some(file), Some(head)) if file.metadata()?.len() == 0 => {
                    std::fs::remove_file(&path)?;
                    self.create(head)?
                }
                (Some(file), _) => {
                    let mut entry = known.unwrap_or_else(|| Entry::empty(&key.session));
                    entry.reconcile(&file, &path)?;
                    (file, entry)
                }
                (None, Some(head)) => self.create(head)?,
                (None, None) => {
                    return shared.change_table(|db| db.release(key, None)).map(|()| None);
                }
            };
        // While it is claimed it is listed as just updated. The release puts the log's time back.
        let active = Entry { row: Row { updated: now(), ..entry.row.clone() }, ..entry };
        shared.change_table(|db| db.claim(key, &active, &shared.holder))?;
        Ok(Some((file, entry)))
    }

    fn create(&self, head: Head) -> io::Result<(File, Entry)> {
        let path = self.shared.folders.log(&self.held.key);
        path.parent().map_or(Ok(()), disk::make_folder)?;
        let file = log::open(&path, OpenOptions::new().write(true).create_new(true))?;
        let mut entry = Entry::empty(&self.held.key.session);
        let bytes = extend(&mut entry, &[Record::Head(head)])?;
        disk::write_at(&file, &bytes, 0)?;
        disk::sync_parent(&path)?;
        Ok((file, entry))
    }

    fn remove(&self) -> io::Result<()> {
        // The log goes first: on a full disk that makes the room that the table needs.
        self.shared.folders.remove(&self.held.key)?;
        self.shared.change_table(|db| db.release(&self.held.key, None).and_then(|()| db.sync()))
    }
}

fn extend(entry: &mut Entry, records: &[Record]) -> io::Result<Vec<u8>> {
    let bytes = line::encode_after(&mut entry.row, records)?;
    entry.bytes += bytes.len() as u64;
    Ok(bytes)
}

pub async fn take(
    shared: Arc<Shared>,
    key: ThreadKey,
    head: Option<Head>,
) -> Result<Claimed, ClaimError> {
    let (held, signals) = shared.claims.take(&key)?;
    let hold = ClaimGuard { shared, held };
    let (opened, hold) = on_disk(move || Ok((hold.open(head)?, hold))).await?;
    let (file, entry) = opened.ok_or(ClaimError::NoThread)?;
    hold.held.publish(&entry.row);
    Ok(Claimed {
        claim: Box::new(LocalClaim { open: Arc::new((hold, file)), entry, sound: true }),
        signals,
    })
}

struct LocalClaim {
    open: Arc<(ClaimGuard, File)>,
    entry: Entry,
    /// False once a write has failed or was abandoned: what the log ends in is then unknown.
    sound: bool,
}

#[async_trait]
impl Claim for LocalClaim {
    fn row(&self) -> &Row {
        &self.entry.row
    }

    async fn append(&mut self, records: &[Record], durability: Durability) -> io::Result<()> {
        if !self.sound {
            return Err(io::Error::other("an earlier write to the journal failed"));
        }
        let mut after = self.entry.clone();
        let bytes = extend(&mut after, records)?;
        let (open, offset) = (self.open.clone(), self.entry.bytes);
        self.sound = false;
        on_disk(move || {
            let (_, file) = &*open;
            // Half a record would have to be kept aside later, which a full disk does not allow.
            disk::write_at(file, &bytes, offset).inspect_err(|_| _ = file.set_len(offset))?;
            match durability {
                Durability::Synced => disk::sync(file, File::sync_data),
                Durability::Written => Ok(()),
            }
        })
        .await?;
        (self.entry, self.sound) = (after, true);
        self.open.0.held.publish(&self.entry.row);
        Ok(())
    }

    async fn release(self: Box<Self>) {
        let session = self.entry.row.session.clone();
        let released = on_disk(move || {
            let (hold, _) = &*self.open;
            match self.entry.row.head {
                ..=1 => hold.remove(),
                // The claim's mark stays, so that the next start looks at this thread.
                _ if !self.sound => {
                    hold.shared.change_table(|db| db.claim(&hold.held.key, &self.entry, ""))
                }
                _ => hold.shared.change_table(|db| db.release(&hold.held.key, Some(&self.entry))),
            }
        });
        if let Err(cause) = released.await {
            tracing::warn!(session, error = %cause, "Could not update the thread table");
        }
    }

    async fn delete(self: Box<Self>) -> io::Result<()> {
        on_disk(move || self.open.0.remove()).await
    }
}
