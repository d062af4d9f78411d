//! Limits of connections.

use std::time::Duration;

use super::{BODY_CHUNK_BYTES, KIB};

/// On the TLS port. One more evicts an idle or unauthenticated one, or else gets 503.
pub const CONNECTIONS_MAX: usize = 128;
/// On `http_listen`, which serves two small pages.
pub const PLAIN_CONNECTIONS_MAX: usize = 16;
/// File descriptors that the process must be allowed for those limits to hold. With fewer they
/// shrink in proportion, which leaves most descriptors to turns, commands and cleanups.
pub const DESCRIPTORS_WANTED: u64 = 4 * CONNECTIONS_MAX as u64;
/// Connections past the limit, kept just long enough to be told 503.
pub const REFUSALS_MAX: usize = 8;
/// Streamed responses and sockets, over all connections.
pub const OPEN_STREAMS_MAX: usize = 64;
/// A new connection has this long to authenticate before it is first in line for eviction.
pub const NEWCOMER_GRACE: Duration = Duration::from_secs(2);
/// The kernel's queue of connections not yet accepted; all that the box takes may arrive at once.
pub const BACKLOG_CONNECTIONS: i32 = 2 * CONNECTIONS_MAX as i32;
/// The pause after `accept` fails, as it does when descriptors run out.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// For the handshake and the first headers, and for each later request on HTTP/1.1.
pub const HEADERS_WAIT_MAX: Duration = Duration::from_secs(10);
/// A reader that takes nothing for this long is closed; it can resume. So is an idle h2 connection.
pub const STALL_MAX: Duration = Duration::from_secs(10 * 60);
/// A client that vanished without closing is found by TCP's probes, which start after this.
pub const PROBE_AFTER_SILENCE: Duration = Duration::from_secs(2 * 60);
/// Linux gives up after nine, so about as soon as on a stalled reader.
pub const PROBE_INTERVAL: Duration = Duration::from_secs(50);
/// After the last response, what the client still sends is discarded for this long at most.
/// Some clients read a refusal only once they have sent their whole body.
pub const LINGER_MAX: Duration = Duration::from_secs(60);
/// Lingering ends early when the client is silent for this long.
pub const LINGER_SILENCE_MAX: Duration = Duration::from_secs(2);
/// While draining, how long an idle h2 client has to acknowledge the goodbye.
pub const GOODBYE_WAIT_MAX: Duration = Duration::from_secs(1);

/// A request's headers; browsers send 1 to 4 KiB with cookies. More gets 431.
/// On HTTP/1.1 hyper also holds its read buffer and its queue of body chunks to this.
pub const HEADERS_BYTES_MAX: usize = 16 * KIB;
/// Encrypted bytes that wait for the socket: one chunk with its framing, as one record.
pub const TLS_UNSENT_BYTES_MAX: usize = BODY_CHUNK_BYTES + KIB;
/// What Linux holds for a stalled reader; left alone, up to 4 MiB that no RSS figure shows.
#[cfg(target_os = "linux")]
pub const KERNEL_UNSENT_BYTES_MAX: u32 = 64 * KIB as u32;
/// An h2 stream takes its next chunk only while less than this waits. Small, because h2 spends
/// some 300 bytes on each queued chunk, however short.
pub const H2_UNSENT_BYTES_MAX: usize = 2 * KIB;
/// Unread request body on one h2 stream: 13 MB/s at a round trip of 5 ms.
pub const H2_STREAM_WINDOW_BYTES: u32 = 64 * KIB as u32;
/// More than one stream's window, so that a body nobody reads does not block its neighbours.
pub const H2_CONNECTION_WINDOW_BYTES: u32 = 96 * KIB as u32;
/// Every open stream may be on one browser's connection, with room left for plain requests.
pub const H2_STREAMS_MAX: u32 = 100;
const _: () = assert!(H2_STREAMS_MAX as usize > OPEN_STREAMS_MAX);

/// What the other end has not acknowledged by then may not have reached it.
pub const DELIVERY_WAIT_MAX: Duration = Duration::from_secs(3);
pub const DELIVERY_CHECK: Duration = Duration::from_millis(10);
