//! What makes equipment safe again, with all that it needs. It is stored before its run starts, and
//! can then run with no configuration and no store.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::process::{self, Ended, Environment, View};
use super::quote;
use crate::access::{Redactor, Secrets};
use crate::limits::tools::{CLEANUP_TIMEOUT, EXCERPT_CHARS_MAX};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cleanup {
    Program(Box<CleanupProgram>),
    Write(SafeWrite),
}

/// A point's return to its safe value, which `instruments` makes and carries out.
#[derive(Clone, Serialize, Deserialize)]
pub struct SafeWrite {
    /// Its definition as in the configuration, with that point alone.
    pub instrument: String,
    /// Its password, encrypted as the store has it.
    pub sealed: Option<String>,
    /// Cancelled once a later write has taken the point over.
    #[serde(skip)]
    pub superseded: Arc<OnceLock<CancellationToken>>,
}

/// A command's `cleanup`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CleanupProgram {
    argv: Vec<String>,
    directory: PathBuf,
    /// The names of the secrets that it gets.
    #[serde(default)]
    secrets: Vec<String>,
    /// Their values in that order, encrypted as the store has them.
    #[serde(default)]
    sealed: Vec<Option<String>>,
    /// The variables of `harness.env`.
    #[serde(default)]
    pub inherited: Vec<String>,
    /// What it is confined to.
    view: Option<Arc<View>>,
    lab_folder: Option<PathBuf>,
    /// Spares the process that started the command every read from the disk.
    #[serde(skip)]
    ready: Option<(Environment, Redactor)>,
}

impl CleanupProgram {
    pub(super) async fn new(
        argv: Vec<String>,
        directory: PathBuf,
        secrets: Vec<String>,
        granted: Environment,
        redactor: Redactor,
    ) -> Self {
        let mut sealed = Vec::new();
        for name in &secrets {
            sealed.push(granted.secrets.sealed(name).await);
        }
        let (inherited, view) = (granted.inherited.to_vec(), granted.view());
        let (lab_folder, ready) = (granted.lab_folder.clone(), Some((granted, redactor)));
        Self { argv, directory, secrets, sealed, inherited, view, lab_folder, ready }
    }

    /// The error completes a sentence about the command.
    pub async fn run(&self, secrets: &Secrets) -> Result<(), String> {
        let (environment, redactor) = match self.ready.clone() {
            Some(ready) => ready,
            None => self.restore(secrets).await,
        };
        if self.argv.is_empty() {
            return Err("the record of its cleanup is damaged".into());
        }
        // The thread, and its folder, may have been deleted since.
        let directory = if self.directory.is_dir() { &self.directory } else { Path::new("/") };
        let never = CancellationToken::new();
        let run =
            |command| process::run(command, Some(CLEANUP_TIMEOUT), None, None, &redactor, &never);
        let mut finished = run(environment.command(&self.argv, directory)).await;
        // Safe equipment comes before hidden files.
        if let (Err(error), Some(_)) = (&finished, &self.view) {
            tracing::warn!(%error, "A cleanup did not start; trying it unconfined");
            finished = run(environment.with_view(None).command(&self.argv, directory)).await;
        }
        let cause = match finished {
            Ok((Ended::Exited(status), _)) if status.success() => return Ok(()),
            Ok((Ended::Exited(status), output)) => {
                format!("{status}: {:.EXCERPT_CHARS_MAX$}", output.into_text().trim())
            }
            Ok(_) => format!("it took over {CLEANUP_TIMEOUT:?}"),
            Err(error) => error.to_string(),
        };
        let line = quote::command_line(&self.argv);
        Err(format!(
            "the cleanup `{:.EXCERPT_CHARS_MAX$}` failed ({cause})",
            redactor.redact(&line)
        ))
    }

    /// It may do without a secret that cannot be had, and is better tried than not.
    async fn restore(&self, secrets: &Secrets) -> (Environment, Redactor) {
        let mut environment =
            Environment::new(&self.inherited, secrets.clone()).with_view(self.view.clone());
        environment.lab_folder.clone_from(&self.lab_folder);
        let mut values = Vec::new();
        for (index, name) in self.secrets.iter().enumerate() {
            let value = match self.sealed.get(index) {
                Some(Some(sealed)) => secrets.unseal(name, sealed).await,
                _ => secrets.release(name).await.ok(),
            };
            if let Some(value) = value {
                environment.grant(name, &value);
                values.push(value);
            }
        }
        (environment, Redactor::with_given([], values.iter().map(String::as_str)))
    }
}
