//! The YAML configuration: Fisk AI's keys and bothy's own, checked, with defaults applied.

mod card;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod instruments;
pub mod lab;
mod llm;
mod nats;
mod portable;
mod proxy;
mod settings;
mod syntax;
#[cfg(test)]
mod tests;
mod timezone;
mod toolbox;
mod unsupported;
mod web;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

pub use llm::{Api, Budget, Llm, Provider, is_private};
pub use nats::Nats;
pub use portable::{relative_paths, without_part_at};
pub use proxy::Proxy;
pub use settings::Settings;
use syntax::fault::Fault;
use syntax::field::{Field, Reading};
pub use syntax::field::{near_miss, suggest};
pub use syntax::url::parse as parse_url;
use syntax::yaml;
pub use toolbox::commands::Command;
pub use toolbox::filter::Filter;
pub use toolbox::harness::{Builtin, Harness, Memory, Pii};
pub use toolbox::parameter::{Parameter, ParameterKind};
pub use toolbox::remote::{Agent, McpClient, McpConfirm, McpTransport};
pub use toolbox::template::{Piece, Template};
use toolbox::{commands, harness, remote};
pub use web::{Tls, Web};

use crate::limits::config::{
    DISPLAY_NAME_BYTES_MAX, FILE_BYTES_MAX, ICON_BYTES_MAX, TOOL_NAME_BYTES_MAX, VALUES_MAX,
};
use crate::limits::file::read_whole;

const DEFAULT_FILE: &str = "agent.yaml";
const DEFAULT_SYSTEM_PROMPT: &str = "You are the assistant of a small computer in a lab. Use your \
    tools to find things out and to act, and report what they really returned. Be brief.";

#[derive(Clone, Debug)]
pub struct Config {
    /// The file that was read, if any.
    pub path: Option<PathBuf>,
    pub identity: String,
    pub system_prompt: String,
    pub description: Option<String>,
    pub display_name: Option<String>,
    pub icon: Option<String>,
    pub icon_url: Option<String>,
    pub prompts: Vec<String>,
    /// The lab's own, in which people name times.
    pub timezone: jiff::tz::TimeZone,
    /// A Fisk-built application: an absolute path, or a name on `PATH`.
    pub application_path: Option<String>,
    pub root_directory: Option<PathBuf>,
    pub global_flags: Vec<String>,
    pub include: Filter,
    pub exclude: Filter,
    /// `None` for the file back end.
    pub nats: Option<Nats>,
    pub llm: Llm,
    /// `expose.agent.web`
    pub web: Web,
    pub tls: Tls,
    pub harness: Harness,
    /// Shared, since a configuration is copied at each turn.
    pub commands: Vec<std::sync::Arc<Command>>,
    pub instruments: Vec<std::sync::Arc<instruments::Instrument>>,
    /// `mcp_clients`, then `mcp_servers`.
    pub mcp_clients: Vec<McpClient>,
    pub agents: Vec<Agent>,
    pub lab: std::sync::Arc<lab::Lab>,
    /// Each starts with its file and line.
    pub warnings: Vec<String>,
    /// The same text has been in force before, so a tool that has gone must not stop the box.
    pub was_in_force: bool,
    /// For reading the file again.
    pub overrides: Overrides,
    /// The keys that are set, each with its line; 0 for one that a flag sets.
    set_keys: BTreeMap<String, usize>,
}

/// The flags of `serve`, which win over the file.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub listen: Option<String>,
    pub provider: Option<Provider>,
    pub base_url: Option<String>,
    pub model: Option<String>,
}

/// Text that may hold a credential, and so is kept out of `Debug` output.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// Shown as `agent.yaml:7: cause`. A fault in a flag or a variable has no file.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    pub file: Option<PathBuf>,
    pub line: Option<usize>,
    pub cause: String,
}

impl ConfigError {
    fn new(file: Option<&Path>, Fault { line, cause }: Fault) -> Self {
        Self { file: line.and(file).map(Path::to_owned), line, cause }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(formatter, "{}: ", file.display())?,
            (None, Some(line)) => write!(formatter, "line {line}: ")?,
            (None, None) => {}
        }
        formatter.write_str(&self.cause)
    }
}

impl Config {
    /// `path`, else `./agent.yaml` if there is one.
    pub fn path(path: Option<&Path>) -> Option<&Path> {
        let default = Path::new(DEFAULT_FILE);
        path.or(default.symlink_metadata().is_ok().then_some(default))
    }

    /// Where the file is, or where a start would look for it.
    pub fn location(path: Option<&Path>) -> std::io::Result<PathBuf> {
        std::path::absolute(path.unwrap_or(Path::new(DEFAULT_FILE)))
    }

    /// Reads the file that [`Config::path`] finds, else gives the defaults.
    pub fn load(path: Option<&Path>, overrides: Overrides) -> Result<Self, ConfigError> {
        let path = Self::path(path);
        let text = path.map(read_text).transpose()?.unwrap_or_default();
        Self::parse(&text, path, &overrides, &|name| std::env::var(name).ok())
    }

    /// Only the back end, for commands: their shell may lack what the rest of the file needs.
    pub fn load_nats(path: Option<&Path>) -> Result<Option<Nats>, ConfigError> {
        let text = path.map(read_text).transpose()?.unwrap_or_default();
        with_root(&text, VALUES_MAX, path, &|name| std::env::var(name).ok(), |root| {
            enter_root_directory(&root)?;
            nats::read(&root)
        })
    }

    /// Reads `text` as if it were the file at `path`, with `variable` as the environment.
    pub fn parse(
        text: &str,
        path: Option<&Path>,
        overrides: &Overrides,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        with_root(text, VALUES_MAX, path, variable, |root| {
            let mut config = read(root.clone(), overrides)?;
            unsupported::warn(&root, &config);
            let mut warnings = root.reading.warnings.take();
            warnings.sort_by_key(|warning| warning.line);
            let located = |fault| ConfigError::new(path, fault).to_string();
            config.warnings = warnings.into_iter().map(located).collect();
            config.path = path.map(Path::to_owned);
            Ok(config)
        })
    }

    /// A configuration for a test, which sees no environment.
    #[cfg(any(test, fuzzing))]
    pub fn from_yaml(text: &str) -> Self {
        Self::parse(text, None, &Overrides::default(), &|_| None).expect("a valid configuration")
    }

    /// Whether the file, or a flag in its place, sets a key such as `llm.model`.
    pub fn file_sets(&self, key: &str) -> bool {
        self.set_keys.contains_key(key)
    }

    pub fn line_of(&self, key: &str) -> Option<usize> {
        self.set_keys.get(key).copied()
    }

    /// Where the file sets a key, as `file:line`, for faults that are found later.
    pub fn place(&self, key: &str) -> String {
        let file = self.path.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
        format!("{}:{}", file.display(), self.set_keys.get(key).unwrap_or(&0))
    }
}

fn with_root<T>(
    text: &str,
    values_max: usize,
    path: Option<&Path>,
    variable: &dyn Fn(&str) -> Option<String>,
    read: impl FnOnce(Field) -> Result<T, Fault>,
) -> Result<T, ConfigError> {
    let located = |fault| ConfigError::new(path, fault);
    let tree = yaml::parse(text, values_max).map_err(located)?;
    let file = path.unwrap_or(Path::new(DEFAULT_FILE));
    let mut base = std::path::absolute(file).unwrap_or_default();
    base.pop();
    let reading = Reading { file, variable, base: base.into(), warnings: Vec::new().into() };
    read(Field::root(&tree, &reading)).map_err(located)
}

/// Makes `root_directory`, if it is set, the start of relative paths.
fn enter_root_directory(root: &Field) -> Result<Option<PathBuf>, Fault> {
    let root_directory = root.get("root_directory").existing_directory()?;
    if let Some(directory) = &root_directory {
        root.reading.base.replace(directory.clone());
    }
    Ok(root_directory)
}

fn read_text(path: &Path) -> Result<String, ConfigError> {
    let fail = |cause| ConfigError { file: Some(path.to_owned()), line: None, cause };
    let bytes = read_whole(path, FILE_BYTES_MAX)
        .map_err(|error| fail(format!("cannot be read: {error}")))?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        ConfigError::new(Some(path), Fault::at(line, "is not UTF-8 text; save the file as UTF-8"))
    })
}

fn read(root: Field, overrides: &Overrides) -> Result<Config, Fault> {
    let root = root.with_keys(
        "identity system_prompt description display_name icon icon_url prompts application_path \
         root_directory global_flags include exclude nats_context llm expose tls harness commands \
         mcp_clients mcp_servers agents remote_tools remote_agents telemetry timezone proxy \
         no_proxy instruments watches notify heartbeat jobs",
    )?;
    let root_directory = enter_root_directory(&root)?;
    let identity = root.get("identity").parsed(|text| match is_plain_name(text) {
        true => Ok(text.to_owned()),
        false => Err(format!("must be letters, digits, `-` and `_`, not `{text}`")),
    })?;
    let timezone = timezone::read(&root.get("timezone"))?;
    let harness = harness::read(root.get("harness"))?;
    let proxy = proxy::read(&root)?;
    Ok(Config {
        path: None,
        identity: identity.unwrap_or("bothy".into()),
        system_prompt: root.get("system_prompt").text()?.unwrap_or(DEFAULT_SYSTEM_PROMPT.into()),
        description: root.get("description").text()?,
        display_name: card::short_text(&root.get("display_name"), DISPLAY_NAME_BYTES_MAX)?,
        icon: card::short_text(&root.get("icon"), ICON_BYTES_MAX)?,
        icon_url: card::icon_url(&root.get("icon_url"))?,
        prompts: card::prompts(&root.get("prompts"))?,
        lab: lab::read(&root, &timezone)?.into(),
        timezone,
        application_path: root.get("application_path").parsed(|text| Ok(root.program(text)))?,
        root_directory,
        global_flags: root.get("global_flags").texts()?,
        include: Filter::read(root.get("include"), "tools tags")?,
        exclude: Filter::read(root.get("exclude"), "tools tags")?,
        nats: nats::read(&root)?,
        llm: llm::read(root.get("llm"), overrides, &proxy)?,
        web: web::read(root.get("expose"), overrides)?,
        tls: web::read_tls(root.get("tls"))?,
        commands: commands::read(root.get("commands"), harness.tool_timeout)?,
        instruments: instruments::read(root.get("instruments"))?,
        harness,
        mcp_clients: remote::read_mcp(&root, &proxy)?,
        agents: remote::read_agents(root.get("agents"), &proxy)?,
        warnings: Vec::new(),
        was_in_force: false,
        overrides: overrides.clone(),
        set_keys: set_keys(&root, overrides),
    })
}

fn set_keys(root: &Field, overrides: &Overrides) -> BTreeMap<String, usize> {
    let flags = [
        overrides.listen.as_ref().map(|_| "expose.agent.web.listen"),
        overrides.provider.map(|_| "llm.provider"),
        overrides.base_url.as_ref().map(|_| "llm.base_url"),
        overrides.model.as_ref().map(|_| "llm.model"),
    ];
    let mut keys = flags.into_iter().flatten().map(|key| (key.to_owned(), 0)).collect();
    root.collect_set_keys(&mut keys);
    keys
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}

/// Whether every provider takes `name` as a tool's name.
pub fn is_tool_name(name: &str) -> bool {
    is_plain_name(name) && name.len() <= TOOL_NAME_BYTES_MAX
}

fn secret_names(owner: &Field) -> Result<Vec<String>, Fault> {
    owner.get("secrets").each(|item| match item.required()? {
        name if is_plain_name(name) => Ok(name.to_owned()),
        _ => Err(item.fault("must be a secret's name: letters, digits, `-` and `_`")),
    })
}

fn tool_name(field: &Field) -> Result<String, Fault> {
    match field.required()? {
        name if is_tool_name(name) => Ok(name.to_owned()),
        name => Err(field.fault(format!(
            "must be 1 to {TOOL_NAME_BYTES_MAX} letters, digits, `-` and `_`, not `{name}`"
        ))),
    }
}
