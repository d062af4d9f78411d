//! The tools that a model or a person can call. `docs/tools.md` describes them.
//!
//! A call is first planned, which checks it and settles exactly what would run. The turn can then
//! ask for approval, and journal the start, before the plan is run.

mod arguments;
mod builtin;
mod cleanup;
mod command;
mod folder;
mod job;
mod locks;
mod process;
mod quote;
pub mod readings;
mod tool;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, suggest};
use crate::record::{FileRef, Prompted, ThreadKey, ToolDefinition};
use crate::store::{Store, disk, on_disk};

use builtin::Builtin;
pub use builtin::human::answer_result;
use folder::Folder;
pub use folder::thread_folder;
use job::{Job, Setting};
use process::Environment;
use tool::{Entry, Kind};

pub enum Plan {
    Run(Prepared),
    Ask(Prompted),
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
    BoxStatus,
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
    definitions: Arc<[ToolDefinition]>,
    /// In the order of `definitions`.
    entries: Vec<Entry>,
    environment: Environment,
    state_dir: PathBuf,
    store: Arc<dyn Store>,
    human_in_the_loop: bool,
    warnings: Vec<String>,
    failed_cleanups: OnceLock<Vec<String>>,
}

impl Toolbox {
    pub async fn load(
        config: &Config,
        state_dir: &Path,
        store: Arc<dyn Store>,
    ) -> Result<Self, String> {
        let mut tools = builtin::tools(config);
        tools.extend(config.commands.iter().map(command::tool));
        let gates = &config.harness.confirm_tags;
        let warnings = tools.iter().flat_map(|tool| tool.tag_warnings(gates)).collect();
        let (definitions, entries): (Vec<_>, _) =
            tools.into_iter().map(|tool| tool.register(gates)).unzip();
        Ok(Self {
            definitions: definitions.into(),
            entries,
            environment: Environment::inherit(&config.harness.env),
            state_dir: std::path::absolute(state_dir).map_err(|error| error.to_string())?,
            store,
            human_in_the_loop: config.harness.human_in_the_loop,
            warnings,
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
        self.definitions.clone()
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        self.definitions.iter().position(|tool| tool.name == name).map(|at| &self.entries[at])
    }

    /// Whether a viewer may use it.
    pub fn is_read_only(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| entry.read_only)
    }

    /// The tag that makes it need approval.
    pub fn gate(&self, name: &str) -> Option<String> {
        self.entry(name)?.gate.clone()
    }

    /// For the card.
    pub fn notes(&self) -> Vec<String> {
        self.failed_cleanups.get().cloned().unwrap_or_default()
    }

    /// For start-up and `check`.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    /// What follows the system prompt. It may be empty.
    pub async fn guidance(&self, _account: &str, _read_only: bool) -> String {
        if self.human_in_the_loop { builtin::human::GUIDANCE } else { "" }.to_owned()
    }

    /// Removes the folder of a deleted thread.
    pub async fn forget(&self, thread: &ThreadKey) -> io::Result<()> {
        let folder = thread_folder(&self.state_dir, thread);
        on_disk(move || disk::if_found(std::fs::remove_dir_all(folder)).map(drop)).await
    }

    /// Checks a call and changes nothing. The error is the tool's result for the model.
    pub fn plan(&self, name: &str, arguments_json: &str) -> Result<Plan, String> {
        let entry = self.entry(name).ok_or_else(|| self.unknown(name))?;
        let given = arguments::parse(arguments_json)?;
        let (argv, action) = match &entry.kind {
            Kind::Builtin(Builtin::Ask(kind)) => {
                return builtin::human::question(*kind, &given).map(Plan::Ask);
            }
            Kind::Builtin(Builtin::BoxStatus) => (vec![name.to_owned()], Action::BoxStatus),
            Kind::Command(command) => {
                let job = command::job(command, given)?;
                job.check()?;
                (job.argv.clone(), Action::Program(job))
            }
        };
        Ok(Plan::Run(Prepared {
            path: entry.path.clone(),
            command: quote::command_line(&argv),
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
        thread: &ThreadKey,
        live: Sender<String>,
        stop: CancellationToken,
    ) -> Outcome {
        match *prepared.action {
            Action::BoxStatus => {
                let state_dir = self.state_dir.clone();
                let readings = on_disk(move || {
                    Ok(serde_json::to_string(&readings::Readings::take(&state_dir))?)
                });
                readings.await.map_err(|error| error.to_string()).into()
            }
            Action::Program(job) => {
                let folder = match Folder::open(&self.state_dir, &*self.store, thread).await {
                    Ok(folder) => folder,
                    Err(error) => return Err(format!("no folder to run in: {error}")).into(),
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
