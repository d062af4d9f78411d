//! What a program gets: its variables, its view of the files, and the secrets that its output must not show.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use tokio::process::Command;

use super::confinement::{self, View};
use crate::access::{Redactor, Secrets};
use crate::config::{Config, McpTransport};
use crate::folder;

const LAB_FOLDER_VARIABLE: &str = "BOTHY_LAB_FOLDER";

#[derive(Clone)]
pub struct Environment {
    variables: Vec<(String, OsString)>,
    /// The names of `harness.env`.
    pub inherited: Arc<[String]>,
    pub secrets: Secrets,
    /// The keys and tokens that came with the configuration.
    configured: Arc<[String]>,
    /// `None` where the system offers no way.
    view: Option<Arc<View>>,
    confines: bool,
    /// Where an unconfined program finds the lab folder.
    pub lab_folder: Option<PathBuf>,
}

impl Environment {
    /// The harmless variables of this process, and those of `inherited`.
    pub fn new(inherited: &[String], secrets: Secrets) -> Self {
        let fixed = [
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("LLMFORMAT", "1"),
            ("FISK_AI", "1"),
            // Otherwise Python holds back what it prints to a pipe, and loses it at SIGTERM.
            ("PYTHONUNBUFFERED", "1"),
        ];
        let names =
            ["PATH", "HOME", "LANG", "TZ"].into_iter().chain(inherited.iter().map(|it| &**it));
        let found = names.filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?)));
        let fixed = fixed.into_iter().map(|(name, value)| (name.into(), value.into()));
        let variables = fixed.chain(found).collect();
        Self {
            variables,
            inherited: inherited.into(),
            secrets,
            configured: Arc::default(),
            view: None,
            confines: true,
            lab_folder: None,
        }
    }

    /// With the variables that the owner named.
    pub fn inherit(config: &Config, secrets: Secrets) -> Self {
        let tokens = config.agents.iter().flat_map(|agent| &agent.token);
        let configured = config.llm.api_key.iter().chain(tokens).map(|it| it.expose().to_owned());
        let (configured, confines) = (configured.collect(), config.harness.confine);
        Self { configured, confines, ..Self::new(&config.harness.env, secrets) }
    }

    pub fn grant(&mut self, secret: &str, value: &str) {
        self.variables.push((Secrets::variable(secret), value.into()));
    }

    /// Hides bothy's own files from programs. Returns a note for the owner if it cannot.
    pub async fn prepare_confinement(
        &mut self,
        config: &Config,
        state_dir: &Path,
        lab_folder: &Path,
    ) -> Option<String> {
        self.lab_folder = Some(lab_folder.into());
        let prepared = confinement::prepare(config, state_dir, lab_folder).await;
        let cause = prepared.map(|view| self.view = Some(view.into())).err()?;
        let mut transports = config.mcp_clients.iter().map(|server| &server.transport);
        let has_others = config.application_path.is_some()
            || transports.any(|transport| matches!(transport, McpTransport::Stdio { .. }));
        let is_wanted = self.confines && has_others
            || config.commands.iter().any(|command| command.confine.unwrap_or(self.confines));
        is_wanted.then(|| {
            format!(
                "Commands are not confined, and can read the box's keys and every thread: no \
                 private mount namespace could be made ({cause})."
            )
        })
    }

    /// With a command's own `confine`, if it has one.
    pub fn confining(self, confine: Option<bool>) -> Self {
        Self { confines: confine.unwrap_or(self.confines), ..self }
    }

    /// What its programs are confined to, if anything.
    pub fn view(&self) -> Option<Arc<View>> {
        self.view.clone().filter(|_| self.confines)
    }

    pub fn with_view(self, view: Option<Arc<View>>) -> Self {
        Self { view, ..self }
    }

    /// With the stored secrets that a tool's configuration names, as they are now.
    pub async fn with_secrets(&self, names: &[String]) -> Result<Self, String> {
        let mut environment = self.clone();
        for name in names {
            let value = self.secrets.release(name).await.map_err(|cause| cause.to_string())?;
            environment.grant(name, &value);
        }
        Ok(environment)
    }

    pub async fn redactor(&self) -> Redactor {
        self.redactor_for(&[], &[]).await
    }

    /// For what comes from a tool that is `given` the secrets of these names, and may show `more`.
    pub async fn redactor_for(&self, given: &[String], more: &[&str]) -> Redactor {
        let stored = self.secrets.values().await;
        let known = stored.iter().map(|(_, value)| value).chain(&*self.configured);
        let is_given =
            |name| given.iter().any(|it| Secrets::variable(it) == Secrets::variable(name));
        let given = stored.iter().filter(|(name, _)| is_given(name)).map(|(_, value)| &**value);
        Redactor::with_given(known.map(String::as_str).chain(more.iter().copied()), given)
    }

    pub fn command(&self, argv: &[String], directory: &Path) -> Command {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(directory).stdin(Stdio::null());
        command.env_clear().envs(self.variables.iter().map(|(name, value)| (name, value)));
        let lab_folder = match self.view() {
            Some(view) => {
                confinement::apply(&view, &mut command, directory);
                view.lab_folder.as_ref().map(|_| view.real_state_dir.join(folder::NAME))
            }
            None => self.lab_folder.clone(),
        };
        command.envs(lab_folder.map(|path| (LAB_FOLDER_VARIABLE, path)));
        command
    }

    /// Whether `program` names something that can be run. Blocks.
    pub fn finds(&self, program: &str) -> bool {
        let runnable = |path: PathBuf| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let mut paths = self.variables.iter().filter(|(name, _)| name == "PATH");
        paths.next_back().is_some_and(|(_, path)| {
            std::env::split_paths(path).any(|folder| runnable(folder.join(program)))
        })
    }
}
