//! `request_secret`: the model asks for a secret, and gets only a link for the user.

use serde_json::{Value, json};

use crate::access::{Role, SecretDrop};
use crate::limits::access::DROP_LIFE;
use crate::record::rfc3339;
use crate::tools::kind::Scope;

pub async fn request(name: &str, scope: &Scope) -> Result<Value, String> {
    let secrets = &scope.host.environment.secrets;
    let exists = secrets.exists(name).await.map_err(|cause| cause.to_string())?;
    if exists && scope.role != Role::Owner {
        return Err(format!("the secret {name} is already set, and only an owner may replace it"));
    }
    let opened = secrets.open_drop(name, DROP_LIFE, None, scope.thread.clone()).await;
    let (token, expires) = opened.map_err(|cause| cause.to_string())?;
    Ok(json!({
        "link": format!("{}{}", scope.origin, SecretDrop::path(&token)),
        "expires": rfc3339(expires),
        "next": "Give the user this link and end your turn. You are told when the secret is stored.",
    }))
}
