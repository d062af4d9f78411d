//! The tools that bothy brings with it.

pub mod human;

use serde_json::Value;

use super::arguments;
use super::tool::{Kind, READ_ONLY, Tool};
use crate::config::{self, Config};
use crate::record::QuestionKind;

#[derive(Clone, Copy)]
pub enum Builtin {
    BoxStatus,
    Ask(QuestionKind),
}

pub fn tools(config: &Config) -> Vec<Tool> {
    let tool = |name: &str, description: &str, schema, builtin| Tool {
        name: name.into(),
        path: name.into(),
        description: description.into(),
        schema,
        tags: vec![READ_ONLY.into()],
        effect: Value::Null,
        origin: "built in".into(),
        kind: Kind::Builtin(builtin),
    };
    let mut tools = Vec::new();
    if config.harness.builtins.contains(&config::Builtin::BoxStatus) {
        let description = "Read this computer's time, uptime, load, memory, disk and temperature.";
        tools.push(tool("box_status", description, arguments::schema(&[]), Builtin::BoxStatus));
    }
    if config.harness.human_in_the_loop {
        for (kind, description) in [
            (QuestionKind::Confirm, "Ask the user a yes-or-no question."),
            (QuestionKind::Select, "Ask the user to choose one of several options."),
            (QuestionKind::Input, "Ask the user for a line of text. Never ask for a secret."),
        ] {
            let name = format!("ask_human_{}", kind.name());
            tools.push(tool(&name, description, human::schema(kind), Builtin::Ask(kind)));
        }
    }
    tools
}
