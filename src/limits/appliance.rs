//! Limits of looking after the box: systemd, scripts, backups and updates.

use std::time::Duration;

use super::{KIB, MIB};

/// A check of the server's health that takes longer has failed.
pub const PROBE_WAIT_MAX: Duration = Duration::from_secs(20);
/// Between checks, until the server first answers.
pub const PROBE_RETRY: Duration = Duration::from_secs(1);
/// So that two slow or failed checks in a row do not end the server.
pub const PROBES_PER_WATCHDOG: u32 = 4;
/// A restart lets turns run on for this long, then stops them, which runs their cleanups.
pub const RESTART_DRAIN_MAX: Duration = Duration::from_secs(45);

pub const SCRIPTS_MAX: usize = 256;
pub const SCRIPT_NAME_BYTES_MAX: usize = 100;
/// The kernel reads no more of a `#!` line.
pub const SHEBANG_BYTES_MAX: u64 = 256;
pub const DEVICES_MAX: usize = 256;

/// The system service's first line, and what a child process has to say.
pub const REPLY_BYTES_MAX: u64 = 16 * KIB as u64;
/// How long either may take over one step. A slow card syncs and reads back a whole slot in it.
pub const STEP_WAIT_MAX: Duration = Duration::from_secs(600);
pub const LOG_LINES: u64 = 200;
pub const LOG_LINES_MAX: u64 = 2000;

/// Whoever steals a backup can guess its passphrase without limit.
pub const PASSPHRASE_CHARS_MIN: usize = 10;
pub const PASSPHRASE_BYTES_MAX: usize = KIB;
/// scrypt takes 2 to this power of KiB: 128 MiB, OWASP's figure, which a 512 MB board can spare.
/// An unoptimised build would need half a minute for that.
pub const WORK_FACTOR: u8 = if cfg!(debug_assertions) { 10 } else { 17 };
/// What stock `age` chooses, for an archive that someone has encrypted again.
pub const WORK_FACTOR_MAX: u8 = 18;
const _: () = assert!(WORK_FACTOR <= WORK_FACTOR_MAX);
/// An age header with a passphrase takes 166.
pub const SEALED_HEADER_BYTES_MAX: u64 = 4 * KIB as u64;
/// Stored values that a backup reads at one moment. Any beyond are read as it reaches them.
pub const FROZEN_BYTES_MAX: u64 = 32 * MIB as u64;
/// How much longer systemd is asked to wait, at each try to reach NATS.
pub const START_EXTENSION: Duration = Duration::from_secs(10 * 60);
