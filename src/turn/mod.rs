//! The agent: it admits requests, runs turns, and gives readers their events. It knows no wire
//! format.
//!
//! A [`request`] is [`decide`]d from the journal alone, then [`admit`]ted: it gets a slot and the
//! thread's claim, and its [`opening`] records are written. A [`run`] then does what the
//! [`state`] asks for next, until it halts. Readers follow it through a [`feed`].

mod admit;
mod amend;
mod beats;
mod call;
mod compact;
mod configure;
mod context;
mod decide;
mod delegate;
mod direct;
mod event;
mod excerpt;
mod feed;
mod listing;
mod manage;
mod messages;
pub mod observers;
mod opening;
mod queue;
mod reply;
mod request;
mod run;
mod settle;
#[cfg(test)]
mod simulation;
mod slots;
mod state;
mod tail;
mod tally;
mod thread;
mod watch;
mod withdrawn;
mod writer;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::{Arc, RwLock};

use tokio::sync::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::{Access, Secrets};
use crate::journal::Journal;
use crate::limits::ADMISSION_LANES;
use crate::record::{Row, ThreadKey};
use crate::store::Store;

pub use amend::merge;
pub use beats::{Beat, Beats};
pub use configure::Setup;
pub use event::{End, Event, OpenQuestion};
pub use feed::Feed;
pub use listing::Search;
pub use messages::{Entry, message_id};
pub use request::{
    Address, Admitted, Envelope, Intent, NewAnswer, NewPrompt, Refusal, Request, Upload, Wish,
};
pub use tally::Counts;
pub use thread::Thread;
pub use watch::Watch;

pub struct Agent {
    pub store: Arc<dyn Store>,
    pub access: Access,
    pub secrets: Secrets,
    pub tally: tally::Tally,
    /// Turns end before their next model call, and no new one begins.
    pub draining: CancellationToken,
    /// Turns stop at once.
    pub aborting: CancellationToken,
    identity: String,
    journal: Arc<dyn Journal>,
    setup: RwLock<Arc<Setup>>,
    configuring: Mutex<()>,
    slots: slots::Slots,
    tails: tail::Tails,
    lanes: [Mutex<()>; ADMISSION_LANES],
    tasks: TaskTracker,
}

impl Agent {
    pub fn new(setup: Setup, journal: Arc<dyn Journal>, store: Arc<dyn Store>) -> Arc<Self> {
        Arc::new(Self {
            access: Access::new(store.clone()),
            secrets: Secrets::new(store.clone(), &setup.state_dir),
            tally: tally::Tally::default(),
            configuring: Mutex::default(),
            store,
            draining: CancellationToken::new(),
            aborting: CancellationToken::new(),
            identity: setup.config.identity.clone(),
            journal,
            setup: RwLock::new(Arc::new(setup)),
            slots: slots::Slots::default(),
            tails: tail::Tails::default(),
            lanes: Default::default(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn slots_busy(&self) -> usize {
        self.slots.busy()
    }

    /// Waits for the running turns to end.
    pub async fn drained(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// A thread of another identity does not exist for this agent.
    pub async fn row(&self, key: &ThreadKey) -> io::Result<Option<Row>> {
        Ok(self.journal.row(key).await?.filter(|row| self.is_listed(row)))
    }

    fn is_listed(&self, row: &Row) -> bool {
        // A thread whose first record is damaged no longer names its identity.
        (row.identity == self.identity || row.identity.is_empty()) && row.head > 1
    }

    pub fn thread(&self, key: &ThreadKey, row: &Row) -> Thread {
        Thread {
            key: key.clone(),
            head: row.head,
            latest_turn: row.latest_turn,
            journal: self.journal.clone(),
        }
    }

    /// Held while a claim is taken, so that a brief claim never makes a turn fail, and a
    /// repeated request finds the first one's records.
    async fn lane(&self, key: &ThreadKey) -> MutexGuard<'_, ()> {
        let mut hash = DefaultHasher::new();
        key.hash(&mut hash);
        self.lanes[hash.finish() as usize % ADMISSION_LANES].lock().await
    }
}
