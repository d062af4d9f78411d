//! What can be asked of the executor: to run a call, to hold it for approval, and to stop it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};

use super::check::{Checked, Checker, Refusal, request_hash};
use super::cleanup::Cleaner;
use super::execution::{Execution, Surroundings};
use super::locks::{Holder, Locks, Ticket};
use super::policy::Grants;
use super::recovery::Recovered;
use super::register::{Register, Tracked};
use super::run::{Actor, ChatQuestion, Origin, Run};
use super::view::{NotTheirs, may_answer};
use super::waiting::{self, Withdrawal};
use super::{room, uncollected};
use crate::access::{Access, Caller, Secrets};
use crate::instruments::Instruments;
use crate::record::{CleanupState, RunState, ThreadKey, random_hex, sha256_hex};
use crate::shutdown::Shutdown;
use crate::tools::{Plan, PlanError, SharedLock, Toolbox};

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error(transparent)]
    NotTheirs(#[from] NotTheirs),
    #[error("that run no longer waits for an answer: it is {}", .0.name())]
    TooLate(RunState),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

pub struct Executor {
    register: Arc<Register>,
    checker: Arc<Checker>,
    cleaner: Arc<Cleaner>,
    locks: Arc<Locks>,
    /// Held from the search for a run's key until the run is added, so that no key gets two.
    admitting: Mutex<()>,
    notes: Vec<String>,
}

impl Executor {
    pub fn new(
        Recovered { instruments, ledger, runs, notes }: Recovered,
        toolbox: Arc<Toolbox>,
        access: Access,
        secrets: Secrets,
        shutdown: Shutdown,
    ) -> Arc<Self> {
        let register = Arc::new(Register::new(ledger, access.audit.clone(), shutdown));
        let (checker, locks) = (Arc::new(Checker::new(toolbox, access)), Arc::<Locks>::default());
        let cleaner = Arc::new(Cleaner {
            register: register.clone(),
            locks: locks.clone(),
            secrets,
            instruments,
        });
        let admitting = Mutex::default();
        let executor = Arc::new(Self { register, checker, cleaner, locks, admitting, notes });
        for run in runs {
            let tracked = executor.register.add(run);
            tracked.recorded.cancel();
            waiting::expire_in_time(&executor.register, &tracked);
            uncollected::lapse_in_time(&executor.register, &tracked);
            executor.cleaner.keep_trying(tracked);
        }
        executor
    }

    /// Audits what became of the runs that the last stop cut short. Call it once the store answers.
    pub fn log_recovered(&self) {
        for tracked in self.matching(|run| run.is_unlogged) {
            let action = self.register.change(&tracked, |run| {
                run.is_unlogged = false;
                match (run.has_started, run.needs_clearing && run.owed.is_none()) {
                    (false, _) => "tool.not_run",
                    (true, false) => "tool.end",
                    (true, true) => "tool.cleanup",
                }
            });
            self.register.settle(&tracked, None, action);
        }
    }

    /// Every later call is held against these, whenever its turn or its wait began.
    pub fn use_tools(&self, toolbox: Arc<Toolbox>) {
        self.checker.use_tools(toolbox);
    }

    pub fn instruments(&self) -> &Arc<Instruments> {
        &self.cleaner.instruments
    }

    /// Keeps commands off a device while `by` tries a definition on it, unless one has it now.
    pub fn share(&self, name: String, by: &str) -> Result<Ticket, Holder> {
        let ticket =
            self.locks.join(&[], Some(SharedLock { name, is_long: false }), "", "a trial", by);
        ticket.blocked_by().map_or(Ok(ticket), Err)
    }

    pub fn toolbox(&self) -> Arc<Toolbox> {
        self.checker.toolbox()
    }

    /// Ticks whenever a run that can be listed changes.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.register.subscribe()
    }

    /// The runs that are not over and pass `test`, oldest first.
    pub fn matching(&self, test: impl Fn(&Run) -> bool) -> Vec<Arc<Tracked>> {
        self.register.matching(test)
    }

    pub async fn find(&self, id: &str) -> io::Result<Option<Arc<Tracked>>> {
        self.register.find(id).await
    }

    /// Tools that this process has started.
    pub fn started(&self) -> u64 {
        self.register.started()
    }

    /// What everybody should know about the equipment.
    pub fn notes(&self) -> Vec<String> {
        let note = |tracked: Arc<Tracked>| {
            let run = tracked.run();
            let since = match run.cleanup {
                Some(CleanupState::Done) => "at first, and has since succeeded",
                _ => "and is being tried again",
            };
            format!("The cleanup of {} failed {since}; check the equipment.", run.tool)
        };
        let failed = self.matching(|run| run.needs_clearing).into_iter().map(note);
        self.notes.iter().cloned().chain(failed).collect()
    }

    /// Validates a call, and changes nothing.
    pub async fn check(
        &self,
        actor: Actor,
        tool: &str,
        arguments: String,
    ) -> Result<Plan<Checked>, Refusal> {
        self.checker.check(actor, tool, arguments).await
    }

    /// Checks a call from outside any chat, and starts it or has it wait for approval. With a `key`
    /// that the actor has used before, it gives that run instead.
    pub async fn request(
        self: &Arc<Self>,
        actor: Actor,
        tool: &str,
        arguments: String,
        key: Option<&str>,
    ) -> Result<Arc<Tracked>, Refusal> {
        let id = key.map(|key| id_for(&actor, &["key", key]));
        let request = request_hash(tool, &arguments);
        let repeat = |first: Arc<Tracked>| {
            let is_same = first.run().request == request;
            is_same.then_some(first).ok_or(Refusal::KeyReused)
        };
        // Before the check, since the tool may have gone by now.
        if let Some(id) = &id
            && let Some(first) = self.find(id).await?
        {
            return repeat(first);
        }
        let checked = self.checker.check_runnable(actor, tool, arguments).await?;
        repeat(self.submit(checked, id, Grants::default(), Surroundings::default()).await?)
    }

    /// As [`Executor::request`], for an MCP client. Says whether the run is an earlier call's,
    /// whose result is [`uncollected`].
    pub async fn request_once(
        self: &Arc<Self>,
        actor: Actor,
        tool: &str,
        arguments: String,
    ) -> Result<(Arc<Tracked>, bool), Refusal> {
        let (checked, id) =
            (self.checker.check_runnable(actor, tool, arguments).await?, random_hex::<16>());
        let tracked = self
            .submit(checked, Some(id.clone()), Grants::default(), Surroundings::default())
            .await?;
        let is_repeat = tracked.run().id != id;
        if !is_repeat {
            uncollected::lapse_in_time(&self.register, &tracked);
        }
        Ok((tracked, is_repeat))
    }

    /// Its result has reached its MCP client, so the same call now means a new run.
    pub fn collect(&self, tracked: &Arc<Tracked>) {
        uncollected::collect(&self.register, tracked);
    }

    /// Starts a call that needs no approval or has it. Outside a chat, one that lacks it waits.
    /// With the `id` of an earlier run, it gives that run instead.
    pub async fn submit(
        self: &Arc<Self>,
        checked: Checked,
        id: Option<String>,
        grants: Grants,
        surroundings: Surroundings,
    ) -> Result<Arc<Tracked>, Refusal> {
        let (is_keyed, in_chat) = (id.is_some(), checked.actor.thread().is_some());
        let mut run = checked.new_run(id.unwrap_or_else(random_hex::<16>)).await;
        let _alone = if is_keyed { Some(self.admitting.lock().await) } else { None };
        if is_keyed && let Some(first) = self.find_unless_lapsed(&run).await? {
            if in_chat && first.run().state == RunState::Waiting {
                self.launch(&first, checked, surroundings, false)?;
            }
            return Ok(first);
        }
        run.is_uncollected = matches!(run.actor.origin, Origin::Mcp) && !run.is_read();
        if let Some(first) = uncollected::repeated_by(&self.register, &run) {
            return Ok(first);
        }
        room::ensure_to_keep_result(&self.register, &run)?;
        run.approvals_needed = checked.approvals_needed(grants);
        if self.register.shutdown.draining.is_cancelled() && !in_chat {
            return Err(Refusal::Draining);
        } else if run.approvals_needed == 0 {
            room::ensure_to_run(&self.register, &run)?;
            let tracked = self.register.add(run);
            self.launch(&tracked, checked, surroundings, is_keyed && !in_chat)?;
            return Ok(tracked);
        } else if in_chat || run.is_poll() {
            return Err(Refusal::NotApproved);
        }
        (run.state, run.arguments) = (RunState::Waiting, Some(checked.arguments));
        if room::crowding(&self.register, &run).is_some() {
            return Err(Refusal::TooManyWaiting);
        }
        let tracked = self.register.add(run);
        waiting::expire_in_time(&self.register, &tracked);
        drop(self.register.store(&tracked));
        Ok(tracked)
    }

    /// Names a chat's call, so that it runs once even if the journal forgets that it did.
    /// `call` is unique in the thread's life.
    pub fn id_in_chat(checked: &Checked, call: &str) -> String {
        let session = checked.actor.thread().map_or("", |thread| &thread.key.session);
        id_for(&checked.actor, &[session, call, &checked.fingerprint()])
    }

    /// Lists a call that a chat asks about, so that it can be answered from anywhere. The chat
    /// decides whether it runs. `yes` is the action by which the actor has just approved it.
    /// Says whether it waits for nobody now.
    pub async fn hold_for_chat(
        &self,
        checked: &Checked,
        id: String,
        question: ChatQuestion,
        yes: Option<&str>,
    ) -> io::Result<bool> {
        let mut run = checked.new_run(id).await;
        let _alone = self.admitting.lock().await;
        let tracked = match self.find_unless_lapsed(&run).await? {
            Some(first) if first.run().state != RunState::Waiting => return Ok(true),
            Some(first) => first,
            None => {
                let thread = run.actor.thread().expect("only a turn has a chat");
                self.withdraw_in(&thread.key, Withdrawal::Dropped("the question changed"));
                while let Some(oldest) = room::crowding(&self.register, &run) {
                    waiting::withdraw(&self.register, &oldest, Withdrawal::Expired);
                }
                run.state = RunState::Waiting;
                run.approvals_needed = checked.approvals_needed(Grants::default()).max(1);
                self.register.add(run)
            }
        };
        self.register.change(&tracked, |run| run.question = Some(question));
        if let Some((action, caller)) = yes.zip(checked.actor.caller()) {
            waiting::approve(&self.register, &tracked, &caller, action).await;
        }
        let is_approved = tracked.run().is_approved();
        if !is_approved {
            // If this fails, the question is still in its chat after a restart.
            let _ = self.register.store(&tracked).await;
        }
        Ok(is_approved)
    }

    /// The first answer wins. A chat's run is left for its turn to start.
    pub async fn answer(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
        caller: &Caller,
        approves: bool,
    ) -> Result<(), AnswerError> {
        let _alone = self.admitting.lock().await;
        if waiting::time_left(&tracked.run()) == Some(Duration::ZERO) {
            waiting::withdraw(&self.register, tracked, Withdrawal::Expired);
        }
        let run = tracked.run().clone();
        may_answer(&run, caller)?;
        match (run.state, approves) {
            (RunState::Waiting, true) => {}
            (RunState::Waiting, false) => {
                waiting::withdraw(&self.register, tracked, Withdrawal::Refused(caller));
                return Ok(());
            }
            (RunState::Denied, false) => return Ok(()),
            (_, true) if run.was_approved() => return Ok(()),
            (state, _) => return Err(AnswerError::TooLate(state)),
        }
        if self.register.shutdown.draining.is_cancelled() {
            return Err(Refusal::Draining.into());
        }
        let checked = match run.arguments.clone() {
            Some(arguments) => Some(self.check_waiting(tracked, &run, arguments).await?),
            None => None,
        };
        waiting::approve(&self.register, tracked, caller, "approval.once").await;
        let is_approved = tracked.run().is_approved();
        match checked.filter(|_| is_approved) {
            Some(checked) => self.launch(tracked, checked, Surroundings::default(), true)?,
            None => drop(self.register.store(tracked).await),
        }
        Ok(())
    }

    /// It waits for nothing: [`Tracked::ended`] tells when the equipment has been seen to.
    pub fn stop(&self, tracked: &Arc<Tracked>, caller: &Caller) {
        waiting::withdraw(&self.register, tracked, Withdrawal::Stopped(caller));
        let stop = tracked.stop_token().clone().filter(|stop| !stop.is_cancelled());
        if let Some(stop) = stop {
            stop.cancel();
            drop(self.register.log(&tracked.run(), Some(caller), "tool.stop"));
        }
    }

    /// A person has seen to a failed cleanup, which is then tried no more. Says whether it was one.
    pub async fn clear(&self, tracked: &Arc<Tracked>, caller: &Caller) -> io::Result<bool> {
        let clear = |run: &mut Run| {
            let needed = run.needs_clearing && run.state.has_ended();
            needed.then(|| (run.needs_clearing, run.owed) = (false, None)).is_some()
        };
        if !self.register.change(tracked, clear) {
            return Ok(false);
        }
        let logging = self.register.log(&tracked.run(), Some(caller), "cleanup.clear");
        tokio::join!(logging, self.register.store(tracked)).1.map(|()| true)
    }

    /// Ends the run that `thread` asks about, and says whether there was one.
    pub fn withdraw_in(&self, thread: &ThreadKey, why: Withdrawal<'_>) -> bool {
        let is_there = |run: &Run| run.actor.thread().is_some_and(|it| it.key == *thread);
        self.matching(is_there)
            .iter()
            .filter(|tracked| waiting::withdraw(&self.register, tracked, why))
            .count()
            > 0
    }

    /// A chat may ask again about a call whose earlier asking lapsed.
    async fn find_unless_lapsed(&self, run: &Run) -> io::Result<Option<Arc<Tracked>>> {
        let in_chat = run.actor.thread().is_some();
        let first = match self.find(&run.id).await {
            // The journal guards a chat's calls too, so they do without a ledger that is broken.
            Err(_) if in_chat => None,
            found => found?,
        };
        match first {
            Some(first) if in_chat && first.run().state == RunState::Expired => {
                first.settled.cancelled().await;
                Ok(None)
            }
            first => Ok(first),
        }
    }

    async fn check_waiting(
        &self,
        tracked: &Arc<Tracked>,
        run: &Run,
        arguments: String,
    ) -> Result<Checked, Refusal> {
        let again =
            self.checker.check_again(run.actor.clone(), &run.tool, &run.fingerprint, arguments);
        match again.await {
            Err(passing @ (Refusal::Storage(_) | Refusal::Invalid(PlanError::ServerDown(_)))) => {
                Err(passing)
            }
            Err(refusal) => {
                waiting::withdraw(
                    &self.register,
                    tracked,
                    Withdrawal::Dropped(&refusal.to_string()),
                );
                Err(Refusal::Changed)
            }
            checked => checked,
        }
    }

    fn launch(
        &self,
        tracked: &Arc<Tracked>,
        checked: Checked,
        surroundings: Surroundings,
        must_be_recorded: bool,
    ) -> Result<(), Refusal> {
        let ticket = self.register.change(tracked, |run| {
            if run.state.has_ended() || !run.is_approved() {
                return Err(Refusal::NotApproved);
            }
            (run.state, run.arguments) = (RunState::Queued, None);
            run.locks.clone_from(&checked.prepared.locks);
            run.shared_lock = checked.prepared.action.shared_lock();
            let ticket = self.locks.join(
                &run.locks,
                run.shared_lock.clone(),
                &run.id,
                &run.tool,
                &run.actor.name,
            );
            run.holder = ticket.blocked_by();
            Ok(ticket)
        })?;
        let shutdown = &self.register.shutdown;
        let stop = surroundings.stop.clone().unwrap_or_else(|| shutdown.aborting.child_token());
        assert!(tracked.stop_token().replace(stop.clone()).is_none(), "a run starts once");
        let execution = Execution {
            register: self.register.clone(),
            checker: self.checker.clone(),
            cleaner: self.cleaner.clone(),
            tracked: tracked.clone(),
            ticket,
            stop,
            must_be_recorded,
        };
        shutdown.tasks.spawn(execution.carry_out(checked, surroundings));
        Ok(())
    }
}

fn id_for(actor: &Actor, words: &[&str]) -> String {
    let account = actor.account.as_deref().unwrap_or_default();
    sha256_hex(&[account, &sha256_hex(words)])[..32].to_owned()
}
