//! Who may do what: accounts, roles and tokens.

mod accounts;
mod tokens;

use std::fmt;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::store::Store;

/// In rising order of rights.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Uses only read-only tools, and approves nothing
    Viewer,
    /// Talks and approves
    Member,
    /// Also administers the box
    Owner,
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Whoever a request speaks for.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Names the namespace of threads, files and memories. It never changes.
    pub account: String,
    pub name: String,
    pub role: Role,
}

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    /// The request cannot be met as it stands; the text says why.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Storage(#[from] io::Error),
}

#[derive(Clone)]
pub struct Access {
    store: Arc<dyn Store>,
}

impl Access {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store }
    }
}
