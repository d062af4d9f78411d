//! The YAML and its files, which may lie in the state directory or anywhere else.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::moves::{discard, names_in, rename};
use super::{CONFIGURATION, REPLACED, SHARED_LIST, YAML, failed, fitting};
use crate::config::relative_paths;
use crate::limits::config::FILE_BYTES_MAX;
use crate::limits::file::read_whole;
use crate::record::{now, rfc3339, sha256_hex};
use crate::store::disk::{self, if_found};

pub(super) const SCRIPTS: &str = "scripts";
const REJECTED: &str = "agent.rejected.yaml";
/// The backup's YAML and files, if they could not be put in place.
const NOT_INSTALLED: &str = "config-from-backup";

// Notes about this box alone. Backups leave out names that start with a dot.
const SERVED: &str = ".served.json";
const IN_FORCE: &str = ".in-force.json";
const UNAPPLIED: &str = ".unapplied.json";
const NOTE_FORMAT: u32 = 1;

fn write_note(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let note = serde_json::json!({ "format": NOTE_FORMAT, "value": serde_json::to_value(value)? });
    disk::replace(path, note.to_string().as_bytes())
}

fn read_note<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let Some(bytes) = if_found(fs::read(path))? else { return Ok(None) };
    let mut note: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let format = note["format"].as_u64().unwrap_or_default() as u32;
    disk::refuse_newer(&path.display().to_string(), format, NOTE_FORMAT)?;
    Ok(note.get_mut("value").and_then(|value| serde_json::from_value(value.take()).ok()))
}

#[derive(Serialize, Deserialize)]
struct Served {
    /// A copy of the state directory is another box, and must not reach this one's YAML.
    state_dir: PathBuf,
    yaml: PathBuf,
}

/// So that `backup` and `restore` find the server's YAML from any working directory.
pub fn note_served_file(state_dir: &Path, yaml: &Path) -> io::Result<()> {
    let yaml = std::path::absolute(yaml)?;
    if served_file(state_dir)?.as_ref() == Some(&yaml) {
        return Ok(());
    }
    write_note(&state_dir.join(SERVED), &Served { state_dir: state_dir.canonicalize()?, yaml })
}

/// Where the latest server read its YAML, or would have saved one.
pub fn served_file(state_dir: &Path) -> io::Result<Option<PathBuf>> {
    let (served, here) = (read_note::<Served>(&state_dir.join(SERVED))?, state_dir.canonicalize()?);
    Ok(served.filter(|served| served.state_dir == here).map(|served| served.yaml))
}

/// Remembers that the YAML, as it stands, has been in force on a box.
pub fn note_in_force(state_dir: &Path, yaml: &Path) {
    if yaml.exists()
        && !was_in_force(state_dir, yaml)
        && let Err(error) = write_note(&state_dir.join(IN_FORCE), &digest_of(yaml))
    {
        tracing::warn!(%error, "Could not note that the YAML is in force");
    }
}

/// If so, a tool that its watches and jobs miss is no slip of its writer's: the tool has gone.
pub fn was_in_force(state_dir: &Path, yaml: &Path) -> bool {
    read_note(&state_dir.join(IN_FORCE)).is_ok_and(|noted| noted == Some(digest_of(yaml)))
}

#[derive(Serialize, Deserialize)]
struct Unapplied {
    warnings: Vec<String>,
    /// The YAML as the backup had it.
    original: PathBuf,
    /// Of the YAML that the restore left in use.
    digest: String,
}

/// Warnings about what the latest restore could not put to use. They stand until someone changes
/// the YAML, or deletes the backup's original.
pub fn unapplied(state_dir: &Path, yaml: &Path) -> Vec<String> {
    match read_note::<Unapplied>(&state_dir.join(UNAPPLIED)) {
        Ok(Some(note)) if note.original.exists() && note.digest == digest_of(yaml) => note.warnings,
        Ok(_) => Vec::new(),
        Err(cause) => vec![format!("The note of the latest restore cannot be read: {cause}")],
    }
}

fn text_of(yaml: &Path) -> String {
    String::from_utf8_lossy(&read_whole(yaml, FILE_BYTES_MAX).unwrap_or_default()).into_owned()
}

fn digest_of(yaml: &Path) -> String {
    sha256_hex(&[&text_of(yaml)])
}

/// The files and folders that the YAML names by a relative path, apart from the scripts.
pub(super) fn named_by(yaml: &Path) -> Vec<PathBuf> {
    let mut names = relative_paths(&text_of(yaml));
    names.retain(|name| {
        let path = yaml.with_file_name(name);
        let is_apart = name.starts_with(SCRIPTS) || name == Path::new(YAML) || path == yaml;
        !is_apart && (path.is_file() || path.is_dir())
    });
    names
}

/// Format 1 holds a YAML only as one more file of the state.
pub(super) fn gather_format_1(staged: &Path) -> io::Result<()> {
    let gathered = staged.join(CONFIGURATION);
    disk::make_folder(&gathered)?;
    for name in named_by(&staged.join(YAML)) {
        match staged.join(&name) {
            from if from.is_dir() => disk::make_folder(&gathered.join(name))?,
            from => copy(&from, &gathered.join(name))?,
        }
    }
    for name in [YAML, SCRIPTS] {
        if_found(rename(&staged.join(name), &gathered.join(name)))?;
    }
    Ok(())
}

/// Puts the backup's YAML at `yaml` and its files beside that. Whatever differs is kept first.
/// A box that cannot take them still gets its data, and says what is missing.
pub(super) fn install(from: &Path, yaml: &Path, state_dir: &Path) -> io::Result<()> {
    if !from.exists() {
        return Ok(());
    }
    let (warnings, original) = match put_in_place(from, yaml, state_dir) {
        Ok(warnings) => {
            note_in_force(state_dir, yaml);
            (warnings, state_dir.join(REJECTED))
        }
        Err(cause) => {
            let kept = state_dir.join(NOT_INSTALLED);
            let warning = format!(
                "The backup's YAML and scripts are not in use, and are kept in {}: {cause}",
                kept.display()
            );
            discard(&kept)?;
            rename(from, &kept)?;
            (vec![warning], Some(kept.join(YAML)).filter(|yaml| yaml.exists()).unwrap_or(kept))
        }
    };
    match warnings.is_empty() {
        true => disk::remove_tree(&state_dir.join(UNAPPLIED)),
        false => {
            let note = Unapplied { warnings, original, digest: digest_of(yaml) };
            write_note(&state_dir.join(UNAPPLIED), &note)
        }
    }
}

/// An owner may have made the YAML read-only, to keep the console from changing the commands.
pub(super) fn check_writable(brought: &Path, yaml: &Path) -> io::Result<()> {
    if !brought.exists() || is_same(brought, yaml) {
        return Ok(());
    }
    let target = if_found(yaml.canonicalize())?.unwrap_or(yaml.to_owned());
    for path in target.ancestors().take(2) {
        let allowed = access(path, Access::WRITE_OK).map_err(io::Error::from);
        if_found(allowed).map_err(failed("write", yaml))?;
    }
    Ok(())
}

fn put_in_place(from: &Path, yaml: &Path, state_dir: &Path) -> io::Result<Vec<String>> {
    let yaml = &std::path::absolute(yaml)?;
    let folder = yaml.parent().unwrap_or(yaml);
    let is_in_state = folder.canonicalize().ok() == Some(state_dir.canonicalize()?);
    let keep = match is_in_state {
        true => state_dir.join(REPLACED),
        // These copies are the owner's to delete, so no later restore removes them.
        false => (1..)
            .map(|count| folder.join(format!("{REPLACED}-{:.10}-{count}", rfc3339(now()))))
            .find(|path| !path.exists())
            .expect("the names never run out"),
    };
    let brought = from.join(YAML);
    let is_new = brought.exists() && !is_same(&brought, yaml);
    check_writable(&brought, yaml)?;
    for name in names_in(from)?.into_iter().filter(|name| name != YAML) {
        if is_in_state && name != SCRIPTS && !folder.join(&name).exists() {
            // Otherwise the commands that name it would not find it.
            disk::remove_tree(&state_dir.join(SHARED_LIST))?;
        }
        merge(&from.join(&name), &folder.join(&name), &keep.join(&name))?;
    }
    if !is_new {
        return Ok(Vec::new());
    }
    let fitted = fitting::fit(&read_whole(&brought, FILE_BYTES_MAX)?, yaml);
    if !fitted.warnings.is_empty() {
        copy(&brought, &state_dir.join(REJECTED))?;
    }
    if let Some(text) = fitted.text {
        let draft = tempfile::NamedTempFile::new_in(from.parent().unwrap_or(from))?;
        fs::write(&draft, text)?;
        fs::set_permissions(&draft, yaml.metadata().or(brought.metadata())?.permissions())?;
        // A link stays a link, as when the console saves it.
        let target = if_found(yaml.canonicalize())?.unwrap_or(yaml.to_owned());
        merge(draft.path(), &target, &keep.join(yaml.file_name().unwrap_or_default()))?;
    }
    Ok(fitted.warnings)
}

/// Copies `from` over `to`, and removes nothing: an owed cleanup may need a newer script.
fn merge(from: &Path, to: &Path, keep: &Path) -> io::Result<()> {
    if from.symlink_metadata()?.is_dir() {
        disk::make_folder(to).map_err(failed("make", to))?;
        let mut names = names_in(from)?.into_iter();
        return names.try_for_each(|it| merge(&from.join(&it), &to.join(&it), &keep.join(&it)));
    }
    if is_same(from, to) {
        return Ok(());
    }
    if to.symlink_metadata().is_ok() && keep.symlink_metadata().is_err() {
        copy(to, keep)?;
    }
    copy(from, to)
}

/// Of a file or a link.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let copying = || {
        let folder = to.parent().unwrap_or(to);
        disk::make_folder(folder)?;
        if let Ok(target) = from.read_link() {
            if_found(fs::remove_file(to))?;
            return symlink(target, to).and_then(|()| disk::sync_parent(to));
        }
        let draft = tempfile::NamedTempFile::new_in(folder)?;
        fs::copy(from, &draft)?;
        disk::publish(draft, to)
    };
    copying().map_err(failed("write", to))
}

fn is_same(brought: &Path, present: &Path) -> bool {
    if let Ok(target) = brought.read_link() {
        return present.read_link().is_ok_and(|other| other == target);
    }
    let runs = |path| access(path, Access::EXEC_OK).is_ok();
    let compare = || {
        let [mut one, mut other] = [File::open(brought)?, File::open(present)?].map(BufReader::new);
        while one.fill_buf()? == other.fill_buf()? {
            match one.buffer().len() {
                0 => return io::Result::Ok(true),
                bytes => [&mut one, &mut other].into_iter().for_each(|file| file.consume(bytes)),
            }
        }
        Ok(false)
    };
    (runs(present) || !runs(brought)) && compare().unwrap_or(false)
}
