//! The routes on stored threads.

pub mod files;
pub mod listing;

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::call::{Call, json, no_content};
use super::failure::{Failure, Outcome};
use crate::access::{Caller, Role};
use crate::limits::TITLE_CHARS_MAX;
use crate::record::{ThreadKey, ThreadKind};
use crate::turn::{Address, Admitted, Event, Refusal, Request, Wish};

pub use listing::list;

pub async fn delete(call: Call, caller: Caller) -> Outcome {
    let (key, _) = call.app.stored(&caller, &call.params[0]).await?;
    call.app.agent.delete(&key).await.map_err(|refusal| call.app.refuse(refusal))?;
    tracing::info!(channel = "web", session = key.session, remote = %call.peer.remote(), "Deleted a stored conversation");
    Ok(no_content())
}

pub async fn rename(mut call: Call, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Change {
        title: String,
    }
    let (key, _) = call.app.stored(&caller, &call.params[0]).await?;
    let title =
        call.json_body::<Change>().await?.title.split_whitespace().collect::<Vec<_>>().join(" ");
    if !(1..=TITLE_CHARS_MAX).contains(&title.chars().count()) {
        return Err(Failure::bad_request(format!("a title is 1 to {TITLE_CHARS_MAX} characters")));
    }
    call.app.agent.rename(&key, title).await.map_err(|refusal| call.app.refuse(refusal))?;
    Ok(json(&listing::shown(&call.app.stored(&caller, &key.session).await?.1)))
}

/// Takes a thread id too, since that is all that a page knows.
pub async fn stop(call: Call, caller: Caller) -> Outcome {
    let (agent, id) = (&call.app.agent, &call.params[0]);
    let key = agent.address(&caller.account, ThreadKind::Web, id).await?.key;
    let stopped = agent.stop(&key).await?;
    if stopped || agent.row(&key).await?.is_some() {
        return Ok(json(&json!({ "stopped": stopped })));
    }
    // A turn of any protocol, and for an owner of any account.
    let may_stop = |key: &ThreadKey| key.account == caller.account || caller.role == Role::Owner;
    let key = agent.running().into_iter().find(|key| key.session == *id && may_stop(key));
    let key = key.ok_or_else(|| call.app.refuse(Refusal::NoThread))?;
    Ok(json(&json!({ "stopped": agent.stop(&key).await? })))
}

pub async fn compact(call: Call, caller: Caller) -> Outcome {
    carry_out(call, caller, Wish::Compact).await
}

pub async fn reset(call: Call, caller: Caller) -> Outcome {
    carry_out(call, caller, Wish::Reset).await
}

async fn carry_out(call: Call, caller: Caller, wish: Wish) -> Outcome {
    let (key, row) = call.app.stored(&caller, &call.params[0]).await?;
    let request =
        Request::new(caller, Address { key, kind: ThreadKind::Web, thread: row.thread }, wish);
    ended(&call, call.app.agent.admit(request).await).await.map(|()| no_content())
}

/// Waits for a compaction or a reset.
pub async fn ended(call: &Call, admitted: Result<Admitted, Refusal>) -> Result<(), Failure> {
    let mut feed = admitted.map_err(|refusal| call.app.refuse(refusal))?.feed;
    loop {
        if let Event::End(end) = feed.next().await {
            return end
                .error()
                .map_or(Ok(()), |error| Err(Failure::new(StatusCode::BAD_GATEWAY, error)));
        }
    }
}

pub async fn file(call: Call, caller: Caller) -> Outcome {
    let (key, _) = call.app.readable(&caller, &call.params[0]).await?;
    files::serve(&call, &key, &call.params[1]).await
}
