//! The lab folder: files that all accounts share. `docs/lab-folder.md` describes it.
//!
//! Its files are blobs in the store, and every change goes through the store. Readers use a tree
//! on disk: the local store's own, or on JetStream this box's [`mirror`].

mod mirror;
mod names;
mod tree;

use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::watch;

use crate::limits::MIB;
use crate::limits::folder::{FOLDER_FILE_BYTES_MAX, FOLDER_FILES_MAX, MIRROR_WAIT_MAX};
use crate::mutex::lock;
use crate::store::{LAB_FOLDER, Store, disk, on_disk};

use mirror::Mirror;
pub use names::FolderPath;
pub use tree::{list, walk};

/// What the agent calls the folder, and where a confined program finds it in the state directory.
pub const NAME: &str = "lab-folder";
/// In the state directory. All in it can be made again.
pub const CACHE: &str = "folder-cache";
const CACHE_FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("{0}")]
    BadName(String),
    #[error("the lab folder has no such file or folder")]
    Missing,
    /// Something else has the name, or is being written to it.
    #[error("{0}")]
    Conflict(String),
    #[error("the lab folder has its limit of {FOLDER_FILES_MAX} files; delete some")]
    Full,
    #[error(transparent)]
    Storage(#[from] io::Error),
}

impl From<FolderError> for io::Error {
    fn from(error: FolderError) -> Self {
        match error {
            FolderError::Storage(cause) => cause,
            other => Self::other(other),
        }
    }
}

pub struct LabFolder {
    store: Arc<dyn Store>,
    /// The tree on disk, for reading only.
    pub root: PathBuf,
    pub cache: PathBuf,
    mirror: Option<tokio::sync::Mutex<Mirror>>,
    /// The folded paths that this box is changing now.
    changing: Mutex<Vec<String>>,
    changed: watch::Sender<()>,
}

pub struct Saved {
    /// In the spelling that it already had, if any.
    pub path: FolderPath,
    pub bytes: u64,
    pub replaced: bool,
}

/// The right to change a path.
pub struct Claim<'a> {
    folder: &'a LabFolder,
    folded: String,
}

/// Makes the cache, and refuses one that a newer version wrote. Blocks.
pub fn open_cache(cache: &Path) -> io::Result<()> {
    disk::open_versioned(cache, CACHE_FORMAT)
}

pub fn too_large() -> io::Error {
    let limit = FOLDER_FILE_BYTES_MAX / MIB as u64;
    let cause = format!("the file is larger than the lab folder's limit of {limit} MiB");
    io::Error::new(io::ErrorKind::FileTooLarge, cause)
}

impl LabFolder {
    /// Touches no disk.
    pub fn new(store: Arc<dyn Store>, state_dir: &Path) -> Arc<Self> {
        let (cache, own) = (state_dir.join(CACHE), store.path_on_disk(LAB_FOLDER));
        Arc::new(Self {
            mirror: own.is_none().then(Default::default),
            root: own.unwrap_or_else(|| cache.join(mirror::FOLDER)),
            store,
            cache,
            changing: Mutex::default(),
            changed: watch::Sender::new(()),
        })
    }

    /// Makes the tree, so that programs find it even while it is empty. Blocks.
    pub fn make(&self) -> io::Result<()> {
        open_cache(&self.cache)?;
        if !self.is_shared() {
            disk::remove_tree(&self.cache.join(mirror::FOLDER))?;
        }
        disk::make_folder(&self.root)
    }

    /// Whether other boxes can change it.
    pub fn is_shared(&self) -> bool {
        self.mirror.is_some()
    }

    /// Told of each change to the tree on disk.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub async fn has_files(&self) -> bool {
        let root = self.root.clone();
        on_disk(move || Ok(root.read_dir()?.next().is_some())).await.unwrap_or(false)
    }

    /// Brings the tree on disk up to date with the store.
    pub async fn refresh(&self) -> io::Result<()> {
        let Some(mirror) = &self.mirror else { return Ok(()) };
        Box::pin(mirror.lock().await.refresh(self)).await
    }

    /// As [`LabFolder::refresh`], for a reader. False if the tree may still be behind.
    pub async fn catch_up(&self) -> bool {
        matches!(tokio::time::timeout(MIRROR_WAIT_MAX, self.refresh()).await, Ok(Ok(())))
    }

    /// `path` as it is spelt on disk, and what is there.
    pub async fn find(
        &self,
        path: &FolderPath,
    ) -> Result<(FolderPath, Option<std::fs::Metadata>), FolderError> {
        let (root, path) = (self.root.clone(), path.clone());
        on_disk(move || Ok(tree::find(&root, &path))).await?
    }

    fn changing(&self) -> MutexGuard<'_, Vec<String>> {
        lock(&self.changing)
    }

    pub fn claim(&self, path: &FolderPath) -> Result<Claim<'_>, FolderError> {
        if path.is_top() {
            return Err(FolderError::BadName("name a file in the lab folder".into()));
        }
        let (folded, mut changing) = (names::fold(path.as_str()) + "/", self.changing());
        if changing.iter().any(|other| other.starts_with(&folded) || folded.starts_with(other)) {
            let cause = "someone else is uploading or deleting it; try again shortly";
            return Err(FolderError::Conflict(cause.into()));
        }
        changing.push(folded.clone());
        Ok(Claim { folder: self, folded })
    }

    /// Stores all of `content`, or leaves what was there.
    pub async fn save(
        &self,
        _: &Claim<'_>,
        path: &FolderPath,
        content: &mut (dyn AsyncRead + Send + Unpin),
        may_replace: bool,
    ) -> Result<Saved, FolderError> {
        // A name can be checked only against the whole tree.
        self.refresh().await?;
        let (path, found) = self.find(path).await?;
        let taken = |what| Err(FolderError::Conflict(format!("there is already a {what} {path}")));
        match &found {
            Some(found) if found.is_dir() => return taken("folder"),
            Some(_) if !may_replace => return taken("file"),
            Some(_) => {}
            None => {
                let root = self.root.clone();
                if on_disk(move || tree::count(&root)).await? >= FOLDER_FILES_MAX {
                    return Err(FolderError::Full);
                }
            }
        }
        let bytes = self.store.put_blob(&path.key(), &mut Bounded { content, bytes: 0 }).await?;
        self.settle().await;
        Ok(Saved { path, bytes, replaced: found.is_some() })
    }

    /// Removes a file, or a folder with all in it. Returns its path as it was spelt.
    pub async fn remove(&self, path: &FolderPath) -> Result<FolderPath, FolderError> {
        let _claim = self.claim(path)?;
        self.catch_up().await;
        let (path, found) = self.find(path).await?;
        // A file for which this box's disk has no room must still be removable.
        if found.is_none() && self.store.open_blob(&path.key(), 0).await?.is_none() {
            return Err(FolderError::Missing);
        }
        self.store.remove_all(&path.key()).await?;
        if self.is_shared() {
            mirror::note_removal(&*self.store).await?;
        } else if self.changing().len() == 1 {
            // Not beside an upload, which may be about to use the folder.
            let (root, path) = (self.root.clone(), path.clone());
            on_disk(move || tree::prune(&root, path.as_str())).await?;
        }
        self.settle().await;
        Ok(path)
    }

    /// The store has the change, so a failure to copy it here is only put off.
    async fn settle(&self) {
        let _ = self.refresh().await;
        self.changed.send_replace(());
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.folder.changing().retain(|other| *other != self.folded);
    }
}

/// Fails past the limit, where `take` would end and have a cut file replace a whole one.
struct Bounded<'a> {
    content: &'a mut (dyn AsyncRead + Send + Unpin),
    bytes: u64,
}

impl AsyncRead for Bounded<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut *self.content).poll_read(context, buffer))?;
        self.bytes += (buffer.filled().len() - before) as u64;
        if self.bytes > FOLDER_FILE_BYTES_MAX {
            buffer.set_filled(before);
            return Poll::Ready(Err(too_large()));
        }
        Poll::Ready(Ok(()))
    }
}
