//! The HTTP client, server-sent events, and bodies that are written as they are read.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod client;
mod connect;
mod error;
mod lookup;
pub mod pipe;
pub mod sse;
#[cfg(test)]
pub mod test_server;
mod url;

pub use client::{Client, Response};
pub use error::NetError;
pub use url::Url;
