//! Opening the journal and the store, on the back end that the configuration names.

mod awaited;

use std::error::Error;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::sleep;

use super::Places;
use crate::appliance::systemd;
use crate::config::{Config, Nats};
use crate::journal::Journal;
use crate::journal::jetstream::{CACHES, JetStreamJournal};
use crate::journal::local::{LocalJournal, lock_state_dir};
use crate::limits::nats::START_RETRY_PAUSE;
use crate::store::jetstream::{JetStreamStore, Streams};
use crate::store::{LocalStore, Reserve, Store, disk};
use awaited::Awaited;

/// The journal and the store of a server.
pub struct Storage {
    pub journal: Arc<dyn Journal>,
    pub store: Arc<dyn Store>,
    /// Where the threads are, for people.
    pub place: String,
    /// Opens them on JetStream, and gives the place.
    opening: Option<BoxFuture<'static, io::Result<String>>>,
    _lock: File,
}

impl Storage {
    /// Waits for NATS, if that is where they are. Safe to cancel.
    pub async fn ready(&mut self) -> io::Result<()> {
        let Some(opening) = &mut self.opening else { return Ok(()) };
        let opened = opening.await;
        self.opening = None;
        opened.map(|place| self.place = place)
    }
}

impl Places {
    pub(super) fn nats(&self) -> Result<Option<Nats>, Box<dyn Error>> {
        let (path, state_dir) = (Config::path(self.config.as_deref()), self.state_dir()?);
        // Otherwise a token would go where no server looks, and a revoked one would go on working.
        if path.is_none() && state_dir.join(CACHES).exists() {
            let cause = "keeps its state on JetStream; give the server's --config";
            return Err(format!("the box in {} {cause}", state_dir.display()).into());
        }
        Ok(Config::load_nats(path)?)
    }

    /// The store for a subcommand.
    pub(super) async fn store(&self) -> Result<Arc<dyn Store>, Box<dyn Error>> {
        Ok(match self.nats()? {
            Some(nats) => Arc::new(JetStreamStore(Streams::open(&nats).await?)),
            None => self.local_store()?,
        })
    }

    pub(super) fn local_store(&self) -> io::Result<Arc<LocalStore>> {
        let path = self.state_dir()?;
        LocalStore::open(&path).map(Arc::new).map_err(|cause| self.unusable(&path, &cause))
    }

    /// Its lock keeps a second server away from all the rest.
    pub(super) fn storage(&self, nats: Option<&Nats>) -> io::Result<Storage> {
        let state_dir = self.state_dir()?;
        let unusable = |cause| self.unusable(&state_dir, &cause);
        let (_lock, caches) =
            (lock_state_dir(&state_dir).map_err(unusable)?, state_dir.join(CACHES));
        if let Some(nats) = nats {
            set_reserve_aside(&state_dir);
            let awaited = Arc::<Awaited>::default();
            return Ok(Storage {
                opening: Some(Box::pin(wait_for(nats.clone(), caches, awaited.clone()))),
                journal: awaited.clone(),
                store: awaited,
                place: String::new(),
                _lock,
            });
        }
        disk::if_found(fs::remove_dir_all(caches)).map_err(unusable)?;
        let journal = Arc::new(LocalJournal::open(&state_dir).map_err(unusable)?);
        let store = self.local_store()?;
        store.sweep()?;
        set_reserve_aside(&state_dir);
        Ok(Storage {
            journal,
            store,
            place: state_dir.join("journal").display().to_string(),
            opening: None,
            _lock,
        })
    }
}

fn set_reserve_aside(state_dir: &Path) {
    if let Err(error) = Reserve::of(state_dir).create() {
        tracing::warn!(%error, "No space is set aside for signing in on a full disk");
    }
}

/// After a power cut a box may well be up before NATS is.
async fn wait_for(nats: Nats, caches: PathBuf, awaited: Arc<Awaited>) -> io::Result<String> {
    let mut said = String::new();
    loop {
        let open = async {
            let streams = Streams::open(&nats).await?;
            let place = format!("the NATS stream {}", streams.logs.name);
            let journal = JetStreamJournal::open(streams.clone(), &caches).await?;
            awaited.0.get_or_init(|| (journal, JetStreamStore(streams)));
            io::Result::Ok(place)
        };
        match open.await {
            Err(cause) if cause.kind() == io::ErrorKind::NotConnected => {
                if std::mem::replace(&mut said, cause.to_string()) != said {
                    tracing::warn!(error = said, "Waiting for NATS");
                }
                systemd::extend_start();
                sleep(START_RETRY_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}
