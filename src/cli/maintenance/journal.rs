//! `bothy journal`

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use crate::cli::{Outcome, Places};
use crate::journal::copy::Original;
use crate::journal::jetstream::JetStreamJournal;
use crate::journal::local::{LocalJournal, Logs, verify};
use crate::journal::{Journal, Log};
use crate::record::{Row, ThreadKey};
use crate::store::copy::{Copied, copy};
use crate::store::jetstream::{JetStreamStore, Streams};
use crate::store::{LocalStore, Store};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Check every record of every thread. It changes nothing
    Verify,
    /// Copy the threads, with the accounts, tokens, memories and files, to the other back end,
    /// and read them back. The configuration must name JetStream. The source is not changed
    Copy {
        #[arg(long, ignore_case = true)]
        to: BackEnd,
        /// Overwrite what the destination has in another form
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum BackEnd {
    /// This state directory
    File,
    /// The configured stream
    Jetstream,
}

pub async fn run(action: Action, places: &Places) -> Outcome {
    let state_dir = places.state_dir()?;
    let streams = match places.nats()? {
        Some(nats) => Some(Streams::open(&nats).await?),
        None => None,
    };
    match (action, streams) {
        (Action::Verify, streams) => check(&state_dir, streams).await,
        (Action::Copy { to, replace }, Some(streams)) => {
            copy_all(&state_dir, streams, to, replace).await
        }
        (Action::Copy { .. }, None) => Err("to copy either way, the configuration must set \
            `harness.sessions.backend: jetstream` and say where NATS is"
            .into()),
    }
}

/// With caches of its own, apart from a running server's.
async fn open_shared(
    state_dir: &Path,
    streams: &Arc<Streams>,
) -> io::Result<(JetStreamJournal, tempfile::TempDir)> {
    let caches = tempfile::tempdir_in(state_dir)?;
    Ok((JetStreamJournal::open(streams.clone(), caches.path()).await?, caches))
}

async fn check(state_dir: &Path, streams: Option<Arc<Streams>>) -> Outcome {
    let verified = match streams {
        None => verify(state_dir, |path, fault| eprintln!("{}: {fault}", path.display())).map_err(
            |cause| format!("cannot read a journal in {}: {cause}", state_dir.display()),
        )?,
        Some(streams) => {
            let (journal, _caches) = open_shared(state_dir, &streams).await?;
            journal.verify(|session, fault| eprintln!("{session}: {fault}")).await?
        }
    };
    let (threads, records) = (verified.threads, verified.records);
    match verified.damaged_threads {
        0 => Ok(writeln!(io::stdout(), "ok: {threads} threads, {records} records")?),
        damaged => Err(format!("{damaged} of {threads} threads are damaged").into()),
    }
}

#[derive(Default)]
struct Tally {
    written: u64,
    already_there: u64,
    left: u64,
}

impl Tally {
    /// A fault in one item is reported and passed over. One that would fail them all ends the copy.
    fn count(&mut self, name: &str, outcome: io::Result<Option<Copied>>) -> io::Result<()> {
        use io::ErrorKind::{NotConnected, StorageFull};
        let cause = match outcome {
            Ok(None) => return Ok(()),
            Ok(Some(copied @ (Copied::Written | Copied::AlreadyThere))) => {
                self.written += u64::from(copied == Copied::Written);
                self.already_there += u64::from(copied == Copied::AlreadyThere);
                return Ok(());
            }
            Ok(Some(Copied::Differs)) => {
                "the destination has another version; --replace overwrites it".to_owned()
            }
            Err(cause) if matches!(cause.kind(), NotConnected | StorageFull) => return Err(cause),
            Err(cause) => cause.to_string(),
        };
        eprintln!("{name}: {cause}");
        self.left += 1;
        Ok(())
    }

    fn show(&self, what: &str) -> io::Result<()> {
        let Self { written, already_there, left } = self;
        writeln!(
            io::stdout(),
            "{what}: {written} copied and verified, {already_there} already there, {left} not copied"
        )
    }
}

async fn copy_all(state_dir: &Path, streams: Arc<Streams>, to: BackEnd, replace: bool) -> Outcome {
    let (files, values) = (LocalStore::open(state_dir)?, JetStreamStore(streams.clone()));
    let (shared, _caches) = open_shared(state_dir, &streams).await?;
    let (mut stored, mut threads) = (Tally::default(), Tally::default());
    // The store goes first, so that no thread arrives without its account and its files.
    match to {
        BackEnd::Jetstream => {
            copy_store(files.keys()?, &files, &values, replace, &mut stored).await?;
            // A journal that wrote a thread would read it back from its own cache.
            let (witness, _caches) = open_shared(state_dir, &streams).await?;
            let logs = Logs::of(state_dir);
            for key in &logs.threads()? {
                let (row, log) = (logs.row(key), &|| logs.log(key));
                let copied = copy_thread(key, row, log, [&shared, &witness], replace).await;
                threads.count(&key.session, copied)?;
            }
        }
        BackEnd::File => {
            let local = LocalJournal::open(state_dir)?;
            copy_store(values.keys().await?, &values, &files, replace, &mut stored).await?;
            for key in &shared.threads().await? {
                let (row, log) = (shared.row(key).await, &|| shared.log(key));
                let copied = copy_thread(key, row, log, [&local, &local], replace).await;
                threads.count(&key.session, copied)?;
            }
            local.close().await?;
        }
    }
    threads.show("threads")?;
    stored.show("values and files")?;
    match threads.left + stored.left {
        0 => Ok(()),
        left => Err(format!("{left} could not be copied").into()),
    }
}

async fn copy_store(
    keys: Vec<String>,
    from: &dyn Store,
    to: &dyn Store,
    replace: bool,
    tally: &mut Tally,
) -> io::Result<()> {
    for key in keys {
        tally.count(&key, copy(&key, from, to, replace).await)?;
    }
    Ok(())
}

async fn copy_thread(
    key: &ThreadKey,
    row: io::Result<Option<Row>>,
    log: &dyn Fn() -> Box<dyn Log>,
    [to, witness]: [&dyn Journal; 2],
    replace: bool,
) -> io::Result<Option<Copied>> {
    let Some(row) = row?.filter(|row| row.head > 1) else { return Ok(None) };
    let original = Original { key, row, log };
    let copied = original.copy(to, replace).await?;
    if copied == Copied::Written {
        original.verify(witness).await?;
    }
    Ok(Some(copied))
}
