//! Looking after the lab when nobody is there. None of the watching needs a model.
//!
//! [`watches`] store readings and judge them. [`alarms`] keeps what they find, and the messages
//! about it, which [`notify`] delivers. [`jobs`] run tools and prompts at their times. This module
//! keeps them all in line with the [`definitions`], which people [`edit`].

pub mod alarms;
pub mod clock;
pub mod definitions;
pub mod edit;
mod folder;
pub mod history;
pub mod jobs;
mod notify;
mod oversight;
mod readiness;
mod rounds;
pub mod tools;
pub mod watches;
pub mod words;
pub mod worker;

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::access::{Access, Secrets};
use crate::changes::Changes;
use crate::config::Config;
use crate::config::lab::{Channel, Definition, Heartbeat};
use crate::limits::lab::ROUND_INTERVAL;
use crate::record::now;
use crate::series::Series;
use crate::shutdown::Shutdown;
use crate::store::{Store, on_disk};
use alarms::{Alarms, Cause};
pub use definitions::LabError;
use definitions::{Catalog, Stored};
use folder::Folder;
use jobs::Jobs;
use notify::Notifier;
use notify::heartbeat::{self, Beater};
use readiness::Readiness;
use rounds::Rounds;
use watches::Watches;
use worker::Worker;

const RESTORED_FILE: &str = "restored.json";

pub struct Lab {
    pub watches: Watches,
    pub alarms: Arc<Alarms>,
    pub jobs: Jobs,
    pub notifier: Notifier,
    pub series: Series,
    pub worker: Arc<Worker>,
    in_force: watch::Sender<InForce>,
    /// Locked while the definitions change.
    changing: Mutex<Beating>,
    folder: Folder,
    /// What was wrong with the alarms' file. It is reported once the channels are set up.
    damage: Option<String>,
    services: Services,
}

/// The heartbeat's task, if there is one.
type Beating = Option<AbortOnDropHandle<()>>;

#[derive(Clone)]
struct InForce {
    config: Arc<Config>,
    catalog: Arc<Catalog>,
}

pub struct Services {
    pub store: Arc<dyn Store>,
    pub access: Access,
    pub secrets: Secrets,
    pub shutdown: Shutdown,
    pub changes: Changes,
    pub state_dir: Arc<Path>,
}

/// Refuses what a newer bothy wrote. Blocks.
pub fn check_format(state_dir: &Path) -> io::Result<()> {
    Series::check_format(state_dir).and_then(|()| Folder::open(state_dir).map(drop))
}

/// Refuses a heartbeat whose channel is neither in the YAML nor stored. Blocks.
pub fn check_heartbeat(config: &Config, state_dir: &Path) -> Result<(), String> {
    let Some(name) = config.lab.heartbeat.as_ref().and_then(Heartbeat::channel) else {
        return Ok(());
    };
    let (catalog, _) = Stored::peek(state_dir).catalog(config, &Catalog::default());
    let place = config.place("heartbeat");
    catalog
        .ntfy_channel(name)
        .map(drop)
        .map_err(|cause| format!("{place}: in `heartbeat`, {cause}"))
}

/// For a restore, which takes the jobs' records back to the time of the backup. Blocks.
pub fn note_restore(state_dir: &Path) -> io::Result<()> {
    Folder::open(state_dir)?.save(RESTORED_FILE, now().to_string().as_bytes())
}

impl Lab {
    /// Nothing runs until [`Lab::start`]. Blocks.
    pub fn open(
        config: Arc<Config>,
        worker: Arc<Worker>,
        services: Services,
    ) -> io::Result<Arc<Self>> {
        let Services { store, access, secrets, shutdown, changes, state_dir } = &services;
        Series::check_format(state_dir)?;
        let (folder, series) = (Folder::open(state_dir)?, Series::new(state_dir));
        let (alarms, damage) = Alarms::load(folder.clone())?;
        Ok(Arc::new(Self {
            watches: Watches::new(
                series.clone(),
                alarms.clone(),
                worker.clone(),
                shutdown.clone(),
                changes.clone(),
            ),
            jobs: Jobs::new(
                store.clone(),
                alarms.clone(),
                worker.clone(),
                shutdown.clone(),
                changes.clone(),
                folder.peek(RESTORED_FILE),
            ),
            notifier: Notifier::new(
                alarms.clone(),
                access.clone(),
                secrets.clone(),
                changes.clone(),
            ),
            in_force: watch::Sender::new(InForce { config, catalog: Arc::default() }),
            changing: Mutex::default(),
            alarms,
            series,
            worker,
            folder,
            damage,
            services,
        }))
    }

    pub async fn start(self: &Arc<Self>) -> io::Result<()> {
        self.adopt(self.config(), true).await?;
        tokio::spawn(self.alarms.clone().keep(self.services.changes.clone()));
        tokio::spawn(oversight::follow_runs(self.clone()));
        self.services.shutdown.tasks.spawn(self.clone().make_rounds());
        Ok(())
    }

    /// Saves the last readings and alarms.
    pub async fn close(&self) {
        if let Err(error) = self.series.sync().await.and(self.alarms.save().await) {
            tracing::error!(%error, "Could not save the last readings and alarms");
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.in_force.borrow().config.clone()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.in_force.borrow().catalog.clone()
    }

    /// After the YAML has changed.
    pub async fn reconfigure(self: &Arc<Self>, config: Arc<Config>) -> io::Result<()> {
        self.adopt(config, false).await
    }

    async fn adopt(self: &Arc<Self>, config: Arc<Config>, is_start: bool) -> io::Result<()> {
        let mut beating = self.changing.lock().await;
        let (stored, damage) = self.stored().await?;
        let (catalog, faults) = stored.catalog(&config, &self.catalog());
        self.notifier.apply(&catalog, &config);
        let mut cut_short = Vec::new();
        if is_start {
            cut_short = self.alarms.change(alarms::Board::note_what_was_cut_short);
            self.damage.iter().for_each(|text| self.note_fault(text));
        }
        faults.iter().chain(&damage).for_each(|text| self.note_fault(text));
        self.put_in_force(config, catalog, &cut_short).await;
        *beating = self.start_heartbeat();
        Ok(())
    }

    /// A missing channel is an alarm and does not stop the box, since the console is where it is
    /// made.
    fn start_heartbeat(&self) -> Beating {
        let (InForce { config, catalog }, alarms) = (self.in_force.borrow().clone(), &self.alarms);
        let Some(wanted) = config.lab.heartbeat.clone() else {
            for key in [heartbeat::KEY, heartbeat::NO_CHANNEL_KEY] {
                alarms.clear(key, "The heartbeat was removed.");
            }
            return None;
        };
        match Beater::new(wanted, &config, &catalog, self.services.secrets.clone()) {
            Ok(beater) => {
                alarms.clear(heartbeat::NO_CHANNEL_KEY, "The heartbeat has its channel now.");
                let beating = tokio::spawn(beater.run(alarms.clone(), self.series.clone()));
                Some(AbortOnDropHandle::new(beating))
            }
            Err(cause) => {
                let text = format!("The heartbeat is not sent: {cause}");
                tracing::error!("{text}");
                alarms.raise(Cause::of_box(heartbeat::NO_CHANNEL_KEY, text));
                None
            }
        }
    }

    fn note_fault(&self, text: &str) {
        tracing::error!("{text}");
        self.alarms.note(Cause::of_box(text, text.to_owned()));
    }

    async fn stored(&self) -> io::Result<(Stored, Option<String>)> {
        let folder = self.folder.clone();
        on_disk(move || Stored::load(&folder)).await
    }

    async fn put_in_force(
        self: &Arc<Self>,
        config: Arc<Config>,
        catalog: Catalog,
        cut_short: &[String],
    ) {
        let catalog = Arc::new(catalog);
        self.in_force.send_replace(InForce { config, catalog: catalog.clone() });
        tools::offer(self, &self.worker.runs.toolbox());
        self.services.changes.announce("settings", None);
        self.watches.apply(&catalog).await;
        self.jobs.apply(&catalog, cut_short).await;
    }

    async fn save(
        self: &Arc<Self>,
        stored: Stored,
        noun: &str,
        beating: &mut Beating,
    ) -> io::Result<()> {
        let (folder, config) = (self.folder.clone(), self.config());
        let stored = on_disk(move || stored.save(&folder).map(|()| stored)).await?;
        let (catalog, _) = stored.catalog(&config, &self.catalog());
        if noun == Channel::NOUN {
            self.notifier.apply(&catalog, &config);
        }
        self.put_in_force(config, catalog, &[]).await;
        if noun == Channel::NOUN {
            *beating = self.start_heartbeat();
        }
        Ok(())
    }

    /// A box with nothing defined sleeps here, and touches no file.
    async fn make_rounds(self: Arc<Self>) {
        let (mut in_force, draining) =
            (self.in_force.subscribe(), &self.services.shutdown.draining);
        while draining
            .run_until_cancelled(async {
                in_force.wait_for(|it| !it.catalog.is_empty()).await.is_ok()
            })
            .await
            .is_some()
        {
            let state_dir = self.services.state_dir.clone();
            let mut rounds =
                Box::pin(Rounds::new(self.alarms.clone(), self.series.clone(), state_dir)).await;
            let mut readiness = Readiness::default();
            loop {
                let InForce { config, catalog } = self.in_force.borrow().clone();
                Box::pin(rounds.go(&catalog, &config.timezone)).await;
                Box::pin(readiness.review(&catalog, &self.worker, &self.alarms)).await;
                if catalog.is_empty() {
                    break;
                } else if draining
                    .run_until_cancelled(tokio::time::sleep(ROUND_INTERVAL))
                    .await
                    .is_none()
                {
                    let _ = rounds.mark(!self.catalog().is_empty()).await;
                    return;
                }
            }
        }
    }
}
