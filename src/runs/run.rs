//! One run of a tool, as it is kept and stored.

use serde::{Deserialize, Serialize};

use super::locks::Holder;
use super::policy;
use crate::access::{Caller, Role};
use crate::limits::runs::APPROVAL_LIFE;
use crate::record::{Address, CleanupState, FileRef, Millis, RunEnd, RunState, now};
use crate::tools::{Cleanup, SharedLock, Terms};

/// Who acts. Whoever approves a run lends it neither their role nor their memories.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    pub name: String,
    /// Absent for what the configuration file defines.
    pub account: Option<String>,
    /// A ceiling: the account's present role counts if it is lower.
    pub role: Role,
    /// The name of the token that was used.
    pub token: Option<String>,
    pub origin: Origin,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A person or a script, outside any chat.
    Request,
    /// Another agent, over MCP.
    Mcp,
    Turn(Address),
    /// A poll. It is not listed, stored or audited.
    Watch,
    /// A job, or an alarm's action.
    Job,
}

impl Actor {
    pub fn user(caller: &Caller, origin: Origin) -> Self {
        let Caller { account, name, role, token, .. } = caller.clone();
        Self { name, account: Some(account), role, token, origin }
    }

    /// It passes on what people have approved, so it may approve even if its token may not.
    pub fn caller(&self) -> Option<Caller> {
        let Self { name, account, role, token, .. } = self.clone();
        Some(Caller { account: account?, name, role, token, no_approvals: false })
    }

    /// Whether `caller` is the very token that made this call over MCP.
    pub fn is_mcp_client(&self, caller: &Caller) -> bool {
        matches!(self.origin, Origin::Mcp) && self.is(caller) && self.token == caller.token
    }

    pub fn is(&self, caller: &Caller) -> bool {
        self.account.as_ref() == Some(&caller.account)
    }

    pub fn thread(&self) -> Option<&Address> {
        match &self.origin {
            Origin::Turn(address) => Some(address),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approver {
    pub name: String,
    pub account: String,
    pub at: Millis,
}

/// The question by which a chat asks about a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChatQuestion {
    pub call: String,
    pub attempt: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub tool: String,
    pub actor: Actor,
    pub since: Millis,
    pub state: RunState,
    pub terms: Terms,
    /// Exact and quoted, but for secrets.
    pub command: String,
    /// Of the definition and the command. An approval is for this.
    pub fingerprint: String,
    /// Of the tool's name and the arguments as they were sent, to tell a repeat from a reused key.
    pub request: String,
    /// It reaches only its actor's own files and memories.
    pub is_private: bool,
    pub locks: Vec<String>,
    pub shared_lock: Option<SharedLock>,

    pub approvals_needed: usize,
    pub approvers: Vec<Approver>,
    pub question: Option<ChatQuestion>,
    /// Kept while it waits outside a chat.
    pub arguments: Option<String>,

    /// From here on it may have taken effect.
    pub has_started: bool,
    pub exit_code: Option<i32>,
    pub output: Option<String>,
    pub truncated: bool,
    /// Why it did not end well, unless its exit code says so.
    pub error: Option<String>,
    pub ended: Option<Millis>,

    /// What must run unless it ends well. Gone once that has succeeded, or is not needed.
    pub owed: Option<Cleanup>,
    pub cleanup: Option<CleanupState>,
    /// Why the cleanup last failed.
    pub cleanup_error: Option<String>,
    /// Its cleanup has failed at least once, and nobody has said that they saw that.
    pub needs_clearing: bool,
    /// It ended before the audit log could be reached.
    pub is_unlogged: bool,
    /// Its result has yet to reach the MCP client that asked for it.
    #[serde(default)]
    pub is_uncollected: bool,

    #[serde(skip)]
    pub holder: Option<Holder>,
    #[serde(skip)]
    pub is_cleaning: bool,
    #[serde(skip)]
    pub files: Vec<FileRef>,
}

impl Run {
    pub fn new(id: String, tool: String, actor: Actor) -> Self {
        Self {
            id,
            tool,
            actor,
            since: now(),
            state: RunState::Queued,
            terms: Terms::default(),
            command: String::new(),
            fingerprint: String::new(),
            request: String::new(),
            is_private: false,
            locks: Vec::new(),
            shared_lock: None,
            approvals_needed: 0,
            approvers: Vec::new(),
            question: None,
            arguments: None,
            has_started: false,
            exit_code: None,
            output: None,
            truncated: false,
            error: None,
            ended: None,
            owed: None,
            cleanup: None,
            cleanup_error: None,
            needs_clearing: false,
            is_unlogged: false,
            is_uncollected: false,
            holder: None,
            is_cleaning: false,
            files: Vec::new(),
        }
    }

    pub fn is_read(&self) -> bool {
        policy::is_read(self.terms)
    }

    pub fn is_poll(&self) -> bool {
        matches!(self.actor.origin, Origin::Watch)
    }

    /// Whether nothing more is to be done or seen.
    pub fn is_over(&self) -> bool {
        let is_kept = self.needs_clearing || self.is_unlogged || self.is_uncollected;
        self.state.has_ended() && self.owed.is_none() && !is_kept
    }

    pub fn end(&mut self, state: RunState, error: Option<String>) {
        assert!(state.has_ended() && !self.state.has_ended(), "a run ends once");
        (self.state, self.error, self.ended) = (state, error, Some(now()));
        (self.arguments, self.holder) = (None, None);
        // What had no effect may be asked for anew, but a client must hear of a refusal.
        self.is_uncollected &= self.has_started || state == RunState::Denied;
    }

    pub fn note_cleanup(&mut self, outcome: Result<(), String>) {
        self.is_cleaning = false;
        match outcome {
            Ok(()) => {
                tracing::info!(tool = self.tool, "Cleaned up");
                (self.owed, self.cleanup) = (None, Some(CleanupState::Done));
            }
            Err(cause) => {
                tracing::error!(tool = self.tool, error = cause, "Cleanup failed");
                (self.cleanup, self.cleanup_error) = (Some(CleanupState::Failed), Some(cause));
                self.needs_clearing = true;
            }
        }
    }

    /// Whether `caller`'s yes is the actor's own, as opposed to the second person's.
    pub fn is_answered_by(&self, caller: &Caller) -> bool {
        let is_job = matches!(self.actor.origin, Origin::Job);
        self.actor.is(caller) || is_job && caller.role == Role::Owner
    }

    /// Returns whether the approval was new.
    pub fn approve(&mut self, caller: &Caller, now: Millis) -> bool {
        self.forget_old_approvals(now);
        let is_new = self.approvers.iter().all(|approver| approver.account != caller.account);
        let Caller { name, account, .. } = caller.clone();
        self.approvers.extend(is_new.then_some(Approver { name, account, at: now }));
        is_new
    }

    pub fn forget_old_approvals(&mut self, now: Millis) {
        let life = APPROVAL_LIFE.as_millis() as Millis;
        self.approvers.retain(|approver| now.saturating_sub(approver.at) < life);
    }

    pub fn is_approved(&self) -> bool {
        let is_own = |approver: &Approver| self.actor.account.as_ref() == Some(&approver.account);
        let has_own = matches!(self.actor.origin, Origin::Job) || self.approvers.iter().any(is_own);
        self.approvals_needed == 0 || has_own && self.approvers.len() >= self.approvals_needed
    }

    /// Whether it went ahead because people said yes.
    pub fn was_approved(&self) -> bool {
        let is_withdrawn = matches!(self.state, RunState::Denied | RunState::Expired);
        self.approvals_needed > 0 && self.is_approved() && !is_withdrawn
    }

    pub fn summary(&self) -> RunEnd {
        RunEnd { state: self.state, exit_code: self.exit_code, cleanup: self.cleanup }
    }
}
