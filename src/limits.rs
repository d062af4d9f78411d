//! Every limit, with its unit and its reason. Those of one area stand in `limits/`.

use std::time::Duration;

pub mod config;
pub mod listener;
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
