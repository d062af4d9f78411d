//! The live configuration: the file's configuration, the stored settings and the model's key.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, Weak};

use async_trait::async_trait;
use tokio::sync::Mutex;

use crate::access::Secrets;
use crate::config::{Config, Secret, Settings};
use crate::folder::LabFolder;
use crate::instruments::{self, Instruments};
use crate::lab::{self, Lab};
use crate::model::Model;
use crate::runs::Executor;
use crate::store::Store;
use crate::tools::Toolbox;
use crate::turn::{Configuration, Setup};

const SETTINGS: &str = "settings";

pub async fn load_setup(
    file: Config,
    state_dir: Arc<Path>,
    store: Arc<dyn Store>,
    instruments: &Arc<Instruments>,
    lab_folder: Arc<LabFolder>,
) -> Result<Setup, String> {
    let settings = stored_settings(&*store).await.map_err(|cause| cause.to_string())?;
    Box::pin(setup_with(file, settings, state_dir, store, instruments, lab_folder)).await
}

/// Settings that do not fit the file are left out with a warning, so that the box still starts.
pub async fn setup_with(
    file: Config,
    settings: Settings,
    state_dir: Arc<Path>,
    store: Arc<dyn Store>,
    instruments: &Arc<Instruments>,
    lab_folder: Arc<LabFolder>,
) -> Result<Setup, String> {
    let mut config = file.with_settings(&settings).unwrap_or_else(|cause| {
        let mut config = file.clone();
        config.warnings.push(format!("the console's settings are not in use: {cause}"));
        config
    });
    let secrets = Secrets::new(store.clone(), &state_dir);
    if let Err(cause) = add_key(&mut config, &secrets).await.and(secrets.check_key().await) {
        config.warnings.push(format!("a secret can be neither used nor redacted: {cause}"));
    }
    let model = Model::new(&config.llm, state_dir.clone()).map_err(|cause| cause.to_string())?;
    let added = instruments::tools::all(instruments, &config.instruments)?;
    let toolbox = Arc::new(Toolbox::load(&config, added, &state_dir, store, lab_folder).await?);
    match lab::worker::check_file(&config, &toolbox) {
        // The other watches must go on. This one raises an alarm, as for any tool that fails.
        Err(cause) if file.was_in_force => config.warnings.push(cause),
        checked => checked?,
    }
    Ok(Setup { config, model, toolbox, file: Arc::new(file), settings, state_dir })
}

async fn stored_settings(store: &(dyn Store + 'static)) -> io::Result<Settings> {
    Ok(store.read(SETTINGS).await?.unwrap_or_default())
}

/// The environment's key wins over the stored one.
async fn add_key(config: &mut Config, secrets: &Secrets) -> io::Result<()> {
    if config.llm.api_key.is_none() {
        let stored = secrets.value(config.llm.provider.key_variable()).await?;
        config.llm.api_key = stored.map(|key| Secret::new(key.trim().to_owned()));
    }
    Ok(())
}

pub struct LiveConfig {
    setup: RwLock<Arc<Setup>>,
    configuring: Mutex<()>,
    /// Held through a change that takes several steps.
    pub changing: Mutex<()>,
    store: Arc<dyn Store>,
    secrets: Secrets,
    runs: Arc<Executor>,
    /// Set after the start: the lab needs the agent, and the agent needs this configuration.
    lab: OnceLock<Weak<Lab>>,
}

#[async_trait]
impl Configuration for LiveConfig {
    async fn fresh(&self) -> Arc<Setup> {
        LiveConfig::fresh(self).await
    }
}

impl LiveConfig {
    pub fn new(setup: Setup, store: Arc<dyn Store>, secrets: Secrets, runs: Arc<Executor>) -> Self {
        Self {
            setup: RwLock::new(Arc::new(setup)),
            configuring: Mutex::default(),
            changing: Mutex::default(),
            store,
            secrets,
            runs,
            lab: OnceLock::new(),
        }
    }

    pub fn keep_informed(&self, lab: &Arc<Lab>) {
        self.lab.get_or_init(|| Arc::downgrade(lab));
    }

    fn lab(&self) -> Option<Arc<Lab>> {
        self.lab.get()?.upgrade()
    }

    pub fn current(&self) -> Arc<Setup> {
        self.setup.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// As [`LiveConfig::current`], after taking in what a command or another box has stored since.
    pub async fn fresh(&self) -> Arc<Setup> {
        if let Err(cause) = Box::pin(self.refresh()).await {
            tracing::warn!(error = cause, "Keeping the settings that were in use");
        }
        self.current()
    }

    async fn refresh(&self) -> Result<(), String> {
        let _alone = self.configuring.lock().await;
        let old = self.current();
        let settings = stored_settings(&*self.store).await.map_err(|cause| cause.to_string())?;
        let mut config = old.file.with_settings(&settings)?;
        add_key(&mut config, &self.secrets).await.map_err(|cause| cause.to_string())?;
        if settings == old.settings && config.llm.api_key == old.config.llm.api_key {
            return Ok(());
        }
        let model =
            Model::new(&config.llm, old.state_dir.clone()).map_err(|cause| cause.to_string())?;
        // Loading the tools again would restart the MCP servers.
        let toolbox = match config.harness.builtins == old.config.harness.builtins {
            true => old.toolbox.clone(),
            false => {
                let added = instruments::tools::all(self.runs.instruments(), &config.instruments)?;
                let (store, folder) = (self.store.clone(), old.toolbox.lab_folder().clone());
                Arc::new(Toolbox::load(&config, added, &old.state_dir, store, folder).await?)
            }
        };
        config.warnings.extend(lab::worker::check_file(&config, &toolbox).err());
        let (file, state_dir) = (old.file.clone(), old.state_dir.clone());
        self.adopt(Setup { config, model, toolbox, file, settings, state_dir });
        Ok(())
    }

    /// Stores the settings as `change` leaves them, if they are valid. The inner error says why not.
    pub async fn change_settings(
        &self,
        change: impl Fn(&mut Settings),
    ) -> io::Result<Result<(), String>> {
        let file = self.current().file.clone();
        let checked = |stored: &mut Option<Settings>| {
            let mut settings = stored.clone().unwrap_or_default();
            change(&mut settings);
            file.with_settings(&settings).map(|_| *stored = Some(settings))
        };
        let stored = self.store.update(SETTINGS, checked).await?;
        Ok(match stored {
            Ok(()) => self.refresh().await,
            refused => refused,
        })
    }

    /// Later turns use `setup`. The listener, the certificates and the identity stay as they are.
    pub async fn adopt_file(&self, setup: Setup) {
        // Otherwise a refresh that is under way would put the old file back.
        let _alone = self.configuring.lock().await;
        self.runs.instruments().adopt(&setup.file.instruments, &self.secrets).await;
        let file = setup.file.clone();
        self.adopt(setup);
        if let Some(lab) = self.lab()
            && let Err(error) = Box::pin(lab.reconfigure(file)).await
        {
            tracing::error!(%error, "Keeping the watches and jobs that were in force");
        }
    }

    fn adopt(&self, setup: Setup) {
        self.lab().inspect(|lab| lab::tools::offer(lab, &setup.toolbox));
        self.runs.use_tools(setup.toolbox.clone());
        *self.setup.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(setup);
    }
}
