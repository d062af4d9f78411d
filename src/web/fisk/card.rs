//! The agent's card: who it is, and its tools unless `?tools=none`.

use std::sync::Arc;

use serde::Serialize;

use crate::access::{Caller, Role};
use crate::record::ToolDefinition;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::Outcome;

#[derive(Serialize)]
struct Card<'a> {
    name: &'a str,
    version: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    display_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    icon: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    icon_url: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    prompts: &'a [String],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    protocols: [&'a str; 1],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<&'a Arc<ToolDefinition>>,
}

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    let setup = ctx.app.config.fresh().await;
    let (config, toolbox, tools) = (&setup.config, &setup.toolbox, setup.toolbox.definitions());
    Ok(json(&Card {
        name: &config.identity,
        version: env!("CARGO_PKG_VERSION"),
        model: config.llm.model.as_deref(),
        description: filled(&config.description),
        display_name: filled(&config.display_name),
        icon: filled(&config.icon),
        icon_url: filled(&config.icon_url),
        prompts: &config.prompts,
        notes: [ctx.app.runs.notes(), toolbox.notes()].concat(),
        protocols: ["io.choria.fisk-ai.v1"],
        tools: tools
            .iter()
            .filter(|_| ctx.query("tools").next().as_deref() != Some("none"))
            .filter(|tool| caller.role > Role::Viewer || toolbox.is_read_only(&tool.name))
            .collect(),
    }))
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
