//! A thread's folder: where its tools work, and where its attachments appear.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use cap_std::fs::{Dir, OpenOptions};
use tokio::io::AsyncReadExt;

use crate::folder::CACHE;
use crate::limits::COPY_CHUNK_BYTES;
use crate::limits::tools::{FETCHED_THREADS_MAX, FILE_BATCH_MAX};
use crate::mutex::lock;
use crate::record::{ThreadKey, random_hex};
use crate::store::disk::{self, on_disk};
use crate::store::{Blob, Reserve, Share, Store, is_file_name};

pub const ATTACHMENTS: &str = "attachments";

pub fn thread_folder(state_dir: &Path, thread: &ThreadKey) -> PathBuf {
    state_dir.join("threads").join(&thread.account).join(&thread.session)
}

/// Holds the text of the documents in a thread's folder, out of its programs' reach.
pub fn thread_indexes(state_dir: &Path, thread: &ThreadKey) -> PathBuf {
    state_dir.join(CACHE).join("threads").join(&thread.account).join(&thread.session)
}

pub async fn remove_thread_folder(state_dir: &Path, thread: &ThreadKey) -> io::Result<()> {
    let folders = [thread_indexes(state_dir, thread), thread_folder(state_dir, thread)];
    on_disk(move || folders.iter().try_for_each(|folder| disk::remove_tree(folder))).await
}

/// No path or link leads out of it.
#[derive(Clone)]
pub struct Folder {
    pub path: PathBuf,
    pub dir: Arc<Dir>,
}

impl Folder {
    pub async fn open(state_dir: &Path, store: &dyn Store, thread: &ThreadKey) -> io::Result<Self> {
        let (path, reserve) = (thread_folder(state_dir, thread), Reserve::of(state_dir));
        let folder = on_disk(move || {
            reserve.cover(0, Share::All, || disk::make_folder(&path))?;
            let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?.into();
            Ok(Self { path, dir })
        })
        .await?;
        // A full disk must not keep a valve from being closed.
        if thread.is_a_thread()
            && let Err(error) = folder.fetch_attachments(store, thread).await
        {
            tracing::warn!(%error, "Cannot copy an attachment to its thread's folder");
        }
        Ok(folder)
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let folder = self.clone();
        on_disk(move || work(&folder)).await
    }

    async fn fetch_attachments(&self, store: &dyn Store, thread: &ThreadKey) -> io::Result<()> {
        /// Folders that lacked nothing, with when the store's side and theirs had last changed.
        static FETCHED: Mutex<Vec<(PathBuf, [SystemTime; 2])>> = Mutex::new(Vec::new());
        let fetched = || lock(&FETCHED);
        let here = self.with(|folder| Ok(disk::settled_at(&folder.path.join(ATTACHMENTS)))).await?;
        let times = store.settled_at(&thread.blob_prefix()).await.zip(here);
        let state = times.map(|times| (self.path.clone(), times.into()));
        if state.as_ref().is_some_and(|state| fetched().contains(state)) {
            return Ok(());
        }
        self.fetch_missing(store, thread).await?;
        if let Some(state) = state {
            let mut fetched = fetched();
            fetched.insert(0, state);
            fetched.truncate(FETCHED_THREADS_MAX);
        }
        Ok(())
    }

    async fn fetch_missing(&self, store: &dyn Store, thread: &ThreadKey) -> io::Result<()> {
        let mut after = String::new();
        loop {
            let mut names = store.list(&thread.blob_prefix(), &after, FILE_BATCH_MAX).await?;
            let Some(last) = names.last() else { return Ok(()) };
            after.clone_from(last);
            let missing = self.with(|folder| {
                names.retain(|name| {
                    is_file_name(name) && !folder.dir.exists(Path::new(ATTACHMENTS).join(name))
                });
                Ok(names)
            });
            for name in missing.await? {
                if let Some(blob) = store.open_blob(&thread.blob_key(&name), 0).await? {
                    self.copy_in(blob, Path::new(ATTACHMENTS).join(name)).await?;
                }
            }
        }
    }

    async fn copy_in(&self, mut blob: Blob, path: PathBuf) -> io::Result<()> {
        let mut draft = self.with(move |folder| Draft::begin(folder, path, blob.bytes)).await?;
        let mut chunk = Vec::with_capacity(COPY_CHUNK_BYTES);
        while blob.reader.read_buf(&mut chunk).await? > 0 {
            (draft, chunk) = on_disk(move || {
                draft.file.write_all(&chunk)?;
                chunk.clear();
                Ok((draft, chunk))
            })
            .await?;
        }
        on_disk(move || draft.publish()).await
    }
}

/// A file that appears whole or not at all. Its methods block.
pub struct Draft {
    pub file: cap_std::fs::File,
    dir: Arc<Dir>,
    temporary: PathBuf,
    path: PathBuf,
}

impl Draft {
    pub fn begin(folder: &Folder, path: PathBuf, bytes: u64) -> io::Result<Self> {
        disk::ensure_room(&folder.path, bytes)?;
        path.parent().map_or(Ok(()), |parent| folder.dir.create_dir_all(parent))?;
        let temporary = PathBuf::from(format!(".draft-{}", random_hex::<8>()));
        let file =
            folder.dir.open_with(&temporary, OpenOptions::new().write(true).create_new(true))?;
        Ok(Self { file, dir: folder.dir.clone(), temporary, path })
    }

    pub fn publish(self) -> io::Result<()> {
        self.file.sync_all()?;
        self.dir.rename(&self.temporary, &self.dir, &self.path)?;
        self.dir.open(Path::new(".").join(&self.path).with_file_name("."))?.sync_all()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Already gone if it was published.
        let _ = self.dir.remove_file(&self.temporary);
    }
}
