//! Looking after the lab when nobody is there. None of the watching needs a model.
//!
//! [`watches`] store readings and judge them. [`alarms`] keeps what they find, and the messages
//! about it, which [`notify`] delivers. [`jobs`] run tools and prompts at their times. This module
//! keeps them all in line with the [`definitions`].

pub mod alarms;
pub mod clock;
pub mod definitions;
mod folder;
pub mod history;
pub mod jobs;
mod notify;
mod oversight;
mod rounds;
pub mod tools;
pub mod watches;
pub mod words;
pub mod worker;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::access::{Access, Caller, Entry, Secrets};
use crate::changes::Changes;
use crate::config::Config;
use crate::config::lab::{Channel, Definition, Job, check_channels};
use crate::limits::KIB;
use crate::limits::lab::{DEFINITION_BYTES_MAX, ROUND_INTERVAL};
use crate::record::now;
use crate::series::Series;
use crate::shutdown::Shutdown;
use crate::store::{Store, on_disk};
use alarms::{Alarms, Cause};
pub use definitions::LabError;
use definitions::{Catalog, Defined, Listed, Maker, Stored};
use folder::Folder;
use jobs::{Jobs, Progress};
use notify::Notifier;
use notify::heartbeat::{self, Beater};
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
    /// Locked while the definitions change. It holds the heartbeat's task.
    changing: Mutex<Option<AbortOnDropHandle<()>>>,
    folder: Folder,
    /// Of the alarms' file, until the channels are there to tell.
    damage: Option<String>,
    services: Services,
}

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

/// A definition that has passed every check.
pub struct Checked<T> {
    pub definition: T,
    pub json: Value,
    pub replaces: bool,
}

/// Refuses what a newer bothy wrote. Blocks.
pub fn check_format(state_dir: &Path) -> io::Result<()> {
    Series::check_format(state_dir).and_then(|()| Folder::open(state_dir).map(drop))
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

    /// Puts the last readings and alarms on the card.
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
        self.put_in_force(config.clone(), catalog, &cut_short).await;
        *beating = config.lab.heartbeat.clone().map(|heartbeat| {
            let beater = Beater::new(heartbeat, &config, self.services.secrets.clone());
            AbortOnDropHandle::new(tokio::spawn(
                beater.run(self.alarms.clone(), self.series.clone()),
            ))
        });
        if beating.is_none() {
            self.alarms.clear(heartbeat::KEY, "The heartbeat was removed.");
        }
        Ok(())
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

    /// Reads a definition as it would be stored, and changes nothing.
    pub fn check<T: Listed>(&self, name: &str, json: Value) -> Result<Checked<T>, LabError> {
        let (InForce { config, catalog }, noun) = (self.in_force.borrow().clone(), T::NOUN);
        let json = named(json, name).map_err(LabError::Refused)?;
        let definition = T::from_json(&json, &config.timezone).map_err(LabError::Refused)?;
        let earlier = T::list(&catalog).iter().find(|it| it.name().eq_ignore_ascii_case(name));
        match earlier {
            Some(earlier) if earlier.maker.is_none() => return Err(locked::<T>(earlier.name())),
            Some(earlier) if earlier.name() != name => {
                return Err(LabError::Conflict(format!(
                    "there is a {noun} `{}` already",
                    earlier.name()
                )));
            }
            None if T::list(&catalog).len() >= T::COUNT_MAX => {
                let limit = T::COUNT_MAX;
                return Err(LabError::Refused(format!(
                    "the box has its limit of {limit}; remove a {noun} first"
                )));
            }
            _ => {}
        }
        let channels = Vec::from_iter(catalog.channels.iter().map(Defined::name));
        check_channels(&definition, &channels)
            .map_err(|cause| LabError::Refused(format!("the {noun} {cause}")))?;
        if let Some(job) = (&definition as &dyn std::any::Any).downcast_ref::<Job>()
            && Progress::of(job, None, now()).upcoming(job, 0).next().is_none()
        {
            let now = words::time(now(), &config.timezone);
            return Err(LabError::Refused(format!("the job would never run: it is {now} now")));
        }
        for (call, must_only_read) in definition.calls() {
            worker::plan(&self.worker.runs.toolbox(), call, must_only_read)
                .map_err(LabError::Refused)?;
        }
        Ok(Checked { definition, json, replaces: earlier.is_some() })
    }

    /// Stores a definition and puts it in force. A caller who leaves does not cut that short.
    /// With a `revision`, it replaces only the definition that has it.
    pub async fn put<T: Listed>(
        self: &Arc<Self>,
        name: &str,
        json: Value,
        maker: &Caller,
        revision: Option<String>,
    ) -> Result<(), LabError> {
        let (lab, name, maker) = (self.clone(), name.to_owned(), maker.clone());
        let putting = self.services.shutdown.tasks.spawn(Box::pin(async move {
            let _alone = lab.changing.lock().await;
            let present = lab.catalog().find::<T>(&name).ok().map(Defined::revision);
            if revision.is_some() && revision != present {
                let what = if present.is_some() { "changed" } else { "removed" };
                return Err(LabError::Conflict(format!(
                    "someone has {what} the {} `{name:.64}` since you opened it; open it again",
                    T::NOUN
                )));
            }
            let Checked { definition, json, .. } = lab.check::<T>(&name, json)?;
            let mut approved = BTreeMap::new();
            for (call, _) in definition.calls() {
                let fingerprint = lab.worker.fingerprint(call).await.map_err(LabError::Refused)?;
                approved.insert(call.tool.clone(), fingerprint);
            }
            let (mut stored, _) = lab.stored().await?;
            let Caller { account, name: by, role, .. } = maker.clone();
            stored.put::<T>(&name, &json, Maker { account, name: by, role, approved });
            lab.save(stored, T::NOUN).await?;
            // A channel's address is a secret.
            let detail = if T::NOUN == Channel::NOUN { name } else { json.to_string() };
            lab.services
                .access
                .audit
                .record(Entry::by(&maker, &format!("{}.set", T::NOUN), &detail))
                .await;
            Ok(())
        }));
        putting.await.map_err(io::Error::from)?
    }

    /// A watch's readings stay, for a later one of the same name.
    pub async fn remove<T: Listed>(
        self: &Arc<Self>,
        name: &str,
        by: &Caller,
    ) -> Result<(), LabError> {
        let (lab, name, by) = (self.clone(), name.to_owned(), by.clone());
        let removing = self.services.shutdown.tasks.spawn(Box::pin(async move {
            let _alone = lab.changing.lock().await;
            lab.check_removal::<T>(&name)?;
            let (mut stored, _) = lab.stored().await?;
            if !stored.remove::<T>(&name) {
                return Err(LabError::Missing(T::NOUN, name));
            }
            lab.save(stored, T::NOUN).await?;
            if lab.watches.find(&name).is_err() {
                lab.alarms.change(|board, now| board.acknowledge_watch(&name, &by.name, now));
            }
            lab.services
                .access
                .audit
                .record(Entry::by(&by, &format!("{}.remove", T::NOUN), &name))
                .await;
            Ok(())
        }));
        removing.await.map_err(io::Error::from)?
    }

    pub fn check_removal<T: Listed>(&self, name: &str) -> Result<(), LabError> {
        let catalog = self.catalog();
        if catalog.find::<T>(name).is_ok_and(|it| it.maker.is_none()) {
            return Err(locked::<T>(name));
        }
        let watches = catalog.watches.iter().map(|it| (it.name(), it.definition.channels()));
        let mut users =
            watches.chain(catalog.jobs.iter().map(|it| (it.name(), it.definition.channels())));
        match users.find(|(_, channels)| T::NOUN == Channel::NOUN && channels.contains(&name)) {
            Some((user, _)) => Err(LabError::Conflict(format!(
                "`{user}` notifies this channel; change that first"
            ))),
            None => Ok(()),
        }
    }

    async fn save(self: &Arc<Self>, stored: Stored, noun: &str) -> io::Result<()> {
        let (folder, config) = (self.folder.clone(), self.config());
        let stored = on_disk(move || stored.save(&folder).map(|()| stored)).await?;
        let (catalog, _) = stored.catalog(&config, &self.catalog());
        if noun == Channel::NOUN {
            self.notifier.apply(&catalog, &config);
        }
        self.put_in_force(config, catalog, &[]).await;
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
            loop {
                let InForce { config, catalog } = self.in_force.borrow().clone();
                Box::pin(rounds.go(&catalog, &config.timezone)).await;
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

fn locked<T: Definition>(name: &str) -> LabError {
    LabError::Conflict(format!("the {} `{name}` stands in the YAML; change it there", T::NOUN))
}

fn named(mut json: Value, name: &str) -> Result<Value, String> {
    let members = json.as_object_mut().ok_or("the definition must be a JSON object")?;
    if members.shift_insert(0, "name".into(), name.into()).is_some_and(|given| given != name) {
        return Err("`name` differs from the name in the path".into());
    }
    match json.to_string().len() > DEFINITION_BYTES_MAX {
        true => Err(format!(
            "the definition is larger than the limit of {} KiB",
            DEFINITION_BYTES_MAX / KIB
        )),
        false => Ok(json),
    }
}
