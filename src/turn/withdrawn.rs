//! The questions that were open when their threads were deleted.
//!
//! A page may still show one, so a new thread of the same id must not give another call its id.

use std::io;

use crate::limits::WITHDRAWN_MAX;
use crate::record::{ThreadKey, sha256_hex};
use crate::store::Store;

const KEY: &str = "withdrawn";

/// A failure is only logged: a full disk must not keep a thread from being deleted.
pub async fn add(store: &(dyn Store + 'static), thread: &ThreadKey, call: &str) {
    let add = |marks: &mut Option<Vec<String>>| {
        let marks = marks.get_or_insert_default();
        marks.insert(0, mark(thread, call));
        marks.truncate(WITHDRAWN_MAX);
    };
    if let Err(cause) = store.update(KEY, add).await {
        tracing::warn!(session = thread.session, error = %cause, "Could not withdraw a question");
    }
}

pub async fn has(
    store: &(dyn Store + 'static),
    thread: &ThreadKey,
    call: &str,
) -> io::Result<bool> {
    let marks: Option<Vec<String>> = store.read(KEY).await?;
    Ok(marks.is_some_and(|marks| marks.contains(&mark(thread, call))))
}

fn mark(thread: &ThreadKey, call: &str) -> String {
    sha256_hex(&[&thread.account, &thread.session, call])
}
