//! Copying a value or a file from one back end to the other.

use std::io;

use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use super::{LAB_FOLDER, Store};
use crate::limits::{COPY_CHUNK_BYTES, VALUE_BYTES_MAX};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Copied {
    Written,
    AlreadyThere,
    /// The destination holds something else, and was left as it is.
    Differs,
}

/// Copies and reads back. `None`: the key has gone from the source.
pub async fn copy(
    key: &str,
    from: &dyn Store,
    to: &dyn Store,
    replace: bool,
) -> io::Result<Option<Copied>> {
    let Some(wanted) = digest(from, key).await? else { return Ok(None) };
    match digest(to, key).await? {
        Some(found) if found == wanted => return Ok(Some(Copied::AlreadyThere)),
        Some(_) if !replace => return Ok(Some(Copied::Differs)),
        _ => {}
    }
    let Some(mut blob) = from.open_blob(key, 0).await? else { return Ok(None) };
    // A file on disk does not say which it is, but a value can also be opened as a blob.
    if matches!(key.split_once('/'), Some(("files" | LAB_FOLDER, _)))
        || blob.bytes > VALUE_BYTES_MAX as u64
    {
        to.put_blob(key, &mut blob.reader).await?;
    } else {
        let mut value = Vec::new();
        blob.reader.read_to_end(&mut value).await?;
        to.swap(key, to.get(key).await?, Some(value)).await?;
    }
    match digest(to, key).await? == Some(wanted) {
        true => Ok(Some(Copied::Written)),
        false => Err(io::Error::other("the copy does not match; it may have changed meanwhile")),
    }
}

pub(super) async fn digest(store: &dyn Store, key: &str) -> io::Result<Option<Vec<u8>>> {
    let Some(mut blob) = store.open_blob(key, 0).await? else { return Ok(None) };
    let (mut hash, mut chunk) = (Sha256::new(), Vec::with_capacity(COPY_CHUNK_BYTES));
    while blob.reader.read_buf(&mut chunk).await? > 0 {
        hash.update(&chunk);
        chunk.clear();
    }
    Ok(Some(hash.finalize().to_vec()))
}
