//! Who is connected, and who goes when there is no room.

use std::future::Future;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, Once};

use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::delivery::Delivery;
use crate::limits::listener::{
    DELIVERY_CHECK, DELIVERY_WAIT_MAX, DESCRIPTORS_WANTED, NEWCOMER_GRACE, OPEN_STREAMS_MAX,
    REFUSALS_MAX,
};
use crate::mutex::lock;

/// The other end of one connection.
#[derive(Clone)]
pub struct Peer(Arc<Shared>);

struct Shared {
    remote: SocketAddr,
    streams: Arc<Semaphore>,
    activity: Mutex<Activity>,
    delivery: Mutex<Delivery>,
}

#[derive(Clone, Copy)]
pub(super) struct Activity {
    pub opened_at: Instant,
    /// When the last response ended; `None` before the first.
    pub answered_at: Option<Instant>,
    pub open_exchanges: usize,
    /// It came when there was no room, and is only to be told so.
    pub refused: bool,
    /// Another protocol has taken over the socket.
    pub upgraded: bool,
    /// Nothing more is on its way from the client, so closing cannot cause a reset.
    pub settled: bool,
    authenticated: bool,
}

/// One of the open streams. Keep it in the response's body, or with the socket.
pub struct StreamPermit {
    _permit: OwnedSemaphorePermit,
}

impl Peer {
    /// An IPv4 client has an IPv4 address here, even on a dual-stack listener.
    pub fn remote(&self) -> SocketAddr {
        self.0.remote
    }

    /// Spares this connection from eviction whenever it has a request open.
    pub fn mark_authenticated(&self) {
        self.activity().authenticated = true;
    }

    /// `None` when too many streams are open: answer 503.
    pub fn open_stream(&self) -> Option<StreamPermit> {
        Some(StreamPermit { _permit: self.0.streams.clone().try_acquire_owned().ok()? })
    }

    /// Whether the next `bytes` that are written to it arrive.
    pub fn receives_next(&self, bytes: usize) -> impl Future<Output = bool> + Send + use<> {
        let (peer, mark) = (self.clone(), self.delivery().written + bytes as u64);
        let deadline = Instant::now() + DELIVERY_WAIT_MAX;
        async move {
            let has_arrived = || peer.delivery().received() >= mark;
            while !has_arrived() && peer.delivery().is_open() && Instant::now() < deadline {
                sleep(DELIVERY_CHECK).await;
            }
            has_arrived()
        }
    }

    pub(super) fn delivery(&self) -> MutexGuard<'_, Delivery> {
        lock(&self.0.delivery)
    }

    pub(super) fn activity(&self) -> MutexGuard<'_, Activity> {
        lock(&self.0.activity)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Expendable {
    Stranger,
    Idle,
    /// Evicted last, or at the limit a browser's second connection would evict its first.
    Newcomer,
}

impl Activity {
    /// The lowest goes first. `None` never goes.
    fn eviction_rank(&self, now: Instant) -> Option<(Expendable, bool, Instant)> {
        let busy = self.open_exchanges > 0;
        let class = match self.authenticated {
            _ if self.upgraded || self.refused => return None,
            true if busy => return None,
            true => Expendable::Idle,
            false if now < self.opened_at + NEWCOMER_GRACE => Expendable::Newcomer,
            false => Expendable::Stranger,
        };
        // Among newcomers age alone counts, so that a flood of busy ones cannot shut others out.
        let busy = busy && class == Expendable::Stranger;
        Some((class, busy, self.answered_at.unwrap_or(self.opened_at)))
    }
}

type Entries = Arc<Mutex<Vec<(Peer, AbortHandle)>>>;

pub(super) struct Roster {
    connections_max: usize,
    /// In order of arrival.
    entries: Entries,
    streams: Arc<Semaphore>,
    seats: TaskTracker,
    warned: Once,
}

/// A place in the roster. The socket owns it, so it outlasts an upgrade.
pub(super) struct Seat {
    pub peer: Peer,
    entries: Entries,
    _counted: TaskTrackerToken,
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.entries).retain(|(peer, _)| !Arc::ptr_eq(&peer.0, &self.peer.0));
    }
}

impl Roster {
    pub fn new(connections_max: usize) -> Self {
        Self {
            connections_max,
            entries: Entries::default(),
            streams: Semaphore::new(OPEN_STREAMS_MAX).into(),
            seats: TaskTracker::new(),
            warned: Once::new(),
        }
    }

    /// Seats a new connection and spawns the task that serves it.
    pub fn admit<F>(&self, remote: SocketAddr, serve: impl FnOnce(Seat) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let activity = Mutex::new(Activity {
            opened_at: Instant::now(),
            answered_at: None,
            open_exchanges: 0,
            refused: !self.make_room(),
            upgraded: false,
            settled: false,
            authenticated: false,
        });
        let remote = SocketAddr::new(remote.ip().to_canonical(), remote.port());
        let peer = Peer(Arc::new(Shared {
            remote,
            streams: self.streams.clone(),
            activity,
            delivery: Mutex::default(),
        }));
        let seat = Seat {
            peer: peer.clone(),
            entries: self.entries.clone(),
            _counted: self.seats.token(),
        };
        // On a current-thread runtime the task cannot end before it is listed.
        let task = tokio::spawn(serve(seat)).abort_handle();
        lock(&self.entries).push((peer, task));
    }

    /// Asked each time, since `prlimit` can change the limit of a running process.
    fn seats_now(&self) -> usize {
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let share = self.connections_max as u64 * allowed.min(DESCRIPTORS_WANTED);
        share.div_ceil(DESCRIPTORS_WANTED) as usize
    }

    /// Returns whether there is a seat. If not, there is at least room to be refused.
    fn make_room(&self) -> bool {
        let is_refused = |(peer, _): &(Peer, AbortHandle)| peer.activity().refused;
        let mut entries = lock(&self.entries);
        let refusals = entries.iter().filter(|entry| is_refused(entry)).count();
        let seats = self.seats_now();
        if entries.len() - refusals < seats {
            return true;
        }
        if seats < self.connections_max {
            self.warned.call_once(|| {
                tracing::warn!(
                    connections = seats,
                    "Cannot accept a connection without closing another; raise the limit of open \
                     files to {DESCRIPTORS_WANTED}"
                );
            });
        }
        if let Some((_, index)) = first_to_go(&entries) {
            entries.remove(index).1.abort();
            return true;
        }
        if refusals >= REFUSALS_MAX
            && let Some(oldest) = entries.iter().position(is_refused)
        {
            entries.remove(oldest).1.abort();
        }
        false
    }

    /// Closes a connection that can be spared. Linux reports a lack of descriptors even when
    /// nobody waits, so a newcomer stays: it may have just taken the last one.
    pub fn free_a_descriptor(&self) {
        let mut entries = lock(&self.entries);
        if let Some((Expendable::Stranger | Expendable::Idle, index)) = first_to_go(&entries) {
            entries.remove(index).1.abort();
        }
    }

    pub async fn emptied(&self) {
        self.seats.close();
        self.seats.wait().await;
    }
}

fn first_to_go(entries: &[(Peer, AbortHandle)]) -> Option<(Expendable, usize)> {
    let now = Instant::now();
    let ranks = entries.iter().map(|(peer, _)| peer.activity().eviction_rank(now));
    let ((class, ..), index) =
        ranks.zip(0..).filter_map(|(rank, index)| Some((rank?, index))).min()?;
    Some((class, index))
}
