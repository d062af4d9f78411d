//! Disk space that is set aside in a file, and given up for small writes when the disk is full.
//! Without it nobody could sign in to delete anything. Everything here blocks.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::disk;
use crate::limits::{RESERVE_ATTEMPTS_MAX, RESERVE_BYTES, RESERVE_SLACK_BYTES};

/// How much of the reserve a write may use up.
#[derive(Clone, Copy)]
pub enum Share {
    All,
    /// For what keeps growing, so that it leaves room for the rest.
    Half,
}

#[derive(Clone)]
pub struct Reserve {
    path: PathBuf,
}

impl Reserve {
    pub fn of(state_dir: &Path) -> Self {
        Self { path: state_dir.join(".reserve") }
    }

    /// Sets the space aside, or as much of it as is free.
    pub fn create(&self) -> io::Result<()> {
        fill(&OpenOptions::new().append(true).create(true).mode(0o600).open(&self.path)?)
    }

    /// Runs `write`, which needs about `bytes`. On a full disk it frees that much and runs it again.
    ///
    /// Only that much is freed, since whatever filled the disk may still be writing.
    pub fn cover<T>(
        &self,
        bytes: usize,
        share: Share,
        mut write: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut outcome = write();
        let Ok(file) = OpenOptions::new().write(true).open(&self.path) else { return outcome };
        for _ in 0..RESERVE_ATTEMPTS_MAX {
            if !outcome.as_ref().is_err_and(disk::is_full) || !release(&file, bytes, share)? {
                break;
            }
            outcome = write();
        }
        // The next write tries again.
        let _ = fill(&file);
        outcome
    }
}

/// Says whether there was enough left.
fn release(file: &File, bytes: usize, share: Share) -> io::Result<bool> {
    let floor = match share {
        Share::All => 0,
        Share::Half => RESERVE_BYTES / 2,
    };
    let held = file.metadata()?.len();
    if held > floor {
        file.set_len(held.saturating_sub(bytes as u64 + RESERVE_SLACK_BYTES).max(floor))?;
        // ext4 hands out freed blocks only once that is in its journal.
        file.sync_all()?;
    }
    Ok(held > floor)
}

fn fill(file: &File) -> io::Result<()> {
    let held = file.metadata()?.len();
    if held >= RESERVE_BYTES {
        return Ok(());
    }
    let disk = rustix::fs::fstatvfs(file)?;
    match disk.f_bavail.saturating_mul(disk.f_frsize).min(RESERVE_BYTES - held) {
        0 => Ok(()),
        more => {
            Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, held + more)?)
        }
    }
}
