//! The second half of a restore: a confirmed backup is moved into place. Every step can be repeated.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::moves::{discard, names_in, rename};
use super::{
    CHECKED, CONFIGURATION, MOVING_IN, REPLACED, SHARED_LIST, WORK_PREFIX, configuration, failed,
};
use crate::folder::CACHE;
use crate::store::disk::{self, if_found};

/// These belong together, so each goes even if the backup has none.
const ALWAYS_REPLACED: [&str; 9] =
    ["ca", "journal", "lab", "secrets.key", "series", "store", "threads", SHARED_LIST, CACHE];

/// Takes the lock that a server holds, if one has ever run here.
pub fn lock_out_server(state_dir: &Path) -> io::Result<Option<File>> {
    let if_held = format!(
        "a running bothy is using {}; stop it first, or restore from its console",
        state_dir.display()
    );
    if_found(disk::lock_now(&state_dir.join("journal"), &if_held))
}

/// From here on the staged backup will be restored, at the latest by the next start.
pub fn confirm(state_dir: &Path) -> io::Result<()> {
    let aside = state_dir.join(CHECKED).join(REPLACED);
    fs::create_dir(&aside).and_then(|()| disk::sync_parent(&aside)).map_err(failed("make", &aside))
}

fn is_confirmed(state_dir: &Path) -> bool {
    state_dir.join(CHECKED).join(REPLACED).exists()
}

/// Frees the room of restores that were given up. It waits for one that is being staged.
pub fn discard_unconfirmed(state_dir: &Path) {
    let Ok(_lock) = File::open(state_dir).and_then(|folder| folder.lock().map(|()| folder)) else {
        return;
    };
    for name in names_in(state_dir).unwrap_or_default() {
        let is_needed = name == MOVING_IN || name == CHECKED && is_confirmed(state_dir);
        if name.as_encoded_bytes().starts_with(WORK_PREFIX.as_bytes())
            && !is_needed
            && let Err(error) = disk::remove_tree(&state_dir.join(name))
        {
            tracing::warn!(%error, "Could not remove what a restore left");
        }
    }
}

/// Moves a confirmed backup into place, if there is one, and its YAML to `yaml`.
pub fn finish_restore(state_dir: &Path, yaml: &Path) -> io::Result<()> {
    if is_confirmed(state_dir) || state_dir.join(MOVING_IN).exists() {
        let _lock = lock_out_server(state_dir)?;
        if is_confirmed(state_dir) {
            move_out(state_dir)?;
        }
        move_in(state_dir, yaml)?;
        tracing::info!(replaced = %state_dir.join(REPLACED).display(), "Restored a backup");
    }
    // A start must not wait for a restore that someone is staging.
    if disk::lock_now(state_dir, "").is_ok() {
        discard_unconfirmed(state_dir);
    }
    Ok(())
}

fn move_out(state_dir: &Path) -> io::Result<()> {
    let [checked, moving_in] = [CHECKED, MOVING_IN].map(|name| state_dir.join(name));
    let aside = checked.join(REPLACED);
    for name in names_to_replace(&checked)? {
        if !aside.join(&name).exists() {
            if_found(rename(&state_dir.join(&name), &aside.join(&name)))?;
        }
    }
    discard(&state_dir.join(REPLACED))?;
    discard(&moving_in)?;
    rename(&checked, &moving_in)
}

fn move_in(state_dir: &Path, yaml: &Path) -> io::Result<()> {
    let moving_in = state_dir.join(MOVING_IN);
    for name in names_in(&moving_in)?.into_iter().filter(|name| name != CONFIGURATION) {
        // A command that ran after a power cut may have made an empty one.
        discard(&state_dir.join(&name))?;
        rename(&moving_in.join(&name), &state_dir.join(&name))?;
    }
    crate::lab::note_restore(state_dir)?;
    // Last, since the YAML may name what has just come.
    configuration::install(&moving_in.join(CONFIGURATION), yaml, state_dir)?;
    discard(&moving_in)
}

pub(super) fn names_to_replace(staged: &Path) -> io::Result<Vec<OsString>> {
    let mut names = names_in(staged)?;
    names.retain(|name| name != REPLACED && name != CONFIGURATION);
    names.extend(ALWAYS_REPLACED.map(Into::into));
    Ok(names)
}
