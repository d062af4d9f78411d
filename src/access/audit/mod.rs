//! The audit log: who did what, and when.
//!
//! [`pages`] is how it lies in the store, and [`search`] reads it.

mod pages;
mod search;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Caller;
use crate::limits::access::{
    AUDIT_BACKLOG_BYTES_MAX, AUDIT_DETAIL_JSON_BYTES_MAX, AUDIT_RETRY_PAUSE,
};
use crate::mutex::lock;
use crate::record::{Millis, now};
use crate::store::Store;

pub use search::{Filter, Search};

/// The action of a wrong password or setup code.
pub(super) const LOGIN_FAILED: &str = "login.failed";
/// The name that is logged when the attempt names no account. No user can have this name.
pub(super) const UNKNOWN: &str = "(unknown)";

/// Something that happened.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub who: String,
    /// The name of the token that was used. `None` for a login.
    pub token: Option<String>,
    pub action: String,
    pub detail: String,
    pub run: Option<RunFacts>,
    /// It changed nothing. Such entries are kept apart, so that they never push out the others.
    pub read_only: bool,
}

impl Entry {
    pub fn new(who: &str, action: &str, detail: &str) -> Self {
        Self { who: who.into(), action: action.into(), detail: detail.into(), ..Self::default() }
    }

    pub fn by(caller: &Caller, action: &str, detail: &str) -> Self {
        Self { token: caller.token.clone(), ..Self::new(&caller.name, action, detail) }
    }
}

/// What is known of a tool's run at the time of an entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunFacts {
    pub id: String,
    pub tool: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_by: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleanup: Option<String>,
}

/// An [`Entry`] as the log holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    /// Counts from 1, in the order of writing, whatever the clock does.
    pub seq: u64,
    pub time: Millis,
    pub who: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    pub action: String,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunFacts>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

#[derive(Clone)]
pub struct Audit(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    /// Entries that are not written yet, oldest first. On a slow disk they share one write.
    backlog: Mutex<Vec<Logged>>,
    writing: tokio::sync::Mutex<()>,
    /// Held by the one task that tries a failed write again.
    retrying: tokio::sync::Mutex<()>,
}

impl Audit {
    pub fn new(store: Arc<dyn Store>) -> Self {
        let (backlog, writing, retrying) = Default::default();
        Self(Arc::new(Shared { store, backlog, writing, retrying }))
    }

    /// Returns once the entry is durable, or the store has failed: a broken store must not keep
    /// anyone from stopping a pump. The entry is then written when the store is back.
    ///
    /// It takes its time and its place at the call, and is written even if nobody waits.
    pub fn record(&self, entry: Entry) -> impl Future<Output = ()> + Send + use<> {
        let Entry { who, token, action, detail, run, read_only } = entry;
        let detail = fitted(detail);
        let logged = Logged { seq: 0, time: now(), who, token, action, detail, run, read_only };
        self.0.backlog().push(logged);
        let (shared, (tried, has_tried)) = (self.0.clone(), oneshot::channel());
        tokio::spawn(async move {
            let mut is_written = shared.write_backlog().await;
            let _ = tried.send(());
            let Ok(_alone) = shared.retrying.try_lock() else { return };
            while !is_written {
                tokio::time::sleep(AUDIT_RETRY_PAUSE).await;
                is_written = shared.write_backlog().await;
            }
        });
        async { drop(has_tried.await) }
    }

    /// The entries that pass `filter`, newest first.
    pub async fn search(&self, filter: Filter) -> io::Result<Search> {
        Search::begin(self.0.store.clone(), filter).await
    }
}

impl Shared {
    fn backlog(&self) -> MutexGuard<'_, Vec<Logged>> {
        lock(&self.backlog)
    }

    /// Says whether all of it is written.
    async fn write_backlog(&self) -> bool {
        let _one_at_a_time = self.writing.lock().await;
        let mut entries = std::mem::take(&mut *self.backlog());
        let Err(cause) = Box::pin(pages::append(&self.store, &mut entries)).await else {
            return true;
        };
        tracing::error!(error = %cause, waiting = entries.len(), "Could not write the audit log");

        let mut bytes: usize = entries.iter().map(pages::stored_bytes).sum();
        while bytes > AUDIT_BACKLOG_BYTES_MAX {
            let least_needed = entries.iter().position(|entry| !pages::is_action(entry));
            let lost = entries.remove(least_needed.unwrap_or(0));
            bytes -= pages::stored_bytes(&lost);
            let Logged { who, action, detail, .. } = lost;
            tracing::error!(who, action, detail, "This is missing from the audit log");
        }
        self.backlog().splice(..0, entries);
        false
    }
}

/// Cuts what no page could hold. Any command fits; the arguments of an MCP call may not.
fn fitted(mut detail: String) -> String {
    let mut json_bytes = 0;
    let past_limit = detail.bytes().position(|byte| {
        json_bytes += match byte {
            b'"' | b'\\' => 2,
            ..b' ' => 6,
            _ => 1,
        };
        json_bytes > AUDIT_DETAIL_JSON_BYTES_MAX
    });
    if let Some(at) = past_limit {
        let kept = detail.floor_char_boundary(at);
        detail = format!("{}… ({} more bytes)", &detail[..kept], detail.len() - kept);
    }
    detail
}
