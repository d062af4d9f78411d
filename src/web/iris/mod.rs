//! Iris's surfaces: the socket, the session API, the bridge, files and secrets.

mod audience;
pub mod bridge;
pub mod files;
mod message;
mod observed;
pub mod secrets;
pub mod sessions;
pub mod socket;
mod words;

use serde_json::{Value, json};

use crate::access::Caller;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::Outcome;

pub use audience::Audience;

pub async fn agents(ctx: RequestContext, _: Caller) -> Outcome {
    let setup = ctx.app.config.current();
    let agents = setup.config.agents.iter().map(|agent| match &agent.description {
        Some(description) => json!({ "name": agent.name, "description": description }),
        None => json!({ "name": agent.name }),
    });
    Ok(json(&json!({ "agents": agents.collect::<Value>() })))
}
