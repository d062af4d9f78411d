//! What a turn is configured with.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use crate::config::{Config, Settings};
use crate::model::Model;
use crate::tools::Toolbox;

/// All that a run is configured with. A run keeps the one that it began with.
pub struct Setup {
    pub config: Config,
    pub model: Option<Model>,
    pub toolbox: Arc<Toolbox>,
    /// As the file and the flags have it, before the settings.
    pub file: Arc<Config>,
    pub settings: Settings,
    pub state_dir: Arc<Path>,
}

/// Where turns get their setup.
#[async_trait]
pub trait Configuration: Send + Sync {
    /// After taking in what a command or another box has stored since it was last asked.
    async fn fresh(&self) -> Arc<Setup>;
}
