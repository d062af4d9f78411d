//! The machine around bothy: its devices, logs, power and updates.
//!
//! All but `devices`, `get` and `restart` are 501 unless `get` says `managed`.

use std::path::Path;

use hyper::StatusCode;
use serde_json::json;

use super::{begin_heavy_work, relay};
use crate::access::Caller;
use crate::appliance::devices;
use crate::appliance::system::{Request, SystemError};
use crate::instruments::sysfs;
use crate::limits::appliance::{LOG_LINES, LOG_LINES_MAX};
use crate::net::pipe::Pipe;
use crate::store::on_disk;
use crate::web::http::context::{RequestContext, json, ok, typed};
use crate::web::http::failure::{Failure, Outcome};

impl From<SystemError> for Failure {
    fn from(error: SystemError) -> Self {
        let status = match error {
            SystemError::Absent => StatusCode::NOT_IMPLEMENTED,
            SystemError::Refused(_) => StatusCode::BAD_REQUEST,
            SystemError::Lost(_) => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error.to_string())
    }
}

/// `GET /api/devices`: `{devices: [{kind, path, stable_path, description, usable}]}`
pub async fn devices(_: RequestContext, _: Caller) -> Outcome {
    let root = Path::new("/");
    let (devices, sensors) = on_disk(|| Ok((devices::list(root), sysfs::list(root)))).await?;
    Ok(json(&json!({ "devices": devices, "sensors": sensors })))
}

/// `GET /api/system`: `{managed, image}`. Off the image, `image` is null; on it,
/// `{version, slot, update}`, where `update` is null or the latest one:
/// `{version, state: "waiting" | "trying" | "kept" | "rolled_back", cause}`.
pub async fn get(_: RequestContext, _: Caller) -> Outcome {
    match Request::begin("status").await {
        Err(SystemError::Absent) => Ok(json(&json!({ "managed": false, "image": null }))),
        request => Ok(json(&json!({ "managed": true, "image": request?.json().await?["image"] }))),
    }
}

/// `GET /api/logs[?lines=N][&all=true]`: plain text, oldest first. `all` adds the rest of the system.
pub async fn logs(ctx: RequestContext, _: Caller) -> Outcome {
    let lines = ctx.query_number("lines")?.unwrap_or(LOG_LINES).clamp(1, LOG_LINES_MAX);
    let scope = if ctx.query("all").any(|all| all == "true") { "all" } else { "bothy" };
    let text = Request::begin(&format!("logs {scope} {lines}")).await?.reply().await?;
    let body = Pipe::new(|sink| async move { relay(text, &sink).await });
    Ok(typed("text/plain; charset=utf-8", body))
}

/// `POST /api/system/restart`: bothy alone, once its turns have drained.
pub async fn restart(ctx: RequestContext, caller: Caller) -> Outcome {
    ctx.audit(&caller, "restart", "").await;
    ctx.app.maintenance.restart.begin(&ctx.app.shutdown);
    Ok(ok())
}

/// `POST /api/system/reboot` and `/api/system/poweroff`
pub async fn power(ctx: RequestContext, caller: Caller, action: &str) -> Outcome {
    let request = Request::begin(action).await?;
    // The service acts once it is asked for its reply.
    ctx.audit(&caller, action, "").await;
    request.reply().await?;
    Ok(ok())
}

/// `POST /api/update`, with the signed update as the body: `{version}`. The next boot tries it.
pub async fn update(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let _alone = begin_heavy_work(&ctx.app)?;
    let mut request = Request::begin("update").await?;
    while let Some(chunk) = ctx.next_chunk().await?
        && request.send(&chunk).await
    {}
    let installed = request.json().await?;
    ctx.audit(&caller, "update", installed["version"].as_str().unwrap_or_default()).await;
    Ok(json(&installed))
}
