//! The thread table in sled: rows, two listing orders and the claims. Its source is the truth, so
//! a table that fails is thrown away and built again. Everything here blocks.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Mutex;

use super::bounded_sled::{BoundedSled, free_garbage};
use super::log::Entry;
use super::{Listing, Order};
use crate::limits::ABANDONED_BATCH_MAX;
use crate::mutex::lock;
use crate::record::{Millis, Row, ThreadKey};
use crate::store::disk;

/// How many logs the table covers. Written last in a rebuild, so it also marks that as whole.
pub const LOG_COUNT: &str = "logs";
/// How often the table has been synced. A file of this name beside sled's holds a copy.
const SYNCS: &str = "syncs";
const CLAIMS: &str = "claim/";

/// What a table is made from.
pub trait Source: Send + Sync {
    /// Whether a table found at the start still matches this source.
    fn fits(&self, db: &Db) -> io::Result<bool>;
    fn fill(&self, empty: &Db) -> io::Result<()>;
}

pub struct Table {
    folder: PathBuf,
    source: Box<dyn Source>,
    db: Mutex<Option<Db>>,
}

pub struct Db {
    sled: BoundedSled,
}

impl Table {
    pub fn open(folder: PathBuf, source: Box<dyn Source>) -> io::Result<Self> {
        let opened = guarded(|| {
            let db = Db::open(folder.clone())?;
            Ok((db.is_whole()? && source.fits(&db)?).then_some(db))
        });
        if let Err(cause) = &opened {
            tracing::warn!(error = %cause, "The thread table does not open");
        }
        let table = Self { folder, source, db: Mutex::new(opened.ok().flatten()) };
        table.with(|_| Ok(()))?;
        Ok(table)
    }

    /// Runs `work`, and once more on a rebuilt table if it fails. `None`: the disk is too full for
    /// a table. A write may then be left out, since the next table is built from its source.
    pub fn with<T>(&self, work: impl Fn(&Db) -> io::Result<T>) -> io::Result<Option<T>> {
        let mut open = lock(&self.db);
        if let Some(db) = &*open {
            match guarded(|| work(db)) {
                Ok(done) => return Ok(Some(done)),
                Err(cause) => tracing::warn!(error = %cause, "The thread table failed"),
            }
        }
        guarded(|| {
            *open = None;
            if disk::if_found(fs::remove_dir_all(&self.folder))?.is_some() {
                disk::sync_parent(&self.folder)?;
            }
            if disk::ensure_room(self.folder.parent().unwrap_or(&self.folder), 0).is_err() {
                return Ok(None);
            }
            let db = Db::open(self.folder.clone())?;
            self.source.fill(&db)?;
            db.sync()?;
            work(open.insert(db)).map(Some)
        })
    }
}

/// sled panics on some kinds of damage.
fn guarded<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    free_garbage();
    outcome.unwrap_or_else(|_| Err(io::Error::other("sled panicked")))
}

fn row_key(key: &ThreadKey) -> String {
    format!("row/{}/{}", key.account, key.session)
}

fn claim_key(key: &ThreadKey) -> String {
    format!("{CLAIMS}{}/{}", key.account, key.session)
}

fn order_prefix(order: Order, account: &str, kind_prefix: &str) -> String {
    let index = if order == Order::Recent { "updated" } else { "created" };
    format!("{index}/{account}/{kind_prefix}")
}

fn order_key(prefix: &str, (at, session): &(Millis, String)) -> String {
    format!("{prefix}{at:020}/{session}")
}

fn order_keys(key: &ThreadKey, row: &Row) -> [String; 2] {
    let kind_prefix = key.session.split_inclusive('-').next().unwrap_or_default();
    [Order::Oldest, Order::Recent]
        .map(|order| order_key(&order_prefix(order, &key.account, kind_prefix), &order.place(row)))
}

fn as_count(bytes: &[u8]) -> Option<u64> {
    bytes.try_into().ok().map(u64::from_be_bytes)
}

fn last_segment(key: &[u8]) -> (String, String) {
    let key = String::from_utf8_lossy(key);
    let (rest, last) = key.rsplit_once('/').unwrap_or_default();
    (rest.to_owned(), last.to_owned())
}

impl Db {
    fn open(folder: PathBuf) -> io::Result<Self> {
        Ok(Self { sled: BoundedSled::open(folder)? })
    }

    /// Past a damaged byte sled drops all later changes without a word, so its count is checked.
    fn is_whole(&self) -> io::Result<bool> {
        let copy = disk::if_found(fs::read(self.sled.folder.join(SYNCS)))?;
        let syncs = self.count(SYNCS)?.zip(copy.as_deref().and_then(as_count));
        Ok(syncs.is_some_and(|(own, copy)| own >= copy))
    }

    pub fn sync(&self) -> io::Result<()> {
        let syncs = (self.count(SYNCS)?.unwrap_or(0) + 1).to_be_bytes();
        self.sled.db()?.insert(SYNCS, &syncs)?;
        self.sled.sync()?;
        // Not synced: an old copy can miss damage, but never reports any that is not there.
        let mut copy = OpenOptions::new();
        copy.write(true).create(true).open(self.sled.folder.join(SYNCS))?.write_all(&syncs)
    }

    pub fn set_count(&self, name: &str, count: u64) -> io::Result<()> {
        Ok(self.sled.db()?.insert(name, &count.to_be_bytes()).map(drop)?)
    }

    pub fn count(&self, name: &str) -> io::Result<Option<u64>> {
        Ok(self.sled.db()?.get(name)?.as_deref().and_then(as_count))
    }

    pub fn entry(&self, key: &ThreadKey) -> io::Result<Option<Entry>> {
        let key = row_key(key);
        self.sled.touch(&key)?;
        Ok(self.sled.db()?.get(key)?.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    /// Sets or removes a thread's row, with its places in the orders, in one step with `batch`.
    fn write(
        &self,
        key: &ThreadKey,
        entry: Option<&Entry>,
        mut batch: sled::Batch,
    ) -> io::Result<()> {
        let before = self.entry(key)?;
        for place in before.iter().flat_map(|before| order_keys(key, &before.row)) {
            batch.remove(place.as_str());
        }
        for place in entry.iter().flat_map(|entry| order_keys(key, &entry.row)) {
            batch.insert(place.as_str(), &[]);
        }
        match entry {
            Some(entry) => batch.insert(row_key(key).as_str(), serde_json::to_vec(entry)?),
            None => batch.remove(row_key(key).as_str()),
        }
        if let Some(count) = self.count(LOG_COUNT)?.filter(|_| before.is_some() != entry.is_some())
        {
            let count = if entry.is_some() { count + 1 } else { count.saturating_sub(1) };
            batch.insert(LOG_COUNT, &count.to_be_bytes());
        }
        Ok(self.sled.db()?.apply_batch(batch)?)
    }

    /// Marks the thread as held by `holder`, durably, so that a restart knows to look at it. Any
    /// mark found is a dead process's, since a live holder's claim would have been refused earlier.
    pub fn claim(&self, key: &ThreadKey, entry: &Entry, holder: &str) -> io::Result<()> {
        let dead = self.sled.db()?.get(claim_key(key))?;
        self.sled
            .db()?
            .compare_and_swap(claim_key(key), dead, Some(holder))?
            .map_err(io::Error::other)?;
        self.write(key, Some(entry), sled::Batch::default())?;
        self.sync()
    }

    /// Takes in a thread from the source. A marked one may have a turn open.
    pub fn set(&self, key: &ThreadKey, entry: Option<&Entry>, is_marked: bool) -> io::Result<()> {
        let mut batch = sled::Batch::default();
        match is_marked {
            true => batch.insert(claim_key(key).as_str(), &[]),
            false => batch.remove(claim_key(key).as_str()),
        }
        self.write(key, entry, batch)
    }

    pub fn is_marked(&self, key: &ThreadKey) -> io::Result<bool> {
        Ok(self.sled.db()?.contains_key(claim_key(key))?)
    }

    /// Not synced: if it is lost, the claim's mark is still there.
    pub fn release(&self, key: &ThreadKey, entry: Option<&Entry>) -> io::Result<()> {
        self.set(key, entry, false)
    }

    /// Some of the threads that are marked by another holder than `holder`.
    pub fn abandoned(&self, holder: &str, after: Option<&ThreadKey>) -> io::Result<Vec<ThreadKey>> {
        let start = after.map_or_else(|| CLAIMS.to_owned(), claim_key);
        let mut keys = Vec::new();
        for mark in
            self.sled.db()?.range((Bound::Excluded(start), Bound::Excluded(format!("{CLAIMS}~"))))
        {
            let (key, marked_by) = mark?;
            let (account, session) = last_segment(&key[CLAIMS.len()..]);
            keys.extend((marked_by != holder).then_some(ThreadKey { account, session }));
            if keys.len() == ABANDONED_BATCH_MAX {
                break;
            }
        }
        Ok(keys)
    }

    pub fn next_account(&self, after: &str) -> io::Result<Option<String>> {
        // `0` follows `/`, so this passes all the rows of `after`.
        let from = if after.is_empty() { "row/".to_owned() } else { format!("row/{after}0") };
        let first = self.sled.db()?.range(from.."row0".to_owned()).keys().next().transpose()?;
        Ok(first.map(|key| last_segment(&key["row/".len()..]).0))
    }

    pub fn list(&self, listing: &Listing) -> io::Result<Vec<Row>> {
        let prefix = order_prefix(listing.order, &listing.account, listing.kind.prefix());
        let after = listing.after.as_ref().map(|place| order_key(&prefix, place));
        let (mut low, mut high) = (prefix.clone(), format!("{prefix}~"));
        let forwards = listing.order == Order::Oldest;
        if let Some(after) = after {
            *(if forwards { &mut low } else { &mut high }) = after;
        }
        let mut range = self.sled.db()?.range((Bound::Excluded(low), Bound::Excluded(high))).keys();
        let places =
            std::iter::from_fn(move || if forwards { range.next() } else { range.next_back() });
        let mut rows = Vec::new();
        for place in places.take(listing.limit).collect::<sled::Result<Vec<_>>>()? {
            let key =
                ThreadKey { account: listing.account.clone(), session: last_segment(&place).1 };
            rows.extend(self.entry(&key)?.map(|entry| entry.row));
        }
        Ok(rows)
    }
}
