//! A call held against the tools and the accounts as they are now.

use std::io;
use std::sync::{Arc, PoisonError, RwLock};

use super::policy::{self, Denial, Grants, Verdict};
use super::run::{Actor, Origin, Run};
use crate::access::{Access, Role};
use crate::limits::runs::{REQUESTED_RUNS_MAX, UNCOLLECTED_RUNS_MAX, WAITING_RUNS_MAX};
use crate::record::sha256_hex;
use crate::tools::{Plan, PlanError, Prepared, Toolbox};

/// Why a call does not become a run.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Invalid(#[from] PlanError),
    #[error("not run: {0}")]
    Denied(#[from] Denial),
    #[error("not run: it works only in a chat")]
    NeedsChat,
    #[error("not run: its approval has lapsed; ask again")]
    NotApproved,
    #[error("not run: the tool was changed while the call waited; ask again")]
    Changed,
    #[error("that Idempotency-Key was used for another call; nothing was run")]
    KeyReused,
    #[error(
        "the box has its limit of {REQUESTED_RUNS_MAX} runs, half of them reads; try again shortly"
    )]
    Busy,
    #[error(
        "too many runs wait for approval (the limit is {WAITING_RUNS_MAX}); answer or stop some"
    )]
    TooManyWaiting,
    #[error(
        "not run: {UNCOLLECTED_RUNS_MAX} results wait to be collected; try again in some minutes"
    )]
    TooManyUncollected,
    #[error("the box is shutting down")]
    Draining,
    #[error(transparent)]
    Storage(#[from] io::Error),
}

/// A valid call, by an actor whose role allows it.
pub struct Checked {
    pub prepared: Prepared,
    pub(super) actor: Actor,
    pub(super) role: Role,
    pub(super) tool: String,
    pub(super) arguments: String,
    pub(super) toolbox: Arc<Toolbox>,
}

impl Checked {
    /// How many people must approve it.
    pub fn approvals_needed(&self, grants: Grants) -> usize {
        match policy::decide(Some(self.role), self.prepared.terms, grants) {
            Verdict::Run => 0,
            Verdict::Ask(people) => people,
            Verdict::Deny(_) => unreachable!("no grant decides a denial, and there was none"),
        }
    }

    pub fn arguments_bytes(&self) -> usize {
        self.arguments.len()
    }

    /// Changes with the tool's definition, its scripts and the arguments.
    pub fn fingerprint(&self) -> String {
        let action = &self.prepared.action;
        // What a file tool is given may be a megabyte, so it is not spelt out.
        let call = if action.is_private() { action.digest().to_string() } else { action.command() };
        sha256_hex(&[&self.prepared.definition_hash, &call])
    }

    /// The same for the same call, if making it again would do something again.
    pub fn repeat_digest(&self) -> Option<u64> {
        let of_tool = u64::from(crc32fast::hash(self.tool.as_bytes()));
        policy::can_repeat_harmfully(self.prepared.terms)
            .then(|| self.prepared.action.digest() ^ of_tool)
    }

    pub(super) async fn new_run(&self, id: String) -> Run {
        let Prepared { action, terms, locks, .. } = &self.prepared;
        let is_private = action.is_private();
        // Nobody is shown a poll's command, so it is spared the read of the secrets.
        let command = match is_private || matches!(self.actor.origin, Origin::Watch) {
            true => self.tool.clone(),
            false => self.toolbox.redactor().await.redact(&action.command()).into_owned(),
        };
        Run {
            terms: *terms,
            command,
            fingerprint: self.fingerprint(),
            request: request_hash(&self.tool, &self.arguments),
            is_private,
            locks: locks.clone(),
            ..Run::new(id, self.tool.clone(), self.actor.clone())
        }
    }
}

pub fn request_hash(tool: &str, arguments: &str) -> String {
    sha256_hex(&[tool, arguments])
}

pub struct Checker {
    toolbox: RwLock<Arc<Toolbox>>,
    access: Access,
}

impl Checker {
    pub fn new(toolbox: Arc<Toolbox>, access: Access) -> Self {
        Self { toolbox: RwLock::new(toolbox), access }
    }

    pub fn use_tools(&self, toolbox: Arc<Toolbox>) {
        *self.toolbox.write().unwrap_or_else(PoisonError::into_inner) = toolbox;
    }

    pub fn toolbox(&self) -> Arc<Toolbox> {
        self.toolbox.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn check(
        &self,
        actor: Actor,
        tool: &str,
        arguments: String,
    ) -> Result<Plan<Checked>, Refusal> {
        // Asked anew, since a person may lose their rights during a long turn or a wait.
        let role = match actor.caller() {
            Some(caller) => self.access.role_now(&caller).await?.ok_or(Denial::NoAccount)?,
            None => actor.role,
        };
        let toolbox = self.toolbox();
        let mut prepared = match toolbox.plan(tool, &arguments)? {
            Plan::Run(prepared) => prepared,
            Plan::Ask(prompted) => return Ok(Plan::Ask(prompted)),
            Plan::Delegate(_) if role == Role::Viewer => return Err(Denial::ViewerDelegates.into()),
            Plan::Delegate(delegation) => return Ok(Plan::Delegate(delegation)),
        };
        if let Verdict::Deny(denial) = policy::decide(Some(role), prepared.terms, Grants::default())
        {
            return Err(denial.into());
        }
        prepared.look_at_files().await?;
        Ok(Plan::Run(Checked { prepared, actor, role, tool: tool.to_owned(), arguments, toolbox }))
    }

    /// Refuses what only a chat can do.
    pub async fn check_runnable(
        &self,
        actor: Actor,
        tool: &str,
        arguments: String,
    ) -> Result<Checked, Refusal> {
        match self.check(actor, tool, arguments).await? {
            Plan::Run(checked) => Ok(checked),
            Plan::Ask(_) | Plan::Delegate(_) => Err(Refusal::NeedsChat),
        }
    }

    /// For a run that has waited. The error says why it is no longer what was asked for.
    pub async fn check_again(
        &self,
        actor: Actor,
        tool: &str,
        fingerprint: &str,
        arguments: String,
    ) -> Result<Checked, Refusal> {
        let checked = self.check_runnable(actor, tool, arguments).await?;
        match checked.fingerprint() == fingerprint {
            true => Ok(checked),
            false => Err(Refusal::Changed),
        }
    }
}
