//! The commands of a Fisk-built application as tools.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod introspect;
mod leaf;

use std::path::Path;

use super::process::Environment;
use super::tool::{CONFIRM, DENY, TWO_PERSON, Tool};
use crate::config::{Config, Filter, is_tool_name, suggest};

use introspect::{Input, Node, introspect};
use leaf::Leaf;

pub async fn tools(
    config: &Config,
    environment: &Environment,
    state_dir: &Path,
    warnings: &mut Vec<String>,
) -> Result<Vec<Tool>, String> {
    let Some(program) = &config.application_path else { return Ok(Vec::new()) };
    let origin = config.place("application_path");
    let directory = config.root_directory.as_deref().unwrap_or(Path::new("."));
    let root = introspect(environment.command(std::slice::from_ref(program), directory), state_dir)
        .await
        .map_err(|cause| format!("{origin}: `{program} --fisk-introspect` {cause}"))?;
    let globals = globals(config, &root)?;
    let mut walk = Walk { config, program, origin, warnings, tools: Vec::new() };
    for command in &root.commands {
        walk.visit(command, &[], &globals);
    }
    if walk.tools.is_empty() {
        walk.warn(format!("`{program}` has no command that passes `include` and `exclude`"));
    }
    Ok(walk.tools)
}

/// The application's flags that the owner listed, and those that it cannot run without.
fn globals<'a>(config: &Config, root: &'a Node) -> Result<Vec<&'a Input>, String> {
    let listed: Vec<&str> = config.global_flags.iter().map(|f| f.trim_start_matches('-')).collect();
    let known: Vec<&str> = root.flags.iter().map(|flag| &*flag.name).collect();
    if let Some(name) = listed.iter().find(|name| !known.contains(name)) {
        let (place, suggestion) = (config.place("global_flags"), suggest(name, &known));
        return Err(format!("{place}: the application has no global flag `{name}`; {suggestion}"));
    }
    Ok(root.flags.iter().filter(|flag| flag.required || listed.contains(&&*flag.name)).collect())
}

struct Walk<'a> {
    config: &'a Config,
    program: &'a String,
    origin: String,
    warnings: &'a mut Vec<String>,
    tools: Vec<Tool>,
}

impl Walk<'_> {
    fn warn(&mut self, warning: String) {
        self.warnings.push(format!("{}: {warning}", self.origin));
    }

    fn visit(&mut self, node: &Node, parents: &[String], globals: &[&Input]) {
        let path = [parents, std::slice::from_ref(&node.name)].concat();
        if node.hidden {
            return;
        } else if node.commands.is_empty() {
            return self.offer(node, path, globals);
        }
        let guards = |tag: &&String| {
            [CONFIRM, TWO_PERSON, DENY].contains(&tag.as_str())
                || self.config.harness.confirm_tags.contains(tag)
        };
        if let Some(tag) = node.tags.iter().find(guards) {
            let group = path.join(" ");
            self.warn(format!(
                "the tag `{tag}` of the group `{group}` does not reach its commands"
            ));
        }
        let required = node.flags.iter().filter(|flag| flag.required);
        let globals: Vec<&Input> = globals.iter().copied().chain(required).collect();
        for command in &node.commands {
            self.visit(command, &path, &globals);
        }
    }

    fn offer(&mut self, node: &Node, path: Vec<String>, globals: &[&Input]) {
        let (config, name) = (self.config, path.join("_"));
        if !Filter::admits(&config.include, &config.exclude, &name, &node.tags) {
            return;
        } else if !is_tool_name(&name) {
            return self.warn(format!("`{name}` is left out: models take no tool of such a name"));
        }
        let own = || node.flags.iter().chain(&node.args);
        let mut globals = globals.to_vec();
        globals.retain(|global| own().all(|input| input.name != global.name));
        let given = node.restricted_schema.as_ref().and_then(|raw| raw.get().parse().ok());
        let schema = leaf::schema(given, own(), &globals);
        let without_help = |input: &Input| Input { help: String::new(), ..input.clone() };
        let leaf = Leaf {
            start: [std::slice::from_ref(self.program), &path].concat(),
            flags: globals.into_iter().chain(&node.flags).map(without_help).collect(),
            args: node.args.iter().map(without_help).collect(),
            directory: config.root_directory.clone(),
            timeout: config.harness.tool_timeout,
        };
        self.tools.push(Tool {
            name,
            path: path.join(" "),
            description: format!("{}\n\n{}", node.help.trim(), node.help_long).trim().to_owned(),
            schema,
            tags: node.tags.clone(),
            effect: serde_json::to_string(&leaf).unwrap_or_default(),
            origin: self.origin.clone(),
            kind: Box::new(leaf),
        });
    }
}
