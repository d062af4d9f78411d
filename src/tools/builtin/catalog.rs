//! Which built-in tools a configuration offers, and how they are described to the model.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Native, human};
use crate::config::{Agent, Builtin, Config, Harness, Parameter, ParameterKind};
use crate::record::QuestionKind;
use crate::tools::sandbox::Sandbox;
use crate::tools::tool::{CONFIRM, DESTRUCTIVE, Kind, READ_ONLY, Tool};
use crate::tools::{DELEGATE, arguments};

pub fn tools(config: &Config, sandbox: &Arc<Sandbox>) -> Vec<Tool> {
    let Harness { builtins, memory, human_in_the_loop, .. } = &config.harness;
    let mut tools: Vec<Tool> =
        builtins.iter().map(|b| named(*b, &config.harness, sandbox)).collect();
    if *human_in_the_loop {
        tools.extend(questions());
    }
    if memory.enabled {
        tools
            .extend(memories().into_iter().filter(|tool| !memory.read_only || tool.has(READ_ONLY)));
    }
    tools.extend(request_secret(config));
    tools.extend(delegate(config));
    tools
}

fn one_of<'a>(
    name: &str,
    description: &str,
    choices: impl Iterator<Item = &'a String>,
) -> Parameter {
    let choices: BTreeSet<&str> = choices.map(String::as_str).collect();
    Parameter { choices: choices.into_iter().map(Into::into).collect(), ..text(name, description) }
}

/// Only for the secrets that the configuration names, so that no other can be overwritten.
fn request_secret(config: &Config) -> Option<Tool> {
    let names = (config.commands.iter().flat_map(|command| &command.secrets))
        .chain(config.mcp_clients.iter().flat_map(|server| &server.secrets))
        .chain(config.agents.iter().flat_map(|agent| &agent.secrets));
    let name = Some(one_of("name", "The secret", names)).filter(|name| !name.choices.is_empty())?;
    let description = "Get a one-time link through which the user stores a secret that a tool \
        lacks. You never see the value. Never ask for one in the conversation.";
    Some(tool("request_secret", description, &[], Kind::RequestSecret(vec![name])))
}

fn delegate(Config { agents, .. }: &Config) -> Option<Tool> {
    let mut description = "Hand a task to another agent, and get its reply. It remembers earlier \
        tasks from this thread, and sees nothing else of it. The agents:"
        .to_owned();
    for Agent { name, description: purpose, .. } in agents {
        description += format!("\n- {name} {}", purpose.as_deref().unwrap_or_default()).trim_end();
    }
    let agent = one_of("agent", "Its name", agents.iter().map(|agent| &agent.name));
    let kind =
        Kind::Delegate(vec![agent, text("task", "All that it needs to know")], agents.clone());
    (!agents.is_empty()).then(|| tool(DELEGATE, &description, &[], kind))
}

fn optional(name: &str, kind: ParameterKind, description: &str) -> Parameter {
    Parameter {
        name: name.into(),
        kind,
        description: Some(description.into()),
        ..Parameter::default()
    }
}

fn text(name: &str, description: &str) -> Parameter {
    Parameter { required: true, ..optional(name, ParameterKind::String, description) }
}

fn after() -> Parameter {
    optional("after", ParameterKind::String, "The `next_after` of the last result, for more")
}

fn tool(name: &str, description: &str, tags: &[&str], kind: Kind) -> Tool {
    Tool {
        name: name.into(),
        path: name.into(),
        description: description.into(),
        schema: match &kind {
            Kind::Ask(kind) => human::schema(*kind),
            Kind::Native(_, parameters)
            | Kind::Shell { parameters, .. }
            | Kind::RequestSecret(parameters)
            | Kind::Delegate(parameters, _) => arguments::schema(parameters),
            _ => unreachable!("not built in"),
        },
        tags: tags.iter().map(|tag| (*tag).into()).collect(),
        effect: String::new(),
        origin: "built in".into(),
        kind,
    }
}

fn named(builtin: Builtin, harness: &Harness, sandbox: &Arc<Sandbox>) -> Tool {
    use ParameterKind::{Boolean, Integer, String};
    let path = text("path", "Relative to this thread's folder");
    match builtin {
        Builtin::BoxStatus => tool(
            "box_status",
            "Read this computer's time, uptime, load, memory, disk and temperature.",
            &[READ_ONLY],
            Kind::Native(Native::BoxStatus, Vec::new()),
        ),
        Builtin::ListFiles => tool(
            "list_files",
            "List this thread's folder. The user's files are in attachments/.",
            &[READ_ONLY],
            Kind::Native(Native::ListFiles, vec![optional("path", String, "A subfolder"), after()]),
        ),
        Builtin::ReadFile => {
            let offset =
                optional("offset", Integer, "In bytes; `next_offset` continues a long file");
            let offset = Parameter { minimum: Some(0.into()), ..offset };
            let kind = Kind::Native(Native::ReadFile, vec![path, offset]);
            tool("read_file", "Read a text file in this thread's folder.", &[READ_ONLY], kind)
        }
        Builtin::WriteFile => {
            let append = optional("append", Boolean, "Add to the file instead of replacing it");
            let kind =
                Kind::Native(Native::WriteFile, vec![path, text("content", "The text"), append]);
            tool("write_file", "Write a text file in this thread's folder.", &[], kind)
        }
        Builtin::Attach => tool(
            "attach",
            "Give the user a file from this thread's folder.",
            &[READ_ONLY],
            Kind::Native(Native::Attach, vec![path]),
        ),
        Builtin::Shell => shell(harness, sandbox),
    }
}

fn shell(harness: &Harness, sandbox: &Arc<Sandbox>) -> Tool {
    let shell = &harness.shell;
    let mut description = "Run a script with /bin/sh in this thread's folder. There is no input, \
        and whatever it leaves running is killed."
        .to_owned();
    for (verb, paths) in [("read", &shell.read_paths), ("write", &shell.write_paths)] {
        if !paths.is_empty() {
            description += &format!(" It can also {verb} {paths:?}.");
        }
    }
    let tags: &[&str] = if shell.confirm { &[DESTRUCTIVE, CONFIRM] } else { &[DESTRUCTIVE] };
    let kind = Kind::Shell {
        parameters: vec![text("command", "The script")],
        sandbox: sandbox.clone(),
        timeout: harness.tool_timeout,
    };
    let effect = format!("{description} {}", shell.allow_unconfined);
    Tool { effect, ..tool("shell", &description, tags, kind) }
}

fn questions() -> [Tool; 3] {
    [
        (QuestionKind::Confirm, "Ask the user a yes-or-no question."),
        (QuestionKind::Select, "Ask the user to choose one of several options."),
        (QuestionKind::Input, "Ask the user for a line of text. Never ask for a secret."),
    ]
    .map(|(kind, description)| {
        tool(&format!("ask_human_{}", kind.name()), description, &[READ_ONLY], Kind::Ask(kind))
    })
}

fn memories() -> [Tool; 4] {
    let key = || text("key", "A short name such as pump.calibration");
    let writing = vec![
        key(),
        text("description", "One line that says when it is worth reading"),
        text("content", "What to remember"),
        optional("overwrite", ParameterKind::Boolean, "Replace a memory that has this key"),
    ];
    let (reads, writes): (&[&str], &[&str]) = (&[READ_ONLY], &[]);
    [
        ("memory_list", "List your memories.", reads, Native::MemoryList, vec![after()]),
        ("memory_read", "Read a memory.", reads, Native::MemoryRead, vec![key()]),
        ("memory_write", "Save a memory for later threads.", writes, Native::MemoryWrite, writing),
        ("memory_delete", "Delete a memory.", writes, Native::MemoryDelete, vec![key()]),
    ]
    .map(|(name, description, tags, native, parameters)| {
        tool(name, description, tags, Kind::Native(native, parameters))
    })
}
