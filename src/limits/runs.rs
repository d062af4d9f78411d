//! Limits of the executor.

use std::time::Duration;

use super::KIB;

/// Runs that requests may have queued or running at once. Turns have their slots beside these.
pub const REQUESTED_RUNS_MAX: usize = 32;
/// How many of those may be reads, so that polling never keeps a valve from being closed.
pub const REQUESTED_READS_MAX: usize = 16;
/// Runs that wait for approval outside chats, and again inside them.
pub const WAITING_RUNS_MAX: usize = 32;
/// Their commands and arguments together.
pub const WAITING_BYTES_MAX: usize = 256 * KIB;
/// How long a run outside a chat waits for approval, and how long a yes waits for a second one.
pub const APPROVAL_LIFE: Duration = Duration::from_secs(60 * 60);
/// Ended runs whose results no MCP client has come for,
pub const UNCOLLECTED_RUNS_MAX: usize = 32;
/// and for how long the same call means such a run. No client retries later than this.
pub const UNCOLLECTED_LIFE: Duration = Duration::from_secs(10 * 60);
/// Later than this, whoever asked for a command no longer expects it to start.
pub const LOCK_WAIT_MAX: Duration = Duration::from_secs(15 * 60);
/// How often a model may make the same call for one prompt before a person is asked.
pub const REPEATS_MAX: u32 = 2;
/// Calls of one prompt that are remembered for that.
pub const REPEATS_REMEMBERED_MAX: usize = 1024;

/// The wait before a failed cleanup is tried again. It doubles each time,
pub const CLEANUP_RETRY_FIRST: Duration = Duration::from_secs(2);
/// up to this.
pub const CLEANUP_RETRY_MAX: Duration = Duration::from_secs(5 * 60);
/// Failed cleanups that nobody has cleared. Past it no command with a cleanup starts.
pub const FAILED_CLEANUPS_MAX: usize = 32;
/// A stop's reply waits this long for the run to end: the grace, the cleanup and some more.
pub const STOP_REPLY_WAIT_MAX: Duration = Duration::from_secs(45);
/// And then this long for its records, which a stalling disk may hold up.
pub const STOP_RECORD_WAIT_MAX: Duration = Duration::from_millis(250);
/// How long `bothy run` tries to reach a box that it has lost. A Pi reboots well within it.
pub const RECONNECT_WAIT_MAX: Duration = Duration::from_secs(120);
pub const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

/// Ended runs that can still be looked up, and whose idempotency keys hold.
pub const ENDED_RUNS_KEPT: usize = 2000;
/// Likewise for reads, which are kept apart so that they push out no action.
pub const ENDED_READS_KEPT: usize = 200;
/// They are removed this many at a time.
pub const PRUNED_AT_ONCE: usize = 50;

const _: () =
    assert!(REQUESTED_READS_MAX < REQUESTED_RUNS_MAX && PRUNED_AT_ONCE < ENDED_READS_KEPT);
