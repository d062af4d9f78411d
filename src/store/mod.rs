//! Values and files that cannot be rebuilt from the journal.
//!
//! A key is a path: segments joined by `/`, none empty or starting with a dot.

pub mod copy;
pub mod disk;
mod files;
pub mod jetstream;
mod local;
#[cfg(test)]
pub mod power_cut;
pub mod reserve;
mod spool;
#[cfg(test)]
mod tests;

use std::io;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;

use crate::limits::{SWAP_ATTEMPTS_MAX, VALUE_BYTES_MAX};

pub use disk::on_disk;
pub use files::{
    SNIFFED_BYTES, copy_file, file_title, find_file, is_file_name, media_type, remove_file,
    save_file, unless_stored,
};
pub use local::LocalStore;
pub use reserve::{Reserve, Share};
pub use spool::{ReadSeek, Spool};

/// The version of the store's layout and of the JSON values in it.
const FORMAT: u32 = 1;

/// The keys of the lab folder's files are their paths below this one.
pub const LAB_FOLDER: &str = "folder";

pub type Reader = dyn AsyncRead + Send + Unpin;

pub struct Blob {
    /// The whole blob's size, wherever `reader` starts.
    pub bytes: u64,
    pub reader: Box<Reader>,
}

/// The latest write to a key.
pub struct Written {
    pub key: String,
    pub revision: u64,
    pub time: std::time::SystemTime,
}

/// A write that has returned is durable.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>>;

    /// Sets or removes a value if it still is `expected`, and says whether it was.
    async fn swap(
        &self,
        key: &str,
        expected: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
    ) -> io::Result<bool>;

    /// The names of the values and blobs directly in `folder` that sort after `after`, in order.
    async fn list(&self, folder: &str, after: &str, limit: usize) -> io::Result<Vec<String>>;

    /// When an entry last came to `folder` or left it, if the back end can tell for certain.
    async fn settled_at(&self, _folder: &str) -> Option<std::time::SystemTime> {
        None
    }

    /// Where `folder` can be read as plain files, if the back end keeps it so.
    fn path_on_disk(&self, _folder: &str) -> Option<std::path::PathBuf> {
        None
    }

    /// For any other back end: of all that is below `folder`, what was written next after `revision`.
    async fn next_written(&self, _folder: &str, _revision: u64) -> io::Result<Option<Written>> {
        Ok(None)
    }

    /// The names of the folders directly in `folder` that start with `prefix`.
    async fn folders(&self, folder: &str, prefix: &str) -> io::Result<Vec<String>>;

    /// Stores all of `content` or nothing, and returns its size.
    async fn put_blob(
        &self,
        key: &str,
        content: &mut (dyn AsyncRead + Send + Unpin),
    ) -> io::Result<u64>;

    async fn open_blob(&self, key: &str, offset: u64) -> io::Result<Option<Blob>>;

    /// Removes a blob, or a folder with all in it.
    async fn remove_all(&self, key: &str) -> io::Result<()>;
}

fn check_key(key: &str) -> io::Result<()> {
    if key.split('/').any(|segment| segment.is_empty() || segment.starts_with('.')) {
        let cause = format!("{key:?} is not a store key");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    Ok(())
}

fn check_value(key: &str, value: Option<&[u8]>) -> io::Result<()> {
    if value.is_some_and(|value| value.len() > VALUE_BYTES_MAX) {
        let cause = format!("{key} would pass {VALUE_BYTES_MAX} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> io::Result<T> {
    let damaged = |cause| io::Error::other(format!("the stored value {key} is damaged: {cause}"));
    let stored: Versioned<&serde_json::value::RawValue> =
        serde_json::from_slice(bytes).map_err(damaged)?;
    disk::refuse_newer(key, stored.format, FORMAT)?;
    serde_json::from_str(stored.value.get()).map_err(damaged)
}

impl dyn Store {
    pub async fn read<T: DeserializeOwned>(&self, key: &str) -> io::Result<Option<T>> {
        self.get(key).await?.map(|bytes| decode(key, &bytes)).transpose()
    }

    /// Changes a JSON value in place; `None` is an absent one. `change` runs again if another
    /// writer came between.
    pub async fn update<T: Serialize + DeserializeOwned, R>(
        &self,
        key: &str,
        mut change: impl FnMut(&mut Option<T>) -> R,
    ) -> io::Result<R> {
        for _ in 0..SWAP_ATTEMPTS_MAX {
            let before = self.get(key).await?;
            let mut value = before.as_ref().map(|bytes| decode(key, bytes)).transpose()?;
            let outcome = change(&mut value);
            let after = value
                .map(|value| serde_json::to_vec(&Versioned { format: FORMAT, value }))
                .transpose()?;
            if after == before || self.swap(key, before, after).await? {
                return Ok(outcome);
            }
        }
        Err(io::Error::other(format!("the stored value {key} keeps changing; try again")))
    }
}
