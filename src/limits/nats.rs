//! Limits of the JetStream back end.

use std::time::Duration;

use super::{KIB, MIB};

/// A claim that is not renewed for this long is void. It outlasts a NATS election (4 to 9 s), and
/// a dead box's threads are still free within 15 s.
pub const LEASE: Duration = Duration::from_secs(12);
pub const LEASE_RENEWAL: Duration = Duration::from_secs(2);
/// A holder whose last renewal is older than this renews before it relies on a write.
pub const LEASE_TRUSTED: Duration = Duration::from_secs(6);
/// Appends between renewals. It bounds what another box reads to learn a thread's status.
pub const APPENDS_PER_RENEWAL_MAX: u32 = 64;
/// How often each box looks for turns that a dead box left open.
pub const SWEEP_INTERVAL: Duration = Duration::from_secs(3);
/// How often a reader looks for more of a turn that runs on another box.
pub const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);
/// While a signal waits for its answer, how often the holder's lease is checked,
pub const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// and for how long. A stop waits for the tool's cleanup.
pub const SIGNAL_WAIT_MAX: Duration = Duration::from_secs(120);
/// Signals from other boxes that one claim works on at once.
pub const REMOTE_SIGNALS_MAX: usize = 32;

/// One try at a request, or at a connection.
pub const ATTEMPT_WAIT_MAX: Duration = Duration::from_secs(2);
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long a request is tried again while a server is connected: long enough for an election.
pub const UNANSWERED_MAX: Duration = Duration::from_secs(15);
/// The same while none is: long enough to try the others, one of them dead.
pub const DISCONNECTED_MAX: Duration = Duration::from_secs(3);
/// A silent server is left after three of these, well within a lease.
pub const PING_INTERVAL: Duration = Duration::from_secs(2);
pub const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// How often `serve` tries again when it starts before NATS does.
pub const START_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// After this it watches the lab without NATS, and goes on trying.
pub const START_WAIT_MAX: Duration = Duration::from_secs(5);

/// Messages that wait in the client, each way: one for every connection and stream.
pub const QUEUED_MESSAGES_MAX: usize = 256;
pub const READ_BUFFER_BYTES: u16 = 16 * KIB as u16;
/// What a server and a stream must take in one message: the largest value and its envelope.
pub const MESSAGE_BYTES: usize = super::VALUE_BYTES_MAX + 4 * KIB;
/// One message of a file. With its base64 it is held about three times on the way back.
pub const BLOB_CHUNK_BYTES: usize = 16 * KIB;
/// NATS takes 255 bytes, and bothy adds to the name.
pub const STREAM_NAME_BYTES_MAX: usize = 64;
pub const REPLICAS_MAX: u8 = 5;

/// Copies of threads that nobody is reading, kept on this box's disk for their next turn.
pub const MIRRORS_IDLE_MAX: usize = 64;
pub const MIRRORS_IDLE_BYTES_MAX: u64 = 128 * MIB as u64;
/// Changed threads that go into this box's table in one step.
pub const TABLE_BATCH_MAX: usize = 64;

const _: () = assert!(LEASE.as_secs() + SWEEP_INTERVAL.as_secs() <= 15);
const _: () = assert!(LEASE_RENEWAL.as_secs() < LEASE_TRUSTED.as_secs());
const _: () = assert!(LEASE_TRUSTED.as_secs() < LEASE.as_secs());
