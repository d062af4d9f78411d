//! AG-UI.

mod encode;
mod interrupt;
pub(in crate::web) mod request;
mod snapshot;

use crate::access::Caller;
use crate::turn::Feed;
use crate::web::fisk::events::Events;
use crate::web::fisk::turns;
use crate::web::fisk::turns::stored;
use crate::web::http::context::RequestContext;
use crate::web::http::failure::Outcome;
use crate::web::http::stream::event_stream;
use encode::{Encoder, Ids};

pub async fn turn(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let permit = ctx.open_stream()?;
    let (admitted, posted) = turns::admit(&mut ctx, caller, request::read).await?;
    let ids = Ids { thread: posted.thread, run: posted.run_id.unwrap_or_default() };
    let base_path = ctx.app.web.base_path.clone();
    // A client appends to a message whose id it knows, so what it may already have comes as a
    // snapshot, which it merges.
    Ok(event_stream(&ctx, permit, |sink| {
        Encoder::new(Events::new(sink, admitted.feed), ids, base_path).run(admitted.repeat)
    }))
}

pub async fn replay(ctx: RequestContext, caller: Caller) -> Outcome {
    let (key, row) = stored(&ctx.app, &caller, &ctx.params[0]).await?;
    let feed = Feed::replay(ctx.app.threads.thread(&key, &row)).await?;
    let ids = Ids { run: format!("open-{}", key.session), thread: key.session };
    let base_path = ctx.app.web.base_path.clone();
    Ok(event_stream(&ctx, ctx.open_stream()?, |sink| {
        Encoder::new(Events::new(sink, feed), ids, base_path).run(true)
    }))
}
