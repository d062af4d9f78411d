//! One run of a program as a tool: its lock, the program, its cleanup, and Fisk's result.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::OwnedMutexGuard;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::cleanup::{Cleanup, Owed};
use super::locks;
use super::process::{self, Ended, Environment, Kept};
use super::sandbox::Sandbox;
use crate::limits::tools::{ARGV_BYTES_MAX, LOCK_WAIT_MAX};
use crate::store::on_disk;

pub const NOT_STARTED: &str = "stopped before it started; it had no effect";

pub struct Job {
    /// Never empty.
    pub argv: Vec<String>,
    /// Empty: none.
    pub cleanup: Vec<String>,
    pub timeout: Option<Duration>,
    pub lock: Option<String>,
    /// None: the thread's folder.
    pub directory: Option<PathBuf>,
    pub sandbox: Option<Arc<Sandbox>>,
    pub secrets: Vec<String>,
}

/// What a job gets from its toolbox and its turn.
pub struct Setting {
    pub tool: String,
    /// The command line as it was shown.
    pub shown: String,
    pub state_dir: PathBuf,
    pub thread_folder: PathBuf,
    pub environment: Environment,
    pub live: Sender<String>,
    pub stop: CancellationToken,
}

impl Job {
    pub fn new(argv: Vec<String>, timeout: Option<Duration>) -> Self {
        let (cleanup, secrets) = (Vec::new(), Vec::new());
        Self { argv, cleanup, timeout, lock: None, directory: None, sandbox: None, secrets }
    }

    /// Refuses what cannot start, before anyone is asked to approve it.
    pub fn check(&self) -> Result<(), String> {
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
        Ok(())
    }

    /// Runs in a task of its own, so that dropping the caller is a stop and still cleans up.
    pub async fn run(self, mut setting: Setting) -> Result<String, String> {
        setting.stop = setting.stop.child_token();
        let _stop_on_drop = setting.stop.clone().drop_guard();
        tokio::spawn(self.supervise(setting)).await.map_err(|error| error.to_string())?
    }

    async fn supervise(self, setting: Setting) -> Result<String, String> {
        let Setting { tool, shown, state_dir, thread_folder, environment, live, stop } = setting;
        let directory = self.directory.unwrap_or(thread_folder);
        let granted = environment.with_secrets(&self.secrets).await;
        let mut command =
            granted.map_err(|cause| format!("not run: {cause}"))?.command(&self.argv, &directory);
        let redactor = environment.redactor().await;
        if let Some(sandbox) = self.sandbox {
            let folder = directory.clone();
            let confined =
                on_disk(move || sandbox.confine(&mut command, &folder).map(|()| command));
            command = confined.await.map_err(|error| format!("cannot confine it: {error}"))?;
        }
        let _held = match &self.lock {
            Some(name) => Some(take_lock(name, &live, &stop).await?),
            None => None,
        };
        let mut owed = None;
        if !self.cleanup.is_empty() {
            let cleanup = Cleanup {
                tool,
                argv: self.cleanup,
                directory,
                lock: self.lock,
                secrets: self.secrets,
            };
            let recorded = Owed::record(&state_dir, cleanup).await;
            owed = Some(recorded.map_err(|e| format!("not run: cannot record its cleanup: {e}"))?);
        }
        let finished = match stop.is_cancelled() {
            true => Err(NOT_STARTED.to_owned()),
            false => process::run(command, self.timeout, Some(live), &redactor, &stop)
                .await
                .map_err(|error| cannot_run(&self.argv[0], &error)),
        };
        let cut_short = finished.as_ref().is_ok_and(|(ended, _)| exit_code(*ended).is_err());
        let cleaned = clean_up(owed, cut_short, &environment).await;
        let (ended, output) = finished?;
        match exit_code(ended) {
            Ok(code) => Ok(result(&shown, code, output)),
            Err(cause) => Err(match output.into_text() {
                text if text.is_empty() => format!("{cause}{cleaned}"),
                text => format!("{cause}{cleaned}. Its output until then:\n{text}"),
            }),
        }
    }
}

async fn take_lock(
    name: &str,
    live: &Sender<String>,
    stop: &CancellationToken,
) -> Result<OwnedMutexGuard<()>, String> {
    let lock = locks::named(name);
    if let Ok(held) = lock.clone().try_lock_owned() {
        return Ok(held);
    }
    let _ = live.try_send(format!("[waiting for the lock {name}]\n"));
    match stop.run_until_cancelled(tokio::time::timeout(LOCK_WAIT_MAX, lock.lock_owned())).await {
        Some(Ok(held)) => Ok(held),
        Some(Err(_)) => Err(format!("not run: the lock {name} was busy for {LOCK_WAIT_MAX:?}")),
        None => Err(NOT_STARTED.into()),
    }
}

/// Returns what to tell the model about it. A cleanup that fails stays owed.
async fn clean_up(owed: Option<Owed>, needed: bool, environment: &Environment) -> String {
    let Some(owed) = owed else { return String::new() };
    if needed && let Err(cause) = owed.run(environment).await {
        return format!("; {cause}, so the equipment may be left as it was");
    }
    owed.settle().await;
    "; its cleanup ran".into()
}

/// The code of a program that ended by itself, or what cut it short.
fn exit_code(ended: Ended) -> Result<i32, String> {
    match ended {
        Ended::Exited(status) => status.code().ok_or_else(|| {
            format!("the command was killed by signal {}", status.signal().unwrap_or_default())
        }),
        Ended::TimedOut(limit) => Err(format!("the command timed out after {limit:?}")),
        Ended::Stopped => Err("the command was stopped".into()),
    }
}

fn result(command: &str, exit_code: i32, output: Kept) -> String {
    #[derive(Serialize)]
    struct Result<'a> {
        command: &'a str,
        exit_code: i32,
        output: String,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        truncated: bool,
    }
    let truncated = output.truncated;
    serde_json::to_string(&Result { command, exit_code, output: output.into_text(), truncated })
        .expect("text and numbers serialize")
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
