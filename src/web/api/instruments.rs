//! What the console needs to add an instrument. Their tools are run as any others are.

use std::path::Path;

use hyper::StatusCode;
use serde_json::json;

use super::maintenance::config::path_of;
use crate::access::Caller;
use crate::config::instruments::Instrument;
use crate::instruments::{shared_device, tools};
use crate::limits::web::SMALL_BODY_BYTES_MAX;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::{Failure, Outcome};

/// `GET /api/instruments`: `{instruments: [{name, description, points: [{name, unit, …}]}]}`
pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let setup = ctx.app.config.current();
    let instruments = Vec::from_iter(setup.file.instruments.iter().map(|it| tools::summary(it)));
    Ok(json(&json!({ "instruments": instruments })))
}

/// `POST /api/instruments/try`, with one definition: `{readings, traffic}`. It stores nothing.
pub async fn try_out(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let (text, file) = (ctx.text_body(SMALL_BODY_BYTES_MAX).await?, path_of(&ctx.app)?);
    let instrument = Instrument::parse(&text, file.parent().unwrap_or(Path::new("/")));
    let instrument = instrument.map_err(Failure::bad_request)?;
    let sharing = shared_device(&instrument).map(|name| ctx.app.runs.share(name, &caller.name));
    let _shared = sharing.transpose().map_err(|holder| {
        let cause =
            format!("{} is in use by {}; try again when that ends", holder.lock, holder.tool);
        Failure::new(StatusCode::CONFLICT, cause)
    })?;
    ctx.audit(&caller, "instrument.try", &instrument.definition).await;
    Ok(json(&ctx.app.instruments.try_out(&instrument, &ctx.app.secrets).await))
}
