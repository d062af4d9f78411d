//! The small routes that need no login.

use serde_json::json;

use super::call::{Call, json, typed};
use super::failure::Outcome;
use crate::net::pipe::Pipe;

pub async fn health(call: Call) -> Outcome {
    Ok(json(&json!({ "ok": true, "channels": call.app.agent.running().len() })))
}

pub async fn root_certificate(call: Call) -> Outcome {
    Ok(typed("application/x-x509-ca-cert", Pipe::whole(call.app.certificates.root_pem())))
}
