//! The routes on stored threads.

mod files;
mod listing;

use hyper::StatusCode;
use serde::Deserialize;
use serde_json::json;

use super::call::{Call, json, no_content};
use super::failure::{Failure, Outcome};
use crate::access::{Caller, Role};
use crate::limits::TITLE_CHARS_MAX;
use crate::record::ThreadKind;
use crate::turn::{Address, Event, Refusal, Request, Wish};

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
    let mut key = agent.address(&caller.account, ThreadKind::Web, id).await?.key;
    if agent.stop(&key).await? {
        return Ok(json(&json!({ "stopped": true })));
    }
    if agent.row(&key).await?.is_none() {
        let anothers = agent
            .running()
            .into_iter()
            .find(|running| running.session == *id && caller.role == Role::Owner);
        key = anothers.ok_or_else(|| call.app.refuse(Refusal::NoThread))?;
    }
    Ok(json(&json!({ "stopped": key.account != caller.account && agent.stop(&key).await? })))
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
    let mut feed =
        call.app.agent.admit(request).await.map_err(|refusal| call.app.refuse(refusal))?.feed;
    loop {
        if let Event::End(end) = feed.next().await {
            let error = end.ending.and_then(|ending| ending.error);
            return error.map_or(Ok(no_content()), |error| {
                Err(Failure::new(StatusCode::BAD_GATEWAY, error))
            });
        }
    }
}

pub async fn file(call: Call, caller: Caller) -> Outcome {
    let (key, _) = call.app.stored(&caller, &call.params[0]).await?;
    files::serve(&call, &key, &call.params[1]).await
}
