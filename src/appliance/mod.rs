//! Looking after the box that bothy runs on. `docs/operating.md` is the owner's view of this.

pub mod backup;
pub mod devices;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod mdns;
mod probe;
mod restart;
pub mod scripts;
pub mod system;
pub mod systemd;

pub use restart::Restart;

/// For a refusal that is the caller's to put right.
fn invalid(cause: impl Into<String>) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidInput, cause.into())
}
