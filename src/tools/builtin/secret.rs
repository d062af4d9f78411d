//! `request_secret`: the model asks for a secret, and gets only a link for the user.

use serde_json::{Value, json};

use crate::access::{NewDrop, Role, SecretDrop};
use crate::limits::access::DROP_LIFE;
use crate::record::rfc3339;
use crate::tools::kind::Scope;

pub async fn request(name: &str, scope: &Scope) -> Result<Value, String> {
    let secrets = &scope.host.environment.secrets;
    let stored = secrets.stored_name(name).await.map_err(|cause| cause.to_string())?;
    if stored.is_some() && scope.role != Role::Owner {
        return Err(format!("the secret {name} is already set, and only an owner may replace it"));
    }
    let opened = secrets.open_drop(NewDrop {
        name: stored.as_deref().unwrap_or(name),
        account: &scope.folder.account,
        role: scope.role,
        life: DROP_LIFE,
        proxy_only: None,
        notify: scope.thread.clone(),
    });
    let (token, link) = opened.await.map_err(|cause| cause.to_string())?;
    Ok(json!({
        "link": format!("{}{}", scope.origin, SecretDrop::path(&token)),
        "expires": rfc3339(link.expires),
        "next": "Give the user this link and end your turn. You are told when the secret is stored.",
    }))
}
