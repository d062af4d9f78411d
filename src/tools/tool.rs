//! A tool as its source describes it, and what its tags mean.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::application::Leaf;
use super::builtin::Native;
use super::sandbox::Sandbox;
use crate::config::{Agent, Command, Parameter, suggest};
use crate::record::{Behavior, QuestionKind, ToolDefinition, sha256_hex};

pub const CONFIRM: &str = "ai:confirm";
pub const DENY: &str = "ai:deny";
pub const READ_ONLY: &str = "ai:read_only";
pub const IDEMPOTENT: &str = "ai:idempotent";
pub const DESTRUCTIVE: &str = "ai:destructive";
pub const ADDITIVE: &str = "ai:additive";
const KNOWN: [&str; 7] =
    [CONFIRM, DENY, READ_ONLY, IDEMPOTENT, DESTRUCTIVE, ADDITIVE, "ai:no_defer"];

pub enum Kind {
    Command(Box<Command>),
    Application(Box<Leaf>),
    Mcp(super::mcp::Remote),
    Shell { parameters: Vec<Parameter>, sandbox: Arc<Sandbox>, timeout: Option<Duration> },
    Native(Native, Vec<Parameter>),
    Ask(QuestionKind),
    RequestSecret(Vec<Parameter>),
    Delegate(Vec<Parameter>, Vec<Agent>),
}

pub struct Tool {
    pub name: String,
    /// The name as a question shows it.
    pub path: String,
    pub description: String,
    pub schema: Value,
    pub tags: Vec<String>,
    /// All else that decides what a call does. An approval lapses when it changes.
    pub effect: String,
    /// Where it was defined, for messages.
    pub origin: String,
    pub kind: Kind,
}

/// What the toolbox keeps of a tool, beside its definition.
pub struct Entry {
    pub path: String,
    pub hash: String,
    pub gate: Option<String>,
    pub read_only: bool,
    pub kind: Kind,
}

impl Tool {
    pub fn has(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    /// No near miss of a known tag passes in silence.
    pub fn tag_warnings(&self, confirm_tags: &[String]) -> impl Iterator<Item = String> {
        let doubtful = |tag: &&String| tag.to_lowercase().starts_with("ai:") || means_confirm(tag);
        let unknown = |tag: &&String| !KNOWN.contains(&tag.as_str()) && !confirm_tags.contains(tag);
        self.tags.iter().filter(unknown).filter(doubtful).map(|tag| {
            let Self { origin, name, .. } = self;
            let effect =
                if means_confirm(tag) { "is unknown, and gates it" } else { "has no effect" };
            format!("{origin}: the tag `{tag}` of `{name}` {effect}; {}", suggest(tag, &KNOWN))
        })
    }

    fn behavior(&self) -> Behavior {
        let writes = self.has(DESTRUCTIVE) || self.has(ADDITIVE);
        Behavior {
            read_only: (writes || self.has(READ_ONLY)).then_some(!writes),
            destructive: writes.then_some(self.has(DESTRUCTIVE)),
            idempotent: self.has(IDEMPOTENT).then_some(true),
            open_world: None,
        }
    }

    pub fn register(self, confirm_tags: &[String]) -> (ToolDefinition, Entry) {
        let behavior = self.behavior();
        let mut gates = [CONFIRM].into_iter().chain(confirm_tags.iter().map(String::as_str));
        let misspelt = || self.tags.iter().find(|tag| means_confirm(tag)).cloned();
        let gate = gates.find(|tag| self.has(tag)).map(str::to_owned).or_else(misspelt);
        let Self { name, path, mut description, schema, tags, effect, kind, .. } = self;
        let tags = tags.join(", ");
        let hash = sha256_hex(&[&name, &schema.to_string(), &tags, &effect]);
        if !tags.is_empty() && matches!(kind, Kind::Command(_) | Kind::Application(_)) {
            description = format!("{description}\n\nTags: {tags}").trim_start().to_owned();
        }
        let entry = Entry { path, hash, gate, read_only: behavior.read_only == Some(true), kind };
        (ToolDefinition { name, description, input_schema: schema, behavior }, entry)
    }
}

/// A slip in `ai:confirm` must not leave a tool ungated: few owners read a box's warnings.
fn means_confirm(tag: &str) -> bool {
    let tag = tag.to_lowercase();
    tag == "confirm" || tag.contains(CONFIRM) || strsim::osa_distance(&tag, CONFIRM) <= 2
}
