//! All the tools of a configuration, and what is doubtful about them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::process::Environment;
use super::sandbox::Sandbox;
use super::tool::{DENY, Kind, Tool};
use super::{application, builtin, command};
use crate::config::{Builtin, Command, Config, Piece};
use crate::store::on_disk;

pub struct Gathered {
    pub tools: Vec<Tool>,
    pub warnings: Vec<String>,
    /// For the card.
    pub notes: Vec<String>,
}

pub async fn gather(
    config: &Config,
    environment: &Environment,
    state_dir: &Path,
) -> Result<Gathered, String> {
    let sandbox = Arc::new(Sandbox::new(config, state_dir));
    let shell = config.harness.builtins.contains(&Builtin::Shell).then(|| sandbox.clone());
    let notes = Vec::from_iter(shell.as_ref().and_then(|sandbox| sandbox.refusal()));
    let (commands, searched) = (config.commands.clone(), environment.clone());
    let warnings = on_disk(move || {
        let missing = commands.iter().flat_map(|command| missing_programs(command, &searched));
        Ok(missing.chain(shell.iter().flat_map(|sandbox| sandbox.warnings())).collect())
    });
    let mut warnings = warnings.await.map_err(|error| error.to_string())?;

    let mut tools = builtin::tools(config, &sandbox);
    let application = application::tools(config, environment, state_dir, &mut warnings).await?;
    for tool in application.into_iter().chain(config.commands.iter().map(command::tool)) {
        if !tool.has(DENY) {
            warnings.extend(tool.tag_warnings(&config.harness.confirm_tags));
            make_room(&mut tools, &tool, config, &mut warnings)?;
            tools.push(tool);
        }
    }
    // Fisk's order: the lab's own tools come first.
    tools.sort_by_key(|tool| !matches!(tool.kind, Kind::Application(_) | Kind::Command(_)));
    for tag in &config.harness.confirm_tags {
        if !tools.iter().any(|tool| tool.has(tag)) {
            let place = config.place("harness.confirm_tags");
            warnings.push(format!("{place}: no tool has the tag `{tag}`, so it gates nothing"));
        }
    }
    Ok(Gathered { tools, warnings, notes })
}

/// Not an error: the program may sit on a disk that is mounted later.
fn missing_programs(command: &Command, environment: &Environment) -> Vec<String> {
    let programs = [&command.run, &command.cleanup].into_iter().flat_map(|argv| argv.first());
    let missing = programs.filter_map(|template| match &template.0[..] {
        [Piece::Text(program)] if !environment.finds(program) => Some(program),
        _ => None,
    });
    let Command { place, name, .. } = command;
    BTreeSet::from_iter(missing)
        .into_iter()
        .map(|program| {
            format!("{place}: `{name}` needs {program}, which is missing or not executable")
        })
        .collect()
}

fn make_room(
    tools: &mut Vec<Tool>,
    new: &Tool,
    config: &Config,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let Some(at) = tools.iter().position(|tool| tool.name == new.name) else { return Ok(()) };
    let (Tool { origin, name, .. }, old) = (new, &tools[at]);
    // Fisk lacks these, so an application that works there may well use their names.
    let is_default = matches!(old.kind, Kind::Native(..))
        && !name.starts_with("memory_")
        && !config.file_sets("harness.builtins");
    if !is_default || !matches!(new.kind, Kind::Application(_)) {
        return Err(format!(
            "{origin}: the name `{name}` is taken by another tool ({})",
            old.origin
        ));
    }
    warnings.push(format!("{origin}: the application's `{name}` replaces the built-in tool"));
    tools.remove(at);
    Ok(())
}
