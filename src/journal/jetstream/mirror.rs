//! This box's copies of the threads that it reads, in the local log format. A turn reads its
//! history several times and at any record; JetStream gives one message a round trip, in order.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;

use super::place::{Place, subject};
use crate::journal::log::LogReader;
use crate::journal::{Batch, Log, Parts};
use crate::limits::COPY_CHUNK_BYTES;
use crate::limits::nats::{MIRRORS_IDLE_BYTES_MAX, MIRRORS_IDLE_MAX};
use crate::mutex::lock;
use crate::record::{Seq, ThreadKey, fresh_id};
use crate::store::jetstream::{Revision, Streams};
use crate::store::{disk, on_disk};

pub struct Mirrors {
    pub folder: PathBuf,
    streams: Arc<Streams>,
    /// Least recently used first.
    all: Mutex<Vec<Arc<Mirror>>>,
}

pub struct Mirror {
    pub path: PathBuf,
    key: ThreadKey,
    streams: Arc<Streams>,
    /// What the file holds, and its length.
    copied: Mutex<(Place, u64)>,
    writing: tokio::sync::Mutex<()>,
}

impl Mirrors {
    /// Starts empty. Blocks.
    pub fn open(folder: PathBuf, streams: Arc<Streams>) -> io::Result<Self> {
        disk::if_found(fs::remove_dir_all(&folder))?;
        disk::make_folder(&folder)?;
        Ok(Self { folder, streams, all: Mutex::default() })
    }

    fn all(&self) -> MutexGuard<'_, Vec<Arc<Mirror>>> {
        lock(&self.all)
    }

    pub fn of(&self, key: &ThreadKey) -> Arc<Mirror> {
        let mut all = self.all();
        let found = all.extract_if(.., |mirror| mirror.key == *key).next();
        let mirror = found.unwrap_or_else(|| {
            drop_oldest(&mut all);
            Arc::new(Mirror {
                path: self.folder.join(fresh_id()),
                key: key.clone(),
                streams: self.streams.clone(),
                copied: Mutex::default(),
                writing: Default::default(),
            })
        });
        all.push(mirror.clone());
        mirror
    }

    /// Moves `place` on to where the thread's mirror is, if that is further.
    pub fn shortcut(&self, key: &ThreadKey, place: &mut Place) {
        let Some(mirror) = self.all().iter().find(|mirror| mirror.key == *key).cloned() else {
            return;
        };
        let (copied, _) = &*mirror.copied();
        if copied.life == place.life && copied.at > place.at {
            place.clone_from(copied);
            place.row.session.clone_from(&key.session);
        }
    }

    /// Drops the copy of a thread that was deleted since.
    pub fn forget_other_lives(&self, key: &ThreadKey, life: &str) {
        self.all().retain(|mirror| {
            let (copied, _) = &*mirror.copied();
            mirror.key != *key || copied.life == life || copied.at == 0 && !life.is_empty()
        });
    }

    pub fn forget_idle(&self) {
        self.all().retain(|mirror| Arc::strong_count(mirror) > 1);
    }
}

fn drop_oldest(all: &mut Vec<Arc<Mirror>>) {
    let (mut count, mut bytes) = (0, 0);
    for index in (0..all.len()).rev() {
        if Arc::strong_count(&all[index]) == 1 {
            (count, bytes) = (count + 1, bytes + all[index].copied().1);
            if count > MIRRORS_IDLE_MAX || bytes > MIRRORS_IDLE_BYTES_MAX {
                all.remove(index);
            }
        }
    }
}

impl Mirror {
    fn copied(&self) -> MutexGuard<'_, (Place, u64)> {
        lock(&self.copied)
    }

    /// Takes what the holder has just appended after `before`, which saves fetching it.
    pub async fn offer(&self, before: Revision, after: &Place, lines: Vec<u8>) {
        if let Ok(_writing) = self.writing.try_lock()
            && self.copied().0.at == before
        {
            // If the disk refuses it, the next reader fetches it, and hears why.
            let _ = self.extend(after.clone(), lines).await;
        }
    }

    async fn extend(&self, after: Place, lines: Vec<u8>) -> io::Result<()> {
        let (path, offset) = (self.path.clone(), self.copied().1);
        let end = offset + lines.len() as u64;
        on_disk(move || {
            let mut options = OpenOptions::new();
            options.write(true).create(true).mode(0o600).open(path)?.write_all_at(&lines, offset)
        })
        .await?;
        *self.copied() = (after, end);
        Ok(())
    }

    /// Fetches the log up to record `through`, which must exist.
    pub async fn fill(self: &Arc<Self>, through: Seq) -> io::Result<()> {
        if self.copied().0.row.head >= through {
            return Ok(());
        }
        // In a task, so that a reader that stalls or leaves does not keep the others waiting.
        tokio::spawn(self.clone().fetch(through)).await?
    }

    async fn fetch(self: Arc<Self>, through: Seq) -> io::Result<()> {
        let _writing = self.writing.lock().await;
        let (mut place, log) = (self.copied().0.clone(), subject(&self.streams, "log", &self.key));
        while place.row.head < through {
            let mut lines = Vec::new();
            while place.row.head < through && lines.len() < COPY_CHUNK_BYTES {
                let Some(more) = place.read_on(&self.streams, &log).await? else {
                    let cause = format!("the thread's log ends at record {}", place.row.head);
                    return Err(io::Error::new(io::ErrorKind::NotFound, cause));
                };
                lines.extend_from_slice(&more);
            }
            self.extend(place.clone(), lines).await?;
        }
        Ok(())
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        // If this fails, the next start removes the file.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let path = std::mem::take(&mut self.path);
            runtime.spawn_blocking(|| fs::remove_file(path));
        }
    }
}

pub struct MirrorReader(Arc<Mirror>, LogReader);

impl MirrorReader {
    pub fn new(mirror: Arc<Mirror>) -> Self {
        let reader = LogReader::new(mirror.path.clone());
        Self(mirror, reader)
    }
}

#[async_trait]
impl Log for MirrorReader {
    async fn read(&mut self, from: Seq, through: Seq, parts: Parts) -> io::Result<Batch> {
        self.0.fill(through).await?;
        self.1.read(from, through, parts).await
    }
}
