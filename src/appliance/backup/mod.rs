//! The state directory as one encrypted tar stream, and back. Everything here blocks.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod pack;
mod seal;
mod unpack;

pub use pack::pack;
pub use seal::check_passphrase;
pub use unpack::{finish_restore, lock_out_server, stage};

/// Holds what the latest restore replaced.
pub const REPLACED: &str = "before-restore";
