//! NATS JetStream, for the store and the journal that several boxes share.

mod address;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod link;
mod store;
mod stream;
mod streams;
#[cfg(test)]
pub mod testing;

pub use address::Address;
pub use link::{Silence, away};
pub use store::JetStreamStore;
pub use stream::{Message, Put, Revision};
pub use streams::Streams;

/// The version of the subjects and of what their messages hold.
const FORMAT: u32 = 1;
