//! Who may do what: accounts, logins, tokens, secrets and the audit log.
//!
//! All of it is read from the store at each use, so commands and other boxes can change it.

mod accounts;
pub mod audit;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod guesses;
mod logins;
mod names;
mod passwords;
pub mod personal;
mod recent;
mod secrets;
mod setup;
#[cfg(test)]
mod tests;
mod tokens;

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};

use crate::limits::access::{REVOCATION_CHECK, STOP_IDENTIFY_WAIT_MAX};
use crate::store::Store;

pub use accounts::Account;
pub use audit::{Audit, Entry};
pub use secrets::{
    NewDrop, NewSecret, Redacting, Redactor, SECRET_MARK, SecretDrop, SecretError, Secrets, Source,
};
pub use tokens::highest_token_role;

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
    /// The name of the token that was used. `None` for a login.
    pub token: Option<String>,
    /// The token is another agent's: it may ask for runs, but not approve or answer for its user.
    pub no_approvals: bool,
}

/// Why such a token is refused.
pub const NO_APPROVALS: &str =
    "this token was made with no approvals; a person does that, in the console";

/// What a request proves its caller with.
#[derive(Clone)]
pub enum Credential {
    Token(String),
    Login(String),
}

#[derive(Debug, thiserror::Error)]
pub enum AccessError {
    /// The request cannot be met as it stands; the text says why.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Missing(String),
    /// A password or a setup code is wrong.
    #[error("{0}")]
    Wrong(&'static str),
    #[error("too many attempts; try again in {} s", .0.as_secs())]
    TooSoon(Duration),
    #[error(transparent)]
    Storage(#[from] io::Error),
}

#[derive(Clone)]
pub struct Access {
    store: Arc<dyn Store>,
    pub audit: Audit,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    revoked: Notify,
    guesses: guesses::Guesses,
    recent: recent::Recent<Caller>,
    hashing: Arc<Mutex<()>>,
}

impl Access {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { audit: Audit::new(store.clone()), store, shared: Arc::default() }
    }

    /// Records an action of somebody who is no [`Caller`].
    pub async fn audit(&self, who: &str, action: &str, detail: &str) {
        self.audit.record(Entry::new(who, action, detail)).await;
    }

    pub async fn identify(&self, credential: &Credential) -> io::Result<Option<Caller>> {
        let (caller, secret) = match credential {
            Credential::Token(secret) => (self.bearer(secret).await?, secret),
            Credential::Login(secret) => (self.logged_in(secret).await?, secret),
        };
        self.shared.recent.note(secret, caller.as_ref());
        Ok(caller)
    }

    /// For a stop: if the store is slow or down, the credential means what it last did.
    pub async fn identify_at_once(&self, credential: &Credential) -> io::Result<Option<Caller>> {
        let (Credential::Token(secret) | Credential::Login(secret)) = credential;
        let Some(known) = self.shared.recent.find(secret) else {
            return self.identify(credential).await;
        };
        let found = tokio::time::timeout(STOP_IDENTIFY_WAIT_MAX, self.identify(credential)).await;
        Ok(found.ok().and_then(Result::ok).unwrap_or(Some(known)))
    }

    /// Returns once the credential no longer works.
    pub async fn revoked(self, credential: Credential) {
        loop {
            let _ = tokio::time::timeout(REVOCATION_CHECK, self.shared.revoked.notified()).await;
            // A store that fails for a moment has revoked nothing.
            if let Ok(None) = Box::pin(self.identify(&credential)).await {
                return;
            }
        }
    }
}
