//! The routes on secrets.

pub mod drops;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::{Caller, Entry, NewSecret, Role, SecretError, Secrets, Source};
use crate::limits::web::SECRET_BODY_BYTES_MAX;
use crate::record::{rfc3339, sha256_hex};
use crate::web::http::auth;
use crate::web::http::context::{RequestContext, json, ok};
use crate::web::http::failure::{Failure, Outcome};

pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let secrets = ctx.app.secrets.list().await?.into_iter().map(|secret| {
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

pub async fn read(ctx: RequestContext) -> Outcome {
    let (name, (who, token)) = (&ctx.params[0], reader(&ctx).await?);
    ctx.peer.mark_authenticated();
    Secrets::check_name(name)?;
    let value = ctx.app.secrets.release(name).await?;
    let entry = Entry { token, read_only: true, ..Entry::new(&who, "secret.read", name) };
    ctx.app.access.audit.record(entry).await;
    Ok(json(&json!({ "value": value })))
}

/// An owner, or a sub-agent whose configuration names the secret. That is all that a sub-agent's
/// token opens on this box. Gives the reader's name, and that of an owner's token.
async fn reader(ctx: &RequestContext) -> Result<(String, Option<String>), Failure> {
    let setup = ctx.app.config.current();
    let given = auth::bearer(ctx.request.headers()).map(|token| sha256_hex(&[token]));
    let mut holders = setup.config.agents.iter().filter(|agent| {
        let token = agent.token.as_ref().map(|token| token.expose().trim());
        token.is_some_and(|token| !token.is_empty() && given == Some(sha256_hex(&[token])))
    });
    if holders.clone().next().is_none() {
        let (caller, _) = auth::identify(&ctx.app, &ctx.request).await?;
        let refusal = Failure::forbidden(format!("a {} may not do this", caller.role));
        if caller.role == Role::Owner && Secrets::is_model_key(&ctx.params[0]) {
            return Err(Failure::forbidden("a model's key cannot be read back"));
        }
        return (caller.role == Role::Owner).then_some((caller.name, caller.token)).ok_or(refusal);
    }
    let is_wanted = |name: &String| Secrets::variable(name) == Secrets::variable(&ctx.params[0]);
    let agent = holders.find(|agent| agent.secrets.iter().any(is_wanted));
    let agent =
        agent.ok_or_else(|| Failure::forbidden("that is not among this agent's `secrets`"))?;
    Ok((format!("(agent {})", agent.name), None))
}

pub async fn put(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        value: String,
        proxy_only: Option<bool>,
        agent_readable: Option<bool>,
        replace: Option<bool>,
    }
    let body = ctx.text_body(SECRET_BODY_BYTES_MAX).await?;
    // The parser's own message may quote the value, and refusals are logged.
    let Body { value, proxy_only, agent_readable, replace } =
        serde_json::from_str(&body).map_err(|_| {
            Failure::bad_request(
                "the body is JSON with a string `value`; its flags are true or false",
            )
        })?;
    let (name, source) = (&ctx.params[0], Source::Api);
    let new = NewSecret { value: &value, source, proxy_only, agent_readable };
    match replace {
        Some(false) => ctx.app.secrets.add(name, new).await?,
        _ => ctx.app.secrets.put(name, new).await?,
    }
    ctx.audit(&caller, "secret.set", name).await;
    Ok(json(&json!({ "ok": true, "name": name })))
}

pub async fn remove(ctx: RequestContext, caller: Caller) -> Outcome {
    let name = &ctx.params[0];
    Secrets::check_name(name)?;
    if !ctx.app.secrets.remove(name).await? {
        return Err(SecretError::Missing(name.clone()).into());
    }
    ctx.audit(&caller, "secret.remove", name).await;
    Ok(ok())
}
