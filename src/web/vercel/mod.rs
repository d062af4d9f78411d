//! The AI SDK's UI message stream.

mod encode;
pub(super) mod request;

use hyper::Response;
use hyper::header::HeaderValue;

use super::call::{Call, no_content};
use super::events::{self, Events};
use super::failure::Outcome;
use super::listener::StreamPermit;
use super::turns;
use crate::access::Caller;
use crate::net::pipe::Pipe;
use crate::record::{ThreadKind, fresh_id};
use crate::turn::Feed;
use encode::{Encoder, Mode};

pub async fn turn(mut call: Call, caller: Caller) -> Outcome {
    let permit = call.open_stream()?;
    let (mut admitted, posted) = turns::admit(&mut call, caller, request::read).await?;
    if posted.ends_in_prompt {
        // The reply is a new message, in which an output without its call is fatal.
        admitted.feed.announce_afresh();
    }
    if let Some(call) = posted.last_call {
        admitted.feed.assume_held(call);
    }
    Ok(respond(
        &call,
        permit,
        admitted.feed,
        posted.message_id.unwrap_or(admitted.message_id),
        Mode::Live,
    ))
}

pub async fn resume(call: Call, caller: Caller) -> Outcome {
    let agent = &call.app.agent;
    let key = match call.app.readable(&caller, &call.params[0]).await {
        Ok((key, _)) => key,
        Err(_) => agent.address(&caller.account, ThreadKind::Web, &call.params[0]).await?.key,
    };
    match agent.rejoin(&key).await? {
        Some(running) => {
            Ok(respond(&call, call.open_stream()?, running.feed, running.message_id, Mode::Live))
        }
        None => Ok(no_content()),
    }
}

pub async fn replay(call: Call, caller: Caller) -> Outcome {
    let (key, row) = call.app.readable(&caller, &call.params[0]).await?;
    let feed = Feed::replay(call.app.agent.thread(&key, &row)).await?;
    Ok(respond(&call, call.open_stream()?, feed, fresh_id(), Mode::Replay))
}

fn respond(
    call: &Call,
    permit: StreamPermit,
    feed: Feed,
    message_id: String,
    mode: Mode,
) -> Response<Pipe> {
    let base_path = call.app.web.base_path.clone();
    let detail = call.query("detail").next().is_some();
    let mut response = events::stream(call, permit, |sink| {
        Encoder::new(Events::new(sink, feed), base_path, mode, detail).run(message_id)
    });
    response.headers_mut().insert("x-vercel-ai-ui-message-stream", HeaderValue::from_static("v1"));
    response
}
