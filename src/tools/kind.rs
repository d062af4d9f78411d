//! What every kind of tool implements.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::arguments::{self, Object};
use super::cleanup::Cleanup;
use super::paths::Paths;
use super::process::Environment;
use super::quote;
use super::whole_output::WholeOutput;
use crate::access::Role;
use crate::config::Agent;
use crate::folder::LabFolder;
use crate::record::{Address, FileRef, Prompted, ThreadKey, ToolDefinition};
use crate::store::Store;

pub trait Kind: Send + Sync {
    /// Checks a call and changes nothing. The error says what is wrong with the arguments.
    fn plan(&self, tool: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String>;

    /// The same from the arguments' text. A kind that takes any number of values reads that itself.
    fn plan_text(&self, tool: Offered<'_>, json: &str) -> Result<Plan<Box<dyn Action>>, String> {
        self.plan(tool, arguments::parse(json)?)
    }

    /// Whether it works on a chat's own questions, files or memories, and so is not lent to other agents.
    fn belongs_to_chats(&self) -> bool {
        false
    }
}

/// A tool as it is on offer now.
pub struct Offered<'a> {
    pub definition: &'a ToolDefinition,
    /// A hash of all that decides what its calls do.
    pub hash: &'a str,
}

pub enum Plan<T> {
    Run(T),
    /// A person answers it. Only a chat can do that.
    Ask(Prompted),
    /// A sub-agent carries it out. Only a chat can do that.
    Delegate(Delegation),
}

pub struct Delegation {
    pub agent: Agent,
    pub task: String,
}

/// A lock that keeps out only those who need it for themselves.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedLock {
    pub name: String,
    /// It may be held for hours, so other sharers do not queue behind those who wait for it.
    pub is_long: bool,
}

/// A checked call.
#[async_trait]
pub trait Action: Send + Sync {
    /// Exactly what would run.
    fn argv(&self) -> Vec<String>;

    /// The same, as a person is shown it.
    fn command(&self) -> String {
        quote::command_line(&self.argv())
    }

    /// The same for calls with the same arguments, in this build.
    fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.argv().hash(&mut hasher);
        hasher.finish()
    }

    /// Whether it reaches only its caller's own files and memories, and so is nobody else's business.
    fn is_private(&self) -> bool {
        false
    }

    /// Whether a person must approve this call, even if its tool is not gated.
    fn is_gated(&self) -> bool {
        false
    }

    /// Whether Always covers only this very call, because the call is itself a standing approval.
    fn is_approved_singly(&self) -> bool {
        false
    }

    /// Whether it takes the secrets out of what it returns, so that the executor need not.
    fn redacts_itself(&self) -> bool {
        false
    }

    /// The locks that it names.
    fn locks(&self) -> Vec<String> {
        Vec::new()
    }

    /// For a device on which its users take turns by themselves.
    fn shared_lock(&self) -> Option<SharedLock> {
        None
    }

    /// Where the devices that it uses, and the scripts that it runs, may be named.
    fn paths(&self) -> Option<Paths> {
        None
    }

    /// Gathers what it needs, with no effect on equipment, and gives what makes that safe again
    /// should it not end well. The error says why it cannot run. Safe to cancel.
    async fn prepare(&mut self, _: &Scope) -> Result<Option<Cleanup>, String> {
        Ok(None)
    }

    /// Sends what it prints to `live`, and returns soon after `stop`.
    async fn run(
        self: Box<Self>,
        scope: &Scope,
        live: Option<Sender<String>>,
        stop: &CancellationToken,
    ) -> Outcome;
}

/// What the box gives all its tools.
pub struct Host {
    pub environment: Environment,
    pub store: Arc<dyn Store>,
    pub state_dir: Arc<Path>,
    pub lab_folder: Arc<LabFolder>,
}

/// Where and for whom a call runs.
pub struct Scope {
    pub host: Arc<Host>,
    /// Absent outside a chat.
    pub thread: Option<Address>,
    /// Names the folder that it works in.
    pub folder: ThreadKey,
    /// Whose memories it reaches.
    pub memories: String,
    pub role: Role,
    /// The box's address, for links.
    pub origin: String,
}

impl Scope {
    /// Only a chat has files.
    pub fn whole_output(&self) -> Option<WholeOutput> {
        self.thread.as_ref().map(|_| WholeOutput::new(self.host.state_dir.clone()))
    }
}

pub struct Outcome {
    pub end: End,
    pub output: String,
    /// The middle of the output is missing.
    pub truncated: bool,
    /// In a chat, if `output` is less than what was printed.
    pub whole: Option<WholeOutput>,
    pub files: Vec<FileRef>,
}

/// How a call ended. The texts say why.
#[derive(Debug, PartialEq)]
pub enum End {
    /// Success, for a tool that is not a program and so has no exit code.
    Returned,
    Exited(i32),
    Failed(String),
    Stopped(String),
    /// It never began, and had no effect.
    NotRun(String),
}

impl From<End> for Outcome {
    fn from(end: End) -> Self {
        Self { end, output: String::new(), truncated: false, whole: None, files: Vec::new() }
    }
}

impl From<Result<String, String>> for Outcome {
    fn from(result: Result<String, String>) -> Self {
        match result {
            Ok(output) => Self { output, ..End::Returned.into() },
            Err(cause) => End::Failed(cause).into(),
        }
    }
}
