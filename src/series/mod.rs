//! Every reading, kept on this box's own disk. `docs/development/storage.md` describes the format.
//!
//! All series append to one [`log`], so the card sees one small write for all of them. Now and
//! then a checkpoint moves the readings to each series' own [`segment`]s. Readings stay in the
//! order recorded, whatever their times.

mod coding;
mod cursor;
mod frame;
mod log;
mod segment;
mod summary;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use crate::limits::lab::{QUEUED_READINGS_MAX, SERIES_READERS_MAX, SERIES_SYNC_DELAY};
use crate::mutex::lock;
use crate::record::Millis;
use crate::store::disk::{self, on_disk};
use cursor::Cursor;
use log::Log;
pub use summary::{Buckets, Summary, Totals};

const FORMAT: u32 = 2;
/// Below the state directory.
const FOLDER: &str = "series";
/// A backup must copy this before the rest of the folder.
pub const LOG: &str = "series/log";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub time: Millis,
    pub value: f64,
}

/// A series' name must be safe as part of a file's name.
#[derive(Clone)]
pub struct Series(Arc<Shared>);

struct Shared {
    root: Arc<Path>,
    /// Opened at first use, and locked only on disk threads.
    log: Mutex<Option<Log>>,
    /// Taken before a disk thread, so that those who wait for a sync hold none.
    log_turn: Arc<tokio::sync::Mutex<()>>,
    queue: Mutex<Queue>,
    readers: Semaphore,
    /// Whether anything was appended since the start.
    is_used: AtomicBool,
    is_sync_planned: AtomicBool,
    damage: Arc<AtomicBool>,
}

/// Polled readings on their way to the log.
#[derive(Default)]
struct Queue {
    readings: Vec<(String, Reading)>,
    has_writer: bool,
    /// Why some were lost, until the writer reports it.
    failure: Option<io::Error>,
}

impl Shared {
    /// `work` finds the queued readings in the log. Blocks.
    fn with_log<T>(&self, work: impl FnOnce(&mut Log) -> io::Result<T>) -> io::Result<T> {
        let mut log = lock(&self.log);
        let queued = std::mem::take(&mut lock(&self.queue).readings);
        let log = match &mut *log {
            Some(log) => log,
            None => log.insert(Log::open(&self.root)?),
        };
        for (name, reading) in queued {
            if let Err(cause) = log.append(&name, &[reading]) {
                lock(&self.queue).failure = Some(cause);
            }
        }
        work(log)
    }

    /// Until the queue is empty. Blocks.
    fn write_queue(&self, report: &dyn Fn(io::Result<()>)) {
        loop {
            // A panic must not leave the queue with no writer for good.
            let written = catch_unwind(AssertUnwindSafe(|| self.with_log(|_| Ok(()))));
            let written = written.unwrap_or_else(|_| Err(io::Error::other("bothy failed")));
            let failure = lock(&self.queue).failure.take();
            report(failure.map_or(written, Err));
            let mut queue = lock(&self.queue);
            if queue.readings.is_empty() && queue.failure.is_none() {
                return queue.has_writer = false;
            }
        }
    }
}

/// A range's readings, a block at a time.
pub struct Export {
    series: Series,
    cursor: Option<Cursor>,
}

impl Series {
    pub fn new(state_dir: &Path) -> Self {
        Self(Arc::new(Shared {
            root: state_dir.join(FOLDER).into(),
            log: Mutex::default(),
            log_turn: Arc::default(),
            queue: Mutex::default(),
            readers: Semaphore::new(SERIES_READERS_MAX),
            is_used: AtomicBool::default(),
            is_sync_planned: AtomicBool::default(),
            damage: Arc::default(),
        }))
    }

    /// Refuses what a newer bothy wrote. Blocks.
    pub fn check_format(state_dir: &Path) -> io::Result<()> {
        let root = state_dir.join(FOLDER);
        if root.exists() { disk::open_versioned(&root, FORMAT) } else { Ok(()) }
    }

    async fn with_log<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Log) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (turn, shared) = (self.0.log_turn.clone().lock_owned().await, self.0.clone());
        on_disk(move || (shared.with_log(work), drop(turn)).0).await
    }

    /// Once this returns, only a power cut within `SERIES_SYNC_DELAY` can lose them.
    pub async fn append(&self, name: &str, readings: Vec<Reading>) -> io::Result<()> {
        self.plan_sync();
        let name = name.to_owned();
        self.with_log(move |log| log.append(&name, &readings)).await
    }

    /// As [`Series::append`], but nobody waits: a slow card holds up no poll, and the runtime is not
    /// woken again. The write begins at once. `report` hears how it went, on any thread, and must
    /// do the same for every caller, since readings that come together share one.
    pub fn record(
        &self,
        name: &str,
        reading: Reading,
        report: impl Fn(io::Result<()>) + Send + 'static,
    ) {
        self.plan_sync();
        let mut queue = lock(&self.0.queue);
        if queue.readings.len() >= QUEUED_READINGS_MAX {
            drop(queue);
            return report(Err(io::Error::other("the disk does not keep up")));
        }
        queue.readings.push((name.to_owned(), reading));
        if !std::mem::replace(&mut queue.has_writer, true) {
            drop(queue);
            let shared = self.0.clone();
            disk::in_background(move || shared.write_queue(&report));
        }
    }

    fn plan_sync(&self) {
        self.0.is_used.store(true, Ordering::Relaxed);
        if !self.0.is_sync_planned.swap(true, Ordering::Relaxed) {
            let series = self.clone();
            tokio::spawn(async move {
                tokio::time::sleep(SERIES_SYNC_DELAY).await;
                series.0.is_sync_planned.store(false, Ordering::Relaxed);
                if let Err(error) = series.sync().await {
                    tracing::error!(%error, "Could not sync the readings");
                }
            });
        }
    }

    pub async fn sync(&self) -> io::Result<()> {
        let is_used = self.0.is_used.load(Ordering::Relaxed);
        if is_used { self.with_log(Log::sync).await } else { Ok(()) }
    }

    /// Whether a reader has met damage since this was last asked.
    pub fn take_damage(&self) -> bool {
        self.0.damage.swap(false, Ordering::Relaxed)
    }

    async fn cursor(&self, name: &str, range: Range<Millis>) -> io::Result<Cursor> {
        let (name, damage) = (name.to_owned(), self.0.damage.clone());
        self.with_log(move |log| Cursor::new(log.snapshot(&name)?, range, damage)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        name: &str,
        range: Range<Millis>,
        read: impl FnOnce(Cursor) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let _turn = self.0.readers.acquire().await;
        let cursor = self.cursor(name, range).await?;
        on_disk(move || read(cursor)).await
    }

    /// From the earliest reading in `range` to just after the latest.
    pub async fn extent(
        &self,
        name: &str,
        range: Range<Millis>,
    ) -> io::Result<Option<Range<Millis>>> {
        self.read(name, range, Cursor::extent).await
    }

    /// The reading with the latest time before `end`.
    pub async fn latest(&self, name: &str, end: Millis) -> io::Result<Option<Reading>> {
        // Nearly always it is recent, and years of blocks need not be read.
        const DAY: Millis = 86_400_000;
        for start in [end.saturating_sub(DAY), 0] {
            if let Some(extent) = self.extent(name, start..end).await? {
                return Ok(self.summary(name, extent.end - 1..end, 0..0, 0).await?.last);
            }
        }
        Ok(None)
    }

    /// `count` buckets over `shown`, with the readings from `start` on.
    pub async fn buckets(
        &self,
        name: &str,
        start: Millis,
        shown: Range<Millis>,
        count: usize,
    ) -> io::Result<Buckets> {
        let range = shown.start.max(start)..shown.end;
        self.read(name, range, move |cursor| cursor.buckets(shown, count)).await
    }

    /// Its gaps are the times within `watched`, longer than `gap`, with no reading.
    pub async fn summary(
        &self,
        name: &str,
        range: Range<Millis>,
        watched: Range<Millis>,
        gap: Millis,
    ) -> io::Result<Summary> {
        self.read(name, range, move |cursor| cursor.summary(watched, gap)).await
    }

    pub async fn export(&self, name: &str, range: Range<Millis>) -> io::Result<Export> {
        Ok(Export { series: self.clone(), cursor: Some(self.cursor(name, range).await?) })
    }

    /// Frees the room of readings that are older than `keep`.
    pub async fn trim(&self, name: &str, now: Millis, keep: Millis) -> io::Result<()> {
        let name = name.to_owned();
        let (segments, end, _) = self.with_log(move |log| log.snapshot(&name)).await?;
        on_disk(move || segments.trim(end, now, keep)).await
    }
}

impl Export {
    pub async fn next(&mut self) -> io::Result<Option<Vec<Reading>>> {
        let Some(mut cursor) = self.cursor.take() else { return Ok(None) };
        let _turn = self.series.0.readers.acquire().await;
        let (readings, cursor) =
            on_disk(move || Ok((cursor.next_readings()?.map(<[_]>::to_vec), cursor))).await?;
        self.cursor = readings.is_some().then_some(cursor);
        Ok(readings)
    }
}
