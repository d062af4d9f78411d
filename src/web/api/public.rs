//! The small routes that need no login.

use serde_json::json;

use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::Outcome;
use crate::web::http::listener;

pub async fn health(ctx: RequestContext) -> Outcome {
    Ok(json(&json!({ "ok": true, "channels": ctx.app.threads.running().len() })))
}

pub async fn root_certificate(ctx: RequestContext) -> Outcome {
    Ok(listener::root_certificate(&ctx.app.certificates))
}

pub async fn trust_page(ctx: RequestContext) -> Outcome {
    Ok(listener::trust_page(&ctx.app.certificates, ctx.request.headers()))
}
