//! `include` and `exclude`: which tools of a source are offered.

use regex_lite::Regex;

use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::Field;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Patterns that may match anywhere in a name.
    pub tools: Vec<Regex>,
    /// The empty tag matches tools that have none.
    pub tags: Vec<String>,
}

impl Filter {
    pub(in crate::config) fn read(field: Field, keys: &str) -> Result<Self, Fault> {
        let field = field.with_keys(keys)?;
        Ok(Self { tools: field.get("tools").each(Field::regex)?, tags: field.get("tags").texts()? })
    }

    /// Whether a tool passes a source's two filters. An empty `include` lets all in.
    pub fn admits(include: &Self, exclude: &Self, name: &str, tags: &[String]) -> bool {
        let all = include.tools.is_empty() && include.tags.is_empty();
        (all || include.matches(name, tags)) && !exclude.matches(name, tags)
    }

    fn matches(&self, name: &str, tags: &[String]) -> bool {
        self.tools.iter().any(|pattern| pattern.is_match(name))
            || self.tags.iter().any(|tag| tags.contains(tag) || (tag.is_empty() && tags.is_empty()))
    }
}
