//! The few file operations of the CA, each safe against a power cut.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use super::TlsError;
use crate::limits::file::read_whole;
use crate::limits::tls::{LOCK_WAIT_MAX, PEM_FILE_BYTES_MAX};

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

pub fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    read_whole(path, PEM_FILE_BYTES_MAX).map_err(|cause| match cause.kind() {
        io::ErrorKind::FileTooLarge => TlsError::content(path, cause),
        _ => TlsError::file(path)(cause),
    })
}

/// Replaces a file whole or not at all. The caller holds the lock.
pub fn replace(path: &Path, text: &str, mode: u32) -> Result<(), TlsError> {
    let draft = path.with_added_extension("draft");
    let write = || {
        // One left by a power cut may have another mode or owner. If it stays, `open` says so.
        let _ = fs::remove_file(&draft);
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
        give_to_directory_owner(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    write().map_err(TlsError::file(path))?;
    rename(&draft, path)
}

pub fn rename(from: &Path, to: &Path) -> Result<(), TlsError> {
    fs::rename(from, to)
        .and_then(|()| File::open(parent(to))?.sync_all())
        .map_err(TlsError::file(to))
}

pub fn make_private_directory(path: &Path) -> Result<(), TlsError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(TlsError::file(path))
}

/// Keeps what `sudo bothy ca reset` makes readable to the server's own user.
pub fn give_to_directory_owner(path: &Path) -> io::Result<()> {
    let directory = fs::metadata(parent(path))?;
    if rustix::process::geteuid().is_root() && directory.uid() != 0 {
        std::os::unix::fs::lchown(path, Some(directory.uid()), Some(directory.gid()))?;
    }
    Ok(())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Takes an exclusive lock, which lasts as long as the returned file.
pub fn lock(path: &Path) -> Result<File, TlsError> {
    // Opened for reading where it exists, so that a card gone read-only still serves.
    let file = match File::create_new(path) {
        Ok(file) => give_to_directory_owner(path).map(|()| file),
        Err(_) if path.exists() => File::open(path),
        Err(cause) => Err(cause),
    };
    let file = file.map_err(TlsError::file(path))?;
    let deadline = Instant::now() + LOCK_WAIT_MAX;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(cause)) => return Err(TlsError::file(path)(cause)),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                return Err(TlsError::file(path)(io::Error::other("held by another process")));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

/// Changes whenever the file does, or the target of a link to it; `None` if there is no file.
pub type Stamp = Option<(u64, u64, i64, i64)>;

pub fn stamp(path: &Path) -> Stamp {
    fs::metadata(path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
