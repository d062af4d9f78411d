//! The live end of a claimed thread: how far readers may read, and the text not yet in the log.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::slots::Slot;
use crate::changes::Changes;
use crate::mutex::lock;
use crate::record::{Channel, Ending, Seq, ThreadKey};

pub struct Tail {
    live: Mutex<Live>,
    pub changed: Notify,
    /// Stops the claim's turn without waiting for it to read its signals, which a slow disk delays.
    pub stop: CancellationToken,
}

#[derive(Default)]
pub struct Live {
    /// Records up to here may be shown.
    pub visible: Seq,
    /// Its buffer holds the text that will become record `visible + 1`.
    pub slot: Option<Slot>,
    /// That text's channel, while there is any.
    pub pending: Option<Channel>,
    /// The latest part and its length, which spares a reader that has seen it all a disk read.
    pub flushed: Option<(Seq, usize)>,
    /// The writer has gone.
    pub closed: bool,
    /// The ending, if the journal could not take it.
    pub unwritten: Option<Ending>,
}

impl Tail {
    pub fn live(&self) -> MutexGuard<'_, Live> {
        lock(&self.live)
    }

    pub fn publish<T>(&self, change: impl FnOnce(&mut Live) -> T) -> T {
        let outcome = change(&mut self.live());
        self.changed.notify_waiters();
        outcome
    }
}

/// One entry per claim that this process holds.
#[derive(Clone)]
pub struct Tails {
    all: Arc<Mutex<HashMap<ThreadKey, Arc<Tail>>>>,
    /// Wakes the followers of idle threads.
    pub opened: Arc<Notify>,
    changes: Changes,
}

/// Closes its tail when dropped, so no reader waits for a writer that panicked.
pub struct OpenTail {
    pub tail: Arc<Tail>,
    key: ThreadKey,
    tails: Tails,
}

impl Tails {
    pub fn new(changes: Changes) -> Self {
        Self { all: Arc::default(), opened: Arc::default(), changes }
    }

    /// Tells the thread's consoles to read it again.
    pub fn announce(&self, key: &ThreadKey) {
        self.changes.announce_to(&key.account, "thread", Some(&key.session));
    }

    fn all(&self) -> MutexGuard<'_, HashMap<ThreadKey, Arc<Tail>>> {
        lock(&self.all)
    }

    pub fn get(&self, key: &ThreadKey) -> Option<Arc<Tail>> {
        self.all().get(key).cloned()
    }

    pub fn keys(&self) -> Vec<ThreadKey> {
        self.all().keys().cloned().collect()
    }

    pub fn open(
        &self,
        key: &ThreadKey,
        visible: Seq,
        slot: Option<Slot>,
        stop: CancellationToken,
    ) -> OpenTail {
        let tail = Arc::new(Tail {
            live: Mutex::new(Live { visible, slot, ..Live::default() }),
            changed: Notify::new(),
            stop,
        });
        self.all().insert(key.clone(), tail.clone());
        self.opened.notify_waiters();
        OpenTail { tail, key: key.clone(), tails: self.clone() }
    }
}

impl OpenTail {
    pub fn announce(&self) {
        self.tails.announce(&self.key);
    }
}

impl Drop for OpenTail {
    fn drop(&mut self) {
        let mut all = self.tails.all();
        // The next claim may already have put its own tail here.
        if all.get(&self.key).is_some_and(|tail| Arc::ptr_eq(tail, &self.tail)) {
            all.remove(&self.key);
        }
        self.tail.publish(|live| (live.closed, live.slot, live.pending) = (true, None, None));
        self.announce();
    }
}
