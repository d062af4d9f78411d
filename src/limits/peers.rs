//! Limits of the bridge between boxes.

use std::time::Duration;

use super::{KIB, MIB, TURNS_MAX};

/// How often a task may be handed on. Each hop holds a slot, and a loop must meet this limit first.
pub const HOPS_MAX: u8 = 3;
const _: () = assert!((HOPS_MAX as usize) < TURNS_MAX);
/// One line of a sub-agent's stream, or its plain reply.
pub const MESSAGE_BYTES_MAX: usize = MIB;
/// What is read of a refusal: far more than is quoted, so that no secret is cut before it is found.
pub const REFUSAL_BYTES_MAX: usize = 32 * KIB;
/// Iris's length for a line of progress.
pub const STATUS_CHARS_MAX: usize = 200;
/// One task. Longer than Iris's ten minutes, which one command may outlast.
pub const ERRAND_MAX: Duration = Duration::from_secs(60 * 60);
/// Four missed heartbeats: the stream is then given up, and its job is asked for.
pub const SILENCE_MAX: Duration = Duration::from_secs(60);
pub const JOB_POLL_PAUSE: Duration = Duration::from_secs(2);
/// Time for a service to start again. A box that gives no job for this long is lost.
pub const LOST_AFTER: Duration = Duration::from_secs(10);
/// For the far box to stop its turn: longer than it gives a command to end.
pub const STOP_WAIT_MAX: Duration = Duration::from_secs(5);
