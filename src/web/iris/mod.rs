//! What Iris's surfaces share: channels and their files, messages, and the words for a call.

pub mod files;
pub mod message;
pub mod observed;
pub mod words;

use serde_json::{Value, json};

use super::call::{Call, json};
use super::failure::{Failure, Outcome};
use crate::access::Caller;
use crate::record::{Address, ThreadKind, is_safe_id};

impl Call {
    /// The caller's thread that Iris would call `channel`. It need not exist.
    pub async fn channel(&self, caller: &Caller, channel: &str) -> Result<Address, Failure> {
        let named = [ThreadKind::Web, ThreadKind::Api].into_iter().find_map(|kind| {
            Some((kind, channel.strip_prefix(kind.channel_prefix()).filter(|id| is_safe_id(id))?))
        });
        let (kind, id) = named.ok_or_else(|| {
            Failure::bad_request(
                "invalid channel: it is WEBUI- or SESSION-, then 1 to 128 letters, digits, `-` and `_`",
            )
        })?;
        Ok(self.app.agent.address(&caller.account, kind, id).await?)
    }
}

pub async fn agents(call: Call, _: Caller) -> Outcome {
    let setup = call.app.agent.setup();
    let agents = setup.config.agents.iter().map(|agent| match &agent.description {
        Some(description) => json!({ "name": agent.name, "description": description }),
        None => json!({ "name": agent.name }),
    });
    Ok(json(&json!({ "agents": agents.collect::<Value>() })))
}
