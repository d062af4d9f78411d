//! `commands`: programs that become tools.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::parameter::{self, Parameter};
use super::template::{Piece, Template};
use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::Field;
use crate::config::{secret_names, tool_name};

#[derive(Clone, Debug)]
pub struct Command {
    pub name: String,
    pub description: String,
    /// Never empty; the first is the program, and has no placeholder.
    pub run: Vec<Template>,
    pub parameters: Vec<Parameter>,
    pub tags: Vec<String>,
    /// Its own or `harness.tool_timeout`. None: unlimited.
    pub timeout: Option<Duration>,
    pub lock: Option<String>,
    /// Empty: none.
    pub cleanup: Vec<Template>,
    /// None: the thread's folder.
    pub directory: Option<PathBuf>,
    /// The stored secrets that it gets, as variables.
    pub secrets: Vec<String>,
    /// None: as `harness.confine` says.
    pub confine: Option<bool>,
    /// Where it stands, as `file:line`, for faults that only the toolbox can find.
    pub place: String,
}

pub(in crate::config) fn read(
    commands: Field,
    timeout: Option<Duration>,
) -> Result<Vec<Arc<Command>>, Fault> {
    let mut read: Vec<Arc<Command>> = Vec::new();
    for field in commands.items()? {
        let command = command(field.clone(), timeout)?;
        if read.iter().any(|earlier| earlier.name == command.name) {
            return Err(field.get("name").fault(format!("repeats the name `{}`", command.name)));
        }
        read.push(command.into());
    }
    Ok(read)
}

fn command(field: Field, default_timeout: Option<Duration>) -> Result<Command, Fault> {
    let field = field.with_keys(
        "name description run parameters tags timeout lock cleanup directory secrets confine",
    )?;
    let name = tool_name(&field.get("name"))?;
    let parameters = field.get("parameters").entries()?.into_iter();
    let mut parameters: Vec<Parameter> =
        parameters.map(|(name, field)| parameter::read(name, field)).collect::<Result<_, _>>()?;
    parameters.shrink_to_fit();
    let run = argv(&field.get("run"), &parameters)?;
    if run.is_empty() {
        return Err(field.get("run").fault("needs a program, as in [valvectl, open]"));
    }
    let cleanup = argv(&field.get("cleanup"), &parameters)?;
    for Parameter { name, .. } in &parameters {
        if !run.iter().chain(&cleanup).any(|template| template.uses(name)) {
            field.get("parameters").get(name).warn(format!("is unused: `run` has no {{{name}}}"));
        }
    }
    let directory = field.get("directory").existing_directory()?;
    if directory.is_none() {
        warn_of_relative_files(&field.get("run"))?;
        warn_of_relative_files(&field.get("cleanup"))?;
    }
    let timeout = field.get("timeout").duration()?.or(default_timeout);
    Ok(Command {
        description: field.get("description").text()?.unwrap_or_default(),
        tags: field.get("tags").texts()?,
        timeout: timeout.filter(|timeout| !timeout.is_zero()),
        lock: field.get("lock").text()?,
        directory,
        secrets: secret_names(&field)?,
        confine: field.get("confine").flag()?,
        place: field.place(),
        name,
        run,
        parameters,
        cleanup,
    })
}

fn argv(field: &Field, parameters: &[Parameter]) -> Result<Vec<Template>, Fault> {
    let names: Vec<&str> = parameters.iter().map(|parameter| &*parameter.name).collect();
    let items = field.items().map_err(|_| {
        field.fault("must be a list of arguments, as in [valvectl, open]; no shell splits it")
    })?;
    let mut argv = Vec::with_capacity(items.len());
    for item in &items {
        argv.push(Template::parse(item.required()?, &names).map_err(|cause| item.fault(cause))?);
    }
    if let Some(Template(program)) = argv.first_mut() {
        let [Piece::Text(text)] = &mut program[..] else {
            return Err(items[0].fault("must name a program, with no placeholder"));
        };
        *text = field.program(text);
    }
    warn_of_text_in_script(&items, &argv, parameters);
    warn_of_shifting(&items, &argv, parameters);
    warn_of_shell_syntax(&items);
    Ok(argv)
}

/// `[python3, probe.py]` looks right beside the file, but runs in the thread's folder.
fn warn_of_relative_files(argv: &Field) -> Result<(), Fault> {
    for item in argv.items()?.iter().skip(1) {
        let word = item.required()?;
        if !word.starts_with('/')
            && word.contains(['.', '/'])
            && item.existing_file().is_ok_and(|file| file.is_some())
        {
            item.warn(format!(
                "names {word}, but the command runs in the thread's folder; give the full path, or \
                 set `directory: .`"
            ));
        }
    }
    Ok(())
}

fn warn_of_shell_syntax(items: &[Field]) {
    for item in items.iter().skip(1) {
        let word = item.required().unwrap_or_default();
        if matches!(word, "|" | "||" | "&&" | ">" | ">>" | "2>&1") || word.starts_with("~/") {
            item.warn(format!("reaches the program as the text `{word}`, since no shell reads it"));
        }
    }
}

/// Dropping an absent value can give its meaning to the argument after it.
fn warn_of_shifting(items: &[Field], argv: &[Template], parameters: &[Parameter]) {
    let stands_alone = |at: usize| match argv.get(at).map(|template| &template.0[..]) {
        Some([Piece::Placeholder(name)]) => Some(name),
        _ => None,
    };
    for Parameter { name, .. } in parameters.iter().filter(|p| !p.required && p.default.is_none()) {
        for at in (1..argv.len()).filter(|at| stands_alone(*at) == Some(name)) {
            let before = items[at - 1].required().unwrap_or_default();
            let option = before.strip_prefix('-').map(|option| option.trim_start_matches('-'));
            let orphans =
                option.is_some_and(|option| !option.is_empty() && name.starts_with(option));
            if orphans || stands_alone(at + 1).is_some() {
                items[at].warn(format!(
                    "is dropped when `{name}` is absent, which shifts the arguments around it; make \
                     it required, give it a default, or write \"--{name}={{{name}}}\""
                ));
            }
        }
    }
}

/// `sh -c "echo {text}"` would run whatever the model writes.
fn warn_of_text_in_script(items: &[Field], argv: &[Template], parameters: &[Parameter]) {
    let word = |index: usize| items[index].required().unwrap_or_default();
    let is_shell = |word: &str| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash"));
    let takes_script = |word: &str| word.starts_with('-') && word.ends_with('c');
    for Parameter { name, .. } in parameters.iter().filter(|parameter| parameter.is_free_text()) {
        for at in 2..argv.len() {
            if is_shell(word(at - 2)) && takes_script(word(at - 1)) && argv[at].uses(name) {
                items[at].warn(format!(
                    "puts {{{name}}} into a shell script, where it can run any command; pass it \
                     as a further argument and use \"$1\""
                ));
            }
        }
    }
}
