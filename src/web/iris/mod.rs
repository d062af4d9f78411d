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
use crate::limits::web::THREAD_ID_CHARS_MAX;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::{Failure, Outcome};

pub use audience::Audience;

/// Iris names a folder after a thread's id, so it takes any that is one folder's name.
fn check_thread_id(what: &str, id: &str) -> Result<(), Failure> {
    let is_usable = (1..=THREAD_ID_CHARS_MAX).contains(&id.chars().count())
        && !id.contains(|c: char| c.is_control() || c == '/' || c == '\\');
    is_usable.then_some(()).ok_or_else(|| {
        Failure::bad_request(format!(
            "invalid {what}: an id is 1 to {THREAD_ID_CHARS_MAX} characters on one line, with no slash"
        ))
    })
}

pub async fn agents(ctx: RequestContext, _: Caller) -> Outcome {
    let setup = ctx.app.config.current();
    let agents = setup.config.agents.iter().map(|agent| match &agent.description {
        Some(description) => json!({ "name": agent.name, "description": description }),
        None => json!({ "name": agent.name }),
    });
    Ok(json(&json!({ "agents": agents.collect::<Value>() })))
}
