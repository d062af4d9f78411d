//! The routes on stored threads.

pub mod handover;
pub mod listing;

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::json;

use crate::access::{Caller, Role};
use crate::limits::TITLE_CHARS_MAX;
use crate::record::{ThreadKey, ThreadKind};
use crate::turn::{Address, Input, Refusal, Request};
use crate::web::fisk::turns::{readable, stored};
use crate::web::http::context::{RequestContext, json, no_content};
use crate::web::http::download;
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::turns::{ended, refused};

pub use listing::list;

pub async fn delete(ctx: RequestContext, caller: Caller) -> Outcome {
    let (key, _) = stored(&ctx.app, &caller, &ctx.params[0]).await?;
    let deleted = ctx.app.threads.delete_as_of(&key, ctx.query_number("revision")?).await;
    deleted.map_err(|refusal| refused(&ctx.app, refusal))?;
    ctx.audit(&caller, "thread.delete", &key.session).await;
    tracing::info!(channel = "web", session = key.session, remote = %ctx.peer.remote(), "Deleted a stored conversation");
    Ok(no_content())
}

pub async fn rename(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Change {
        title: String,
        /// The title that the sender means to replace.
        was: Option<String>,
    }
    let (key, row) = stored(&ctx.app, &caller, &ctx.params[0]).await?;
    let Change { title, was } = ctx.json_body().await?;
    let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
    if was.is_some_and(|was| was != row.title && title != row.title) {
        let cause = "the conversation has been renamed since it was read";
        return Err(Failure::new(StatusCode::PRECONDITION_FAILED, cause));
    }
    if !(1..=TITLE_CHARS_MAX).contains(&title.chars().count()) {
        return Err(Failure::bad_request(format!("a title is 1 to {TITLE_CHARS_MAX} characters")));
    }
    ctx.app.threads.rename(&key, title).await.map_err(|refusal| refused(&ctx.app, refusal))?;
    Ok(json(&listing::shown(&stored(&ctx.app, &caller, &key.session).await?.1)))
}

/// Takes a thread id too, since that is all that a page knows.
pub async fn stop(ctx: RequestContext, caller: Caller) -> Outcome {
    let (threads, id) = (&ctx.app.threads, &ctx.params[0]);
    let interrupted = threads.interrupt(&caller.account, ThreadKind::Web, id);
    let key = threads.address(&caller.account, ThreadKind::Web, id).await?.key;
    let stopped = threads.stop(&key).await? || interrupted;
    if stopped || threads.row(&key).await?.is_some() {
        return Ok(json(&json!({ "stopped": stopped })));
    }
    // A turn of any protocol, and for an owner of any account.
    let may_stop = |key: &ThreadKey| key.account == caller.account || caller.role == Role::Owner;
    let key = threads.running().into_iter().find(|key| key.session == *id && may_stop(key));
    let key = key.ok_or_else(|| refused(&ctx.app, Refusal::NoThread))?;
    Ok(json(&json!({ "stopped": threads.stop(&key).await? })))
}

pub async fn withdraw_always(ctx: RequestContext, caller: Caller) -> Outcome {
    let (key, _) = stored(&ctx.app, &caller, &ctx.params[0]).await?;
    ctx.app.threads.ask_again(&key).await.map_err(|refusal| refused(&ctx.app, refusal))?;
    Ok(no_content())
}

pub async fn compact(ctx: RequestContext, caller: Caller) -> Outcome {
    carry_out(ctx, caller, Input::Compact).await
}

pub async fn reset(ctx: RequestContext, caller: Caller) -> Outcome {
    carry_out(ctx, caller, Input::Reset).await
}

async fn carry_out(ctx: RequestContext, caller: Caller, input: Input) -> Outcome {
    let (key, row) = stored(&ctx.app, &caller, &ctx.params[0]).await?;
    let address = Address { key, kind: ThreadKind::Web, thread: row.thread };
    let revision = ctx.query_number("revision")?;
    let request = Request { revision, ..Request::new(caller, address, input) };
    ended(&ctx.app, ctx.app.agent.admit(request).await).await.map(|()| no_content())
}

pub async fn file(ctx: RequestContext, caller: Caller) -> Outcome {
    let (key, _) = readable(&ctx.app, &caller, &ctx.params[0]).await?;
    download::serve(&ctx, &key, &ctx.params[1]).await
}
