//! The file tools. Each call reaches one folder and nothing else: the thread's, or the lab's.

use std::collections::BTreeMap;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use serde_json::{Value, json};

use super::text::{Piece, check_appendable, read_piece};
use crate::limits::tools::LISTED_FILES_MAX;
use crate::limits::{COPY_CHUNK_BYTES, FILE_BYTES_MAX, MIB};
use crate::record::{FileRef, ThreadKey};
use crate::store::{Blob, Store, disk, save_file};
use crate::tools::arguments::Arguments;
use crate::tools::documents::DocumentKind;
use crate::tools::folder::{Draft, Folder};

/// The `path` argument, in a thread's folder. One that a command printed in full is taken too.
pub fn path(folder: &Folder, arguments: &Arguments) -> PathBuf {
    let given = Path::new(arguments.text("path"));
    Path::new(".").join(given.strip_prefix(&folder.path).unwrap_or(given))
}

pub fn explain(path: &str, error: &io::Error) -> String {
    // This is how cap-std refuses a way out; the kernel's refusals have a number.
    if error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none() {
        return format!("{path:.200} is outside this thread's folder; use a path relative to it");
    }
    format!("{path:.200}: {error}")
}

/// Only a plain file, and without waiting: opening a FIFO would hold a disk thread for good.
fn open(folder: &Folder, path: &Path, options: &mut OpenOptions) -> io::Result<(File, u64)> {
    let file = folder.dir.open_with(path, options.custom_flags(libc::O_NONBLOCK))?;
    match file.metadata()? {
        found if found.is_file() => Ok((file, found.len())),
        found if found.is_dir() => Err(io::Error::other("is a folder; use list_files")),
        _ => Err(io::Error::other("is not a plain file")),
    }
}

fn refuse_large(bytes: u64) -> io::Result<()> {
    match bytes {
        ..=FILE_BYTES_MAX => Ok(()),
        _ => Err(io::Error::other(format!("the limit is {} MiB", FILE_BYTES_MAX / MIB as u64))),
    }
}

pub fn list(folder: &Folder, path: &Path, arguments: &Arguments) -> io::Result<Value> {
    let (mut first, mut more) = (BTreeMap::new(), false);
    for entry in folder.dir.read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // A running command may have removed it meanwhile.
        let Some(found) = disk::if_found(entry.metadata())? else { continue };
        if *name <= *arguments.text("after") {
            continue;
        }
        let described = match found {
            _ if found.is_file() => json!({"name": name, "type": "file", "bytes": found.len()}),
            _ if found.is_dir() => json!({"name": name, "type": "folder"}),
            _ if found.is_symlink() => json!({"name": name, "type": "link"}),
            _ => json!({"name": name, "type": "other"}),
        };
        first.insert(name, described);
        more |= first.len() > LISTED_FILES_MAX && first.pop_last().is_some();
    }
    let last = first.keys().next_back().cloned();
    let mut result = json!({"files": Value::from_iter(first.into_values())});
    if more {
        result["next_after"] = last.into();
    }
    Ok(result)
}

/// Whether it takes a converter to read.
pub fn is_document(folder: &Folder, path: &Path) -> io::Result<bool> {
    let (file, _) = open(folder, path, OpenOptions::new().read(true))?;
    Ok(DocumentKind::of(path, &file.into_std())?.is_some())
}

pub fn read(folder: &Folder, path: &Path, arguments: &Arguments) -> io::Result<Value> {
    let (mut file, bytes) = open(folder, path, OpenOptions::new().read(true))?;
    let offset = arguments.get("offset").and_then(Value::as_u64).unwrap_or(0);
    if offset > bytes {
        return Err(io::Error::other(format!("has only {bytes} bytes")));
    }
    let Piece { text, encoding, end } = read_piece(&mut file, offset, arguments.text("encoding"))?;
    let mut result = json!({"bytes": bytes, "content": text});
    if encoding != encoding_rs::UTF_8 {
        result["encoding"] = encoding.name().into();
    }
    if end < bytes {
        result["next_offset"] = end.into();
    }
    Ok(result)
}

pub fn write(folder: &Folder, path: &Path, arguments: &Arguments) -> io::Result<Value> {
    let (path, content) = (path.to_owned(), arguments.text("content"));
    if folder.dir.is_dir(&path) {
        return Err(io::Error::other("is a folder; name a file in it"));
    }
    let mut bytes = content.len() as u64;
    if arguments.flag("append") && disk::if_found(folder.dir.metadata(&path))?.is_some() {
        disk::ensure_room(&folder.path, bytes)?;
        let (mut file, before) = open(folder, &path, OpenOptions::new().read(true).append(true))?;
        check_appendable(&mut file)?;
        bytes += before;
        refuse_large(bytes)?;
        file.write_all(content.as_bytes())?;
        file.sync_all()?;
    } else {
        let mut draft = Draft::begin(folder, path, bytes)?;
        draft.file.write_all(content.as_bytes())?;
        draft.publish()?;
    }
    Ok(json!({"written": true, "bytes": bytes}))
}

/// A plain file directly in the folder, from `offset` on. A link that leads out is none.
pub fn download(folder: &Path, name: &str, offset: u64) -> io::Result<Blob> {
    let dir = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?.into();
    let folder = Folder { path: folder.into(), dir };
    let (mut file, bytes) = open(&folder, Path::new(name), OpenOptions::new().read(true))?;
    file.seek(SeekFrom::Start(offset))?;
    let mut file = tokio::fs::File::from_std(file.into_std());
    file.set_max_buf_size(COPY_CHUNK_BYTES);
    Ok(Blob { bytes, reader: Box::new(file) })
}

pub async fn attach(
    folder: &Folder,
    path: PathBuf,
    arguments: &Arguments,
    store: &dyn Store,
    thread: &ThreadKey,
) -> io::Result<FileRef> {
    let opened = folder.with(move |folder| open(folder, &path, OpenOptions::new().read(true)));
    let (file, bytes) = opened.await?;
    refuse_large(bytes)?;
    let mut file = tokio::fs::File::from_std(file.into_std());
    file.set_max_buf_size(COPY_CHUNK_BYTES);
    save_file(store, thread, arguments.text("path"), &mut file).await
}
