//! Blocking file work that survives a power cut, and the way to run it off the runtime.

use std::any::Any;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Semaphore, oneshot};

use crate::limits::{
    COPY_CHUNK_BYTES, DISK_FREE_BYTES_MIN, DISK_THREAD_WAIT_MAX, MIB, SPARE_DISK_THREADS_MAX,
};

/// One type for all work: tokio makes some 4 KiB of code for each type of task.
type Work = Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>;

/// Runs `work` on a disk thread. It finishes even if the caller stops waiting.
pub async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let outcome = tokio::task::spawn_blocking::<Work, _>(Box::new(|| Box::new(work()))).await?;
    *outcome.downcast().expect("it is what `work` returned")
}

/// As [`on_disk`], for work that nobody waits for.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    tokio::task::spawn_blocking::<Work, _>(Box::new(|| {
        work();
        Box::new(())
    }));
}

/// A small file, if it is there. When syncs to a stalling card hold every disk thread, a spare
/// thread reads it from the kernel's cache.
pub async fn read_promptly(path: PathBuf) -> io::Result<Option<Vec<u8>>> {
    static SPARE_THREADS: Semaphore = Semaphore::const_new(SPARE_DISK_THREADS_MAX);
    let read = move || if_found(fs::read(&path));
    let spare = {
        let read = read.clone();
        async {
            tokio::time::sleep(DISK_THREAD_WAIT_MAX).await;
            let (permit, (sender, outcome)) = (SPARE_THREADS.acquire().await, oneshot::channel());
            std::thread::Builder::new().spawn(move || (sender.send(read()), drop(permit))).ok()?;
            outcome.await.ok()
        }
    };
    tokio::select! {
        biased;
        outcome = on_disk(read) => outcome,
        Some(outcome) = spare => outcome,
    }
}

/// Turns "not found" into `None`.
pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// The journal writes, and everything syncs, through these two, where the crash simulation watches.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    #[cfg(test)]
    super::power_cut::tell(None);
    file.write_all_at(bytes, offset)
}

/// `how` is [`File::sync_data`] or [`File::sync_all`].
pub fn sync(file: &File, how: fn(&File) -> io::Result<()>) -> io::Result<()> {
    #[cfg(test)]
    if super::power_cut::tell(Some(file)) {
        return Ok(());
    }
    how(file)
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    sync(&File::open(parent.unwrap_or(Path::new(".")))?, File::sync_all)
}

/// Makes a folder and its missing parents, for the owner alone.
pub fn make_folder(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_folder)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    sync_parent(path)
}

/// Adds permission bits, such as `0o700`, to those that `path` has.
pub fn allow_owner(path: &Path, bits: u32) -> io::Result<()> {
    match path.metadata()?.permissions().mode() {
        mode if mode & bits == bits => Ok(()),
        mode => fs::set_permissions(path, fs::Permissions::from_mode(mode | bits)),
    }
}

/// Removes a file, or a folder with all in it, even where a tool has made that read-only.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    let remove = || match path.symlink_metadata()?.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    };
    let removed = remove().or_else(|cause| match cause.kind() {
        io::ErrorKind::PermissionDenied if !path.is_symlink() && path.is_dir() => {
            make_folders_writable(path).and_then(|()| remove())
        }
        _ => Err(cause),
    });
    if_found(removed).map(drop).map_err(|cause| {
        io::Error::new(cause.kind(), format!("cannot remove {}: {cause}", path.display()))
    })
}

fn make_folders_writable(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        allow_owner(&folder, 0o700)?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}

/// Writes all of `content` to `file`, while the disk has room. Also gives the number of bytes.
pub async fn fill(
    mut file: tempfile::NamedTempFile,
    content: &mut (dyn AsyncRead + Send + Unpin),
) -> io::Result<(tempfile::NamedTempFile, u64)> {
    let (mut chunk, mut bytes) = (Vec::with_capacity(COPY_CHUNK_BYTES), 0);
    while content.read_buf(&mut chunk).await? > 0 {
        bytes += chunk.len() as u64;
        (file, chunk) = on_disk(move || {
            ensure_room(file.path(), chunk.len() as u64)?;
            file.write_all(&chunk)?;
            chunk.clear();
            Ok((file, chunk))
        })
        .await?;
    }
    Ok((file, bytes))
}

/// Moves a finished temporary file into place.
pub fn publish(file: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    sync(file.as_file(), File::sync_all)?;
    path.parent().map_or(Ok(()), make_folder)?;
    file.persist(path)?;
    sync_parent(path)
}

/// After a power cut `path` holds the old bytes or the new ones.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    make_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    publish(file, path)
}

/// Locks a folder for as long as the result lives. `if_held` is the error for one that is locked.
pub fn lock_now(folder: &Path, if_held: &str) -> io::Result<File> {
    let lock = File::open(folder)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(fs::TryLockError::WouldBlock) => Err(io::Error::other(if_held)),
        Err(fs::TryLockError::Error(cause)) => Err(cause),
    }
}

pub fn refuse_newer(what: &str, found: u32, known: u32) -> io::Result<()> {
    if found <= known {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        format!("{what} has format {found}, from a newer bothy; this one reads up to {known}"),
    ))
}

/// When `path` last changed, unless that was so lately that another change could get the same time.
pub fn settled_at(path: &Path) -> Option<std::time::SystemTime> {
    let changed = path.metadata().ok()?.modified().ok()?;
    (changed.elapsed().ok()?.as_secs() >= 1).then_some(changed)
}

/// Marks a new folder with its format, and refuses one that a newer version wrote.
pub fn open_versioned(folder: &Path, known: u32) -> io::Result<()> {
    let path = folder.join("format");
    let Some(text) = if_found(fs::read_to_string(&path))? else {
        return replace(&path, format!("{known}\n").as_bytes());
    };
    let found = text
        .trim()
        .parse()
        .map_err(|_| io::Error::other(format!("{} should hold a format number", path.display())))?;
    refuse_newer(&folder.display().to_string(), found, known)
}

/// Why nothing more is taken, in words that anybody may see. The system's own may hold paths.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoRoom(pub String);

impl From<NoRoom> for io::Error {
    fn from(cause: NoRoom) -> Self {
        Self::new(io::ErrorKind::StorageFull, cause)
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Fails with [`NoRoom`] unless `bytes` more leave [`DISK_FREE_BYTES_MIN`] free.
pub fn ensure_room(folder: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(folder)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if free >= DISK_FREE_BYTES_MIN + bytes {
        return Ok(());
    }
    let mib = free / MIB as u64;
    Err(NoRoom(format!(
        "the box's disk is nearly full ({mib} MiB free); delete some threads or files"
    ))
    .into())
}
