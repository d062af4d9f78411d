//! The toolbox with real programs, files and a real store.

mod application;
mod builtins;
mod commands;
mod running;
mod shell;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::mpsc::{self, Sender};
use tokio_util::sync::CancellationToken;

use super::folder::thread_folder;
use super::*;
use crate::access::Role;
use crate::config::{Config, Overrides};
use crate::record::{Address, ThreadKey, ThreadKind, ToolDefinition};
use crate::store::{LocalStore, Store};

struct Lab {
    /// Holds `agent.yaml` and `state/`.
    home: Arc<TempDir>,
    tools: Toolbox,
    thread: ThreadKey,
}

fn home() -> Arc<TempDir> {
    tempfile::tempdir().unwrap().into()
}

/// A program that prints `output`. It is a link to one script that was never open for writing in
/// this process, where another test's fork could hold it and make it "busy".
fn program_printing(home: &TempDir, output: &str) {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tools/tests/application.sh");
    std::os::unix::fs::symlink(script, home.path().join("app")).unwrap();
    fs::write(home.path().join("app.json"), output).unwrap();
}

impl Lab {
    async fn new(yaml: &str) -> Self {
        Self::load(home(), yaml).await.unwrap()
    }

    /// `HOME_DIR` in the text stands for the lab's folder.
    async fn load(home: Arc<TempDir>, yaml: &str) -> Result<Self, String> {
        let (file, state) = (home.path().join("agent.yaml"), home.path().join("state"));
        let yaml = yaml.replace("HOME_DIR", home.path().to_str().unwrap());
        fs::write(&file, &yaml).unwrap();
        let config = Config::parse(&yaml, Some(&file), &Overrides::default(), &|_| None).unwrap();
        let store = Arc::new(LocalStore::open(&state).unwrap());
        let folder = crate::folder::LabFolder::new(store.clone(), &state);
        let tools = Toolbox::load(&config, Vec::new(), &state, store, folder).await?;
        Ok(Self { home, tools, thread: ThreadKey { account: "ann".into(), session: "w-1".into() } })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn folder(&self) -> PathBuf {
        let folder = thread_folder(&self.path("state"), &self.thread);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    fn store(&self) -> Arc<dyn Store> {
        Arc::new(LocalStore::open(&self.path("state")).unwrap())
    }

    fn names(&self) -> Vec<String> {
        self.tools.definitions().iter().map(|tool| tool.name.clone()).collect()
    }

    fn definition(&self, name: &str) -> Arc<ToolDefinition> {
        self.tools.catalog.find(name).unwrap().0
    }

    fn prepare(&self, name: &str, arguments: Value) -> Prepared {
        match self.tools.plan(name, &arguments.to_string()) {
            Ok(Plan::Run(prepared)) => prepared,
            Ok(_) => panic!("{name} does not run here"),
            Err(error) => panic!("{name} {arguments}: {error}"),
        }
    }

    fn refusal(&self, name: &str, arguments: Value) -> String {
        let plan = self.tools.plan(name, &arguments.to_string());
        plan.err().unwrap_or_else(|| panic!("{name} took {arguments}")).to_string()
    }

    /// The outcome, and the live output.
    async fn watch(
        &self,
        name: &str,
        arguments: Value,
        stop: &CancellationToken,
    ) -> (Outcome, String) {
        let (live, mut pieces) = mpsc::channel::<String>(2);
        let shown = async {
            let mut shown = String::new();
            while let Some(piece) = pieces.recv().await {
                shown += &piece;
            }
            shown
        };
        tokio::join!(self.run_live(self.prepare(name, arguments), live, stop.clone()), shown)
    }

    async fn run_live(
        &self,
        mut prepared: Prepared,
        live: Sender<String>,
        stop: CancellationToken,
    ) -> Outcome {
        let (key, kind) = (self.thread.clone(), ThreadKind::Web);
        let scope = Scope {
            host: prepared.host,
            thread: Some(Address { key: key.clone(), kind, thread: "t".into() }),
            memories: key.account.clone(),
            folder: key,
            role: Role::Member,
            origin: String::new(),
        };
        match prepared.action.prepare(&scope).await {
            Ok(_) => prepared.action.run(&scope, Some(live), &stop).await,
            Err(cause) => End::NotRun(cause).into(),
        }
    }

    async fn run(&self, name: &str, arguments: Value) -> Outcome {
        self.watch(name, arguments, &CancellationToken::new()).await.0
    }

    /// A program's is its exit code and its output.
    async fn result(&self, name: &str, arguments: Value) -> Value {
        let Outcome { end, output, .. } = self.run(name, arguments).await;
        match end {
            End::Returned => output.parse().unwrap(),
            End::Exited(code) => json!({"exit_code": code, "output": output}),
            end => panic!("{end:?}"),
        }
    }

    async fn failure(&self, name: &str, arguments: Value) -> String {
        match self.run(name, arguments).await.end {
            End::Failed(cause) | End::NotRun(cause) => cause,
            end => panic!("{end:?}"),
        }
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("gave up waiting for {what}");
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
