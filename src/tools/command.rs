//! `commands` of the configuration as tools.

use serde_json::json;

use super::arguments::{self, Arguments, Object};
use super::job::Job;
use super::tool::{Kind, Tool};
use crate::config::{Command, Piece, Template};

pub fn tool(command: &Command) -> Tool {
    let Command { name, description, run, cleanup, tags, lock, directory, secrets, .. } = command;
    let directory = directory.as_ref().map(|directory| directory.to_string_lossy());
    Tool {
        name: name.clone(),
        path: name.clone(),
        description: description.clone(),
        schema: arguments::schema(&command.parameters),
        tags: tags.clone(),
        effect: json!([run, cleanup, lock, directory, secrets]).to_string(),
        origin: command.place.clone(),
        kind: Kind::Command(Box::new(command.clone())),
    }
}

pub fn job(command: &Command, given: Object) -> Result<Job, String> {
    let arguments = Arguments::check(&command.parameters, given)?;
    Ok(Job {
        cleanup: fill(command, &command.cleanup, &arguments)?,
        lock: command.lock.clone(),
        secrets: command.secrets.clone(),
        directory: command.directory.clone(),
        ..Job::new(fill(command, &command.run, &arguments)?, command.timeout)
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
