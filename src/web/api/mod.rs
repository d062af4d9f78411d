//! The routes that are bothy's own, for the console and for scripts. `docs/api.md` lists the requests and replies.

pub mod accounts;
pub mod audit;
pub mod console;
pub mod events;
pub mod folder;
pub mod instruments;
pub mod lab;
pub mod maintenance;
pub mod metrics;
pub mod public;
pub mod runs;
pub mod settings;
pub mod status;
pub mod tools;

use serde_json::json;

use crate::access::Caller;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::Outcome;

pub async fn me(ctx: RequestContext, caller: Caller) -> Outcome {
    let setup = ctx.app.config.fresh().await;
    Ok(json(&json!({
        "account": caller.account,
        "name": caller.name,
        "role": caller.role,
        "base_path": ctx.app.web.base_path,
        "identity": setup.config.identity,
        "has_watches": !ctx.app.lab.catalog().watches.is_empty(),
        "version": env!("CARGO_PKG_VERSION"),
        "model": setup.config.llm.model,
        "restore_incomplete": !ctx.app.health.unapplied().await?.is_empty(),
    })))
}
