//! API tokens: one's own, and for an owner everyone's.

use serde::Deserialize;
use serde_json::json;

use crate::access::{Account, Caller, Role, highest_token_role};
use crate::record::rfc3339;
use crate::web::http::auth;
use crate::web::http::context::{RequestContext, created, json, no_content};
use crate::web::http::failure::{Failure, Outcome};

pub async fn list(ctx: RequestContext, caller: Caller) -> Outcome {
    let access = &ctx.app.access;
    let (tokens, accounts) = (access.tokens().await?, access.accounts().await?);
    let shown = tokens.iter().filter_map(|token| {
        let user = accounts.iter().find(|account| account.id == token.account)?;
        (caller.role == Role::Owner || user.id == caller.account).then(|| {
            let created = rfc3339(token.created);
            json!({ "name": token.name, "user": user.name, "role": token.role.min(user.role), "no_approvals": token.no_approvals, "created": created })
        })
    });
    Ok(json(&json!({ "tokens": shown.collect::<Vec<_>>() })))
}

pub async fn create(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        name: String,
        role: Option<Role>,
        #[serde(default)]
        no_approvals: bool,
    }
    let Form { name, role, no_approvals } = ctx.json_body().await?;
    let highest = highest_token_role(no_approvals);
    let (access, role) = (&ctx.app.access, role.unwrap_or(caller.role.min(highest)));
    if role > caller.role {
        return Err(Failure::forbidden(format!("a {} cannot make a {role}'s token", caller.role)));
    }
    let token = access
        .create_token(name.trim(), &own(&ctx, &caller).await?, Some(role), no_approvals)
        .await?;
    ctx.audit(&caller, "token.create", &format!("{} as {role}", name.trim())).await;
    Ok(created(&json!({ "token": token })))
}

/// The name may come as `?name=`, since a browser cannot put `.` or `..` in a path.
pub async fn revoke(ctx: RequestContext, caller: Caller) -> Outcome {
    let name = ctx.params.first().cloned().or_else(|| ctx.query("name").next());
    let name = &name.ok_or_else(|| Failure::bad_request("`name` is required"))?;
    let access = &ctx.app.access;
    let user = ctx.query("user").find(|user| !user.is_empty());
    let account = match user {
        Some(user) if caller.role == Role::Owner => access.account_named(Some(&user)).await?,
        Some(user) if user != caller.name => {
            return Err(Failure::forbidden("only an owner revokes another user's token"));
        }
        _ => own(&ctx, &caller).await?,
    };
    // A token with few rights must not end those of its account that have more.
    let outranks = access.tokens().await?.iter().any(|token| {
        (&token.name, &token.account) == (name, &account.id)
            && token.role.min(account.role) > caller.role
    });
    if outranks {
        return Err(Failure::forbidden(format!("a {} may not revoke that token", caller.role)));
    }
    access.revoke_token(name, Some(&account.id)).await?;
    ctx.audit(&caller, "token.revoke", &format!("{name} of {}", account.name)).await;
    Ok(no_content())
}

async fn own(ctx: &RequestContext, caller: &Caller) -> Result<Account, Failure> {
    ctx.app.access.account(&caller.account).await?.ok_or_else(auth::unauthorized)
}
