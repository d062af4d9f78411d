//! What the table would say, read from the logs themselves. It is slow, and serves only to build
//! the table, and to stand in for it while the disk is too full for that. Everything here blocks.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;

use super::folders::Folders;
use crate::journal::log::{self, Entry};
use crate::journal::table::{Db, LOG_COUNT, Source};
use crate::journal::{Listing, Order};
use crate::record::{Row, ThreadKey};
use crate::store::disk;

impl Source for Folders {
    fn fits(&self, db: &Db) -> io::Result<bool> {
        Ok(db.count(LOG_COUNT)? == Some(self.count_logs()?))
    }

    fn fill(&self, db: &Db) -> io::Result<()> {
        let mut logs = 0;
        self.each_log(|key, path| {
            logs += 1;
            match sum_up(&key, path) {
                Ok((entry, is_at_rest)) => db.set(&key, Some(&entry), !is_at_rest),
                Err(cause) => {
                    tracing::warn!(session = key.session, error = %cause, "Left a thread out of the table");
                    Ok(())
                }
            }
        })?;
        if logs > 0 {
            tracing::info!(threads = logs, "Rebuilt the thread table from the logs");
        }
        db.set_count(LOG_COUNT, logs)
    }
}

/// Also says whether the log ends as a finished turn leaves it.
pub fn sum_up(key: &ThreadKey, path: &Path) -> io::Result<(Entry, bool)> {
    let file = log::open(path, &mut OpenOptions::new())?;
    let mut entry = Entry::empty(&key.session);
    entry.read_on(&file)?;
    let is_at_rest =
        entry.row.ended.is_some() && !entry.row.arriving && entry.bytes == file.metadata()?.len();
    Ok((entry, is_at_rest))
}

pub fn entry(folders: &Folders, key: &ThreadKey) -> io::Result<Option<Entry>> {
    Ok(disk::if_found(sum_up(key, &folders.log(key)))?.map(|(entry, _)| entry))
}

pub fn list(folders: &Folders, listing: &Listing) -> io::Result<Vec<Row>> {
    let comes_before = |one: &_, other: &_| match listing.order {
        Order::Oldest => one < other,
        Order::Newest | Order::Recent => one > other,
    };
    let mut rows = Vec::new();
    folders.each_log(|key, path| {
        if key.account == listing.account
            && key.session.starts_with(listing.kind.prefix())
            && let Ok((Entry { row, .. }, _)) = sum_up(&key, path)
            && let place = listing.order.place(&row)
            && listing.after.as_ref().is_none_or(|after| comes_before(after, &place))
        {
            let index = rows.partition_point(|row| comes_before(&listing.order.place(row), &place));
            rows.insert(index, row);
            rows.truncate(listing.limit);
        }
        Ok(())
    })?;
    Ok(rows)
}
