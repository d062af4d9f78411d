//! Alarms: the [`board`] decides, and this module runs its timers and saves it.

pub(super) mod alarm;
mod board;
mod outbox;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::clock::{Clock, Moment};
use super::folder::{Folder, Loaded};
use super::history::{self, Entry, Selection};
use crate::changes::Changes;
use crate::limits::lab::{SAVE_RETRY_PAUSE, SAVE_WAIT_MAX};
use crate::mutex::lock;
use crate::record::Millis;
use crate::store::on_disk;
pub use alarm::{Acknowledgement, Alarm, Cause, Kind, Telling};
pub use board::{Board, channel_key};
pub use outbox::{Event, Message};

const FILE: &str = "alarms.json";

#[derive(Default, Serialize, Deserialize)]
struct Stored<B> {
    saved: Moment,
    board: B,
}

pub struct Alarms {
    pub clock: Clock,
    board: Mutex<Board>,
    folder: Folder,
    /// The board's revision on disk. It is locked while that is written.
    saved: Arc<tokio::sync::Mutex<u64>>,
    changed: Notify,
    published: watch::Sender<()>,
}

impl Alarms {
    /// If the file was damaged, also returns a message that says so. Blocks.
    pub fn load(folder: Folder) -> io::Result<(Arc<Self>, Option<String>)> {
        let (Stored { saved, board }, damage) = match folder.load::<Stored<Board>>(FILE)? {
            Loaded::Sound(stored) => (stored, None),
            Loaded::Damaged(text) => (Stored::default(), Some(text)),
        };
        let alarms = Self {
            clock: Clock::resume(saved),
            board: board.into(),
            folder,
            saved: Arc::default(),
            changed: Notify::new(),
            published: watch::Sender::default(),
        };
        Ok((alarms.into(), damage))
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }

    /// The change is saved and published soon, whether or not the caller waits for that.
    pub fn change<T>(&self, change: impl FnOnce(&mut Board, Moment) -> T) -> T {
        let mut board = self.board();
        let before = board.revision;
        let outcome = change(&mut board, self.clock.now());
        if board.revision != before {
            self.changed.notify_one();
        }
        outcome
    }

    pub fn raise(&self, cause: Cause) {
        self.change(|board, now| board.raise(cause, now));
    }

    pub fn note(&self, cause: Cause) {
        self.change(|board, now| board.note(cause, now));
    }

    pub fn clear(&self, key: &str, text: &str) {
        self.change(|board, now| board.clear(key, text, None, now));
    }

    /// Ticks after each change, once that is on disk or has failed to be saved.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.published.subscribe()
    }

    /// Returns once every change so far is on disk.
    pub async fn save(self: &Arc<Self>) -> io::Result<()> {
        let mut saved = self.saved.clone().lock_owned().await;
        if *saved == self.board().revision {
            return Ok(());
        }
        let alarms = self.clone();
        on_disk(move || {
            let (json, past, revision) = {
                let board = alarms.board();
                let stored = Stored { saved: alarms.clock.now(), board: &*board };
                (serde_json::to_vec(&stored)?, board.past.clone(), board.revision)
            };
            // The history first: an entry that is there twice is shown once.
            let recorded = history::append(&alarms.folder.history(), &past);
            if recorded.is_ok() {
                alarms.board().past.drain(..past.len());
            }
            alarms.folder.save(FILE, &json).and(recorded).map(|()| *saved = revision)
        })
        .await
    }

    /// As [`Alarms::save`], for what must go on whatever the disk does. Says whether it is saved.
    pub async fn settle(self: &Arc<Self>) -> bool {
        matches!(timeout(SAVE_WAIT_MAX, self.save()).await, Ok(Ok(())))
    }

    /// Runs for ever, and sleeps while there is no alarm.
    pub async fn keep(self: Arc<Self>, changes: Changes) {
        let mut was_saved = true;
        loop {
            self.change(Board::tick);
            let is_saved = self.settle().await;
            if was_saved && !is_saved {
                tracing::error!("The alarms are not on the disk yet; they are still sent");
            }
            was_saved = is_saved;
            self.published.send_replace(());
            changes.announce("alarms", None);
            let due = self.board().next_due();
            tokio::select! {
                () = self.changed.notified() => {}
                () = self.clock.sleep_until(due) => {}
                () = tokio::time::sleep(SAVE_RETRY_PAUSE), if !is_saved => {}
            }
        }
    }

    /// What happened in a range, oldest first, and whether earlier entries were left out.
    pub async fn history(
        self: &Arc<Self>,
        range: Range<Millis>,
        watch: Option<String>,
    ) -> io::Result<(Vec<Entry>, bool)> {
        self.settle().await;
        let (mut selection, folder) = (Selection::new(range, watch), self.folder.history());
        let mut selection =
            on_disk(move || selection.add_stored(&folder).map(|()| selection)).await?;
        self.board().alarms().iter().for_each(|alarm| selection.add(Entry::of_alarm(alarm)));
        let is_partial = selection.is_partial;
        Ok((selection.into_entries(), is_partial))
    }
}
