//! Copying the folder in which a chat's tools work. Everything here blocks.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, PermissionsExt};
use tokio_util::sync::CancellationToken;

use crate::limits::HANDOVER_ENTRIES_MAX;
use crate::store::{disk, is_file_name};
use crate::tools::ATTACHMENTS;

/// Copies plain files and folders. Links are left out, and none is followed out of `from`.
pub fn copy(from: &Path, to: &Path, stop: &CancellationToken) -> io::Result<()> {
    let Some(source) = disk::if_found(Dir::open_ambient_dir(from, ambient_authority()))? else {
        return Ok(());
    };
    disk::make_folder(to)?;
    let target = Dir::open_ambient_dir(to, ambient_authority())?;
    let (mut folders, mut entries) = (vec![PathBuf::from(".")], 0);
    while let Some(folder) = folders.pop() {
        for entry in source.read_dir(&folder)? {
            entries += 1;
            if entries > HANDOVER_ENTRIES_MAX {
                let cause = format!(
                    "the chat's folder holds more than {HANDOVER_ENTRIES_MAX} files, which is too \
                     many to hand over"
                );
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
            } else if stop.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            // The store has these, and those that travel are fetched from there again.
            let is_attachment = folder == Path::new(".").join(ATTACHMENTS)
                && name.to_str().is_some_and(is_file_name);
            let path = folder.join(name);
            if kind.is_dir() {
                target.create_dir(&path)?;
                folders.push(path);
            } else if kind.is_file() && !is_attachment {
                copy_file(&source, &target, &path, to)?;
            }
        }
    }
    // One sync for all, since a card takes tens of milliseconds for each.
    Ok(rustix::fs::syncfs(std::fs::File::open(to)?)?)
}

fn copy_file(source: &Dir, target: &Dir, path: &Path, on_disk_of: &Path) -> io::Result<()> {
    // A tool may have put a FIFO in its place just now, and opening that would wait for good.
    let file =
        source.open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK))?;
    let found = file.metadata()?;
    disk::ensure_room(on_disk_of, found.len())?;
    let mode = found.permissions().mode() & 0o777;
    let mut copy =
        target.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?;
    io::copy(&mut file.take(found.len()), &mut copy).map(drop)
}
