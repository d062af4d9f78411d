//! `POST /mcp`: the box as an MCP server, with no sessions. `docs/mcp-server.md` is the manual.
//!
//! The `rmcp` crate is not used, here or in `tools/mcp`, since it builds every message as a tree,
//! several times over. `docs/performance.md` has the figures.

mod call;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod listing;
mod message;
mod open_calls;
mod outcome;

use hyper::{Response, StatusCode};
use serde_json::{Value, json};

use crate::access::Caller;
use crate::limits::mcp::LIST_CACHED_FOR;
use crate::limits::web::SMALL_BODY_BYTES_MAX;
use crate::web::http::context::RequestContext;
use crate::web::http::failure::{Failure, Outcome};
use message::{Era, Message, Request, RpcError, VERSIONS, server_info};
pub use open_calls::OpenCalls;

const INSTRUCTIONS: &str = "These tools read and move real laboratory equipment. Some wait for a \
    person's approval in the box's console. If a call says \"not run yet\" or \"still running\", \
    collect its result later with bothy_collect.";

pub async fn post(mut ctx: RequestContext, caller: Caller) -> Outcome {
    if caller.token.is_none() {
        return Err(Failure::forbidden("MCP takes a bearer token, and no login"));
    }
    let body = ctx.text_body(SMALL_BODY_BYTES_MAX).await?;
    match Message::read(&body, ctx.request.headers()) {
        Ok(Message::Request(request)) => return answer(ctx, caller, request).await,
        Ok(Message::Cancellation(id)) => OpenCalls::of(&ctx).cancel(&caller, &id),
        Ok(Message::Other) => {}
        Err((id, error)) => return Ok(error.respond(&id, StatusCode::BAD_REQUEST)),
    }
    let mut accepted = Response::default();
    *accepted.status_mut() = StatusCode::ACCEPTED;
    Ok(accepted)
}

async fn answer(ctx: RequestContext, caller: Caller, request: Request) -> Outcome {
    let capabilities = json!({ "tools": {} });
    let result = match (request.method.as_str(), request.era) {
        ("tools/call", _) => return call::answer(ctx, caller, request).await,
        ("tools/list", era) => {
            let toolbox = ctx.app.config.fresh().await.toolbox.clone();
            cacheable(json!({ "tools": listing::tools(&toolbox, caller.role) }), era)
        }
        ("initialize", Era::Handshake) => json!({
            "protocolVersion": message::negotiate(&request.params["protocolVersion"]),
            "capabilities": capabilities,
            "serverInfo": server_info(),
            "instructions": INSTRUCTIONS,
        }),
        ("ping", Era::Handshake) => json!({}),
        ("server/discover", era @ Era::Stateless) => cacheable(
            json!({
                "supportedVersions": VERSIONS,
                "capabilities": capabilities,
                "instructions": INSTRUCTIONS,
            }),
            era,
        ),
        (method, era) => {
            // To a client with a handshake, 404 means that its session is gone.
            let status = if era == Era::Stateless { StatusCode::NOT_FOUND } else { StatusCode::OK };
            return Ok(RpcError::unknown_method(method).respond(&request.id, status));
        }
    };
    Ok(request.respond(result))
}

fn cacheable(mut result: Value, era: Era) -> Value {
    if era == Era::Stateless {
        result["ttlMs"] = (LIST_CACHED_FOR.as_millis() as u64).into();
        // It depends on the token's role.
        result["cacheScope"] = "private".into();
    }
    result
}
