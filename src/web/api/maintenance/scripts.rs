//! The owner's scripts.

use std::io;

use hyper::header::{CONTENT_DISPOSITION, HeaderValue};
use serde_json::json;

use super::{config, conflict, relay};
use crate::access::Caller;
use crate::appliance::scripts::Scripts;
use crate::limits::FILE_BYTES_MAX;
use crate::net::pipe::Pipe;
use crate::store::on_disk;
use crate::web::http::context::{RequestContext, json, no_content, typed};
use crate::web::http::failure::{Failure, Outcome};

fn scripts(ctx: &RequestContext) -> io::Result<Scripts> {
    Ok(Scripts::beside(&config::path_of(&ctx.app)?))
}

fn explained(cause: io::Error) -> Failure {
    match cause.kind() {
        io::ErrorKind::NotFound => Failure::not_found("there is no such script"),
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            conflict("bothy may not use the folder `scripts` beside its configuration")
        }
        _ => cause.into(),
    }
}

/// `GET /api/scripts`: `{folder, scripts: [{name, run, bytes, modified}]}`
pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let scripts = scripts(&ctx)?;
    let folder = scripts.folder.to_string_lossy().into_owned();
    let list = on_disk(move || scripts.list()).await.map_err(explained)?;
    Ok(json(&json!({ "folder": folder, "scripts": list })))
}

/// `GET /api/scripts/{name}`: its bytes.
pub async fn get(ctx: RequestContext, _: Caller) -> Outcome {
    let path = scripts(&ctx)?.path(&ctx.params[0])?;
    let file = tokio::fs::File::open(path).await.map_err(explained)?;
    let body = Pipe::new(|sink| async move { relay(file, &sink).await });
    let mut response = typed("application/octet-stream", body);
    response.headers_mut().insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    Ok(response)
}

/// `PUT /api/scripts/{name}`, with the file as the body: `{name, run, notes: [text]}`
pub async fn put(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let (scripts, name) = (scripts(&ctx)?, ctx.params[0].clone());
    scripts.path(&name)?;
    let mut body = ctx.spool_body(FILE_BYTES_MAX).await?;
    // So that it is saved from a disk thread, however small.
    body.flush().await?;
    let saved = body.read_with(move |content| scripts.save(&name, content)).await?;
    let (notes, name) = (saved.map_err(explained)?, &ctx.params[0]);
    ctx.audit(&caller, "script.save", name).await;
    config::recheck_tools(&ctx.app, name).await;
    Ok(json(&json!({ "name": name, "run": format!("scripts/{name}"), "notes": notes })))
}

/// `DELETE /api/scripts/{name}`: 204.
pub async fn remove(ctx: RequestContext, caller: Caller) -> Outcome {
    let (scripts, name) = (scripts(&ctx)?, ctx.params[0].clone());
    on_disk(move || scripts.remove(&name)).await.map_err(explained)?;
    ctx.audit(&caller, "script.remove", &ctx.params[0]).await;
    Ok(no_content())
}
