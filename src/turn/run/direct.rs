//! Prompts that name a tool or go to a sub-agent, and so need no model.

use std::io;

use serde::de::IgnoredAny;
use serde_json::json;

use super::context::RunContext;
use crate::config::is_tool_name;
use crate::limits::PROMPT_START_BYTES;
use crate::record::{Record, Stop, Usage, Warning, now};
use crate::tools::{DELEGATE, Toolbox};
use crate::turn::state::DIRECT;

pub const COMPACT: &str = "/compact";

/// A prompt that begins with one of these is about a path, however like a tool's name it is.
const TOP_FOLDERS: &str =
    "bin boot data dev etc home lib media mnt opt proc root run sbin srv sys tmp usr var";

/// The tool and the arguments of `/NAME` or `/NAME {json}`. What was clearly meant as one counts
/// too, so that its sender gets an error and not a model's guess.
pub fn parse<'a>(prompt: &'a str, toolbox: &Toolbox) -> Option<(&'a str, &'a str)> {
    let command = prompt.strip_prefix('/')?;
    let (name, rest) = command
        .split_at(command.find(|c: char| c.is_whitespace() || c == '{').unwrap_or(command.len()));
    let arguments = Some(rest.trim()).filter(|rest| !rest.is_empty()).unwrap_or("{}");
    let is_tool = toolbox.definitions().iter().any(|tool| tool.name == name);
    let is_other = || prompt == COMPACT || TOP_FOLDERS.split(' ').any(|folder| folder == name);
    let is_slip = || rest.trim_start().starts_with('{') || toolbox.may_be_meant_by(name);
    (is_tool || is_tool_name(name) && !is_other() && is_slip()).then_some((name, arguments))
}

/// Writes the call as if a model had made it, so it passes the same gate.
pub async fn call_if_asked(run: &mut RunContext) -> io::Result<()> {
    let state = &run.writer.state;
    let Some(prompt) = state.prompt.as_ref().filter(|_| state.reply.is_none()) else {
        return Ok(());
    };
    let (mut texts, toolbox) = (run.thread().texts(), run.setup.toolbox.clone());
    let start = texts.start_of(&prompt.text, PROMPT_START_BYTES).await?;
    if prompt.agent.is_none() && parse(&start, &toolbox).is_none() {
        return Ok(());
    }
    let mut text = texts.whole(&prompt.text).await?;
    if let Some(agent) = &prompt.agent {
        text = json!({ "agent": agent, "task": text }).to_string();
    }
    let routed = prompt.agent.is_some().then_some((DELEGATE, text.as_str()));
    let Some((name, arguments)) = routed.or_else(|| parse(&text, &toolbox)) else {
        return Ok(());
    };
    if routed.is_some() && !prompt.files.is_empty() {
        let error = "attachments are not passed on to a sub-agent";
        let warning = Warning::new("attachments_dropped", error);
        run.writer.write(Record::Warning(warning)).await?;
    }
    run.writer.write(Record::Reply { at: now(), prefix: DIRECT.into() }).await?;
    let arguments = match serde_json::from_str::<IgnoredAny>(arguments) {
        _ if !toolbox.definitions().iter().any(|tool| tool.name == name) => {
            Err(toolbox.unknown(name).to_string())
        }
        _ if !arguments.starts_with('{') => Err(usage(name, &toolbox)),
        Ok(_) => Ok(run.writer.text(arguments).await?),
        Err(cause) => Err(format!("the arguments are not valid JSON: {cause}")),
    };
    run.write_call(String::new(), name, arguments).await?;
    run.writer.write(Record::ReplyEnd { stop: Stop::Done, usage: Usage::default() }).await.map(drop)
}

fn usage(name: &str, toolbox: &Toolbox) -> String {
    let definitions = toolbox.definitions();
    let tool = definitions.iter().find(|tool| tool.name == name);
    let parameters = tool.and_then(|tool| tool.input_schema["properties"].as_object());
    let fields = parameters.into_iter().flatten().map(|(parameter, _)| format!("{parameter:?}: …"));
    let fields = fields.collect::<Vec<_>>().join(", ");
    format!("not run: a tool takes its arguments as /NAME {{json}}, here /{name} {{{fields}}}")
}
