//! All the tools of a configuration, and what is doubtful about them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::process::Environment;
use super::sandbox::Sandbox;
use super::tool::{DENY, Tool};
use super::{application, builtin, command};
use crate::config::{Builtin, Command, Config, Piece};
use crate::store::on_disk;

pub struct Gathered {
    pub tools: Vec<Tool>,
    pub warnings: Vec<String>,
    /// For the agent's card.
    pub notes: Vec<String>,
}

pub async fn gather(
    config: &Config,
    added: Vec<Tool>,
    environment: &Environment,
    state_dir: &Path,
    lab_folder: &Path,
) -> Result<Gathered, String> {
    let sandbox = Arc::new(Sandbox::new(config, state_dir, lab_folder));
    let shell = config.harness.builtins.contains(&Builtin::Shell).then(|| sandbox.clone());
    let notes = Vec::from_iter(shell.as_ref().and_then(|sandbox| sandbox.refusal()));
    let (commands, searched) = (config.commands.clone(), environment.clone());
    let warnings = on_disk(move || {
        let missing = commands.iter().flat_map(|command| missing_programs(command, &searched));
        Ok(missing.chain(shell.iter().flat_map(|sandbox| sandbox.warnings())).collect())
    });
    let mut warnings = warnings.await.map_err(|error| error.to_string())?;

    let (mut tools, mut built_in) = (Vec::new(), builtin::tools(config, &sandbox));
    let application = application::tools(config, environment, state_dir, &mut warnings).await?;
    for tool in application.iter().filter(|tool| !tool.has(DENY)) {
        give_way(&mut built_in, tool, config, &mut warnings);
    }
    for tool in
        application.into_iter().chain(config.commands.iter().map(command::tool)).chain(added)
    {
        if tool.has(DENY) {
            continue;
        }
        // The search is added unasked, so an owner's tool of the same name wins.
        built_in.retain(|old| old.name != tool.name || old.name != builtin::SEARCH_FILES);
        if let Some(old) = tools.iter().chain(&built_in).find(|old| old.name == tool.name) {
            let Tool { origin, name, .. } = tool;
            let other = &old.origin;
            return Err(format!("{origin}: the name `{name}` is taken by another tool ({other})"));
        }
        warnings.extend(tool.tag_warnings(&config.harness.confirm_tags));
        tools.push(tool.with_tags_described());
    }
    // Fisk's order: the lab's own tools come first.
    tools.append(&mut built_in);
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

/// Fisk lacks the default tools, so an application that works there may well use their names.
fn give_way(built_in: &mut Vec<Tool>, new: &Tool, config: &Config, warnings: &mut Vec<String>) {
    let Tool { origin, name, .. } = new;
    let is_default = builtin::DEFAULTS.contains(&&**name) && !config.file_sets("harness.builtins");
    if is_default && built_in.extract_if(.., |old| old.name == *name).count() > 0 {
        warnings.push(format!("{origin}: the application's `{name}` replaces the built-in tool"));
    }
}
