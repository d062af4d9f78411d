//! The tools of one configuration.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::builtin::memory::Memories;
use super::catalog::{Catalog, Source};
use super::documents::Documents;
use super::folder::thread_folder;
use super::gather::{Gathered, gather};
use super::kind::{Action, Host, Offered, Plan};
use super::process::Environment;
use super::tool::{CONFIRM, Entry, Gate, Terms, Tool};
use super::{builtin, mcp};
use crate::access::{Redactor, Secrets};
use crate::config::{Builtin, Config, Memory, near_miss, suggest};
use crate::folder::LabFolder;
use crate::record::{ThreadKey, ToolDefinition, sha256_hex};
use crate::store::{Blob, Store, on_disk};

/// The start of a definition hash that depends on the tool alone, and not on its scripts.
const TOOL_DIGITS: usize = 32;

/// Why a call cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("{0}")]
    UnknownTool(String),
    /// Its MCP server does not answer.
    #[error("{0}")]
    ServerDown(String),
    #[error("{0}")]
    BadArguments(String),
}

/// A checked call, with what its tool's definition says of it.
pub struct Prepared {
    pub action: Box<dyn Action>,
    pub host: Arc<Host>,
    /// The tool, as a question names it.
    pub path: String,
    /// An approval lapses when this changes.
    pub definition_hash: String,
    /// The tag that makes it need approval.
    pub gate: Option<String>,
    pub terms: Terms,
    pub locks: Vec<String>,
}

impl Prepared {
    /// Adds a lock for each device that it names, and makes its scripts a part of its definition.
    pub async fn look_at_files(&mut self) -> io::Result<()> {
        let Some(paths) = self.action.paths() else { return Ok(()) };
        let is_gated = self.terms.gate != Gate::Open;
        let looking = on_disk(move || {
            Ok((paths.devices(), if is_gated { paths.fingerprints() } else { Vec::new() }))
        });
        let (devices, scripts) = looking.await?;
        self.locks.extend(devices);
        self.locks.sort();
        self.locks.dedup();
        if !scripts.is_empty() {
            let with_scripts = sha256_hex(&[&self.definition_hash, &scripts.join(" ")]);
            self.definition_hash.replace_range(TOOL_DIGITS.., &with_scripts[TOOL_DIGITS..]);
        }
        Ok(())
    }

    /// The name of the program that it would start, if that cannot be found.
    pub fn missing_program(&self) -> impl Future<Output = Option<String>> + use<> {
        let program = self.action.paths().and_then(|_| self.action.argv().into_iter().next());
        let host = self.host.clone();
        async move {
            let program = program?;
            let name = program.rsplit('/').next()?.to_owned();
            let is_found = on_disk(move || Ok(host.environment.finds(&program))).await.ok()?;
            (!is_found).then_some(name)
        }
    }
}

pub struct Toolbox {
    pub(super) catalog: Arc<Catalog>,
    servers: mcp::Servers,
    host: Arc<Host>,
    /// Whether `harness.builtins` asks for the tools that set up watches and jobs.
    pub offers_lab: bool,
    human_in_the_loop: bool,
    memory: Memory,
    warnings: Vec<String>,
    notes: Vec<String>,
}

impl Toolbox {
    /// `added` are the tools of the kinds that are defined elsewhere.
    pub async fn load(
        config: &Config,
        added: Vec<Tool>,
        state_dir: &Path,
        store: Arc<dyn Store>,
        lab_folder: Arc<LabFolder>,
    ) -> Result<Self, String> {
        let state_dir = std::path::absolute(state_dir).map_err(|error| error.to_string())?;
        let mut environment = Environment::inherit(config, Secrets::new(store.clone(), &state_dir));
        let unconfined =
            environment.prepare_confinement(config, &state_dir, &lab_folder.root).await;
        let Gathered { tools, mut warnings, mut notes } =
            gather(config, added, &environment, &state_dir, &lab_folder.root).await?;
        warnings.extend(unconfined.clone());
        notes.extend(unconfined);
        let catalog = Arc::new(Catalog::new(config.harness.confirm_tags.clone()));
        catalog.offer(Source::Local, tools);
        Ok(Self {
            servers: mcp::Servers::start(config, &environment, &catalog).await,
            catalog,
            host: Arc::new(Host { environment, store, state_dir: state_dir.into(), lab_folder }),
            offers_lab: config.harness.builtins.contains(&Builtin::Lab),
            human_in_the_loop: config.harness.human_in_the_loop,
            memory: config.harness.memory.clone(),
            warnings,
            notes,
        })
    }

    /// In a stable order, since a provider's cache depends on it.
    pub fn definitions(&self) -> Arc<[Arc<ToolDefinition>]> {
        self.catalog.definitions()
    }

    /// Whether the lab folder has files, and the model a tool to search them.
    pub async fn has_lab_files(&self) -> bool {
        self.has_built_in(builtin::SEARCH_FILES) && self.host.lab_folder.has_files().await
    }

    /// The tools for a model in this thread. The search is left out while there is nothing to find.
    pub async fn definitions_in(
        &self,
        thread: &ThreadKey,
        has_lab_files: bool,
    ) -> Arc<[Arc<ToolDefinition>]> {
        let all = self.definitions();
        if has_lab_files
            || !self.has_built_in(builtin::SEARCH_FILES)
            || builtin::lab_folder::has_documents(&self.host, thread).await
        {
            return all;
        }
        all.iter().filter(|tool| tool.name != builtin::SEARCH_FILES).cloned().collect()
    }

    fn has_built_in(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| entry.is_built_in)
    }

    pub fn lab_folder(&self) -> &Arc<LabFolder> {
        &self.host.lab_folder
    }

    pub fn documents(&self) -> Documents {
        Documents::of(&self.host)
    }

    /// Replaces all the tools of `source`. One whose name is taken is left out.
    pub fn offer(&self, source: Source, tools: Vec<Tool>) {
        self.catalog.offer(source, tools);
    }

    pub fn entry(&self, name: &str) -> Option<Arc<Entry>> {
        self.catalog.find(name).map(|(_, entry)| entry)
    }

    pub fn source_of(&self, name: &str) -> Option<Source> {
        self.catalog.source_of(name)
    }

    /// Of the tools that the owner has added.
    pub fn terms_of_own_tools(&self) -> Vec<Terms> {
        self.catalog.entries().iter().filter(|it| !it.is_built_in).map(|it| it.terms).collect()
    }

    /// Whether a viewer may use it.
    pub fn is_read_only(&self, name: &str) -> bool {
        self.entry(name).is_some_and(|entry| entry.terms.read_only)
    }

    /// The tag that makes it need approval.
    pub fn gate(&self, name: &str) -> Option<String> {
        self.entry(name)?.gate.clone()
    }

    /// Whether a standing approval with this definition hash is of this tool, as it is defined now.
    pub fn is_approved_by(&self, name: &str, hash: &str) -> bool {
        self.entry(name).is_some_and(|entry| hash.starts_with(&entry.hash[..TOOL_DIGITS]))
    }

    /// For the agent's card.
    pub fn notes(&self) -> Vec<String> {
        self.notes.iter().cloned().chain(self.servers.notes()).collect()
    }

    /// For start-up and `check`.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    /// What follows the system prompt. It may be empty.
    pub async fn guidance(&self, owner: &str, read_only: bool, has_lab_files: bool) -> String {
        let mut paragraphs = Vec::new();
        if self.human_in_the_loop {
            paragraphs.push(builtin::human::GUIDANCE.to_owned());
        }
        if has_lab_files {
            paragraphs
                .push(builtin::lab_folder::guidance(!read_only && self.has_built_in("shell")));
        }
        if self.memory.enabled {
            let writable = !read_only && !self.memory.read_only;
            let memories = Memories { store: &*self.host.store, owner };
            paragraphs.push(memories.guidance(writable, !self.memory.no_index).await);
        }
        paragraphs.join("\n\n")
    }

    /// For what comes from a sub-agent, which may read the secrets of these names.
    pub async fn redactor_for(&self, given: &[String]) -> Redactor {
        self.host.environment.redactor_for(given, &[]).await
    }

    /// For every secret that the box knows now.
    pub async fn redactor(&self) -> Redactor {
        self.host.environment.redactor().await
    }

    /// A file that a tool left in the thread's folder.
    pub async fn open_file(&self, thread: &ThreadKey, name: &str, offset: u64) -> Option<Blob> {
        let (folder, name) = (thread_folder(&self.host.state_dir, thread), name.to_owned());
        on_disk(move || builtin::files::download(&folder, &name, offset)).await.ok()
    }

    /// Checks a call and changes nothing.
    pub fn plan(&self, name: &str, arguments_json: &str) -> Result<Plan<Prepared>, PlanError> {
        let (definition, entry) = self.catalog.find(name).ok_or_else(|| self.unknown(name))?;
        let tool = Offered { definition: &definition, hash: &entry.hash };
        let plan = entry.kind.plan_text(tool, arguments_json);
        Ok(match plan.map_err(PlanError::BadArguments)? {
            Plan::Ask(prompted) => Plan::Ask(prompted),
            Plan::Delegate(delegation) => Plan::Delegate(delegation),
            Plan::Run(action) => Plan::Run(Prepared {
                locks: action.locks(),
                definition_hash: match action.is_approved_singly() {
                    true => sha256_hex(&[&entry.hash, &action.argv().join(" ")]),
                    false => entry.hash.clone(),
                },
                gate: entry.gate.clone().or_else(|| action.is_gated().then(|| CONFIRM.into())),
                terms: match entry.terms.gate {
                    Gate::Open if action.is_gated() => {
                        Terms { gate: Gate::OnePerson, ..entry.terms }
                    }
                    _ => entry.terms,
                },
                action,
                host: self.host.clone(),
                path: entry.path.clone(),
            }),
        })
    }

    /// Whether `name` is a slip for a tool's, or would be one of an MCP server that is down.
    pub fn may_be_meant_by(&self, name: &str) -> bool {
        let definitions = self.definitions();
        let names: Vec<&str> = definitions.iter().map(|tool| &*tool.name).collect();
        near_miss(name, &names).is_some() || self.servers.outage_of(name).is_some()
    }

    /// Why the tool's MCP server is down. Its tools stay on offer meanwhile, since a call reconnects.
    pub fn outage_behind(&self, name: &str) -> Option<String> {
        let Source::Server(index) = self.source_of(name)? else { return None };
        self.servers.outage_at(index)
    }

    /// For a name that no tool has.
    pub fn unknown(&self, name: &str) -> PlanError {
        if let Some(outage) = self.servers.outage_of(name) {
            return PlanError::ServerDown(outage);
        }
        let definitions = self.definitions();
        let names: Vec<&str> = definitions.iter().map(|tool| &*tool.name).collect();
        PlanError::UnknownTool(format!("unknown tool `{name:.64}`; {}", suggest(name, &names)))
    }
}
