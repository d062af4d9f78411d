//! Which built-in tools a configuration offers, and how they are described to the model.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::delegate::Delegate;
use super::human;
use super::native::{Native, NativeTool};
use super::shell::Shell;
use crate::config::{Agent, Builtin, Config, Harness, Parameter, ParameterKind};
use crate::record::QuestionKind;
use crate::tools::arguments;
use crate::tools::kind::Kind;
use crate::tools::sandbox::Sandbox;
use crate::tools::tool::{BUILT_IN, CONFIRM, DESTRUCTIVE, READ_ONLY, Tool};

/// The tool that hands a task to a sub-agent.
pub const DELEGATE: &str = "delegate";
/// It comes with `read_file`.
pub const SEARCH_FILES: &str = "search_files";
/// Those that are on unless `harness.builtins` says otherwise.
pub const DEFAULTS: [&str; 5] = ["box_status", "list_files", "read_file", "write_file", "attach"];

pub fn tools(config: &Config, sandbox: &Arc<Sandbox>) -> Vec<Tool> {
    let Harness { builtins, memory, human_in_the_loop, .. } = &config.harness;
    let mut tools: Vec<Tool> =
        builtins.iter().filter_map(|b| named(*b, &config.harness, sandbox)).collect();
    tools.extend(builtins.contains(&Builtin::ReadFile).then(search_files));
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

fn search_files() -> Tool {
    let description = "Search the lab's documents and this thread's files. Gives the file, the page \
        and an excerpt of the best matches.";
    let parameters = vec![
        text("query", "A few words that the text would use"),
        optional("path", ParameterKind::String, "Only this file or folder"),
    ];
    native(SEARCH_FILES, description, &[READ_ONLY], NativeTool(Native::SearchFiles, parameters))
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
    Some(native("request_secret", description, &[], NativeTool(Native::RequestSecret, vec![name])))
}

fn delegate(Config { agents, .. }: &Config) -> Option<Tool> {
    let mut description = "Hand a task to another agent, and get its reply. It remembers earlier \
        tasks from this thread, and sees nothing else of it. The agents:"
        .to_owned();
    for Agent { name, description: purpose, .. } in agents {
        description += format!("\n- {name} {}", purpose.as_deref().unwrap_or_default()).trim_end();
    }
    let agent = one_of("agent", "Its name", agents.iter().map(|agent| &agent.name));
    let parameters = vec![agent, text("task", "All that it needs to know")];
    let schema = arguments::schema(&parameters);
    let kind = Box::new(Delegate { parameters, agents: agents.clone() });
    (!agents.is_empty()).then(|| tool(DELEGATE, &description, &[], schema, kind))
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

fn native(name: &str, description: &str, tags: &[&str], kind: NativeTool) -> Tool {
    tool(name, description, tags, arguments::schema(&kind.1), Box::new(kind))
}

fn tool(name: &str, description: &str, tags: &[&str], schema: Value, kind: Box<dyn Kind>) -> Tool {
    Tool {
        name: name.into(),
        path: name.into(),
        description: description.into(),
        schema,
        tags: tags.iter().map(|tag| (*tag).into()).collect(),
        effect: String::new(),
        origin: BUILT_IN.into(),
        kind,
    }
}

fn named(builtin: Builtin, harness: &Harness, sandbox: &Arc<Sandbox>) -> Option<Tool> {
    use ParameterKind::{Boolean, Integer, String};
    let path = text("path", "Relative to this thread's folder");
    Some(match builtin {
        Builtin::BoxStatus => native(
            "box_status",
            "Read this computer's time, uptime, load, memory, disk and temperature.",
            &[READ_ONLY],
            NativeTool(Native::BoxStatus, Vec::new()),
        ),
        Builtin::ListFiles => native(
            "list_files",
            "List this thread's folder. The user's files are in attachments/.",
            &[READ_ONLY],
            NativeTool(Native::ListFiles, vec![optional("path", String, "A subfolder"), after()]),
        ),
        Builtin::ReadFile => {
            let offset =
                optional("offset", Integer, "In bytes; `next_offset` continues a long file");
            let offset = Parameter { minimum: Some(0.into()), ..offset };
            let encoding = optional("encoding", String, "If not UTF-8, such as windows-1252");
            let page = optional("page", Integer, "Only this page or sheet, from 1");
            let page = Parameter { minimum: Some(0.into()), ..page };
            let kind = NativeTool(Native::ReadFile, vec![path, page, offset, encoding]);
            native("read_file", "Read a text, PDF, docx or xlsx file.", &[READ_ONLY], kind)
        }
        Builtin::WriteFile => {
            let append = optional("append", Boolean, "Add to the file instead of replacing it");
            let kind =
                NativeTool(Native::WriteFile, vec![path, text("content", "The text"), append]);
            native("write_file", "Write a text file in this thread's folder.", &[], kind)
        }
        Builtin::Attach => native(
            "attach",
            "Give the user a file from this thread's folder.",
            &[READ_ONLY],
            NativeTool(Native::Attach, vec![path]),
        ),
        Builtin::Shell => shell(harness, sandbox),
        // They come and go with the watches and jobs.
        Builtin::Lab => return None,
    })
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
    let kind = Shell {
        parameters: vec![text("command", "The script")],
        sandbox: sandbox.clone(),
        timeout: harness.tool_timeout,
    };
    let effect = format!("{description} {}", shell.allow_unconfined);
    let schema = arguments::schema(&kind.parameters);
    Tool { effect, ..tool("shell", &description, tags, schema, Box::new(kind)) }
}

fn questions() -> [Tool; 3] {
    [
        (QuestionKind::Confirm, "Ask the user a yes-or-no question."),
        (QuestionKind::Select, "Ask the user to choose one of several options."),
        (QuestionKind::Input, "Ask the user for a line of text. Never ask for a secret."),
    ]
    .map(|(kind, description)| {
        let name = format!("ask_human_{}", kind.name());
        tool(&name, description, &[READ_ONLY], human::schema(kind), Box::new(kind))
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
    .map(|(name, description, tags, which, parameters)| {
        native(name, description, tags, NativeTool(which, parameters))
    })
}
