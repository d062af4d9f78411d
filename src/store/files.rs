//! A thread's files: named, typed and bounded on their way into the store.

use std::io;
use std::sync::Mutex;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::Store;
use super::copy::digest;
use crate::limits::{FILE_BYTES_MAX, FILE_NAME_BYTES_MAX, MIB};
use crate::mutex::lock;
use crate::record::{FileRef, Millis, ThreadKey, now};

/// How much of a file's start tells its type.
pub const SNIFFED_BYTES: u64 = 12;

fn is_safe(character: char) -> bool {
    character.is_alphanumeric() || "._-".contains(character)
}

/// Whether [`save_file`] could have made this name.
pub fn is_file_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_digit())
        && name.len() <= FILE_NAME_BYTES_MAX + 32
        && name.chars().all(is_safe)
}

/// Stores `content` as a new file of the thread. Past the size limit it fails with `FileTooLarge`.
pub async fn save_file(
    store: &dyn Store,
    thread: &ThreadKey,
    title: &str,
    content: &mut (dyn AsyncRead + Send + Unpin),
) -> io::Result<FileRef> {
    let title = clean_title(title);
    let safe = title.replace(|c| !is_safe(c), "_").replace("..", "_.");
    let name = format!("{}_{safe}", fresh_stamp());
    let key = thread.blob_key(&name);

    let mut start = Vec::new();
    (&mut *content).take(SNIFFED_BYTES).read_to_end(&mut start).await?;
    let bytes =
        store.put_blob(&key, &mut start.as_slice().chain(content).take(FILE_BYTES_MAX + 1)).await?;
    if bytes > FILE_BYTES_MAX {
        store.remove_all(&key).await?;
        let cause =
            format!("the file {title:?} is larger than {} MiB", FILE_BYTES_MAX / MIB as u64);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    if title != safe {
        store.put_blob(&title_key(thread, &name), &mut title.as_bytes()).await?;
    }
    Ok(FileRef { name, media_type: media_type(&title, &start).to_owned(), title, bytes })
}

/// The time, as Iris's names begin with it, but never the same twice.
fn fresh_stamp() -> Millis {
    static LAST: Mutex<Millis> = Mutex::new(0);
    let mut last = lock(&LAST);
    *last = now().max(*last + 1);
    *last
}

/// Holds a title that its file's name could not.
fn title_key(thread: &ThreadKey, name: &str) -> String {
    thread.blob_key(&format!("titles/{name}"))
}

/// What a person calls the file.
pub async fn file_title(store: &dyn Store, thread: &ThreadKey, name: &str) -> io::Result<String> {
    let Some((_, safe)) = name.split_once('_').filter(|_| is_file_name(name)) else {
        return Ok(name.into());
    };
    let Some(blob) = store.open_blob(&title_key(thread, name), 0).await? else {
        return Ok(safe.into());
    };
    let mut title = Vec::new();
    blob.reader.take(FILE_NAME_BYTES_MAX as u64).read_to_end(&mut title).await?;
    Ok(String::from_utf8_lossy(&title).into_owned())
}

/// Gives thread `to` a file of thread `from`, under the same name. One that is missing stays so.
pub async fn copy_file(
    store: &dyn Store,
    file: &FileRef,
    from: &ThreadKey,
    to: &ThreadKey,
) -> io::Result<()> {
    let name = &file.name;
    for (source, target) in
        [(from.blob_key(name), to.blob_key(name)), (title_key(from, name), title_key(to, name))]
    {
        if let Some(mut blob) = store.open_blob(&source, 0).await? {
            store.put_blob(&target, &mut blob.reader).await?;
        }
    }
    Ok(())
}

pub async fn remove_file(store: &dyn Store, thread: &ThreadKey, file: &FileRef) -> io::Result<()> {
    store.remove_all(&thread.blob_key(&file.name)).await?;
    store.remove_all(&title_key(thread, &file.name)).await
}

/// `new`, unless it repeats one of the files in `stored`. Then it is removed, and that one returned.
pub async fn unless_stored(
    store: &dyn Store,
    thread: &ThreadKey,
    new: FileRef,
    stored: &[FileRef],
) -> io::Result<FileRef> {
    for old in stored.iter().filter(|old| old.title == new.title && old.bytes == new.bytes) {
        let (old_key, new_key) = (thread.blob_key(&old.name), thread.blob_key(&new.name));
        if digest(store, &old_key).await? == digest(store, &new_key).await? {
            return remove_file(store, thread, &new).await.map(|()| old.clone());
        }
    }
    Ok(new)
}

/// The file that [`save_file`] stored under `name`.
pub async fn find_file(
    store: &dyn Store,
    thread: &ThreadKey,
    name: &str,
) -> io::Result<Option<FileRef>> {
    if !is_file_name(name) {
        return Ok(None);
    }
    let Some(blob) = store.open_blob(&thread.blob_key(name), 0).await? else { return Ok(None) };
    let mut start = Vec::new();
    blob.reader.take(SNIFFED_BYTES).read_to_end(&mut start).await?;
    let (title, media_type) =
        (file_title(store, thread, name).await?, media_type(name, &start).into());
    Ok(Some(FileRef { name: name.into(), title, media_type, bytes: blob.bytes }))
}

/// The last path segment, cut at the front so that its extension stays.
fn clean_title(title: &str) -> String {
    let base = title.rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, " ");
    let base = base.trim();
    let kept = &base[base.ceil_char_boundary(base.len().saturating_sub(FILE_NAME_BYTES_MAX))..];
    if kept.is_empty() { "file" } else { kept }.to_owned()
}

/// Images go by their first bytes, since a wrong type would fail every later model call. Nothing gets a
/// type that a browser would run.
pub fn media_type(name: &str, start: &[u8]) -> &'static str {
    let extension = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    match (start, extension.as_str()) {
        ([0x89, b'P', b'N', b'G', ..], _) => "image/png",
        ([0xff, 0xd8, 0xff, ..], _) => "image/jpeg",
        ([b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..], _) => "image/gif",
        ([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..], _) => "image/webp",
        ([b'%', b'P', b'D', b'F', ..], _) => "application/pdf",
        (_, "csv") => "text/csv",
        (_, "json") => "application/json",
        (_, "txt" | "log" | "md" | "tsv" | "yaml" | "yml") => "text/plain",
        _ => "application/octet-stream",
    }
}
