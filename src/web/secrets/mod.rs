//! The routes on secrets.

pub mod drops;

use serde::Deserialize;
use serde_json::{Value, json};

use super::auth;
use super::call::{Call, json, ok};
use super::failure::{Failure, Outcome};
use crate::access::{Caller, NewSecret, Role, SecretError, Secrets, Source};
use crate::limits::web::SECRET_BODY_BYTES_MAX;
use crate::record::{rfc3339, sha256_hex};

pub async fn list(call: Call, _: Caller) -> Outcome {
    let secrets = call.app.agent.secrets.list().await?.into_iter().map(|secret| {
        json!({
            "name": secret.name,
            "createdAt": rfc3339(secret.created),
            "updatedAt": rfc3339(secret.updated),
            "source": secret.source,
            "proxyOnly": secret.proxy_only,
            "agentReadable": secret.agent_readable,
        })
    });
    Ok(json(&json!({ "secrets": secrets.collect::<Value>() })))
}

pub async fn read(call: Call) -> Outcome {
    let (name, reader) = (&call.params[0], reader(&call).await?);
    call.peer.mark_authenticated();
    Secrets::check_name(name)?;
    let value = call.app.agent.secrets.release(name).await?;
    call.app.agent.access.audit(&reader, "secret.read", name).await;
    Ok(json(&json!({ "value": value })))
}

/// An owner, or a sub-agent whose configuration names the secret. That is all that a sub-agent's
/// token opens on this box.
async fn reader(call: &Call) -> Result<String, Failure> {
    let setup = call.app.agent.setup();
    let given = auth::bearer(call.request.headers()).map(|token| sha256_hex(&[token]));
    let mut holders = setup.config.agents.iter().filter(|agent| {
        let token = agent.token.as_ref().map(|token| token.expose().trim());
        token.is_some_and(|token| !token.is_empty() && given == Some(sha256_hex(&[token])))
    });
    if holders.clone().next().is_none() {
        let (caller, _) = auth::identify(&call.app, &call.request).await?;
        let refusal = Failure::forbidden(format!("a {} may not do this", caller.role));
        return (caller.role == Role::Owner).then_some(caller.name).ok_or(refusal);
    }
    let is_wanted = |name: &String| Secrets::variable(name) == Secrets::variable(&call.params[0]);
    let agent = holders.find(|agent| agent.secrets.iter().any(is_wanted));
    let agent =
        agent.ok_or_else(|| Failure::forbidden("that is not among this agent's `secrets`"))?;
    Ok(format!("(agent {})", agent.name))
}

pub async fn put(mut call: Call, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        value: String,
        proxy_only: Option<bool>,
        agent_readable: Option<bool>,
    }
    let body = call.text_body(SECRET_BODY_BYTES_MAX).await?;
    // The parser's own message may quote the value, and refusals are logged.
    let Body { value, proxy_only, agent_readable } = serde_json::from_str(&body).map_err(|_| {
        Failure::bad_request("the body is JSON with a string `value`; its flags are true or false")
    })?;
    let (name, source) = (&call.params[0], Source::Api);
    let new = NewSecret { value: &value, source, proxy_only, agent_readable };
    call.app.agent.secrets.put(name, new).await?;
    call.audit(&caller, "secret.set", name).await;
    Ok(json(&json!({ "ok": true, "name": name })))
}

pub async fn remove(call: Call, caller: Caller) -> Outcome {
    let name = &call.params[0];
    Secrets::check_name(name)?;
    if !call.app.agent.secrets.remove(name).await? {
        return Err(SecretError::Missing(name.clone()).into());
    }
    call.audit(&caller, "secret.remove", name).await;
    Ok(ok())
}
