//! The HTTP client, server-sent events, and bodies that are written as they are read.

mod client;
mod connect;
mod error;
mod lookup;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod pipe;
pub mod sse;
#[cfg(test)]
pub mod test_server;
mod url;

pub use client::{Client, Response};
pub use error::NetError;
pub use url::Url;
