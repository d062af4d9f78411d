//! What a dead process left open. It comes first in a start, so that the equipment is made safe even
//! if the configuration, the port or NATS then fails.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::cleanup::carry_out;
use super::ledger::Ledger;
use super::run::{Actor, Origin, Run};
use crate::access::{Role, Secrets};
use crate::instruments::Instruments;
use crate::record::{MAY_HAVE_RUN, RunState, sha256_hex};
use crate::store::disk::{self, if_found, on_disk};
use crate::tools::{Cleanup, CleanupProgram};

const UNREADABLE: &str =
    "The record of an interrupted command could not be read; check the equipment.";

/// For the executor to take over.
pub struct Recovered {
    pub instruments: Arc<Instruments>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) runs: Vec<Run>,
    pub(super) notes: Vec<String>,
}

/// Runs the cleanups that are owed, latest first. Only for the process that has locked the state.
/// `inherited` is `harness.env`, if the configuration loads.
pub async fn recover(
    state_dir: &Path,
    secrets: &Secrets,
    instruments: Arc<Instruments>,
    inherited: &[String],
) -> Recovered {
    let ledger = Arc::new(Ledger::new(state_dir));
    let (reader, old_folder) = (ledger.clone(), state_dir.join("cleanups"));
    let inherited = inherited.to_vec();
    let reading = on_disk(move || {
        let migrated = migrate(&old_folder, &reader, &inherited).err().map(Err);
        Ok(reader.open_runs()?.into_iter().chain(migrated).collect())
    });
    let (mut runs, mut notes) = (Vec::new(), Vec::new());
    for found in reading.await.unwrap_or_else(|cause| vec![Err(cause)]) {
        match found {
            Ok(run) => runs.push(run),
            Err(cause) => {
                tracing::error!(error = %cause, "Cannot read the record of a run");
                notes = vec![UNREADABLE.to_owned()];
            }
        }
    }
    runs.sort_by_key(|run| run.since);
    let mut changed = Vec::new();
    for run in runs.iter_mut().rev().filter(|run| run.state != RunState::Waiting) {
        if !run.state.has_ended() {
            let error = match run.has_started {
                true => MAY_HAVE_RUN,
                false => "interrupted before it started; it had no effect",
            };
            run.end(RunState::Interrupted, Some(error.into()));
            run.is_unlogged = true;
        }
        if let Some(cleanup) = &run.owed {
            let outcome = carry_out(cleanup, secrets, &instruments).await;
            run.is_unlogged |= outcome.is_ok();
            run.note_cleanup(outcome);
        }
        changed.push(run.clone());
    }
    // Otherwise a start that fails again and again would run the cleanups each time.
    let writer = ledger.clone();
    if let Err(cause) = on_disk(move || changed.iter().try_for_each(|run| writer.write(run))).await
    {
        tracing::warn!(error = %cause, "Could not record the cleanups");
    }
    Recovered { instruments, ledger, runs, notes }
}

/// Format 1 stored only the owed cleanups, a file each.
fn migrate(folder: &Path, ledger: &Ledger, inherited: &[String]) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Owed {
        tool: String,
        lock: Option<String>,
    }
    let Some(entries) = if_found(fs::read_dir(folder))? else { return Ok(()) };
    disk::open_versioned(folder, 1)?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    let move_over = |file: &PathBuf| {
        let (json, name) =
            (fs::read(file)?, file.file_name().unwrap_or_default().to_string_lossy());
        let (Owed { tool, lock }, mut cleanup): (_, CleanupProgram) =
            (serde_json::from_slice(&json)?, serde_json::from_slice(&json)?);
        cleanup.inherited = inherited.to_vec();
        let (role, origin) = (Role::Member, Origin::Request);
        let actor = Actor { name: "(unknown)".into(), account: None, role, token: None, origin };
        ledger.write(&Run {
            since: name.split('-').next().and_then(|time| time.parse().ok()).unwrap_or_default(),
            state: RunState::Running,
            command: tool.clone(),
            locks: Vec::from_iter(lock),
            has_started: true,
            owed: Some(Cleanup::Program(cleanup.into())),
            ..Run::new(sha256_hex(&[&name])[..32].to_owned(), tool, actor)
        })?;
        fs::remove_file(file)
    };
    // One that is damaged must not hold up the others.
    files.iter().map(move_over).fold(Ok(()), io::Result::and)?;
    fs::remove_dir_all(folder).and_then(|()| disk::sync_parent(folder))
}
