//! Logging in, and the console's API. `docs/protocols.md` lists the requests and replies.

pub mod login;
pub mod metrics;
pub mod settings;
pub mod status;
pub mod tokens;
pub mod users;

use serde_json::json;

use super::call::{Call, json};
use super::failure::Outcome;
use crate::access::{Caller, Role};
use crate::limits::access::AUDIT_LISTING_MAX;
use crate::record::rfc3339;

pub async fn me(call: Call, caller: Caller) -> Outcome {
    let setup = call.app.agent.fresh_setup().await;
    Ok(json(&json!({
        "name": caller.name,
        "role": caller.role,
        "base_path": call.app.web.base_path,
        "identity": setup.config.identity,
        "version": env!("CARGO_PKG_VERSION"),
        "model": setup.config.llm.model,
    })))
}

/// The tools that the caller can run directly.
pub async fn tools(call: Call, caller: Caller) -> Outcome {
    let toolbox = call.app.agent.fresh_setup().await.toolbox.clone();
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

pub async fn audit(call: Call, _: Caller) -> Outcome {
    let before = call.query_number("before")?.unwrap_or(u64::MAX);
    let limit = call.query_number("limit")?.map_or(50, |limit| limit as usize);
    let entries = call.app.agent.access.audit_log(before, limit.min(AUDIT_LISTING_MAX)).await?;
    let shown = entries.into_iter().map(|entry| {
        json!({
            "seq": entry.seq,
            "time": rfc3339(entry.time),
            "who": entry.who,
            "action": entry.action,
            "detail": entry.detail,
        })
    });
    Ok(json(&json!({ "entries": shown.collect::<Vec<_>>() })))
}
