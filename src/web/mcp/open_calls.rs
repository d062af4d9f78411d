//! The calls that clients are waiting on, so that a cancellation or a hang-up finds its run, and
//! a result counts as collected only once it has arrived.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::access::Caller;
use crate::app::App;
use crate::limits::mcp::REISSUE_GRACE;
use crate::mutex::lock;
use crate::runs::Tracked;
use crate::web::http::context::RequestContext;
use crate::web::http::listener::{Peer, StreamPermit};

/// No more than there are open streams, since each holds a permit.
#[derive(Default)]
pub struct OpenCalls(Mutex<Vec<Arc<Entry>>>);

struct Entry {
    caller: Caller,
    request_id: Value,
    run: Arc<Tracked>,
    cancelled: CancellationToken,
    /// The run's result has been written to the client.
    answered: CancellationToken,
    /// It is known whether the result arrived.
    closed: CancellationToken,
}

/// What becomes of a run when its client stops waiting.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaving {
    /// The client only came to collect it.
    ChangesNothing,
    StopsItIfCancelled,
    StopsIt,
}

pub struct OpenCall {
    app: Arc<App>,
    calls: Arc<OpenCalls>,
    entry: Arc<Entry>,
    leaving: Leaving,
    _permit: StreamPermit,
}

impl OpenCalls {
    pub fn of(ctx: &RequestContext) -> Arc<Self> {
        ctx.request.extensions().get::<Arc<Self>>().expect("the server adds them").clone()
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Arc<Entry>>> {
        lock(&self.0)
    }

    fn made_by(&self, caller: &Caller) -> Vec<Arc<Entry>> {
        let is_theirs = |it: &&Arc<Entry>| {
            it.caller.account == caller.account && it.caller.token == caller.token
        };
        self.entries().iter().filter(is_theirs).cloned().collect()
    }

    pub fn cancel(&self, caller: &Caller, request_id: &Value) {
        let meant = self.made_by(caller).into_iter().filter(|it| it.request_id == *request_id);
        meant.for_each(|entry| entry.cancelled.cancel());
    }

    /// Whether a call repeats an earlier one depends on whether that one's result arrived.
    pub async fn await_deliveries(&self, caller: &Caller) {
        for entry in self.made_by(caller).iter().filter(|entry| entry.answered.is_cancelled()) {
            entry.closed.cancelled().await;
        }
    }
}

impl OpenCall {
    pub fn new(
        ctx: &RequestContext,
        permit: StreamPermit,
        caller: Caller,
        request_id: Value,
        run: Arc<Tracked>,
        leaving: Leaving,
    ) -> Self {
        let [cancelled, answered, closed] = [(); 3].map(|()| CancellationToken::new());
        let entry = Arc::new(Entry { caller, request_id, run, cancelled, answered, closed });
        let calls = OpenCalls::of(ctx);
        calls.entries().push(entry.clone());
        Self { app: ctx.app.clone(), calls, entry, leaving, _permit: permit }
    }

    pub fn run(&self) -> &Tracked {
        &self.entry.run
    }

    pub fn caller(&self) -> &Caller {
        &self.entry.caller
    }

    pub async fn cancelled(&self) {
        self.entry.cancelled.cancelled().await;
    }

    /// The client is about to be sent `bytes` that say how the run stands.
    pub fn answer(mut self, peer: &Peer, bytes: usize) {
        self.leaving = Leaving::ChangesNothing;
        let run = self.entry.run.run();
        if !(run.is_uncollected && run.state.has_ended()) {
            return;
        }
        drop(run);
        self.entry.answered.cancel();
        let arrival = peer.receives_next(bytes);
        self.app.shutdown.tasks.clone().spawn(async move {
            if arrival.await {
                self.app.runs.collect(&self.entry.run);
            }
        });
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        let (app, calls, entry) = (self.app.clone(), self.calls.clone(), self.entry.clone());
        calls.entries().retain(|other| !Arc::ptr_eq(other, &entry));
        entry.closed.cancel();
        match self.leaving {
            Leaving::ChangesNothing => {}
            _ if entry.cancelled.is_cancelled() => app.runs.stop(&entry.run, &entry.caller),
            Leaving::StopsItIfCancelled => {}
            Leaving::StopsIt => drop(tokio::spawn(async move {
                sleep(REISSUE_GRACE).await;
                if !calls.entries().iter().any(|other| Arc::ptr_eq(&other.run, &entry.run)) {
                    app.runs.stop(&entry.run, &entry.caller);
                }
            })),
        }
    }
}
