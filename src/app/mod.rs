//! The services of a running box, wired once.

pub mod chat_runs;
mod config;
pub mod folder;
pub mod health;

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::Mutex;

use crate::access::{Access, Secrets};
use crate::appliance::Restart;
use crate::changes::Changes;
use crate::config::Web;
use crate::folder::LabFolder;
use crate::instruments::Instruments;
use crate::journal::Journal;
use crate::lab::worker::Worker;
use crate::lab::{self, Lab};
use crate::runs::{Executor, Recovered};
use crate::shutdown::Shutdown;
use crate::store::Store;
use crate::tls::Certificates;
use crate::turn::{Agent, Services, Setup, Tally, Threads};

pub use config::{LiveConfig, load_setup, setup_with};
use health::Health;

pub struct App {
    pub agent: Arc<Agent>,
    pub threads: Arc<Threads>,
    pub runs: Arc<Executor>,
    pub instruments: Arc<Instruments>,
    pub lab: Arc<Lab>,
    pub folder: Arc<LabFolder>,
    pub access: Access,
    pub secrets: Secrets,
    pub store: Arc<dyn Store>,
    pub config: Arc<LiveConfig>,
    /// As the server was started; a change needs a restart.
    pub web: Web,
    pub certificates: Arc<Certificates>,
    pub health: Arc<Health>,
    pub changes: Changes,
    pub maintenance: Maintenance,
    pub shutdown: Shutdown,
    pub state_dir: Arc<Path>,
}

/// Keeps the owners' work on the box from overlapping.
#[derive(Default)]
pub struct Maintenance {
    pub restart: Restart,
    /// Held while the configuration is replaced.
    pub editing: Mutex<()>,
    /// Held by a backup, a restore or an update.
    pub heavy_work: Arc<Mutex<()>>,
}

impl App {
    /// The lab is not started yet. Blocks.
    pub fn new(
        setup: Setup,
        recovered: Recovered,
        journal: Arc<dyn Journal>,
        store: Arc<dyn Store>,
        certificates: Arc<Certificates>,
    ) -> io::Result<Arc<Self>> {
        let (state_dir, web) = (setup.state_dir.clone(), setup.config.web.clone());
        let (shutdown, tally) = (Shutdown::default(), Arc::new(Tally::default()));
        let (access, secrets) =
            (Access::new(store.clone()), Secrets::new(store.clone(), &state_dir));
        let (toolbox, folder) = (setup.toolbox.clone(), setup.toolbox.lab_folder().clone());
        let runs =
            Executor::new(recovered, toolbox, access.clone(), secrets.clone(), shutdown.clone());
        let changes = Changes::default();
        let identity = setup.config.identity.clone();
        let threads = Arc::new(Threads::new(
            identity,
            journal,
            store.clone(),
            runs.clone(),
            state_dir.clone(),
            shutdown.clone(),
            changes.clone(),
        ));
        let config = Arc::new(LiveConfig::new(setup, store.clone(), secrets.clone(), runs.clone()));
        let agent = Arc::new(Agent::new(Services {
            threads: threads.clone(),
            runs: runs.clone(),
            store: store.clone(),
            access: access.clone(),
            configuration: config.clone(),
            tally: tally.clone(),
            shutdown: shutdown.clone(),
        }));
        let worker = Worker {
            runs: runs.clone(),
            agent: agent.clone(),
            threads: threads.clone(),
            access: access.clone(),
            shutdown: shutdown.clone(),
            state_dir: state_dir.clone(),
        };
        let services = lab::Services {
            store: store.clone(),
            access: access.clone(),
            secrets: secrets.clone(),
            shutdown: shutdown.clone(),
            changes: changes.clone(),
            state_dir: state_dir.clone(),
        };
        let lab = Lab::open(config.current().file.clone(), worker.into(), services)?;
        config.keep_informed(&lab);
        let health = Arc::new(Health::new(health::Sources {
            config: config.clone(),
            certificates: certificates.clone(),
            agent: agent.clone(),
            runs: runs.clone(),
            series: lab.series.clone(),
            tally,
            state_dir: state_dir.clone(),
        }));
        let maintenance = Maintenance::default();
        Ok(Arc::new(Self {
            instruments: runs.instruments().clone(),
            lab,
            folder,
            agent,
            threads,
            runs,
            access,
            secrets,
            store,
            config,
            web,
            certificates,
            health,
            changes,
            maintenance,
            shutdown,
            state_dir,
        }))
    }
}
