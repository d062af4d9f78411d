//! Restoring: all of a backup is unpacked and checked aside, and only then moved into place.
//!
//! The name of its folder says how far it got, so the next start finishes what a power cut stopped.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead};
use std::path::Path;

use super::REPLACED;
use super::seal::Opener;
use crate::appliance::invalid;
use crate::config::{Config, Overrides};
use crate::journal::local::LocalJournal;
use crate::store::LocalStore;
use crate::store::disk::{self, if_found};

const UNPACKING: &str = ".restore-unpacking";
const CHECKED: &str = ".restore-checked";
const MOVING_IN: &str = ".restore-moving-in";
/// These belong together, so each goes even if the backup has none.
const ALWAYS_REPLACED: [&str; 5] = ["ca", "journal", "secrets.key", "store", "threads"];

/// Leaves the backup ready for [`finish_restore`], and returns any warning. A server may be running.
pub fn stage(
    state_dir: &Path,
    passphrase: &str,
    input: impl BufRead,
) -> io::Result<Option<String>> {
    let _lock = disk::lock_now(state_dir, "another restore is under way")?;
    let (opener, folder) = (Opener::new(input, passphrase)?, state_dir.join(UNPACKING));
    remove(&folder)?;
    disk::make_folder(&folder)?;
    let warning = unpack(opener, &folder).and_then(|()| check(&folder));
    let warning = warning.inspect_err(|_| _ = remove(&folder))?;
    rustix::fs::sync();
    remove(&state_dir.join(CHECKED))?;
    rename(&folder, &state_dir.join(CHECKED))?;
    Ok(warning)
}

pub fn unpack(opener: Opener<impl BufRead>, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(opener);
    for entry in archive.entries()? {
        let mut entry = entry?;
        disk::ensure_room(folder, entry.size())?;
        entry.unpack_in(folder).map_err(first_cause)?;
    }
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

/// The tar library's own words only name the file.
fn first_cause(error: io::Error) -> io::Error {
    let mut cause: &dyn std::error::Error = &error;
    while let Some(earlier) = cause.source() {
        cause = earlier;
    }
    io::Error::new(error.kind(), cause.to_string())
}

/// Refuses or sets aside what would keep this bothy from starting.
fn check(folder: &Path) -> io::Result<Option<String>> {
    if !folder.join("store").is_dir() {
        return Err(invalid("the backup holds no accounts"));
    }
    LocalStore::open(folder)?;
    LocalJournal::open(folder)?;
    let file = folder.join("agent.yaml");
    let loaded = file.exists().then(|| Config::load(Some(&file), Overrides::default()));
    let Some(Err(fault)) = loaded else { return Ok(None) };
    fs::rename(&file, folder.join("agent.rejected.yaml"))?;
    Ok(Some(format!(
        "The backup's agent.yaml does not work on this box, and is kept as agent.rejected.yaml: {}",
        fault.cause
    )))
}

/// Takes the lock that a server holds, if one has ever run here.
pub fn lock_out_server(state_dir: &Path) -> io::Result<Option<File>> {
    let if_held = format!(
        "a running bothy is using {}; stop it first, or restore from its console",
        state_dir.display()
    );
    if_found(disk::lock_now(&state_dir.join("journal"), &if_held))
}

/// Moves a staged backup into place, if there is one.
pub fn finish_restore(state_dir: &Path) -> io::Result<()> {
    let [checked, moving_in, replaced] = [CHECKED, MOVING_IN, REPLACED].map(|n| state_dir.join(n));
    if !checked.exists() && !moving_in.exists() {
        return Ok(());
    }
    let _lock = lock_out_server(state_dir)?;
    if checked.exists() {
        let aside = checked.join(REPLACED);
        disk::make_folder(&aside)?;
        for name in names_in(&checked)?.into_iter().chain(ALWAYS_REPLACED.map(Into::into)) {
            if name != REPLACED && !aside.join(&name).exists() {
                if_found(rename(&state_dir.join(&name), &aside.join(&name)))?;
            }
        }
        remove(&replaced)?;
        remove(&moving_in)?;
        rename(&checked, &moving_in)?;
    }
    for name in names_in(&moving_in)? {
        // A command that ran after a power cut may have made an empty one.
        remove(&state_dir.join(&name))?;
        rename(&moving_in.join(&name), &state_dir.join(&name))?;
    }
    tracing::info!(replaced = %replaced.display(), "Restored a backup");
    fs::remove_dir(moving_in)
}

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    disk::sync_parent(to).and_then(|()| disk::sync_parent(from))
}

fn remove(path: &Path) -> io::Result<()> {
    if_found(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }).map(drop)
}
