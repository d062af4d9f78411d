//! Why there is no value.

use std::time::Duration;

use crate::limits::instruments::QUOTED_CHARS_MAX;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreachable(String),
    #[error("the connection was lost: {0}")]
    Cut(String),
    #[error("timed out: no {what} in {waited:?}")]
    Silent { what: String, waited: Duration },
    #[error("the reply is garbled: {0}")]
    Garbled(String),
    #[error("the reply is too long: over {0} bytes")]
    TooLong(usize),
    /// The instrument understood, and said no.
    #[error("{0}")]
    Refused(String),
    /// What it sent is whole, but is no present value.
    #[error("{0}")]
    NoValue(String),
    #[error("not asked, since the instrument is not answering")]
    NotAsked,
    #[error("stopped before it was written")]
    Stopped,
}

impl Error {
    pub fn silent(what: impl Into<String>, waited: Duration) -> Self {
        Self::Silent { what: what.into(), waited }
    }
}

/// A device's words, short and with nothing hidden in them.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(QUOTED_CHARS_MAX).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
