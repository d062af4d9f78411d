//! The tools that a model or a person can call. `docs/tools.md` describes them.
//!
//! A call is first planned, which checks it and settles exactly what would run. The turn can then
//! ask for approval, and journal the start, before the plan is run.

mod application;
mod arguments;
mod builtin;
mod catalog;
mod cleanup;
mod command;
mod folder;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gather;
mod job;
mod locks;
pub mod mcp;
mod process;
mod quote;
pub mod readings;
mod sandbox;
#[cfg(test)]
mod tests;
mod tool;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use crate::access::{Redactor, Role, Secrets};
use crate::config::{Agent, Config, Memory, suggest};
use crate::record::{Address, FileRef, Prompted, ThreadKey, ToolDefinition};
use crate::store::{Blob, Store, on_disk};

use arguments::Arguments;
use builtin::Native;
pub use builtin::human::answer_result;
use builtin::memory::Memories;
use catalog::{Catalog, Source};
use folder::Folder;
pub use folder::{remove_thread_folder, thread_folder};
use gather::{Gathered, gather};
use job::{Job, Setting};
use process::Environment;
pub use process::abridged;
use tool::Kind;

/// The tool that hands a task to a sub-agent.
pub const DELEGATE: &str = "delegate";

pub enum Plan {
    Run(Prepared),
    Ask(Prompted),
    Delegate(Delegation),
}

pub struct Delegation {
    pub agent: Agent,
    pub task: String,
}

/// Where and for whom a call runs.
pub struct Scope<'a> {
    pub thread: &'a Address,
    /// Whose memories it reaches.
    pub memories: &'a str,
    pub role: Role,
    /// The box's address, for links.
    pub origin: &'a str,
}

/// A checked call, ready to run.
pub struct Prepared {
    /// The tool, as a question names it.
    pub path: String,
    /// Exact, quoted and uncut.
    pub command: String,
    pub argv: Vec<String>,
    pub definition_hash: String,
    /// The tag that makes it need approval.
    pub gate: Option<String>,
    pub read_only: bool,
    action: Box<Action>,
}

enum Action {
    Program(Job),
    Native(Native, Arguments),
    Mcp(mcp::Call),
    RequestSecret(String),
}

pub struct Outcome {
    pub output: String,
    pub is_error: bool,
    pub files: Vec<FileRef>,
}

impl From<Result<String, String>> for Outcome {
    fn from(result: Result<String, String>) -> Self {
        let is_error = result.is_err();
        Self { output: result.unwrap_or_else(|cause| cause), is_error, files: Vec::new() }
    }
}

pub struct Toolbox {
    catalog: Arc<Catalog>,
    servers: mcp::Servers,
    environment: Environment,
    state_dir: PathBuf,
    store: Arc<dyn Store>,
    human_in_the_loop: bool,
    memory: Memory,
    warnings: Vec<String>,
    notes: Vec<String>,
    failed_cleanups: OnceLock<Vec<String>>,
}

impl Toolbox {
    pub async fn load(
        config: &Config,
        state_dir: &Path,
        store: Arc<dyn Store>,
    ) -> Result<Self, String> {
        let state_dir = std::path::absolute(state_dir).map_err(|error| error.to_string())?;
        let environment = Environment::inherit(config, Secrets::new(store.clone(), &state_dir));
        let Gathered { tools, warnings, notes } = gather(config, &environment, &state_dir).await?;
        let catalog = Arc::new(Catalog::new(config.harness.confirm_tags.clone()));
        catalog.offer(Source::Local, tools);
        Ok(Self {
            servers: mcp::Servers::start(config, &environment, &catalog).await,
            catalog,
            environment,
            state_dir,
            store,
            human_in_the_loop: config.harness.human_in_the_loop,
            memory: config.harness.memory.clone(),
            warnings,
            notes,
            failed_cleanups: OnceLock::new(),
        })
    }

    /// Runs the `cleanup` of the commands that a dead server was running. Only for the process that
    /// holds the journal, before its first turn.
    pub async fn clean_up_after_crash(&self) {
        let notes = cleanup::run_owed(&self.state_dir, &self.environment).await;
        self.failed_cleanups.get_or_init(|| notes);
    }

    /// In a stable order, since a provider's cache depends on it.
    pub fn definitions(&self) -> Arc<[ToolDefinition]> {
        self.catalog.definitions()
    }

    /// Whether a viewer may use it.
    pub fn is_read_only(&self, name: &str) -> bool {
        self.catalog.find(name).is_some_and(|(_, entry)| entry.read_only)
    }

    /// The tag that makes it need approval.
    pub fn gate(&self, name: &str) -> Option<String> {
        self.catalog.find(name)?.1.gate.clone()
    }

    /// For the card.
    pub fn notes(&self) -> Vec<String> {
        let own = self.failed_cleanups.get().into_iter().flatten().chain(&self.notes);
        own.cloned().chain(self.servers.notes()).collect()
    }

    /// For start-up and `check`.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    /// What follows the system prompt. It may be empty.
    pub async fn guidance(&self, owner: &str, read_only: bool) -> String {
        let mut paragraphs = Vec::new();
        if self.human_in_the_loop {
            paragraphs.push(builtin::human::GUIDANCE.to_owned());
        }
        if self.memory.enabled {
            let writable = !read_only && !self.memory.read_only;
            let memories = Memories { store: &*self.store, owner };
            paragraphs.push(memories.guidance(writable, !self.memory.no_index).await);
        }
        paragraphs.join("\n\n")
    }

    /// For every secret that the box knows now.
    pub async fn redactor(&self) -> Redactor {
        self.environment.redactor().await
    }

    /// A file that a tool left in the thread's folder.
    pub async fn open_file(&self, thread: &ThreadKey, name: &str, offset: u64) -> Option<Blob> {
        let (folder, name) = (thread_folder(&self.state_dir, thread), name.to_owned());
        on_disk(move || builtin::files::download(&folder, &name, offset)).await.ok()
    }

    /// Checks a call and changes nothing. The error is the tool's result for the model.
    pub fn plan(&self, name: &str, arguments_json: &str) -> Result<Plan, String> {
        let (definition, entry) = self.catalog.find(name).ok_or_else(|| self.unknown(name))?;
        let given = arguments::parse(arguments_json)?;
        let action = match &entry.kind {
            Kind::Ask(kind) => return builtin::human::question(*kind, &given).map(Plan::Ask),
            Kind::Delegate(parameters, agents) => {
                let arguments = Arguments::check(parameters, given)?;
                let agent = agents.iter().find(|agent| agent.name == arguments.text("agent"));
                let agent = agent.expect("the name was checked against the choices").clone();
                return Ok(Plan::Delegate(Delegation {
                    agent,
                    task: arguments.text("task").into(),
                }));
            }
            Kind::RequestSecret(parameters) => {
                Action::RequestSecret(Arguments::check(parameters, given)?.text("name").into())
            }
            Kind::Command(command) => Action::Program(command::job(command, given)?),
            Kind::Application(leaf) => Action::Program(leaf.job(&definition.input_schema, given)?),
            Kind::Mcp(remote) => Action::Mcp(remote.call(&definition, &entry.hash, given)?),
            Kind::Shell { parameters, sandbox, timeout } => {
                let script = Arguments::check(parameters, given)?.text("command").to_owned();
                let argv = vec!["/bin/sh".into(), "-c".into(), script];
                Action::Program(Job { sandbox: Some(sandbox.clone()), ..Job::new(argv, *timeout) })
            }
            Kind::Native(native, parameters) => {
                Action::Native(*native, Arguments::check(parameters, given)?)
            }
        };
        let argv = match &action {
            Action::Program(job) => job.check().map(|()| job.argv.clone())?,
            Action::Mcp(call) => call.argv(),
            Action::RequestSecret(secret) => vec![name.to_owned(), secret.clone()],
            Action::Native(native, arguments) => {
                native.check(arguments)?;
                // Only a question needs the arguments spelt out, and they may be large.
                if entry.gate.is_some() { arguments.argv(name) } else { vec![name.to_owned()] }
            }
        };
        // As in Fisk, an application's commands are shown without the program.
        let shown = &argv[usize::from(matches!(entry.kind, Kind::Application(_)))..];
        Ok(Plan::Run(Prepared {
            path: entry.path.clone(),
            command: quote::command_line(shown),
            argv,
            definition_hash: entry.hash.clone(),
            gate: entry.gate.clone(),
            read_only: entry.read_only,
            action: action.into(),
        }))
    }

    fn unknown(&self, name: &str) -> String {
        let definitions = self.definitions();
        let names: Vec<&str> = definitions.iter().map(|tool| &*tool.name).collect();
        format!("unknown tool `{name:.64}`; {}", suggest(name, &names))
    }

    /// Sends what a program prints to `live`, which the caller must keep reading. After `stop` it
    /// ends the program, runs its cleanup and returns.
    pub async fn run(
        &self,
        prepared: Prepared,
        scope: &Scope<'_>,
        live: Sender<String>,
        stop: CancellationToken,
    ) -> Outcome {
        let thread = &scope.thread.key;
        match *prepared.action {
            Action::RequestSecret(name) => {
                builtin::secret::request(&name, &self.environment.secrets, scope).await.into()
            }
            Action::Mcp(call) => self.servers.run(call, &*self.store, thread, &stop).await,
            Action::Native(native, arguments) => {
                native.run(arguments, &self.state_dir, &*self.store, scope).await
            }
            Action::Program(job) => {
                let opened = Folder::open(&self.state_dir, &*self.store, thread);
                let folder = match stop.run_until_cancelled(opened).await {
                    Some(Ok(folder)) => folder,
                    Some(Err(error)) => return Err(format!("no folder to run in: {error}")).into(),
                    None => return Err(job::NOT_STARTED.to_owned()).into(),
                };
                let setting = Setting {
                    tool: prepared.path,
                    shown: prepared.command,
                    state_dir: self.state_dir.clone(),
                    thread_folder: folder.path,
                    environment: self.environment.clone(),
                    live,
                    stop,
                };
                job.run(setting).await.into()
            }
        }
    }
}
