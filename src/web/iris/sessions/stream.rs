//! `GET /sessions/{id}/stream`

use hyper::StatusCode;

use super::session;
use crate::access::Caller;
use crate::limits::web::SESSION_STREAMS_MAX;
use crate::turn::{Follower, MessageEvent};
use crate::web::http::context::RequestContext;
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::json_writer::JsonWriter;
use crate::web::http::stream::{Heartbeat, event_stream};
use crate::web::iris::audience::Audience;
use crate::web::iris::observed::{Carrier, Observed};

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, row) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    let permit = ctx.open_stream()?;
    let counted = Audience::of(&ctx).count_stream(&address.key).ok_or_else(|| {
        let cause = format!("the session has its limit of {SESSION_STREAMS_MAX} streams");
        Failure::new(StatusCode::TOO_MANY_REQUESTS, cause)
    })?;
    let (mut follower, question) = Follower::start(&ctx.app.threads, &address.key).await?;
    let texts = ctx.app.threads.thread(&address.key, &row).texts();
    Ok(event_stream(&ctx, permit, |sink| async move {
        let (_counted, mut heartbeat) = (counted, Heartbeat::new(sink.clone(), ":ping\n\n"));
        sink.raw(":ok\n\n");
        let mut observed = Observed::new(JsonWriter { sink, texts }, address, Carrier::Sse);
        observed.ask_again(question).await?;
        while let Some(mut feed) = heartbeat.during(follower.next_run()).await? {
            observed.begin_run(&feed);
            let mut is_over = false;
            while !is_over {
                let event = heartbeat.during(feed.next()).await;
                is_over = matches!(event, MessageEvent::End(_));
                Box::pin(observed.write(event, &feed)).await?;
            }
            follower.pass(&feed);
        }
        Ok(())
    }))
}
