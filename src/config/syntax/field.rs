//! Typed reading of the YAML tree, with errors that name the key and its line.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex_lite::Regex;

use super::duration;
use super::fault::Fault;
use super::yaml::{Node, Value};
use crate::config::Secret;

/// What every field shares while one file is read.
pub struct Reading<'a> {
    pub file: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// What relative paths start from.
    pub base: RefCell<PathBuf>,
    pub warnings: RefCell<Vec<Fault>>,
}

/// One key's value, which may be absent. Absent and `null` are the same.
#[derive(Clone)]
pub struct Field<'a> {
    pub reading: &'a Reading<'a>,
    path: String,
    line: usize,
    value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node, reading: &'a Reading<'a>) -> Self {
        Self { reading, path: String::new(), line: node.line, value: &node.value }
    }

    pub fn is_set(&self) -> bool {
        !matches!(self.value, Value::Null)
    }

    /// Adds the path and line of every key below this one that has a value.
    pub fn collect_set_keys(&self, keys: &mut BTreeMap<String, usize>) {
        for (_, field) in self.entries().unwrap_or_default() {
            if field.is_set() && !matches!(field.required(), Ok("")) {
                field.collect_set_keys(keys);
                keys.insert(field.path, field.line);
            }
        }
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.reading.file.display(), self.line)
    }

    pub fn fault(&self, cause: impl Display) -> Fault {
        match self.path.as_str() {
            "" => Fault::at(self.line, format!("the file {cause}")),
            path => Fault::at(self.line, format!("`{path}` {cause}")),
        }
    }

    pub fn warn(&self, cause: impl Display) {
        self.reading.warnings.borrow_mut().push(self.fault(cause));
    }

    fn child(&self, key: &str, node: Option<&'a Node>) -> Self {
        let dot = if self.path.is_empty() || key.starts_with('[') { "" } else { "." };
        Self {
            reading: self.reading,
            path: format!("{}{dot}{key}", self.path),
            line: node.map_or(self.line, |node| node.line),
            value: node.map_or(&Value::Null, |node| &node.value),
        }
    }

    pub fn get(&self, key: &str) -> Self {
        let entries = if let Value::Map(entries) = self.value { &entries[..] } else { &[] };
        self.child(key, entries.iter().find(|(name, _)| name == key).map(|(_, node)| node))
    }

    /// The entries of a map whose keys the owner chooses.
    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>, Fault> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Map(entries) => Ok(entries
                .iter()
                .map(|(key, node)| (&**key, self.child(key, Some(node))))
                .collect()),
            _ => Err(self.fault("must hold `key: value` lines")),
        }
    }

    /// Checks that this is a map with none but the `known` keys, which are separated by spaces.
    pub fn with_keys(self, known: &str) -> Result<Self, Fault> {
        let known: Vec<&str> = known.split_whitespace().collect();
        for (key, field) in self.entries()? {
            if !known.contains(&key) {
                let place = match self.path.as_str() {
                    "" => String::new(),
                    path => format!(" in `{path}`"),
                };
                let cause = format!("unknown key `{key:.128}`{place}; {}", suggest(key, &known));
                return Err(Fault::at(field.line, cause));
            }
        }
        Ok(self)
    }

    pub fn items(&self) -> Result<Vec<Self>, Fault> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::List(items) => Ok((0..)
                .zip(items)
                .map(|(index, node)| self.child(&format!("[{index}]"), Some(node)))
                .collect()),
            _ => Err(self.fault("must be a list, such as [a, b]")),
        }
    }

    pub fn each<T>(&self, read: impl Fn(&Self) -> Result<T, Fault>) -> Result<Vec<T>, Fault> {
        self.items()?.iter().map(read).collect()
    }

    /// The text as typed, which may be empty.
    pub fn required(&self) -> Result<&'a str, Fault> {
        match self.value {
            Value::Scalar(text) if text.contains('\0') => Err(self.fault("holds a NUL character")),
            Value::Scalar(text) => Ok(text),
            Value::Null => Err(self.fault("needs a value")),
            Value::Map(_) => Err(self.fault("must be text; quote it if it holds `{` or `: `")),
            Value::List(_) => Err(self.fault("must be text, not a list")),
        }
    }

    /// The value as `parse` reads it. Empty text counts as absent.
    pub fn parsed<T>(
        &self,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Result<Option<T>, Fault> {
        if !self.is_set() || self.required()?.is_empty() {
            return Ok(None);
        }
        parse(self.required()?).map(Some).map_err(|cause| self.fault(cause))
    }

    /// As JSON in which every scalar is text.
    pub fn json(&self) -> serde_json::Value {
        match self.value {
            Value::Null => serde_json::Value::Null,
            Value::Scalar(text) => (**text).into(),
            Value::List(_) => self.items().iter().flatten().map(Self::json).collect(),
            Value::Map(_) => {
                self.entries().iter().flatten().map(|(key, it)| (*key, it.json())).collect()
            }
        }
    }

    pub fn text(&self) -> Result<Option<String>, Fault> {
        self.parsed(|text| Ok(text.to_owned()))
    }

    pub fn texts(&self) -> Result<Vec<String>, Fault> {
        self.each(|item| item.required().map(str::to_owned))
    }

    pub fn flag(&self) -> Result<Option<bool>, Fault> {
        self.parsed(|text| match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("must be true or false, not `{text}`")),
        })
    }

    /// A whole number. As in Fisk, 0 asks for the default.
    pub fn count<T: TryFrom<u64>>(&self) -> Result<Option<T>, Fault> {
        let count = self.parsed(|text| match text.replace('_', "").parse::<u64>() {
            Ok(0) => Ok(None),
            Ok(count) => T::try_from(count).map(Some).map_err(|_| format!("is too large: {text}")),
            Err(_) => Err(format!("must be a whole number that is not negative, not `{text}`")),
        })?;
        Ok(count.flatten())
    }

    pub fn duration(&self) -> Result<Option<Duration>, Fault> {
        let duration = self.parsed(duration::parse)?;
        if self.required().is_ok_and(|text| text.contains('M')) {
            self.warn("counts months with `M`; minutes are `m`");
        }
        Ok(duration)
    }

    pub fn positive_duration(&self) -> Result<Option<Duration>, Fault> {
        match self.duration()? {
            Some(Duration::ZERO) => Err(self.fault("must be above zero")),
            duration => Ok(duration),
        }
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<Option<T>, Fault> {
        self.parsed(|text| choose(text, choices))
    }

    pub fn regex(&self) -> Result<Regex, Fault> {
        Regex::new(self.required()?)
            .map_err(|error| self.fault(format!("is not a regular expression: {error}")))
    }

    pub fn path(&self) -> Result<Option<PathBuf>, Fault> {
        self.parsed(|text| Ok(self.resolve(text)))
    }

    pub fn existing_file(&self) -> Result<Option<PathBuf>, Fault> {
        self.existing(Path::is_file, "file")
    }

    pub fn existing_directory(&self) -> Result<Option<PathBuf>, Fault> {
        self.existing(Path::is_dir, "directory")
    }

    fn existing(&self, exists: fn(&Path) -> bool, kind: &str) -> Result<Option<PathBuf>, Fault> {
        match self.path()? {
            Some(path) if !exists(&path) => {
                Err(self.fault(format!("names no {kind}: {}", path.display())))
            }
            path => Ok(path),
        }
    }

    fn resolve(&self, path: &str) -> PathBuf {
        self.reading.base.borrow().join(path).components().collect()
    }

    /// A bare name is left for `PATH`; a relative path is made absolute.
    pub fn program(&self, text: &str) -> String {
        if !text.contains('/') {
            return text.to_owned();
        }
        let mut path = self.resolve(text);
        // Uploads are kept beside the file, whatever `root_directory` says.
        if text.trim_start_matches("./").starts_with("scripts/") && !path.exists() {
            path = std::path::absolute(self.reading.file.with_file_name("").join(text))
                .unwrap_or(path);
        }
        path.to_string_lossy().into_owned()
    }

    /// The text with each `${VAR}` replaced.
    pub fn expanded(&self) -> Result<Secret, Fault> {
        let mut pieces = self.required()?.split("${");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) =
                piece.split_once('}').ok_or_else(|| self.fault("has a `${` with no `}`"))?;
            text += &(self.reading.variable)(name).ok_or_else(|| {
                self.fault(format!("needs the variable {name}, which is not set"))
            })?;
            text += rest;
        }
        Ok(Secret(text))
    }
}

/// The choice that `text` names, in any letter case.
pub fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some((_, choice)) => Ok(*choice),
        None => {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            Err(format!("cannot be `{text}`; {}", suggest(text, &names)))
        }
    }
}

/// The nearest of `known`, if `unknown` could be a slip for it.
pub fn near_miss<'a>(unknown: &str, known: &[&'a str]) -> Option<&'a str> {
    // Cut short, since computing an edit distance takes many times the memory of the text.
    let unknown = format!("{unknown:.128}").to_lowercase();
    let distance = |name: &str| strsim::osa_distance(&unknown, &name.to_lowercase());
    let (edits, name) = known.iter().map(|name| (distance(name), *name)).min()?;
    (edits <= name.len().div_ceil(4)).then_some(name)
}

/// Names the nearest of `known`, or all of them if none is near.
pub fn suggest(unknown: &str, known: &[&str]) -> String {
    match near_miss(unknown, known) {
        Some(name) => format!("did you mean `{name}`?"),
        None if !known.is_empty() => format!("expected one of: {}", known.join(", ")),
        None => "there are none".to_owned(),
    }
}
