//! The routes that are bothy's own, for the console and for scripts. `docs/protocols.md` lists the requests and replies.

pub mod accounts;
pub mod audit;
pub mod console;
pub mod maintenance;
pub mod metrics;
pub mod public;
pub mod runs;
pub mod settings;
pub mod status;

use serde_json::json;

use crate::access::{Caller, Role};
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::Outcome;

pub async fn me(ctx: RequestContext, caller: Caller) -> Outcome {
    let setup = ctx.app.config.fresh().await;
    Ok(json(&json!({
        "name": caller.name,
        "role": caller.role,
        "base_path": ctx.app.web.base_path,
        "identity": setup.config.identity,
        "version": env!("CARGO_PKG_VERSION"),
        "model": setup.config.llm.model,
    })))
}

/// The tools that the caller can run directly.
pub async fn tools(ctx: RequestContext, caller: Caller) -> Outcome {
    let toolbox = ctx.app.config.fresh().await.toolbox.clone();
    let definitions = toolbox.definitions();
    let allowed = definitions
        .iter()
        .filter(|tool| caller.role > Role::Viewer || toolbox.is_read_only(&tool.name));
    let shown = allowed.map(|tool| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "schema": tool.input_schema,
            "gated": toolbox.gate(&tool.name).is_some(),
        })
    });
    Ok(json(&json!({ "tools": shown.collect::<Vec<_>>() })))
}
