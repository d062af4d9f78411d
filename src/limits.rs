//! Every limit, with its unit and its reason. Those of one area stand in `limits/`.

use std::time::Duration;

pub mod config;
pub mod listener;
pub mod mcp;
pub mod model;
pub mod tls;
pub mod tools;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Turns at once, over all protocols. One more gets 503.
pub const TURNS_MAX: usize = 5;
/// Stock clients resend the whole history, attachments included, with every prompt.
pub const REQUEST_BYTES_MAX: u64 = 64 * MIB as u64;
pub const JSON_DEPTH_MAX: u32 = 64;
/// One prompt's text, or one call's arguments.
pub const TEXT_BYTES_MAX: usize = MIB;
pub const FILE_BYTES_MAX: u64 = 25 * MIB as u64;
pub const CALLS_PER_REPLY_MAX: usize = 64;
/// Below this much free disk nothing new is taken, so that running turns can still end.
pub const DISK_FREE_BYTES_MIN: u64 = 32 * MIB as u64;

/// A streamed body is handed to the peer once this much of it waits.
pub const BODY_CHUNK_BYTES: usize = 8 * KIB;
/// Proxies and phones drop a connection that is silent for long.
pub const HEARTBEAT: Duration = Duration::from_secs(15);

/// Small enough for any back end, and for a reader to hold one.
pub const RECORD_BYTES_MAX: usize = 16 * KIB;
/// Longer text goes into parts, so that a record with several fields still fits.
pub const INLINE_BYTES_MAX: usize = KIB;
/// One part's text, as JSON.
pub const PART_BYTES_MAX: usize = RECORD_BYTES_MAX - 128;

/// A request body or a call's arguments stay in memory up to here, then go to a file.
pub const SPOOL_MEMORY_BYTES: usize = 64 * KIB;
pub const COPY_CHUNK_BYTES: usize = 32 * KIB;
/// One stored value: a 64 KiB memory or secret, even if JSON escapes all of it.
pub const VALUE_BYTES_MAX: usize = 512 * KIB;
/// A value that changed under a writer this often in a row is given up on.
pub const SWAP_ATTEMPTS_MAX: usize = 64;
/// With its prefix, a stored name stays under the 255 bytes that file systems allow.
pub const FILE_NAME_BYTES_MAX: usize = 160;

/// What one reader holds of a log, give or take a record.
pub const READ_BATCH_BYTES: usize = 8 * KIB;
/// How much of a log one trip to a disk thread may pass over, so that others get their turn.
pub const SCAN_BATCH_BYTES: u64 = MIB as u64;
/// sled treats this as a wish; the table stays small because it holds no record bodies.
pub const SLED_CACHE_BYTES: u64 = 256 * KIB as u64;
/// Threads looked at together after a crash.
pub const ABANDONED_BATCH_MAX: usize = 64;
/// Signals that wait for one claim's holder; further senders wait their turn.
pub const SIGNALS_MAX: usize = 4;
