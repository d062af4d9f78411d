//! The runs on this box's own disk, a file each. Not in the store, which boxes may share and NATS
//! may lose the end of: a valve is wired to this one. Everything here blocks.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::run::Run;
use crate::limits::runs::{ENDED_READS_KEPT, ENDED_RUNS_KEPT, PRUNED_AT_ONCE};
use crate::record::RunState;
use crate::store::disk::{self, if_found};
use crate::store::{Reserve, Share};

const FORMAT: u32 = 1;
/// The runs that are not over.
const OPEN: &str = "open";
const ENDED: &str = "ended";
const READS: &str = "reads";

pub struct Ledger {
    folder: PathBuf,
    reserve: Reserve,
    /// Runs that were filed since the start.
    filed: AtomicUsize,
}

impl Ledger {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.join("runs"),
            reserve: Reserve::of(state_dir),
            filed: AtomicUsize::new(0),
        }
    }

    fn path(&self, shelf: &str, id: &str) -> PathBuf {
        assert!(is_id(id), "an id is checked before it names a file");
        self.folder.join(shelf).join(id)
    }

    /// Durable when it returns, unless the run is a read that is over.
    pub fn write(&self, run: &Run) -> io::Result<()> {
        let (open, json) = (self.path(OPEN, &run.id), serde_json::to_vec(run)?);
        let replace = |path: &Path, share| {
            self.reserve.cover(json.len(), share, || {
                disk::open_versioned(&self.folder, FORMAT)?;
                disk::make_folder(&self.folder.join(ENDED))?;
                disk::replace(path, &json)
            })
        };
        if !run.is_over() {
            return replace(&open, Share::All);
        } else if run.is_read() && !open.exists() {
            disk::open_versioned(&self.folder, FORMAT)?;
            disk::make_folder(&self.folder.join(READS))?;
            fs::write(self.path(READS, &run.id), &json)?;
        } else {
            replace(&self.path(ENDED, &run.id), Share::Half)?;
            // Should this not last, the next start finds both and believes the ended one.
            if_found(fs::remove_file(open))?;
        }
        if self.filed.fetch_add(1, Ordering::Relaxed).is_multiple_of(PRUNED_AT_ONCE) {
            self.prune(ENDED, ENDED_RUNS_KEPT)?;
            self.prune(READS, ENDED_READS_KEPT)?;
        }
        Ok(())
    }

    /// Files a run as it was last written, on a disk that is too full to take its ending. Its
    /// cleanup is then no longer owed, and its key still holds.
    pub fn file_as_it_is(&self, id: &str) -> io::Result<()> {
        let (open, ended) = (self.path(OPEN, id), self.path(ENDED, id));
        if_found(fs::rename(open, &ended))?.map_or(Ok(()), |()| disk::sync_parent(&ended))
    }

    pub fn find(&self, id: &str) -> io::Result<Option<Run>> {
        if !is_id(id) || !self.folder.exists() {
            return Ok(None);
        }
        disk::open_versioned(&self.folder, FORMAT)?;
        // A read is not synced, so a power cut may have torn it.
        let torn_or_read = || read(&self.path(READS, id)).ok().flatten();
        let mut found = read(&self.path(ENDED, id))?.or_else(torn_or_read);
        if let Some(run) = &mut found {
            (run.owed, run.needs_clearing, run.is_uncollected) = (None, false, false);
            if !run.state.has_ended() {
                run.end(
                    RunState::Interrupted,
                    Some("the disk was too full to record its end".into()),
                );
            }
        }
        Ok(found)
    }

    /// Those that were not over when the last process ended, each unless it cannot be read.
    pub fn open_runs(&self) -> io::Result<Vec<io::Result<Run>>> {
        let Some(entries) = if_found(fs::read_dir(self.folder.join(OPEN)))? else {
            return Ok(Vec::new());
        };
        disk::open_versioned(&self.folder, FORMAT)?;
        let mut runs = Vec::new();
        for entry in entries {
            let path = entry?.path();
            let id = path.file_name().and_then(|name| name.to_str()).filter(|name| is_id(name));
            let ended = id.and_then(|id| read(&self.path(ENDED, id)).ok().flatten());
            match id.and_then(|_| read(&path).transpose()) {
                Some(Ok(run)) if ended.is_some_and(|ended| ended.since == run.since) => {}
                Some(found) => {
                    runs.push(found);
                    continue;
                }
                // A write that was cut short.
                None => {}
            }
            let _ = fs::remove_file(&path);
        }
        Ok(runs)
    }

    fn prune(&self, shelf: &str, kept: usize) -> io::Result<()> {
        let folder = self.folder.join(shelf);
        let entries = || Ok::<_, io::Error>(if_found(fs::read_dir(&folder))?.into_iter().flatten());
        let age = |entry: &fs::DirEntry| entry.metadata().and_then(|found| found.modified()).ok();
        let mut times: Vec<_> = entries()?.flatten().map(|entry| age(&entry)).collect();
        times.sort_unstable_by(|a, b| b.cmp(a));
        let Some(oldest_kept) = times.get(kept - 1) else { return Ok(()) };
        for entry in entries()?.flatten().filter(|entry| age(entry) < *oldest_kept) {
            if_found(fs::remove_file(entry.path()))?;
        }
        Ok(())
    }
}

fn is_id(id: &str) -> bool {
    (1..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn read(path: &Path) -> io::Result<Option<Run>> {
    let damaged = |cause| io::Error::other(format!("{} is damaged: {cause}", path.display()));
    if_found(fs::read(path))?.map(|json| serde_json::from_slice(&json).map_err(damaged)).transpose()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;
    use crate::access::Role;
    use crate::runs::{Actor, Origin};

    fn ended(id: usize, read_only: bool) -> Run {
        let (name, origin) = ("ann".into(), Origin::Request);
        let actor = Actor { name, account: None, role: Role::Member, token: None, origin };
        let mut run = Run::new(format!("{id:x}"), "tool".into(), actor);
        run.terms.read_only = read_only;
        run.end(RunState::Done, None);
        run
    }

    #[test]
    fn old_reads_make_way_and_push_out_no_action() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::new(folder.path());
        ledger.write(&ended(0, false)).unwrap();
        let count = 3 * ENDED_READS_KEPT;
        for id in 1..count {
            let run = ended(id, true);
            ledger.write(&run).unwrap();
            let file = fs::File::open(ledger.path(READS, &run.id)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(id as u64)).unwrap();
        }
        let is_kept = |id: &usize| ledger.find(&format!("{id:x}")).unwrap().is_some();
        assert!(is_kept(&0) && (count - ENDED_READS_KEPT..count).all(|id| is_kept(&id)));
        assert!((1..count).filter(is_kept).count() <= ENDED_READS_KEPT + PRUNED_AT_ONCE);
    }
}
