//! A call that runs a program.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::process::Command;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::cleanup::{Cleanup, CleanupProgram};
use super::folder::Folder;
use super::kind::{Action, End, Outcome, Plan, Scope};
use super::paths::Paths;
use super::process::{self, Ended};
use super::quote;
use super::sandbox::Sandbox;
use crate::access::Redactor;
use crate::limits::tools::ARGV_BYTES_MAX;
use crate::store::on_disk;

#[derive(Default)]
pub struct Program {
    /// Never empty.
    pub argv: Vec<String>,
    /// Empty: none.
    pub cleanup: Vec<String>,
    /// The words of both that no argument changes.
    pub fixed: Vec<String>,
    /// As in Fisk, an application's commands are shown without the program.
    pub hides_name: bool,
    pub timeout: Option<Duration>,
    pub lock: Option<String>,
    /// None: the thread's folder.
    pub directory: Option<PathBuf>,
    pub sandbox: Option<Arc<Sandbox>>,
    pub secrets: Vec<String>,
    /// None: as `harness.confine` says.
    pub confine: Option<bool>,
    /// Set by `prepare`.
    pub ready: Option<(Command, Redactor)>,
}

impl Program {
    /// Refuses what cannot start, before anyone is asked to approve it.
    pub fn plan(self) -> Result<Plan<Box<dyn Action>>, String> {
        if let Some(refusal) = self.sandbox.as_ref().and_then(|sandbox| sandbox.refusal()) {
            return Err(refusal);
        }
        for argv in [&self.argv, &self.cleanup] {
            if argv.iter().any(|word| word.contains('\0')) {
                return Err("an argument holds a NUL character, which no program can take".into());
            } else if argv.iter().map(|word| word.len() + 1).sum::<usize>() > ARGV_BYTES_MAX {
                return Err(format!("the command line is longer than {ARGV_BYTES_MAX} bytes"));
            }
        }
        Ok(Plan::Run(Box::new(self)))
    }
}

#[async_trait]
impl Action for Program {
    fn argv(&self) -> Vec<String> {
        self.argv.clone()
    }

    fn command(&self) -> String {
        quote::command_line(&self.argv[usize::from(self.hides_name)..])
    }

    fn locks(&self) -> Vec<String> {
        Vec::from_iter(self.lock.clone())
    }

    fn paths(&self) -> Option<Paths> {
        let argv = self.argv.iter().chain(&self.cleanup);
        Some(Paths::new(argv, self.fixed.iter(), self.directory.as_deref()))
    }

    async fn prepare(&mut self, scope: &Scope) -> Result<Option<Cleanup>, String> {
        let host = &scope.host;
        let folder = Folder::open(&host.state_dir, &*host.store, &scope.folder).await;
        let directory = match &self.directory {
            Some(directory) => directory.clone(),
            None => folder.map_err(|error| format!("no folder to run in: {error}"))?.path,
        };
        let granted = host.environment.with_secrets(&self.secrets).await?.confining(self.confine);
        if let Some(program) = self.cleanup.first().cloned() {
            let (searched, missing) =
                (granted.clone(), format!("its cleanup needs {program}, which is missing"));
            let is_there = on_disk(move || Ok(searched.finds(&program))).await;
            is_there.is_ok_and(|it| it).then_some(()).ok_or(missing)?;
        }
        let mut command = granted.command(&self.argv, &directory);
        if let Some(sandbox) = self.sandbox.clone() {
            let folder = directory.clone();
            let confined =
                on_disk(move || sandbox.confine(&mut command, &folder).map(|()| command));
            command = confined.await.map_err(|error| format!("cannot confine it: {error}"))?;
        }
        let redactor = host.environment.redactor_for(&self.secrets, &[]).await;
        self.ready = Some((command, redactor.clone()));
        if self.cleanup.is_empty() {
            return Ok(None);
        }
        let (argv, secrets) = (self.cleanup.clone(), self.secrets.clone());
        let program = CleanupProgram::new(argv, directory, secrets, granted, redactor).await;
        Ok(Some(Cleanup::Program(program.into())))
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        live: Option<Sender<String>>,
        stop: &CancellationToken,
    ) -> Outcome {
        let (command, redactor) = self.ready.expect("a call is prepared before it is run");
        match process::run(command, self.timeout, live, scope.whole_output(), &redactor, stop).await
        {
            Ok((ended, mut kept)) => {
                let (truncated, whole) = (kept.truncated, kept.whole.take());
                Outcome { output: kept.into_text(), truncated, whole, ..end_of(ended).into() }
            }
            Err(error) => End::NotRun(cannot_run(&self.argv[0], &error)).into(),
        }
    }
}

fn end_of(ended: Ended) -> End {
    match ended {
        Ended::Exited(status) => match (status.code(), status.signal().unwrap_or_default()) {
            (Some(code), _) => End::Exited(code),
            (None, signal) => End::Failed(format!("the command was killed by signal {signal}")),
        },
        Ended::TimedOut(limit) => End::Failed(format!("the command timed out after {limit:?}")),
        Ended::Stopped => End::Stopped("the command was stopped".into()),
    }
}

/// The kernel reports a script's missing interpreter as if the script were missing.
fn cannot_run(program: &str, error: &std::io::Error) -> String {
    let hint = match error.kind() {
        std::io::ErrorKind::NotFound => {
            "; if it is a script that exists, check its #! line, and that its lines do not end in CRLF"
        }
        _ => "",
    };
    format!("cannot run {program}: {error}{hint}")
}
