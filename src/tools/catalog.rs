//! The tools on offer. Those of an MCP server come and change while the box runs.

use std::sync::{Arc, Mutex, MutexGuard};

use super::tool::{Entry, Tool};
use crate::mutex::lock;
use crate::record::ToolDefinition;

/// Tools are listed by source, so their order does not depend on which server answered first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Local,
    Server(usize),
    Lab,
}

#[derive(Default)]
struct Listing {
    /// Each is shared, since every turn takes its own choice of them.
    definitions: Arc<[Arc<ToolDefinition>]>,
    /// In the order of `definitions`.
    entries: Vec<(Source, Arc<Entry>)>,
}

pub struct Catalog {
    confirm_tags: Vec<String>,
    listing: Mutex<Listing>,
}

impl Catalog {
    pub fn new(confirm_tags: Vec<String>) -> Self {
        Self { confirm_tags, listing: Mutex::default() }
    }

    fn listing(&self) -> MutexGuard<'_, Listing> {
        lock(&self.listing)
    }

    pub fn definitions(&self) -> Arc<[Arc<ToolDefinition>]> {
        self.listing().definitions.clone()
    }

    pub fn find(&self, name: &str) -> Option<(Arc<ToolDefinition>, Arc<Entry>)> {
        let listing = self.listing();
        let at = listing.definitions.iter().position(|tool| tool.name == name)?;
        Some((listing.definitions[at].clone(), listing.entries[at].1.clone()))
    }

    pub fn source_of(&self, name: &str) -> Option<Source> {
        let listing = self.listing();
        Some(listing.entries[listing.definitions.iter().position(|tool| tool.name == name)?].0)
    }

    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.listing().entries.iter().map(|(_, entry)| entry.clone()).collect()
    }

    /// Replaces all the tools of `source`. Returns the names that were left out as already taken.
    pub fn offer(&self, source: Source, tools: Vec<Tool>) -> Vec<String> {
        let mut listing = self.listing();
        let known = listing.definitions.iter().zip(&listing.entries);
        let others = known.filter(|(_, (from, _))| *from != source);
        let mut all: Vec<_> = others.map(|(tool, entry)| (tool.clone(), entry.clone())).collect();
        let (mut at, mut taken) =
            (all.partition_point(|(_, (from, _))| *from < source), Vec::new());
        for tool in tools {
            if all.iter().any(|(other, _)| other.name == tool.name) {
                taken.push(tool.name);
                continue;
            }
            let (definition, entry) = tool.register(&self.confirm_tags);
            all.insert(at, (Arc::new(definition), (source, Arc::new(entry))));
            at += 1;
        }
        let (definitions, entries): (Vec<_>, _) = all.into_iter().unzip();
        *listing = Listing { definitions: definitions.into(), entries };
        taken
    }
}
