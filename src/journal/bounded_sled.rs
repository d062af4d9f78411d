//! sled, held to a bounded amount of memory. Everything here blocks.
//!
//! Whatever the size of its cache, sled keeps nearly every page that it has touched, and only
//! closing it gives them back. So it is closed and opened again after every so many rows.

use std::cell::{Ref, RefCell};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::limits::{
    SLED_CACHE_BYTES, SLED_CLOSE_PAUSE, SLED_CLOSE_WAIT_MAX, SLED_ROWS_TOUCHED_MAX,
    SLED_SEGMENT_BYTES,
};
use crate::store::disk;

pub struct BoundedSled {
    pub folder: PathBuf,
    /// Absent only after it has failed to open again.
    open: RefCell<Option<sled::Db>>,
    /// The rows used since sled was opened, by the checksums of their keys.
    rows_touched: RefCell<BTreeSet<u32>>,
}

impl BoundedSled {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        disk::make_folder(&folder)?;
        Ok(Self { open: Some(open(&folder)?).into(), folder, rows_touched: RefCell::default() })
    }

    pub fn db(&self) -> io::Result<Ref<'_, sled::Db>> {
        Ref::filter_map(self.open.borrow(), Option::as_ref)
            .map_err(|_| io::Error::other("sled is closed"))
    }

    /// Call this before a row is used, with no handle or iterator alive.
    pub fn touch(&self, key: &str) -> io::Result<()> {
        let mut touched = self.rows_touched.borrow_mut();
        touched.insert(crc32fast::hash(key.as_bytes()));
        if touched.len() > SLED_ROWS_TOUCHED_MAX {
            touched.clear();
            drop(self.open.take());
            self.wait_until_closed()?;
            self.open.replace(Some(open(&self.folder)?));
        }
        free_garbage();
        Ok(())
    }

    /// sled's own flush does not reach the device.
    pub fn sync(&self) -> io::Result<()> {
        self.db()?.flush()?;
        disk::sync(&self.data_file()?, File::sync_data)
    }

    fn data_file(&self) -> io::Result<File> {
        File::open(self.folder.join("db"))
    }

    /// sled's threads let go of its lock a moment after the last handle has gone.
    fn wait_until_closed(&self) -> io::Result<()> {
        let deadline = Instant::now() + SLED_CLOSE_WAIT_MAX;
        let file = self.data_file()?;
        while file.try_lock().is_err() && Instant::now() < deadline {
            std::thread::sleep(SLED_CLOSE_PAUSE);
        }
        // A child that is being started may share the descriptor, so closing it is not enough.
        file.unlock()
    }
}

fn open(folder: &Path) -> io::Result<sled::Db> {
    // A kill during the previous open leaves one of these, and sled then refuses to start.
    for entry in fs::read_dir(folder)? {
        let leftover = entry?.path();
        if leftover.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(leftover)?;
        }
    }
    let config = sled::Config::new().path(folder).flush_every_ms(None);
    Ok(config.segment_size(SLED_SEGMENT_BYTES).cache_capacity(SLED_CACHE_BYTES).open()?)
}

/// Each thread would hoard 64 replaced pages before freeing any. They go two epochs after a flush.
pub fn free_garbage() {
    for _ in 0..3 {
        crossbeam_epoch::pin().flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_that_were_not_synced_outlast_the_reopening() {
        let folder = tempfile::tempdir().unwrap();
        let sled = BoundedSled::open(folder.path().into()).unwrap();
        assert!(!sled.db().unwrap().was_recovered());
        let rows = 3 * SLED_ROWS_TOUCHED_MAX;
        for key in (0..rows).map(|row| row.to_string()) {
            sled.touch(&key).unwrap();
            sled.db().unwrap().insert(key, &[0; 400][..]).unwrap();
        }
        assert!(sled.db().unwrap().was_recovered());
        assert_eq!(sled.db().unwrap().len(), rows);
    }
}
