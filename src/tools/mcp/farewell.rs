//! Tells HTTP servers that their sessions are over, so that they can free what those hold.

use std::sync::LazyLock;

use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::limits::mcp::COURTESY_WAIT;

// For the whole process, since a replaced configuration's sessions may still be open at its end.
static ENDING: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
static UNSENT: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// A request that is sent when this is dropped, or at [`end_sessions`].
pub struct Farewell {
    _due_on_drop: DropGuard,
}

impl Farewell {
    pub fn new(request: impl Future<Output = ()> + Send + 'static) -> Self {
        let due = ENDING.child_token();
        let farewell = Self { _due_on_drop: due.clone().drop_guard() };
        UNSENT.spawn(async move {
            due.cancelled().await;
            _ = timeout(COURTESY_WAIT, request).await;
        });
        farewell
    }
}

/// For a process that is about to end.
pub async fn end_sessions() {
    ENDING.cancel();
    UNSENT.close();
    UNSENT.wait().await;
}
