//! `POST /sessions/{id}/handover`: sends a colleague a copy of a chat.

use std::io;

use serde::Deserialize;
use serde_json::json;

use crate::access::Caller;
use crate::turn::{HandedOver, Handover};
use crate::web::fisk::turns::stored;
use crate::web::http::context::{RequestContext, created, json};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::turns::refused;

pub async fn post(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        to: String,
    }
    let (chat, _) = stored(&ctx.app, &caller, &ctx.params[0]).await?;
    let Form { to } = ctx.json_body().await?;
    let to = ctx.app.access.account_named(Some(&to)).await?;
    if to.id == caller.account {
        return Err(Failure::bad_request("the chat is yours already; name someone else in `to`"));
    }
    let revision = ctx.query_number("revision")?;
    let handover = Handover { chat, revision, from: caller.name.clone(), to };
    // In a task, so that a hang-up stops neither the copy nor its entry in the audit log.
    let tasks = ctx.app.shutdown.tasks.clone();
    tasks.spawn(carry_out(ctx, caller, handover)).await.map_err(io::Error::from)?
}

async fn carry_out(ctx: RequestContext, caller: Caller, handover: Handover) -> Outcome {
    let done = handover.carry_out(&ctx.app.threads).await;
    let HandedOver { copy, repeat } = done.map_err(|refusal| refused(&ctx.app, refusal))?;
    let shown = json!({ "id": copy.session, "to": handover.to.name, "repeat": repeat });
    if repeat {
        return Ok(json(&shown));
    }
    let detail = format!("{} to {} as {}", handover.chat.session, handover.to.name, copy.session);
    ctx.audit(&caller, "thread.handover", &detail).await;
    Ok(created(&shown))
}
