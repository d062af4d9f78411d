//! The AI SDK's UI message stream.

mod encode;
pub(in crate::web) mod request;

use hyper::Response;
use hyper::header::HeaderValue;

use crate::access::Caller;
use crate::net::pipe::Pipe;
use crate::record::{ThreadKind, fresh_id};
use crate::turn::Feed;
use crate::web::fisk::events::Events;
use crate::web::fisk::turns;
use crate::web::fisk::turns::readable;
use crate::web::http::context::{RequestContext, no_content};
use crate::web::http::failure::Outcome;
use crate::web::http::listener::StreamPermit;
use crate::web::http::stream::event_stream;
use encode::{Encoder, Mode};

pub async fn turn(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let permit = ctx.open_stream()?;
    let (mut admitted, posted) = turns::admit(&mut ctx, caller, request::read).await?;
    if posted.ends_in_prompt {
        // The reply is a new message, in which an output without its call is fatal.
        admitted.feed.announce_afresh();
    }
    if let Some(ctx) = posted.last_call {
        admitted.feed.assume_held(ctx);
    }
    Ok(respond(
        &ctx,
        permit,
        admitted.feed,
        posted.message_id.unwrap_or(admitted.message_id),
        Mode::Live,
    ))
}

pub async fn resume(ctx: RequestContext, caller: Caller) -> Outcome {
    let threads = &ctx.app.threads;
    let key = match readable(&ctx.app, &caller, &ctx.params[0]).await {
        Ok((key, _)) => key,
        Err(_) => threads.address(&caller.account, ThreadKind::Web, &ctx.params[0]).await?.key,
    };
    match threads.rejoin(&key).await? {
        Some(running) => {
            Ok(respond(&ctx, ctx.open_stream()?, running.feed, running.message_id, Mode::Live))
        }
        None => Ok(no_content()),
    }
}

pub async fn replay(ctx: RequestContext, caller: Caller) -> Outcome {
    let (key, row) = readable(&ctx.app, &caller, &ctx.params[0]).await?;
    let feed = Feed::replay(ctx.app.threads.thread(&key, &row)).await?;
    Ok(respond(&ctx, ctx.open_stream()?, feed, fresh_id(), Mode::Replay))
}

fn respond(
    ctx: &RequestContext,
    permit: StreamPermit,
    feed: Feed,
    message_id: String,
    mode: Mode,
) -> Response<Pipe> {
    let base_path = ctx.app.web.base_path.clone();
    let detail = ctx.query("detail").next().is_some();
    let mut response = event_stream(ctx, permit, |sink| {
        Encoder::new(Events::new(sink, feed), base_path, mode, detail).run(message_id)
    });
    response.headers_mut().insert("x-vercel-ai-ui-message-stream", HeaderValue::from_static("v1"));
    response
}
