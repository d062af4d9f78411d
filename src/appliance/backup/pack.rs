//! Taking a backup beside a running server, without writing to its disk or holding it up.
//!
//! The list of files, each log's length and the stored values are fixed at the start. Logs only
//! grow and blobs never change, so the rest can be read at the receiver's pace.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::REPLACED;
use super::seal::Sealer;
use crate::journal::jetstream::CACHES;
use crate::limits::RECORD_BYTES_MAX;
use crate::limits::appliance::FROZEN_BYTES_MAX;
use crate::store::disk::if_found;

/// What is rebuilt, half written, or owed to this box's own equipment.
const LEFT_OUT: [&str; 5] = ["journal/table", "store/.incoming", "ca.lock", "cleanups", REPLACED];

struct Item {
    name: PathBuf,
    found: Metadata,
    frozen: Option<Vec<u8>>,
}

/// `target` is the file that `out` writes to, which may lie in the state directory.
pub fn pack(
    state_dir: &Path,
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
    let mut items = survey(state_dir)?;
    let identity = |file: &Metadata| (file.dev(), file.ino());
    items.retain(|item| target.as_ref().map(identity) != Some(identity(&item.found)));
    let mut archive = tar::Builder::new(Sealer::new(out, passphrase)?);
    // The logs go last: a thread that is deleted meanwhile is then missing whole.
    items.sort_by_key(|item| item.name.starts_with("journal"));
    for item in items {
        append(&mut archive, state_dir, &item).map_err(|cause| naming(&item.name, &cause))?;
    }
    archive.into_inner()?.finish()
}

fn naming(name: &Path, cause: &io::Error) -> io::Error {
    io::Error::other(format!("cannot back up {}: {cause}", name.display()))
}

/// The journal first, so that all that its records name is there by the time the rest is listed.
fn survey(state_dir: &Path) -> io::Result<Vec<Item>> {
    let mut items = Vec::new();
    walk(state_dir, "journal".into(), &mut items)?;
    for entry in fs::read_dir(state_dir)? {
        let name = entry?.file_name();
        if name != "journal" && name != "store" && !name.as_encoded_bytes().starts_with(b".") {
            walk(state_dir, name.into(), &mut items)?;
        }
    }
    let lock = File::open(state_dir.join("store"))?;
    lock.lock()?;
    walk(state_dir, "store".into(), &mut items)?;
    let mut frozen_bytes = 0;
    for item in items.iter_mut().filter(|item| is_value(item)) {
        frozen_bytes += item.found.len();
        if frozen_bytes <= FROZEN_BYTES_MAX {
            let read = if_found(fs::read(state_dir.join(&item.name)));
            item.frozen = read.map_err(|cause| naming(&item.name, &cause))?;
        }
    }
    Ok(items)
}

fn is_value(Item { name, found, .. }: &Item) -> bool {
    let is_stored = name.starts_with("store") && !name.starts_with("store/files");
    found.is_file() && (is_stored || name.starts_with("ca"))
}

fn walk(state_dir: &Path, name: PathBuf, items: &mut Vec<Item>) -> io::Result<()> {
    let path = state_dir.join(&name);
    // The journal, say, may have been moved to another disk, behind a link.
    let found = if name.iter().count() == 1 { path.metadata() } else { path.symlink_metadata() };
    let Some(found) = if_found(found)? else { return Ok(()) };
    if LEFT_OUT.iter().any(|left_out| name == Path::new(left_out)) {
        return Ok(());
    }
    if found.is_file() || found.is_symlink() {
        items.push(Item { name, found, frozen: None });
    } else if found.is_dir() {
        let entries = if_found(fs::read_dir(path)).map_err(|cause| naming(&name, &cause))?;
        items.push(Item { name: name.clone(), found, frozen: None });
        for entry in entries.into_iter().flatten() {
            walk(state_dir, name.join(entry?.file_name()), items)?;
        }
    }
    Ok(())
}

fn append(archive: &mut tar::Builder<impl Write>, state_dir: &Path, item: &Item) -> io::Result<()> {
    let (Item { name, found, frozen }, path) = (item, state_dir.join(&item.name));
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
