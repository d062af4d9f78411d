//! The small routes that need no login.

use serde_json::json;

use super::call::{Call, json};
use super::failure::Outcome;
use super::listener;

pub async fn health(call: Call) -> Outcome {
    Ok(json(&json!({ "ok": true, "channels": call.app.agent.running().len() })))
}

pub async fn root_certificate(call: Call) -> Outcome {
    Ok(listener::root_certificate(&call.app.certificates))
}

pub async fn trust_page(call: Call) -> Outcome {
    Ok(listener::trust_page(&call.app.certificates, call.request.headers()))
}
