//! The questions that were open when their threads were deleted. A page may still show one, so a
//! new thread of the same id must not give another call its id.

use std::io;

use super::Agent;
use crate::limits::WITHDRAWN_MAX;
use crate::record::{ThreadKey, sha256_hex};

const KEY: &str = "withdrawn";

fn mark(key: &ThreadKey, call: &str) -> String {
    sha256_hex(&[&key.account, &key.session, call])
}

impl Agent {
    /// A failure is logged and no more: a full disk must not keep a thread from being deleted.
    pub(super) async fn withdraw(&self, key: &ThreadKey, call: &str) {
        let add = |marks: &mut Option<Vec<String>>| {
            let marks = marks.get_or_insert_default();
            marks.insert(0, mark(key, call));
            marks.truncate(WITHDRAWN_MAX);
        };
        if let Err(cause) = self.store.update(KEY, add).await {
            tracing::warn!(session = key.session, error = %cause, "Could not withdraw a question");
        }
    }

    pub(super) async fn was_withdrawn(&self, key: &ThreadKey, call: &str) -> io::Result<bool> {
        let marks: Option<Vec<String>> = self.store.read(KEY).await?;
        Ok(marks.is_some_and(|marks| marks.contains(&mark(key, call))))
    }
}
