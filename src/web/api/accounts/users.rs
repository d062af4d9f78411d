//! The list of users, which owners change.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::{Account, Caller, Role};
use crate::web::http::context::{RequestContext, created, json, no_content};
use crate::web::http::failure::{Failure, Outcome};

fn shown(account: &Account) -> Value {
    json!({ "name": account.name, "role": account.role })
}

pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let accounts = ctx.app.access.accounts().await?;
    Ok(json(&json!({ "users": accounts.iter().map(shown).collect::<Vec<_>>() })))
}

/// Those to whom the caller can hand a chat over.
pub async fn colleagues(ctx: RequestContext, caller: Caller) -> Outcome {
    let accounts = ctx.app.access.accounts().await?;
    let others = accounts.iter().filter(|account| account.id != caller.account);
    Ok(json(&json!({ "users": others.map(shown).collect::<Vec<_>>() })))
}

pub async fn add(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        name: String,
        role: Role,
        password: String,
    }
    let Form { name, role, password } = ctx.json_body().await?;
    let account = ctx.app.access.add_user(&name, role, &password).await?;
    ctx.audit(&caller, "user.add", &format!("{} as {role}", account.name)).await;
    Ok(created(&shown(&account)))
}

pub async fn change(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        role: Option<Role>,
        password: Option<String>,
    }
    let Form { role, password } = ctx.json_body().await?;
    let access = &ctx.app.access;
    let mut account = access.account_named(Some(&ctx.params[0])).await?;
    if let Some(password) = password {
        access.set_password(&account, &password).await?;
        ctx.audit(&caller, "user.password", &account.name).await;
    }
    if let Some(role) = role {
        access.set_role(&account, role).await?;
        ctx.audit(&caller, "user.role", &format!("{} as {role}", account.name)).await;
        account.role = role;
    }
    Ok(json(&shown(&account)))
}

/// Also stops the user's turns. Their threads stay, unless `?chats=delete` is given.
pub async fn remove(ctx: RequestContext, caller: Caller) -> Outcome {
    let deletes_chats = match ctx.query("chats").next().as_deref() {
        None | Some("keep") => false,
        Some("delete") => true,
        Some(_) => return Err(Failure::bad_request("`chats` is `keep` or `delete`")),
    };
    let app = &ctx.app;
    let account = app.access.account_named(Some(&ctx.params[0])).await?;
    app.access.remove_user(&account).await?;
    ctx.audit(&caller, "user.remove", &account.name).await;
    for key in app.threads.running().iter().filter(|key| key.account == account.id) {
        app.threads.stop(key).await?;
    }
    if deletes_chats {
        super::removed::erase(&ctx, &caller, &account.id, &account.name).await?;
    }
    Ok(no_content())
}
