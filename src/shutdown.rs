//! The stages in which the server ends.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Nothing new begins, and turns end before their next model call.
    pub draining: CancellationToken,
    /// Whatever still runs is stopped at once.
    pub aborting: CancellationToken,
    /// The work has ended, and the listener closes. Until then it still takes stops.
    pub closing: CancellationToken,
    /// Work that outlives its request, and that the process waits for.
    pub tasks: TaskTracker,
}

impl Shutdown {
    /// Waits for the tracked work to end.
    pub async fn drained(&self) {
        self.tasks.close();
        self.tasks.wait().await;
        self.closing.cancel();
    }
}
