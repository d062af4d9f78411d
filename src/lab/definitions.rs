//! The watches, jobs and channels in force: the YAML's, and those that people have stored.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::folder::{Folder, Loaded};
use crate::access::Role;
use crate::config::lab::{Channel, Definition, Job, Watch};
use crate::config::{Config, suggest};
use crate::limits::KIB;
use crate::limits::lab::DEFINITIONS_BYTES_MAX;
use crate::record::sha256_hex;

const FILE: &str = "definitions.json";

#[derive(Debug, thiserror::Error)]
pub enum LabError {
    /// The request cannot be met as it stands; the text says why.
    #[error("{0}")]
    Refused(String),
    #[error("there is no {0} `{1:.64}`")]
    Missing(&'static str, String),
    /// It is at odds with how things are now.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Storage(#[from] io::Error),
}

/// Who stored a definition, and so approved what it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maker {
    pub account: String,
    pub name: String,
    /// The most that it may act with. The account's present role counts if that is lower.
    pub role: Role,
    /// Each tool's fingerprint at the time.
    pub approved: BTreeMap<String, String>,
}

pub struct Defined<T> {
    pub definition: Arc<T>,
    /// None: it stands in the YAML.
    pub maker: Option<Arc<Maker>>,
}

impl<T> Clone for Defined<T> {
    fn clone(&self) -> Self {
        Self { definition: self.definition.clone(), maker: self.maker.clone() }
    }
}

impl<T: Definition> Defined<T> {
    pub fn name(&self) -> &str {
        &self.definition.head().name
    }

    /// Changes with the definition.
    pub fn revision(&self) -> String {
        sha256_hex(&[&self.definition.head().source])
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.definition.head() == other.definition.head() && self.maker == other.maker
    }
}

#[derive(Default)]
pub struct Catalog {
    pub watches: Vec<Defined<Watch>>,
    pub jobs: Vec<Defined<Job>>,
    pub channels: Vec<Defined<Channel>>,
}

/// A kind of definition that a [`Catalog`] lists.
pub trait Listed: Definition + Send + Sync + 'static {
    fn list(catalog: &Catalog) -> &[Defined<Self>];
}

impl Listed for Watch {
    fn list(catalog: &Catalog) -> &[Defined<Self>] {
        &catalog.watches
    }
}

impl Listed for Job {
    fn list(catalog: &Catalog) -> &[Defined<Self>] {
        &catalog.jobs
    }
}

impl Listed for Channel {
    fn list(catalog: &Catalog) -> &[Defined<Self>] {
        &catalog.channels
    }
}

impl Catalog {
    pub fn find<T: Listed>(&self, name: &str) -> Result<&Defined<T>, LabError> {
        let found = T::list(self).iter().find(|it| it.name() == name);
        found.ok_or_else(|| LabError::Missing(T::NOUN, name.to_owned()))
    }

    /// The error says what is wrong with `name`, and what would be right.
    pub fn ntfy_channel(&self, name: &str) -> Result<Arc<Channel>, String> {
        let usable = || self.channels.iter().filter(|it| it.definition.is_ntfy());
        let found = usable().find(|it| it.name() == name).map(|it| it.definition.clone());
        found.ok_or_else(|| {
            let names = Vec::from_iter(usable().map(Defined::name));
            format!("there is no ntfy channel `{name:.64}`; {}", suggest(name, &names))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.watches.is_empty() && self.jobs.is_empty() && self.channels.is_empty()
    }
}

/// The file's content. It is read for each change, and not kept in memory.
#[derive(Default, Serialize, Deserialize)]
pub struct Stored(Vec<Entry>);

#[derive(Serialize, Deserialize)]
struct Entry {
    kind: String,
    name: String,
    definition: Box<RawValue>,
    maker: Arc<Maker>,
}

impl Stored {
    /// If the file was damaged, also returns a message that says so. Blocks.
    pub fn load(folder: &Folder) -> io::Result<(Self, Option<String>)> {
        Ok(match folder.load(FILE)? {
            Loaded::Sound(stored) => (stored, None),
            Loaded::Damaged(text) => (Self::default(), Some(text)),
        })
    }

    /// For a command, which must change nothing. Blocks.
    pub fn peek(state_dir: &Path) -> Self {
        Folder::unchecked(state_dir).peek(FILE)
    }

    /// Blocks.
    pub fn save(&self, folder: &Folder) -> io::Result<()> {
        let json = serde_json::to_vec(self)?;
        if json.len() > DEFINITIONS_BYTES_MAX {
            let limit = DEFINITIONS_BYTES_MAX / KIB;
            let cause = format!("the stored definitions would pass their limit of {limit} KiB");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        folder.save(FILE, &json)
    }

    pub fn put<T: Definition>(&mut self, name: &str, definition: &Value, maker: Maker) {
        let definition = to_raw_value(definition).expect("it is JSON");
        let entry =
            Entry { kind: T::NOUN.into(), name: name.into(), definition, maker: maker.into() };
        match self.0.iter_mut().find(|it| it.kind == T::NOUN && it.name == name) {
            Some(earlier) => *earlier = entry,
            None => self.0.push(entry),
        }
    }

    /// Says whether there was one.
    pub fn remove<T: Definition>(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |it| it.kind == T::NOUN && it.name == name).count() > 0
    }

    /// Also says which stored definitions are not in force, and why. Those of `earlier` that are
    /// unchanged are shared with it.
    pub fn catalog(&self, config: &Config, earlier: &Catalog) -> (Catalog, Vec<String>) {
        let (lab, mut faults) = (&config.lab, Vec::new());
        let mut watches = self.merged(&lab.watches, config, &mut faults);
        for watch in &mut watches {
            if let Some(same) = earlier.watches.iter().find(|it| it.is_same_as(watch)) {
                *watch = same.clone();
            }
        }
        let jobs = self.merged(&lab.jobs, config, &mut faults);
        let channels = self.merged(&lab.channels, config, &mut faults);
        (Catalog { watches, jobs, channels }, faults)
    }

    fn merged<T: Definition>(
        &self,
        of_file: &[Arc<T>],
        config: &Config,
        faults: &mut Vec<String>,
    ) -> Vec<Defined<T>> {
        let of_file = of_file.iter().map(|it| Defined { definition: it.clone(), maker: None });
        let mut all = Vec::from_iter(of_file);
        for Entry { name, definition, maker, .. } in self.0.iter().filter(|it| it.kind == T::NOUN) {
            if all.iter().any(|it| it.name().eq_ignore_ascii_case(name)) {
                continue;
            }
            let json = serde_json::from_str(definition.get()).unwrap_or_default();
            match T::from_json(&json, &config.timezone) {
                Ok(read) => {
                    all.push(Defined { definition: read.into(), maker: Some(maker.clone()) })
                }
                Err(cause) => {
                    faults.push(format!("The stored {} {name} is not in force: {cause}.", T::NOUN))
                }
            }
        }
        all
    }
}
