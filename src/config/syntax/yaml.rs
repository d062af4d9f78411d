//! YAML as a tree in which every value keeps its line and its spelling.
//!
//! Scalars stay text until a key asks for a type, so `run: [relay, on, 007, 1.50]` reaches the
//! program as it was typed.
//!
//! serde-saphyr 3.2, over the same parser, keeps a spelling only where serde asks for a string. In
//! a job's `arguments`, whose types only the tool knows, it reads `007` as 7.0; an option mends that,
//! but not `1.50` or `0x1F`. It also adds 0.7 MB of code.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput};

use super::fault::Fault;
use crate::limits::config::{DEPTH_MAX, EXPANDED_BYTES_MAX, KEYS_MAX};

#[derive(Clone)]
pub enum Value {
    Null,
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

#[derive(Clone)]
pub struct Node {
    /// For a map's value, the line of its key.
    pub line: usize,
    pub value: Value,
}

/// `values_max` counts keys and values, aliases expanded.
pub fn parse(text: &str, values_max: usize) -> Result<Node, Fault> {
    tree_of(text, values_max)
        .map_err(|fault| blame_blank(text, values_max, &fault).unwrap_or(fault))
}

/// Looks like a space, or like nothing, and is text to YAML. Web pages and chats hand them out.
fn is_odd_space(character: char) -> bool {
    !character.is_ascii() && character.is_whitespace() || character == '\u{200b}'
}

fn odd_space_in(text: &str, line: usize) -> Option<Fault> {
    let code = u32::from(text.chars().find(|it| is_odd_space(*it))?);
    let name = if code == 0xa0 { "a no-break space" } else { "an unusual space" };
    Some(Fault::at(line, format!("has {name} (U+{code:04X}); type a plain space in its place")))
}

/// The parser trips over a tab or an odd space on a nearby line, and in words of its own.
fn blame_blank(text: &str, values_max: usize, fault: &Fault) -> Option<Fault> {
    let at = fault.line.filter(|_| fault.cause.starts_with("not valid YAML"))?;
    let lines = || (1..).zip(text.lines());
    let has_tab = |line: &str| line.trim_start_matches(' ').starts_with('\t') && line.trim() != "";
    let reach = if fault.cause.ends_with("found a tab") { usize::MAX } else { 1 };
    if let Some((line, _)) = lines().skip(at - 1).take(reach).find(|(_, line)| has_tab(line)) {
        return Some(Fault::at(line, "not valid YAML: it is indented with a tab; use spaces"));
    }
    let (line, odd) = lines().take(at).filter(|(_, line)| line.contains(is_odd_space)).last()?;
    let mended = tree_of(&text.replace(is_odd_space, " "), values_max);
    odd_space_in(odd, line).filter(|_| mended.err().is_none_or(|other| other.line != fault.line))
}

fn tree_of(text: &str, values_max: usize) -> Result<Node, Fault> {
    let mut tree = Tree {
        events: Parser::new_from_str(text),
        anchors: HashMap::new(),
        size: Size::default(),
        values_max,
        key_line: 0,
    };
    let mut root = Node { line: 1, value: Value::Null };
    loop {
        match tree.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(root),
            (Event::DocumentStart { .. }, line) => match (&root.value, tree.child(0, false)?) {
                (_, None | Some(Node { value: Value::Null, .. })) => {}
                (Value::Null, Some(document)) => root = document,
                _ => return Err(Fault::at(line, "a second YAML document; the file takes one")),
            },
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    bytes: usize,
    values: usize,
}

struct Tree<'a> {
    events: Parser<'a, StrInput<'a>>,
    /// Each anchor's node, with its size.
    anchors: HashMap<usize, (Node, Size)>,
    size: Size,
    values_max: usize,
    /// The line of the latest key.
    key_line: usize,
}

impl<'a> Tree<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Fault> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                Err(Fault::at(error.marker().line(), format!("not valid YAML: {}", error.info())))
            }
            None => Err(Fault::anywhere("not valid YAML: it ends too early")),
        }
    }

    /// The next node, or none at the end of the list or map being read.
    fn child(&mut self, depth: usize, is_key: bool) -> Result<Option<Node>, Fault> {
        let (event, line) = self.next()?;
        if depth > DEPTH_MAX {
            return Err(Fault::at(line, format!("nested more than {DEPTH_MAX} deep")));
        }
        let before = self.size;
        let (value, anchor) = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                self.spend(Size { bytes: value.len(), values: 0 }, line)?;
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                // `key: value` with an odd space is one word to YAML.
                let first_word = value.split(is_odd_space).next().unwrap_or_default();
                let is_pair =
                    first_word.strip_suffix(':').is_some_and(crate::config::is_plain_name)
                        && line != self.key_line;
                if let Some(fault) =
                    odd_space_in(&value, line).filter(|_| is_plain && (is_key || is_pair))
                {
                    return Err(fault);
                }
                let scalar =
                    match value.trim_matches(|it| is_plain && (it == ' ' || is_odd_space(it))) {
                        "" | "~" | "null" | "Null" | "NULL" if is_plain => Value::Null,
                        text => Value::Scalar(text.to_owned()),
                    };
                (scalar, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => (self.list(depth + 1)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.map(depth + 1)?, anchor_id),
            Event::Alias { anchor_id, .. } => {
                let Some((node, size)) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(Fault::at(line, "an alias refers to the value that holds it"));
                };
                self.spend(size, line)?;
                (node.value, 0)
            }
            _ => return Ok(None),
        };
        self.spend(Size { bytes: 0, values: 1 }, line)?;
        let node = Node { line, value };
        if anchor != 0 {
            let (bytes, values) =
                (self.size.bytes - before.bytes, self.size.values - before.values);
            self.anchors.insert(anchor, (node.clone(), Size { bytes, values }));
        }
        Ok(Some(node))
    }

    fn spend(&mut self, more: Size, line: usize) -> Result<(), Fault> {
        self.size.bytes += more.bytes;
        self.size.values += more.values;
        if self.size.bytes > EXPANDED_BYTES_MAX {
            return Err(Fault::at(line, format!("expands to over {EXPANDED_BYTES_MAX} bytes")));
        } else if self.size.values > self.values_max {
            let cause = format!("expands to over {} keys and values", self.values_max);
            return Err(Fault::at(line, cause));
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut items = Vec::new();
        while let Some(item) = self.child(depth, false)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Value::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut entries: Vec<(String, Node)> = Vec::new();
        let mut merged = Vec::new();
        while let Some(Node { line, value: key }) = self.child(depth, true)? {
            self.key_line = line;
            let Value::Scalar(key) = key else {
                return Err(Fault::at(line, "a key must be text; quote what starts with `{`"));
            };
            let value = self.child(depth, false)?.map_or(Value::Null, |node| node.value);
            if entries.len() + merged.len() >= KEYS_MAX {
                return Err(Fault::at(line, format!("has more than {KEYS_MAX} keys in one place")));
            } else if key == "<<" {
                merge(value, line, &mut merged)?;
            } else if let Some((_, first)) = entries.iter().find(|(name, _)| *name == key) {
                return Err(Fault::at(line, format!("`{key}` is already on line {}", first.line)));
            } else {
                entries.push((key, Node { line, value }));
            }
        }
        for (key, node) in merged {
            if entries.iter().all(|(name, _)| *name != key) {
                entries.push((key, node));
            }
        }
        entries.shrink_to_fit();
        Ok(Value::Map(entries))
    }
}

fn merge(value: Value, line: usize, into: &mut Vec<(String, Node)>) -> Result<(), Fault> {
    match value {
        Value::Map(entries) => into.extend(entries),
        Value::List(maps) => maps.into_iter().try_for_each(|map| merge(map.value, line, into))?,
        _ => return Err(Fault::at(line, "`<<` takes a map or a list of maps")),
    }
    Ok(())
}
