//! A tool as its source describes it, and what its tags mean.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kind::Kind;
use crate::config::suggest;
use crate::record::{Behavior, ToolDefinition, sha256_hex};

/// The origin of bothy's own tools.
pub const BUILT_IN: &str = "built in";

pub const CONFIRM: &str = "ai:confirm";
pub const TWO_PERSON: &str = "ai:two_person";
pub const DENY: &str = "ai:deny";
pub const READ_ONLY: &str = "ai:read_only";
pub const IDEMPOTENT: &str = "ai:idempotent";
pub const DESTRUCTIVE: &str = "ai:destructive";
pub const ADDITIVE: &str = "ai:additive";
const KNOWN: [&str; 8] =
    [CONFIRM, TWO_PERSON, DENY, READ_ONLY, IDEMPOTENT, DESTRUCTIVE, ADDITIVE, "ai:no_defer"];

/// What a tool's tags say of its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub read_only: bool,
    pub idempotent: bool,
    pub gate: Gate,
}

/// Who must approve each call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    #[default]
    Open,
    OnePerson,
    TwoPeople,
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
    pub kind: Box<dyn Kind>,
}

/// What the toolbox keeps of a tool, beside its definition.
pub struct Entry {
    pub path: String,
    pub hash: String,
    /// The tag that makes it need approval.
    pub gate: Option<String>,
    pub terms: Terms,
    pub is_built_in: bool,
    pub kind: Box<dyn Kind>,
}

impl Tool {
    pub fn has(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    /// No near miss of a known tag passes in silence.
    pub fn tag_warnings(&self, confirm_tags: &[String]) -> impl Iterator<Item = String> {
        let gates = |tag: &str| means(tag, CONFIRM) || means(tag, TWO_PERSON);
        let doubtful = move |tag: &&String| tag.to_lowercase().starts_with("ai:") || gates(tag);
        let unknown = |tag: &&String| !KNOWN.contains(&tag.as_str()) && !confirm_tags.contains(tag);
        self.tags.iter().filter(unknown).filter(doubtful).map(move |tag| {
            let Self { origin, name, .. } = self;
            let effect = if gates(tag) { "is unknown, and gates it" } else { "has no effect" };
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

    /// As Fisk does for the lab's own tools.
    pub fn with_tags_described(mut self) -> Self {
        if !self.tags.is_empty() {
            let described = format!("{}\n\nTags: {}", self.description, self.tags.join(", "));
            self.description = described.trim_start().to_owned();
        }
        self
    }

    pub fn register(self, confirm_tags: &[String]) -> (ToolDefinition, Entry) {
        let behavior = self.behavior();
        let meaning = |known| self.tags.iter().find(|tag| means(tag, known)).cloned();
        let mut gates = [CONFIRM].into_iter().chain(confirm_tags.iter().map(String::as_str));
        let confirm =
            gates.find(|tag| self.has(tag)).map(str::to_owned).or_else(|| meaning(CONFIRM));
        let (gate, tag) = match (meaning(TWO_PERSON), confirm) {
            (Some(_), _) => (Gate::TwoPeople, Some(TWO_PERSON.to_owned())),
            (None, Some(tag)) => (Gate::OnePerson, Some(tag)),
            (None, None) => (Gate::Open, None),
        };
        let read_only = behavior.read_only == Some(true);
        let terms = Terms { read_only, idempotent: self.has(IDEMPOTENT), gate };
        let Self { name, path, description, schema, tags, effect, origin, kind } = self;
        let hash = sha256_hex(&[&name, &schema.to_string(), &tags.join(", "), &effect]);
        let entry = Entry { path, hash, gate: tag, terms, is_built_in: origin == BUILT_IN, kind };
        (ToolDefinition { name, description, input_schema: schema, behavior }, entry)
    }
}

/// A slip in a tag that gates must not leave a tool ungated: few owners read a box's warnings.
fn means(tag: &str, known: &str) -> bool {
    let tag = tag.to_lowercase();
    let is_bare = known.strip_prefix("ai:") == Some(&tag.replace('-', "_"));
    is_bare || tag.contains(known) || strsim::osa_distance(&tag, known) <= 2
}
