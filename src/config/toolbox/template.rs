//! One argument of a command, with its `{placeholders}`.

use serde::Serialize;

use crate::config::syntax::field::suggest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Piece {
    Text(String),
    Placeholder(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Template(pub Vec<Piece>);

impl Template {
    pub(in crate::config) fn parse(mut rest: &str, parameters: &[&str]) -> Result<Self, String> {
        const HINT: &str = "write {{ and }} for literal braces";
        let mut template = Self(Vec::new());
        while let Some(at) = rest.find(['{', '}']) {
            template.push_text(&rest[..at]);
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                template.push_text(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let placeholder = rest.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (name, tail) = placeholder.ok_or(format!("has an unmatched brace; {HINT}"))?;
            if !parameters.contains(&name) {
                let suggestion = suggest(name, parameters);
                return Err(format!(
                    "has {{{name}}}, which is no parameter ({HINT}); {suggestion}"
                ));
            }
            template.0.push(Piece::Placeholder(name.to_owned()));
            rest = tail;
        }
        template.push_text(rest);
        template.0.shrink_to_fit();
        Ok(template)
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.0.push(Piece::Text(text.to_owned())),
        }
    }

    pub(in crate::config) fn uses(&self, parameter: &str) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Placeholder(name) if name == parameter))
    }
}
