//! The runs that are not over, and the records of them: the ledger and the audit log.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::ledger::Ledger;
use super::run::Run;
use crate::access::audit::RunFacts;
use crate::access::{Audit, Caller, Entry};
use crate::mutex::lock;
use crate::shutdown::Shutdown;
use crate::store::on_disk;

/// A run, and what can be waited for in its life.
pub struct Tracked {
    run: Mutex<Run>,
    /// While it is queued or running. For a turn's run it is the turn's own.
    stop: Mutex<Option<CancellationToken>>,
    /// Keeps its writes in order.
    writing: tokio::sync::Mutex<()>,
    /// A restart would now know of it, if there is anything to know.
    pub recorded: CancellationToken,
    /// It has ended, and so has the first try at its cleanup.
    pub ended: CancellationToken,
    /// Its end has also been written to the ledger and the audit log.
    pub settled: CancellationToken,
    /// An MCP client's result is no longer kept for it.
    pub(super) collected: CancellationToken,
}

impl Tracked {
    pub(super) fn new(run: Run) -> Arc<Self> {
        let [recorded, ended, settled, collected] = [(); 4].map(|()| CancellationToken::new());
        if run.state.has_ended() {
            [&recorded, &ended, &settled].into_iter().for_each(CancellationToken::cancel);
        }
        let (run, stop, writing) = (Mutex::new(run), Mutex::default(), Default::default());
        Arc::new(Self { run, stop, writing, recorded, ended, settled, collected })
    }

    /// Do not hold it across a wait.
    pub fn run(&self) -> MutexGuard<'_, Run> {
        lock(&self.run)
    }

    pub(super) fn stop_token(&self) -> MutexGuard<'_, Option<CancellationToken>> {
        lock(&self.stop)
    }
}

pub struct Register {
    tracked: Mutex<Vec<Arc<Tracked>>>,
    changed: watch::Sender<()>,
    started: AtomicU64,
    ledger: Arc<Ledger>,
    audit: Audit,
    pub shutdown: Shutdown,
}

impl Register {
    pub fn new(ledger: Arc<Ledger>, audit: Audit, shutdown: Shutdown) -> Self {
        let (tracked, changed, started) = Default::default();
        Self { tracked, changed, started, ledger, audit, shutdown }
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn started(&self) -> u64 {
        self.started.load(Ordering::Relaxed)
    }

    pub fn count_start(&self) {
        self.started.fetch_add(1, Ordering::Relaxed);
    }

    /// Oldest first.
    pub fn matching(&self, test: impl Fn(&Run) -> bool) -> Vec<Arc<Tracked>> {
        lock(&self.tracked).iter().filter(|tracked| test(&tracked.run())).cloned().collect()
    }

    /// One that is over comes from the ledger.
    pub async fn find(&self, id: &str) -> io::Result<Option<Arc<Tracked>>> {
        if let Some(tracked) = self.matching(|run| run.id == id).pop() {
            return Ok(Some(tracked));
        }
        let (ledger, id) = (self.ledger.clone(), id.to_owned());
        Ok(on_disk(move || ledger.find(&id)).await?.map(Tracked::new))
    }

    pub fn add(&self, run: Run) -> Arc<Tracked> {
        assert!(self.matching(|other| other.id == run.id).is_empty(), "an id names one run");
        let tracked = Tracked::new(run);
        lock(&self.tracked).push(tracked.clone());
        self.change(&tracked, |_| ());
        tracked
    }

    pub fn change<T>(&self, tracked: &Tracked, change: impl FnOnce(&mut Run) -> T) -> T {
        let mut run = tracked.run();
        let outcome = change(&mut run);
        if !run.is_poll() {
            self.changed.send_replace(());
        }
        outcome
    }

    /// Writes the run as it is when its turn comes, even if nobody waits for that. One that is
    /// over then leaves the register.
    pub fn store(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
    ) -> impl Future<Output = io::Result<()>> + Send + use<> {
        let storing = self.shutdown.tasks.spawn(self.clone().write(tracked.clone()));
        async { storing.await? }
    }

    async fn write(self: Arc<Self>, tracked: Arc<Tracked>) -> io::Result<()> {
        let _in_order = tracked.writing.lock().await;
        let (is_over, stored) = {
            let mut run = tracked.run();
            (run.is_over(), stored_form(&mut run))
        };
        let ledger = self.ledger.clone();
        let write = move |run: Run| {
            ledger.write(&run).inspect_err(|cause| {
                tracing::warn!(tool = run.tool, error = %cause, "Could not record a run");
                let _ = is_over.then(|| ledger.file_as_it_is(&run.id));
            })
        };
        let written = match stored {
            Some(run) => on_disk(move || write(run)).await,
            None => Ok(()),
        };
        if is_over {
            lock(&self.tracked).retain(|other| !Arc::ptr_eq(other, &tracked));
        }
        tracked.recorded.cancel();
        written
    }

    /// An entry in the name of `by`, or else of the run's actor. It is written even if nobody waits.
    pub fn log(
        &self,
        run: &Run,
        by: Option<&Caller>,
        action: &str,
    ) -> impl Future<Output = ()> + Send + use<> {
        let (who, token) = match by {
            Some(caller) => (caller.name.clone(), caller.token.clone()),
            None => (run.actor.name.clone(), run.actor.token.clone()),
        };
        let facts = RunFacts {
            id: run.id.clone(),
            tool: run.tool.clone(),
            approved_by: run.approvers.iter().map(|approver| approver.name.clone()).collect(),
            state: Some(run.state.name().into()),
            exit_code: run.exit_code,
            cleanup: run.cleanup.map(|cleanup| cleanup.name().into()),
        };
        let detail = if run.is_private { run.tool.clone() } else { run.command.clone() };
        let read_only = run.is_read() && run.cleanup.is_none();
        let entry =
            Entry { who, token, action: action.into(), detail, run: Some(facts), read_only };
        let writing = (!run.is_poll()).then(|| self.shutdown.tasks.spawn(self.audit.record(entry)));
        async {
            if let Some(writing) = writing {
                let _ = writing.await;
            }
        }
    }

    /// Puts a run that has just ended on record, and tells those who wait for it.
    pub fn settle(self: &Arc<Self>, tracked: &Arc<Tracked>, by: Option<&Caller>, action: &str) {
        assert!(tracked.run().state.has_ended());
        tracked.stop_token().take();
        tracked.ended.cancel();
        let (logging, storing) = (self.log(&tracked.run(), by, action), self.store(tracked));
        let tracked = tracked.clone();
        self.shutdown.tasks.spawn(async move {
            let _ = tokio::join!(logging, storing);
            tracked.settled.cancel();
        });
    }
}

/// A chat's output stays in the chat, and is deleted with it.
fn stored_form(run: &mut Run) -> Option<Run> {
    let in_chat = run.actor.thread().is_some();
    let has_cleanup = run.owed.is_some() || run.cleanup.is_some();
    if run.is_poll() && !has_cleanup || run.is_private && in_chat {
        return None;
    }
    // Set aside, so that it is not copied.
    let output = run.output.take_if(|_| in_chat);
    let stored = run.clone();
    run.output = output.or(run.output.take());
    Some(stored)
}
