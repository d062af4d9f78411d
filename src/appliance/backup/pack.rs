//! Taking a backup beside a running server, without filling its disk or holding it up.
//!
//! The list of files, each log's length and the stored values are fixed at the start. Logs only
//! grow and blobs are only replaced whole, so the rest can be read at the receiver's pace. Any other file is
//! taken as far as it has grown when its turn comes.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::configuration::{SCRIPTS, named_by};
use super::{CONFIGURATION, FORMAT, FORMAT_FILE, OF_THIS_BOX, REPLACED, YAML, failed, seal};
use crate::folder;
use crate::journal::jetstream::CACHES;
use crate::limits::RECORD_BYTES_MAX;
use crate::limits::appliance::FROZEN_BYTES_MAX;
use crate::store::disk::{self, if_found};

/// What is rebuilt, half written, or already replaced.
const LEFT_OUT: [&str; 5] =
    ["journal/table", "store/.incoming", "ca.lock", REPLACED, folder::CACHE];

pub(super) struct Item {
    /// In the archive.
    name: PathBuf,
    path: PathBuf,
    found: Metadata,
    frozen: Option<Vec<u8>>,
}

/// `yaml` is where the box's YAML is or would be. `target` is the file that `out` writes to,
/// which may lie in the state directory.
pub fn pack(
    state_dir: &Path,
    yaml: &Path,
    passphrase: &str,
    out: impl Write,
    target: Option<Metadata>,
) -> io::Result<()> {
    // What the folder holds from before the move would pass for a backup of today's threads.
    if state_dir.join(CACHES).exists() {
        return Err(io::Error::other(
            "this box keeps its threads and accounts on JetStream, where a backup does not reach; \
             copy them to a new --state-dir with `bothy journal copy --to file`, and back that up",
        ));
    }
    if !state_dir.join("store").is_dir() {
        return Err(io::Error::other(format!("{} holds nothing of bothy's", state_dir.display())));
    }
    let mut items = survey(state_dir, yaml)?;
    items.retain(|item| target.as_ref().map(identity) != Some(identity(&item.found)));
    seal::seal(out, passphrase, |sealed| write_archive(items, sealed))
}

pub(super) fn survey(state_dir: &Path, yaml: &Path) -> io::Result<Vec<Item>> {
    let mut items = survey_state(state_dir, yaml)?;
    survey_configuration(yaml, state_dir, &mut items)?;
    // The logs go last: a thread that is deleted meanwhile is then missing whole.
    items.sort_by_key(|item| item.name.starts_with("journal"));
    Ok(items)
}

pub(super) fn write_archive(items: Vec<Item>, out: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(out);
    append_format(&mut archive)?;
    for item in items {
        append(&mut archive, &item).map_err(failed("back up", &item.path))?;
    }
    archive.finish()
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// The journal first, so that all that its records name is there by the time the rest is listed.
fn survey_state(state_dir: &Path, yaml: &Path) -> io::Result<Vec<Item>> {
    let mut items = Vec::new();
    let mut add = |name: &OsStr| add_tree(state_dir.join(name), name.into(), &mut items);
    add("journal".as_ref())?;
    let resolved = |path: &Path| path.canonicalize().ok();
    let configuration = [yaml, &yaml.with_file_name(SCRIPTS)].map(resolved);
    for entry in fs::read_dir(state_dir)? {
        let name = entry?.file_name();
        let is_apart =
            ["journal", "store", CONFIGURATION, FORMAT_FILE].iter().any(|it| name == *it)
                || configuration.contains(&resolved(&state_dir.join(&name)));
        if !is_apart && !name.as_encoded_bytes().starts_with(b".") {
            add(&name)?;
        }
    }
    let lock = File::open(state_dir.join("store"))?;
    lock.lock()?;
    add("store".as_ref())?;
    let mut frozen_bytes = 0;
    for item in items.iter_mut().filter(|item| is_value(item)) {
        frozen_bytes += item.found.len();
        if frozen_bytes <= FROZEN_BYTES_MAX {
            item.frozen = if_found(fs::read(&item.path)).map_err(failed("back up", &item.path))?;
        }
    }
    Ok(items)
}

/// The readings' log counts, since it must be no newer than the blocks that it names.
fn is_value(Item { name, found, .. }: &Item) -> bool {
    let is_blob = name.starts_with("store/files") || name.starts_with("store/folder");
    let is_stored = name.starts_with("store") && !is_blob;
    found.is_file()
        && (is_stored || name.starts_with("ca") || name == Path::new(crate::series::LOG))
}

fn survey_configuration(yaml: &Path, state_dir: &Path, items: &mut Vec<Item>) -> io::Result<()> {
    let top = Path::new(CONFIGURATION);
    add_tree(yaml.into(), top.join(YAML), items)?;
    add_tree(yaml.with_file_name(SCRIPTS), top.join(SCRIPTS), items)?;
    let state_dir = state_dir.canonicalize()?;
    let is_in_state = |path: &Path| path.canonicalize().is_ok_and(|it| it.starts_with(&state_dir));
    for name in named_by(yaml) {
        let path = yaml.with_file_name(&name);
        // Seen from outside, the state's own files are no part of the configuration.
        if is_in_state(yaml) || !is_in_state(&path) {
            // A folder comes empty: it may be a working directory with any amount of data.
            let found = path.metadata().map_err(failed("back up", &path))?;
            items.push(Item { name: top.join(name), path, found, frozen: None });
        }
    }
    Ok(())
}

/// Follows a link at the top only: the journal, say, may have been moved to another disk.
fn add_tree(path: PathBuf, name: PathBuf, items: &mut Vec<Item>) -> io::Result<()> {
    let found = path.metadata();
    walk(path, name, found, items)
}

fn walk(
    path: PathBuf,
    name: PathBuf,
    found: io::Result<Metadata>,
    items: &mut Vec<Item>,
) -> io::Result<()> {
    let Some(mut found) = if_found(found).map_err(failed("back up", &path))? else { return Ok(()) };
    if LEFT_OUT.iter().chain(&OF_THIS_BOX).any(|left_out| name == Path::new(left_out)) {
        return Ok(());
    }
    // One tool's `chmod -R 644` must not cost the whole lab its backups.
    let needed = if found.is_dir() { 0o500 } else { 0o400 };
    let is_tools = name.starts_with("threads") || name.starts_with("home");
    if is_tools && found.mode() & needed != needed {
        found = disk::allow_owner(&path, needed).and_then(|()| path.metadata()).unwrap_or(found);
    }
    if found.is_file() || found.is_symlink() {
        items.push(Item { name, path, found, frozen: None });
    } else if found.is_dir() {
        let entries = if_found(fs::read_dir(&path)).map_err(failed("back up", &path))?;
        items.push(Item { name: name.clone(), path, found, frozen: None });
        for entry in entries.into_iter().flatten() {
            let entry = entry?;
            walk(entry.path(), name.join(entry.file_name()), entry.metadata(), items)?;
        }
    }
    Ok(())
}

fn append_format(archive: &mut tar::Builder<impl Write>) -> io::Result<()> {
    let (text, mut header) = (format!("{FORMAT}\n"), tar::Header::new_gnu());
    header.set_size(text.len() as u64);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(crate::record::now() / 1000);
    archive.append_data(&mut header, FORMAT_FILE, text.as_bytes())
}

fn append(archive: &mut tar::Builder<impl Write>, item: &Item) -> io::Result<()> {
    let Item { name, path, found, frozen } = item;
    let mut header = tar::Header::new_gnu();
    header.set_metadata(found);
    if found.is_symlink() {
        let Some(target) = if_found(path.read_link())? else { return Ok(()) };
        return archive.append_link(&mut header, name, target);
    }
    if found.is_dir() || frozen.is_some() {
        let bytes = frozen.as_deref().unwrap_or_default();
        header.set_size(bytes.len() as u64);
        return archive.append_data(&mut header, name, bytes);
    }
    let Some(file) = if_found(File::open(path))? else { return Ok(()) };
    let mut bytes = file.metadata()?.len();
    if name.starts_with("journal") && name.extension().is_some_and(|kind| kind == "log") {
        bytes = whole_lines(&file, bytes.min(found.len()))?;
    }
    header.set_size(bytes);
    // A tool may shorten its file meanwhile, and the archive needs the promised length.
    archive.append_data(&mut header, name, file.chain(io::repeat(0)).take(bytes))
}

/// Leaves out a record that was being written.
fn whole_lines(log: &File, bytes: u64) -> io::Result<u64> {
    let start = bytes.saturating_sub(2 * RECORD_BYTES_MAX as u64);
    let mut tail = vec![0; (bytes - start) as usize];
    log.read_exact_at(&mut tail, start)?;
    Ok(memchr::memrchr(b'\n', &tail).map_or(bytes, |at| start + at as u64 + 1))
}
