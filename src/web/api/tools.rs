//! The tools that the caller can run directly.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::access::Caller;
use crate::runs::{Actor, Origin, may_use};
use crate::web::http::context::{RequestContext, json, no_content};
use crate::web::http::failure::Outcome;

/// `GET /api/tools`
pub async fn list(ctx: RequestContext, caller: Caller) -> Outcome {
    let toolbox = ctx.app.config.fresh().await.toolbox.clone();
    let definitions = toolbox.definitions();
    let allowed = definitions.iter().filter(|tool| {
        toolbox.entry(&tool.name).is_some_and(|entry| may_use(caller.role, entry.terms))
    });
    let shown = allowed.map(|tool| {
        json!({
            "name": tool.name,
            "description": tool.description,
            "schema": tool.input_schema,
            "read_only": toolbox.is_read_only(&tool.name),
            "gated": toolbox.gate(&tool.name).is_some(),
        })
    });
    Ok(json(&json!({ "tools": shown.collect::<Vec<_>>() })))
}

/// `POST /api/tools/check {tool, arguments}`: 204, or what `POST /api/runs` would refuse it with. It runs nothing.
pub async fn check(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        tool: String,
        arguments: Box<RawValue>,
    }
    let Form { tool, arguments } = ctx.json_body().await?;
    let actor = Actor::user(&caller, Origin::Request);
    ctx.app.runs.check(actor, &tool, arguments.get().into()).await?;
    Ok(no_content())
}
