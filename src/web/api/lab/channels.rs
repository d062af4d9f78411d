//! `/api/notify`

use hyper::StatusCode;
use serde_json::json;

use super::{heading, merged, source};
use crate::access::{Caller, Role};
use crate::lab::LabError;
use crate::web::http::context::{RequestContext, json, ok};
use crate::web::http::failure::{Failure, Outcome};

/// Only owners see a channel's address, since whoever knows it can post there.
pub async fn list(ctx: RequestContext, caller: Caller) -> Outcome {
    let (lab, catalog) = (&ctx.app.lab, ctx.app.lab.catalog());
    let shown = catalog.channels.iter().map(|channel| {
        let waiting = lab.alarms.board().waiting_for(channel.name()).count();
        let (kind, error) =
            (channel.definition.transport.key(), lab.notifier.error(channel.name()));
        let mut state = json!({ "type": kind, "waiting": waiting, "error": error });
        if caller.role == Role::Owner {
            state["definition"] = source(channel);
            state["revision"] = channel.revision().into();
        }
        merged(heading(channel), state)
    });
    Ok(json(&json!({ "channels": Vec::from_iter(shown) })))
}

pub async fn test(ctx: RequestContext, caller: Caller) -> Outcome {
    let (name, _permit) = (&ctx.params[0], ctx.open_stream()?);
    let sent = ctx.app.lab.notifier.test(name, &caller.name).await;
    let sent = sent.ok_or_else(|| LabError::Missing("channel", name.clone()))?;
    sent.map(|()| ok()).map_err(|cause| Failure::new(StatusCode::FAILED_DEPENDENCY, cause))
}
