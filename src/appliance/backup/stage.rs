//! The first half of a restore: all of a backup is unpacked and checked aside.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::finish::names_to_replace;
use super::{
    CHECKED, CONFIGURATION, FORMAT, FORMAT_FILE, OF_THIS_BOX, REPLACED, UNPACKING, YAML,
    configuration, failed, fitting, moves, seal,
};
use crate::appliance::invalid;
use crate::journal::local::LocalJournal;
use crate::store::LocalStore;
use crate::store::disk::{self, if_found};

/// A backup that is unpacked and sound. It changes nothing until it is [`super::confirm`]ed.
pub struct Staged {
    /// Laid out as a state directory.
    pub folder: PathBuf,
    _lock: File,
}

/// A server may be running.
pub fn stage(state_dir: &Path, passphrase: &str, input: impl BufRead) -> io::Result<Staged> {
    let _lock = disk::lock_now(state_dir, "another restore is under way")?;
    let plain = seal::open(input, passphrase)?;
    let [folder, checked] = [UNPACKING, CHECKED].map(|name| state_dir.join(name));
    moves::discard(&folder)?;
    disk::make_folder(&folder)?;
    let sound = unpack(plain, &folder).and_then(|()| prepare(&folder, state_dir));
    sound.inspect_err(|_| _ = moves::discard(&folder))?;
    rustix::fs::sync();
    moves::discard(&checked)?;
    moves::rename(&folder, &checked)?;
    Ok(Staged { folder: checked, _lock })
}

impl Staged {
    /// What of its YAML is not expected to work at `yaml`, once all is in place.
    pub fn warnings(&self, yaml: &Path) -> Vec<String> {
        let file = self.folder.join(CONFIGURATION).join(YAML);
        let Ok(bytes) = fs::read(&file) else { return Vec::new() };
        if let Err(cause) = configuration::check_writable(&file, yaml) {
            return vec![format!("The backup's YAML and scripts will not be in use: {cause}")];
        }
        // What it names may be in the backup, which is not in place yet, or on this box already.
        let state_dir = self.folder.parent().unwrap_or(&self.folder).to_string_lossy();
        let as_staged = String::from_utf8_lossy(&bytes)
            .replace(&format!("{state_dir}/"), &format!("{}/", self.folder.display()));
        let [here, there] = [fitting::fit(as_staged.as_bytes(), &file), fitting::fit(&bytes, yaml)];
        std::cmp::min_by_key(there.warnings, here.warnings, Vec::len)
    }
}

pub(super) fn unpack(plain: impl Read, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(plain);
    let mut read_only = Vec::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        disk::ensure_room(folder, entry.size())?;
        // Setting a time needs the right to read, and a folder's changes with its files anyway.
        entry.set_preserve_mtime(!entry.header().entry_type().is_dir());
        let is_unpacked = entry.unpack_in(folder).map_err(first_cause)?;
        let mode = entry.header().mode()? & 0o777;
        if is_unpacked && entry.header().entry_type().is_dir() && mode & 0o700 != 0o700 {
            let name = entry.path()?.iter().filter(|part| *part != "/").collect::<PathBuf>();
            let path = folder.join(&name);
            // Its files are still to come. One at the top stays writable, or it could not be moved.
            fs::set_permissions(&path, Permissions::from_mode(mode | 0o700))?;
            let is_kept = name.iter().count() > 1 && !name.starts_with(CONFIGURATION);
            read_only.extend(is_kept.then_some((path, mode)));
        }
    }
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    let mut innermost_first = read_only.into_iter().rev();
    innermost_first
        .try_for_each(|(path, mode)| fs::set_permissions(path, Permissions::from_mode(mode)))
}

/// The tar library's message names the file but not the cause.
fn first_cause(error: io::Error) -> io::Error {
    let mut cause: &dyn std::error::Error = &error;
    while let Some(earlier) = cause.source() {
        cause = earlier;
    }
    io::Error::new(error.kind(), cause.to_string())
}

/// Brings the folder to today's layout, and refuses what would keep this bothy from starting.
fn prepare(folder: &Path, state_dir: &Path) -> io::Result<()> {
    match if_found(fs::read_to_string(folder.join(FORMAT_FILE)))? {
        Some(text) => {
            let format = text.trim().parse().map_err(|_| invalid(super::NOT_A_BACKUP))?;
            disk::refuse_newer("the backup", format, FORMAT)?;
        }
        None => configuration::gather_format_1(folder)?,
    }
    for name in OF_THIS_BOX.iter().chain(&[FORMAT_FILE, REPLACED]) {
        disk::remove_tree(&folder.join(name))?;
    }
    if !folder.join("store").is_dir() {
        return Err(invalid("the backup holds no accounts"));
    }
    LocalStore::open(folder)?;
    LocalJournal::open(folder)?;
    crate::lab::check_format(folder)?;
    let disk = folder.metadata()?.dev();
    for path in names_to_replace(folder)?.iter().map(|name| state_dir.join(name)) {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.dev() != disk) {
            return Err(failed("replace", &path)(invalid("a disk is mounted there")));
        }
    }
    Ok(())
}
