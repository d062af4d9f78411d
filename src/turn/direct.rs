//! Prompts that name a tool, and so need no model.

use std::io;

use serde::de::IgnoredAny;

use super::run::Runner;
use super::state::DIRECT;
use crate::limits::PROMPT_START_BYTES;
use crate::record::{Record, Stop, Usage, now};
use crate::tools::Toolbox;

pub const COMPACT: &str = "/compact";

/// The tool and the arguments of `/NAME` or `/NAME {json}`.
pub fn parse<'a>(prompt: &'a str, toolbox: &Toolbox) -> Option<(&'a str, &'a str)> {
    let command = prompt.strip_prefix('/')?;
    let (name, rest) = command
        .split_at(command.find(|c: char| c.is_whitespace() || c == '{').unwrap_or(command.len()));
    let arguments = Some(rest.trim()).filter(|rest| !rest.is_empty()).unwrap_or("{}");
    let is_tool = toolbox.definitions().iter().any(|tool| tool.name == name);
    (is_tool && arguments.starts_with('{')).then_some((name, arguments))
}

impl Runner {
    /// Writes the call as if a model had made it, so it passes the same gate.
    pub(super) async fn call_directly_if_asked(&mut self) -> io::Result<()> {
        let state = &self.writer.state;
        let Some(prompt) = state.prompt.as_ref().filter(|_| state.reply.is_none()) else {
            return Ok(());
        };
        let (mut texts, toolbox) = (self.thread().texts(), self.setup.toolbox.clone());
        if parse(&texts.start_of(&prompt.text, PROMPT_START_BYTES).await?, &toolbox).is_none() {
            return Ok(());
        }
        let text = texts.whole(&prompt.text).await?;
        let Some((name, arguments)) = parse(&text, &toolbox) else { return Ok(()) };
        self.writer.write(Record::Reply { at: now(), prefix: DIRECT.into() }).await?;
        let arguments = match serde_json::from_str::<IgnoredAny>(arguments) {
            Ok(_) => Ok(self.writer.text(arguments).await?),
            Err(cause) => Err(format!("the arguments are not valid JSON: {cause}")),
        };
        self.write_call(String::new(), name, arguments).await?;
        self.writer
            .write(Record::ReplyEnd { stop: Stop::Done, usage: Usage::default() })
            .await
            .map(drop)
    }
}
