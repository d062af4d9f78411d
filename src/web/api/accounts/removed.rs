//! What removed users have left on the box, and deleting it.

use serde_json::json;

use crate::access::{Account, Caller};
use crate::app::App;
use crate::limits::access::REMOVED_USERS_MAX;
use crate::record::{Millis, rfc3339};
use crate::web::http::context::{RequestContext, json, no_content};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::turns::refused;

struct Leaver {
    id: String,
    /// Who it was and when they went. Format 1 kept neither.
    known: Option<(String, Millis)>,
}

async fn leavers(app: &App) -> Result<Vec<Leaver>, Failure> {
    let noted = app.access.removed_users().await?.into_iter();
    let mut leavers: Vec<_> =
        noted.map(|user| Leaver { id: user.id, known: Some((user.name, user.at)) }).collect();
    let mut after = String::new();
    while leavers.len() < REMOVED_USERS_MAX
        && let Some(id) = app.threads.next_account(after).await?
    {
        after = id.clone();
        let is_new = Account::is_id(&id) && leavers.iter().all(|leaver| leaver.id != id);
        if is_new && app.access.account(&id).await?.is_none() {
            leavers.push(Leaver { id, known: None });
        }
    }
    Ok(leavers)
}

/// `GET /api/removed-users`: `{users: [{id, name, removed}]}`
pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let shown = leavers(&ctx.app).await?.into_iter().map(|Leaver { id, known }| {
        let (name, at) = known.unzip();
        json!({ "id": id, "name": name, "removed": at.map(rfc3339) })
    });
    Ok(json(&json!({ "users": shown.collect::<Vec<_>>() })))
}

/// `DELETE /api/removed-users/{id}`
pub async fn delete(ctx: RequestContext, caller: Caller) -> Outcome {
    let leaver = leavers(&ctx.app).await?.into_iter().find(|leaver| leaver.id == ctx.params[0]);
    let Leaver { id, known } =
        leaver.ok_or_else(|| Failure::not_found("there is no such removed user"))?;
    erase(&ctx, &caller, &id, known.as_ref().map_or(&id, |(name, _)| name)).await?;
    Ok(no_content())
}

/// If it is cut short, the user is still listed, and it can be done again.
pub(super) async fn erase(
    ctx: &RequestContext,
    caller: &Caller,
    account: &str,
    name: &str,
) -> Result<(), Failure> {
    let app = &ctx.app;
    ctx.audit(caller, "user.erase", name).await;
    app.threads.erase_account(account).await.map_err(|refusal| refused(app, refusal))?;
    Ok(app.access.forget_removed_user(account).await?)
}
