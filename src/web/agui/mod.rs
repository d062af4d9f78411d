//! AG-UI.

mod encode;
mod interrupt;
pub(super) mod request;
mod snapshot;

use super::call::Call;
use super::events::{self, Events};
use super::failure::Outcome;
use super::turns;
use crate::access::Caller;
use crate::turn::Feed;
use encode::{Encoder, Ids};

pub async fn turn(mut call: Call, caller: Caller) -> Outcome {
    let permit = call.open_stream()?;
    let (admitted, posted) = turns::admit(&mut call, caller, request::read).await?;
    let ids = Ids { thread: posted.thread, run: posted.run_id.unwrap_or_default() };
    let base_path = call.app.web.base_path.clone();
    // A client appends to a message whose id it knows, so what it may already have comes as a
    // snapshot, which it merges.
    Ok(events::stream(&call, permit, |sink| {
        Encoder::new(Events::new(sink, admitted.feed), ids, base_path).run(admitted.repeat)
    }))
}

pub async fn replay(call: Call, caller: Caller) -> Outcome {
    let (key, row) = call.app.stored(&caller, &call.params[0]).await?;
    let feed = Feed::replay(call.app.agent.thread(&key, &row)).await?;
    let ids = Ids { run: format!("open-{}", key.session), thread: key.session };
    let base_path = call.app.web.base_path.clone();
    Ok(events::stream(&call, call.open_stream()?, |sink| {
        Encoder::new(Events::new(sink, feed), ids, base_path).run(true)
    }))
}
