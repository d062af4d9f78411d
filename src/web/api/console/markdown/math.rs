//! LaTeX formulas as MathML, in the same tree as the rest of the text.

use std::borrow::Cow;

use math_core::{LatexToMathML, MathDisplay};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Map, Value, json};

use crate::limits::web::{FORMULA_BYTES_MAX, FORMULA_MARKS_MAX};

/// They affect only how a formula looks.
const ATTRIBUTES: &str = "accent accentunder columnspan depth display displaystyle fence form \
    height largeop linethickness lspace mathvariant maxsize minsize movablelimits rspace \
    scriptlevel stretchy style symmetric voffset width";

/// `None` if it is too large, or not LaTeX that the converter knows.
pub fn tree(latex: &str, display: MathDisplay) -> Option<Value> {
    if latex.len() > FORMULA_BYTES_MAX
        || latex.matches(['\\', '{', '^', '_']).count() > FORMULA_MARKS_MAX
    {
        return None;
    }
    let converted = LatexToMathML::default().convert_with_local_state(latex, display).ok()?;
    element(roxmltree::Document::parse(&converted.mathml).ok()?.root_element())
}

fn element(node: roxmltree::Node) -> Option<Value> {
    let name = node.tag_name().name();
    if node.is_text() {
        return Some(node.text().into());
    }
    // Some commands give HTML, such as a link.
    if !name.starts_with('m') {
        return None;
    }
    let attributes: Map<_, _> = node
        .attributes()
        .filter(|attribute| ATTRIBUTES.split(' ').any(|known| known == attribute.name()))
        .map(|attribute| (attribute.name().to_owned(), attribute.value().into()))
        .collect();
    let head = [json!(name), attributes.into()].map(Some);
    head.into_iter().chain(node.children().map(element)).collect()
}

/// Models often write `\(x\)` and `\[x\]`, which Markdown takes for escaped brackets. They become
/// `${x}$` and `$$x$$`, so every offset stays as it was.
pub fn with_dollars(text: &str, options: Options) -> Cow<'_, str> {
    let mut rewritten = Cow::Borrowed(text);
    if !text.contains("\\(") && !text.contains("\\[") {
        return rewritten;
    }
    // The opening bracket that waits for its partner. The parser gives an escaped character as the
    // start of a text, just after its backslash.
    let mut open: Option<(usize, u8)> = None;
    let mut end_before = 0;
    for (event, place) in Parser::new_ext(text, options).into_offset_iter() {
        match event {
            Event::Text(_) if place.start > end_before && text[..place.start].ends_with('\\') => {
                let at = place.start - 1;
                let marks = match (open, text.as_bytes()[place.start]) {
                    (_, bracket @ (b'(' | b'[')) => {
                        open = Some((at, bracket));
                        None
                    }
                    (Some((from, b'(')), b')') => Some((from, "${", "}$")),
                    (Some((from, b'[')), b']') if is_formula(&text[from + 2..at]) => {
                        Some((from, "$$", "$$"))
                    }
                    _ => None,
                };
                if let Some((from, opening, closing)) = marks {
                    rewritten.to_mut().replace_range(from..from + 2, opening);
                    rewritten.to_mut().replace_range(at..at + 2, closing);
                    open = None;
                }
                end_before = place.end;
            }
            Event::Text(_) => end_before = place.end,
            Event::Start(Tag::Emphasis | Tag::Strong) => {}
            Event::Start(_) | Event::Code(_) | Event::InlineMath(_) | Event::DisplayMath(_) => {
                open = None;
            }
            _ => {}
        }
    }
    rewritten
}

/// `\[1\]` is a citation whose brackets are escaped.
fn is_formula(inside: &str) -> bool {
    inside.starts_with(char::is_whitespace) || inside.contains(['\\', '=', '^', '_'])
}
