//! Moving and removing the files of a restore, in steps that a power cut cannot tear. All of it blocks.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;

use super::{WORK_PREFIX, failed};
use crate::record::random_hex;
use crate::store::disk::{self, if_found};

pub fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let entries = fs::read_dir(folder).map_err(failed("list", folder))?;
    entries.map(|entry| Ok(entry?.file_name())).collect()
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    // A folder cannot change its parent unless it is writable. If that fails, the move says so.
    if from.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        let _ = disk::allow_owner(from, 0o700);
    }
    fs::rename(from, to).map_err(failed("move", from))?;
    disk::sync_parent(to).and_then(|()| disk::sync_parent(from))
}

/// Frees a name in the state directory in one step. What cannot be removed, such as files that
/// root left there, does not stand in the way of a start.
pub fn discard(path: &Path) -> io::Result<()> {
    let aside = path.with_file_name(format!("{WORK_PREFIX}discarded-{}", random_hex::<8>()));
    if if_found(rename(path, &aside))?.is_some() {
        // Each start tries again, and logs why it cannot.
        let _ = disk::remove_tree(&aside);
    }
    Ok(())
}
