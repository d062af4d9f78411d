//! The HTTP client, server-sent events, and bodies that are written as they are read.

mod client;
mod connector;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod lookup;
mod multicast;
pub mod pipe;
mod socket;
pub mod sse;
mod tcp;
#[cfg(test)]
pub mod test_server;
mod trust;
mod url;

pub use client::{Client, Response};
pub use error::NetError;
pub use socket::{connect_plain, connect_tls};
pub use trust::Stream;
pub use url::Url;
