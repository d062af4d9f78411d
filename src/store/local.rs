//! The store as files, each replaced whole. A lock lets commands work beside the server.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use tokio::io::AsyncRead;

use super::disk::{self, if_found, on_disk};
use super::{Blob, FORMAT, Reserve, Share, Store, check_key, check_value};
use crate::limits::{COPY_CHUNK_BYTES, RESERVE_SMALL_VALUE_BYTES};

pub struct LocalStore {
    root: PathBuf,
    reserve: Reserve,
}

impl LocalStore {
    /// Blocks.
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let store = Self::unchecked(state_dir);
        disk::open_versioned(&store.root, FORMAT)?;
        Ok(store)
    }

    /// For reading only. Each value still has its format checked.
    pub fn unchecked(state_dir: &Path) -> Self {
        Self { root: state_dir.join("store"), reserve: Reserve::of(state_dir) }
    }

    /// Removes the blobs that a dead server left half written. Blocks.
    pub fn sweep(&self) -> io::Result<()> {
        if_found(fs::remove_dir_all(self.incoming())).map(drop)
    }

    /// Every key. Blocks.
    pub fn keys(&self) -> io::Result<Vec<String>> {
        let (mut keys, mut folders) = (Vec::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in if_found(fs::read_dir(self.root.join(&folder)))?.into_iter().flatten() {
                let entry = entry?;
                match format!("{folder}{}", entry.file_name().to_string_lossy()) {
                    key if key == "format" || check_key(&key).is_err() => {}
                    key if entry.file_type()?.is_dir() => folders.push(key + "/"),
                    key => keys.push(key),
                }
            }
        }
        Ok(keys)
    }

    fn incoming(&self) -> PathBuf {
        self.root.join(".incoming")
    }

    fn path(&self, key: &str) -> io::Result<PathBuf> {
        check_key(key)?;
        Ok(self.root.join(key))
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let path = self.path(key)?;
        // A request to stop a tool is authenticated through here, so this must not wait behind syncs.
        disk::read_promptly(path).await
    }

    async fn swap(
        &self,
        key: &str,
        expected: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
    ) -> io::Result<bool> {
        check_value(key, new.as_deref())?;
        let (root, reserve, path) = (self.root.clone(), self.reserve.clone(), self.path(key)?);
        on_disk(move || {
            let lock = File::open(root)?;
            lock.lock()?;
            if if_found(fs::read(&path))? != expected {
                return Ok(false);
            }
            match new {
                Some(bytes) => {
                    let before = expected.map_or(0, |expected| expected.len());
                    let is_bulk = bytes.len() > before.max(RESERVE_SMALL_VALUE_BYTES);
                    let share = if is_bulk { Share::Half } else { Share::All };
                    reserve.cover(bytes.len(), share, || disk::replace(&path, &bytes))?;
                }
                None if expected.is_none() => {}
                None => fs::remove_file(&path).and_then(|()| disk::sync_parent(&path))?,
            }
            Ok(true)
        })
        .await
    }

    async fn list(&self, folder: &str, after: &str, limit: usize) -> io::Result<Vec<String>> {
        let (path, after) = (self.path(folder)?, after.to_owned());
        on_disk(move || {
            let mut first = BTreeSet::new();
            for entry in if_found(fs::read_dir(path))?.into_iter().flatten() {
                let name = entry?.file_name().to_string_lossy().into_owned();
                if name > after
                    && !name.starts_with('.')
                    && first.insert(name)
                    && first.len() > limit
                {
                    first.pop_last();
                }
            }
            Ok(first.into_iter().collect())
        })
        .await
    }

    async fn settled_at(&self, folder: &str) -> Option<std::time::SystemTime> {
        let path = self.path(folder).ok()?;
        on_disk(move || Ok(disk::settled_at(&path))).await.ok()?
    }

    fn path_on_disk(&self, folder: &str) -> Option<PathBuf> {
        self.path(folder).ok()
    }

    async fn folders(&self, folder: &str, prefix: &str) -> io::Result<Vec<String>> {
        let (path, prefix) = (self.path(folder)?, prefix.to_owned());
        on_disk(move || {
            let mut names = Vec::new();
            for entry in if_found(fs::read_dir(path))?.into_iter().flatten() {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with(&prefix) && entry.file_type()?.is_dir() {
                    names.push(name);
                }
            }
            Ok(names)
        })
        .await
    }

    async fn put_blob(
        &self,
        key: &str,
        content: &mut (dyn AsyncRead + Send + Unpin),
    ) -> io::Result<u64> {
        let (path, incoming) = (self.path(key)?, self.incoming());
        let file = on_disk(move || {
            disk::make_folder(&incoming)?;
            tempfile::NamedTempFile::new_in(incoming)
        })
        .await?;
        let (file, bytes) = disk::fill(file, content).await?;
        on_disk(move || disk::publish(file, &path)).await?;
        Ok(bytes)
    }

    async fn open_blob(&self, key: &str, offset: u64) -> io::Result<Option<Blob>> {
        let path = self.path(key)?;
        on_disk(move || {
            let Some(mut file) = if_found(File::open(path))? else { return Ok(None) };
            let bytes = file.metadata()?.len();
            file.seek(SeekFrom::Start(offset))?;
            let mut reader = tokio::fs::File::from_std(file);
            reader.set_max_buf_size(COPY_CHUNK_BYTES);
            Ok(Some(Blob { bytes, reader: Box::new(reader) }))
        })
        .await
    }

    async fn remove_all(&self, key: &str) -> io::Result<()> {
        let path = self.path(key)?;
        on_disk(move || {
            let removed =
                if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            if_found(removed)?.map_or(Ok(()), |()| disk::sync_parent(&path))
        })
        .await
    }
}
