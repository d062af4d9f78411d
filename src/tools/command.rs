//! `commands` of the configuration as tools.

use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::{self, Arguments, Object};
use super::kind::{Action, Kind, Offered, Plan};
use super::program::Program;
use super::tool::Tool;
use crate::config::{Command, Piece, Template};
use crate::limits::tools::ARGV_BYTES_MAX;

pub fn tool(command: &Arc<Command>) -> Tool {
    let Command { name, description, run, cleanup, tags, lock, directory, secrets, .. } =
        &**command;
    let directory = directory.as_ref().map(|directory| directory.to_string_lossy());
    // Only where it is set, so that stored approvals of other commands still match.
    let unconfined = if command.confine == Some(false) { " unconfined" } else { "" };
    Tool {
        name: name.clone(),
        path: name.clone(),
        description: description.clone(),
        schema: arguments::schema(&command.parameters),
        tags: tags.clone(),
        effect: json!([run, cleanup, lock, directory, secrets]).to_string() + unconfined,
        origin: command.place.clone(),
        kind: Box::new(command.clone()),
    }
}

impl Kind for Arc<Command> {
    fn plan(&self, _: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        program(self, given)?.plan()
    }
}

pub fn program(command: &Command, given: Object) -> Result<Program, String> {
    // Before it is matched and copied.
    if given.values().filter_map(Value::as_str).any(|text| text.len() > ARGV_BYTES_MAX) {
        return Err(format!("the command line is longer than {ARGV_BYTES_MAX} bytes"));
    }
    let arguments = Arguments::check(&command.parameters, given)?;
    let pieces = command.run.iter().chain(&command.cleanup).flat_map(|Template(pieces)| pieces);
    let fixed = pieces.filter_map(|piece| match piece {
        Piece::Text(text) => Some(text.clone()),
        Piece::Placeholder(_) => None,
    });
    Ok(Program {
        argv: fill(command, &command.run, &arguments)?,
        cleanup: fill(command, &command.cleanup, &arguments)?,
        fixed: fixed.collect(),
        timeout: command.timeout,
        lock: command.lock.clone(),
        confine: command.confine,
        secrets: command.secrets.clone(),
        directory: command.directory.clone(),
        ..Program::default()
    })
}

fn fill(
    command: &Command,
    templates: &[Template],
    arguments: &Arguments,
) -> Result<Vec<String>, String> {
    let mut argv = Vec::new();
    let mut options_ended = false;
    for Template(pieces) in templates {
        let words = pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Placeholder(name) => arguments.get(name).map(arguments::word),
        });
        let Some(words) = words.collect::<Option<Vec<String>>>() else { continue };
        let first = pieces.iter().zip(&words).find(|(_, word)| !word.is_empty());
        if let Some((Piece::Placeholder(name), _)) = first
            && !options_ended
            && arguments.text(name).starts_with('-')
            && !is_owners_choice(command, name, arguments)
        {
            return Err(format!("`{name}` must not start with `-`: it would be read as an option"));
        }
        options_ended |= matches!(&pieces[..], [Piece::Text(text)] if text == "--");
        argv.push(words.concat());
    }
    Ok(argv)
}

/// Whether the value is one that the configuration spells out.
fn is_owners_choice(command: &Command, name: &str, arguments: &Arguments) -> bool {
    command.parameters.iter().any(|parameter| {
        parameter.name == name
            && (!parameter.choices.is_empty() || parameter.default.as_ref() == arguments.get(name))
    })
}
