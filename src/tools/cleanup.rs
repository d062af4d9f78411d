//! A command's `cleanup`. It is on disk before the command starts, so that a crash cannot lose it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::process::{self, Ended, Environment};
use super::{locks, quote};
use crate::limits::tools::{CLEANUP_TIMEOUT, EXCERPT_CHARS_MAX};
use crate::record::{now, random_hex};
use crate::store::disk::{self, if_found, on_disk};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Cleanup {
    pub tool: String,
    pub argv: Vec<String>,
    pub directory: PathBuf,
    pub lock: Option<String>,
    #[serde(default)]
    pub secrets: Vec<String>,
}

/// Not in the store, which boxes may share: a valve is wired to this one.
fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("cleanups")
}

/// A cleanup that the next start runs, unless it is settled first.
pub struct Owed {
    file: PathBuf,
    cleanup: Cleanup,
}

impl Owed {
    pub async fn record(state_dir: &Path, cleanup: Cleanup) -> io::Result<Self> {
        let folder = folder(state_dir);
        let file = folder.join(format!("{}-{}.json", now(), random_hex::<8>()));
        on_disk(move || {
            disk::open_versioned(&folder, FORMAT)?;
            disk::replace(&file, &serde_json::to_vec(&cleanup)?)?;
            Ok(Self { file, cleanup })
        })
        .await
    }

    pub async fn run(&self, environment: &Environment) -> Result<(), String> {
        let Cleanup { tool, argv, directory, secrets, .. } = &self.cleanup;
        // The thread, and its folder, may have been deleted since.
        let is_there = tokio::fs::metadata(directory).await.is_ok_and(|found| found.is_dir());
        let directory = if is_there { directory } else { Path::new("/") };
        // It may do without a secret that has gone, and is better tried than not.
        let granted = environment.with_secrets(secrets).await;
        let command = granted.as_ref().unwrap_or(environment).command(argv, directory);
        let redactor = environment.redactor().await;
        let never = CancellationToken::new();
        let line = quote::command_line(argv);
        let cause =
            match process::run(command, Some(CLEANUP_TIMEOUT), None, &redactor, &never).await {
                Ok((Ended::Exited(status), _)) if status.success() => {
                    tracing::info!(tool, "Cleaned up");
                    return Ok(());
                }
                Ok((Ended::Exited(status), output)) => {
                    format!("{status}: {:.EXCERPT_CHARS_MAX$}", output.into_text().trim())
                }
                Ok(_) => format!("it took over {CLEANUP_TIMEOUT:?}"),
                Err(error) => error.to_string(),
            };
        tracing::error!(tool, error = cause, "Cleanup failed");
        Err(format!("the cleanup `{line}` failed ({cause})"))
    }

    pub async fn settle(self) {
        let file = self.file;
        let removed =
            on_disk(move || fs::remove_file(&file).and_then(|()| disk::sync_parent(&file)));
        if let Err(error) = removed.await {
            tracing::warn!(tool = self.cleanup.tool, %error, "A cleanup will run at the next start");
        }
    }
}

/// Runs what an earlier process still owed, latest first. Returns a note for each failure.
pub async fn run_owed(state_dir: &Path, environment: &Environment) -> Vec<String> {
    let folder = folder(state_dir);
    let files = match on_disk(move || owed_files(&folder)).await {
        Ok(files) => files,
        Err(error) => return vec![unreadable(&error)],
    };
    let mut notes = Vec::new();
    for file in files {
        let owed = match on_disk(move || read(file)).await {
            Ok(owed) => owed,
            Err(error) => {
                notes.push(unreadable(&error));
                continue;
            }
        };
        let _held = match &owed.cleanup.lock {
            Some(name) => Some(locks::named(name).lock_owned().await),
            None => None,
        };
        if owed.run(environment).await.is_err() {
            let tool = &owed.cleanup.tool;
            notes
                .push(format!("The cleanup of an interrupted {tool} failed; check the equipment."));
        }
        owed.settle().await;
    }
    notes
}

fn unreadable(error: &io::Error) -> String {
    tracing::error!(%error, "Cannot read a cleanup");
    "The cleanup of an interrupted command could not be read; check the equipment.".into()
}

fn owed_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let Some(entries) = if_found(fs::read_dir(folder))? else { return Ok(Vec::new()) };
    disk::open_versioned(folder, FORMAT)?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort_by(|a, b| b.cmp(a));
    Ok(files)
}

fn read(file: PathBuf) -> io::Result<Owed> {
    match serde_json::from_slice::<Cleanup>(&fs::read(&file)?) {
        Ok(cleanup) if !cleanup.argv.is_empty() => Ok(Owed { file, cleanup }),
        _ => Err(io::Error::other(format!("{} is damaged", file.display()))),
    }
}
