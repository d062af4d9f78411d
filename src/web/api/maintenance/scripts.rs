//! The owner's scripts.

use std::io;
use std::path::Path;

use hyper::header::{CONTENT_DISPOSITION, ETAG, HeaderValue};
use serde_json::json;

use super::{config, conflict, relay};
use crate::access::Caller;
use crate::appliance::scripts::{Scripts, revision};
use crate::config::{Command, Piece};
use crate::limits::FILE_BYTES_MAX;
use crate::net::pipe::Pipe;
use crate::store::disk::if_found;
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

/// Refuses a change whose `?revision=` is not the script's. That of a missing one is empty.
async fn check_revision(ctx: &RequestContext, path: &Path) -> Result<(), Failure> {
    let Some(seen) = ctx.query("revision").next() else { return Ok(()) };
    let file = if_found(tokio::fs::metadata(path).await).map_err(explained)?;
    match file.as_ref().map(revision).unwrap_or_default() == seen {
        true => Ok(()),
        false => Err(conflict("someone has changed this script since you looked; look again")),
    }
}

fn cleans_up_with(command: &Command, script: &str) -> bool {
    let ending = format!("scripts/{script}");
    let mut pieces = command.cleanup.iter().flat_map(|argument| &argument.0);
    // It may be the program, an interpreter's argument, or a word in a shell's line.
    pieces.any(|piece| {
        let Piece::Text(text) = piece else { return false };
        let mut rests = text.split(&ending).skip(1);
        rests.any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || "._-".contains(c)))
    })
}

/// `GET /api/scripts`: `{folder, scripts: [{name, run, bytes, modified, revision}]}`
pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let scripts = scripts(&ctx)?;
    let folder = scripts.folder.to_string_lossy().into_owned();
    let list = on_disk(move || scripts.list()).await.map_err(explained)?;
    Ok(json(&json!({ "folder": folder, "scripts": list })))
}

/// `GET /api/scripts/{name}`: its bytes, with its revision as the `ETag`.
pub async fn get(ctx: RequestContext, _: Caller) -> Outcome {
    let path = scripts(&ctx)?.path(&ctx.params[0])?;
    let file = tokio::fs::File::open(path).await.map_err(explained)?;
    let tag = format!("\"{}\"", revision(&file.metadata().await?));
    let body = Pipe::new(|sink| async move { relay(file, &sink).await });
    let mut response = typed("application/octet-stream", body);
    response.headers_mut().insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    response.headers_mut().insert(ETAG, tag.try_into().expect("it is made of hex"));
    Ok(response)
}

/// `PUT /api/scripts/{name}[?revision=]`, with the file as the body: `{name, run, notes: [text]}`
pub async fn put(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let (scripts, name) = (scripts(&ctx)?, ctx.params[0].clone());
    let path = scripts.path(&name)?;
    let mut body = ctx.spool_body(FILE_BYTES_MAX).await?;
    // So that it is saved from a disk thread, however small.
    body.flush().await?;
    let editing = ctx.app.maintenance.editing.lock().await;
    check_revision(&ctx, &path).await?;
    let saved = body.read_with(move |content| scripts.save(&name, content)).await?;
    drop(editing);
    let (notes, name) = (saved.map_err(explained)?, &ctx.params[0]);
    ctx.audit(&caller, "script.save", name).await;
    config::recheck_tools(&ctx.app, name).await;
    Ok(json(&json!({ "name": name, "run": format!("scripts/{name}"), "notes": notes })))
}

/// `DELETE /api/scripts/{name}[?revision=]`: 204, or 409 for one that a cleanup needs.
pub async fn remove(ctx: RequestContext, caller: Caller) -> Outcome {
    let (scripts, name) = (scripts(&ctx)?, ctx.params[0].clone());
    let _editing = ctx.app.maintenance.editing.lock().await;
    check_revision(&ctx, &scripts.path(&name)?).await?;
    let setup = ctx.app.config.current();
    if let Some(command) = setup.config.commands.iter().find(|it| cleans_up_with(it, &name)) {
        return Err(conflict(format!(
            "the command `{}` needs this script for its cleanup; change the configuration first",
            command.name
        )));
    }
    on_disk(move || scripts.remove(&name)).await.map_err(explained)?;
    ctx.audit(&caller, "script.remove", &ctx.params[0]).await;
    Ok(no_content())
}
