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
use crate::web::call::{Call, json, no_content, typed};
use crate::web::failure::{Failure, Outcome};

fn scripts(call: &Call) -> io::Result<Scripts> {
    Ok(Scripts::beside(&config::path_of(&call.app)?))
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
pub async fn list(call: Call, _: Caller) -> Outcome {
    let scripts = scripts(&call)?;
    let folder = scripts.folder.to_string_lossy().into_owned();
    let list = on_disk(move || scripts.list()).await.map_err(explained)?;
    Ok(json(&json!({ "folder": folder, "scripts": list })))
}

/// `GET /api/scripts/{name}`: its bytes.
pub async fn get(call: Call, _: Caller) -> Outcome {
    let path = scripts(&call)?.path(&call.params[0])?;
    let file = tokio::fs::File::open(path).await.map_err(explained)?;
    let body = Pipe::new(|sink| async move { relay(file, &sink).await });
    let mut response = typed("application/octet-stream", body);
    response.headers_mut().insert(CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    Ok(response)
}

/// `PUT /api/scripts/{name}`, with the file as the body: `{name, run, notes: [text]}`
pub async fn put(mut call: Call, caller: Caller) -> Outcome {
    let (scripts, name) = (scripts(&call)?, call.params[0].clone());
    scripts.path(&name)?;
    let mut body = call.spool_body(FILE_BYTES_MAX).await?;
    // So that it is saved from a disk thread, however small.
    body.flush().await?;
    let saved = body.read_with(move |content| scripts.save(&name, content)).await?;
    let (notes, name) = (saved.map_err(explained)?, &call.params[0]);
    call.audit(&caller, "script.save", name).await;
    config::recheck_tools(&call.app, name).await;
    Ok(json(&json!({ "name": name, "run": format!("scripts/{name}"), "notes": notes })))
}

/// `DELETE /api/scripts/{name}`: 204.
pub async fn remove(call: Call, caller: Caller) -> Outcome {
    let (scripts, name) = (scripts(&call)?, call.params[0].clone());
    on_disk(move || scripts.remove(&name)).await.map_err(explained)?;
    call.audit(&caller, "script.remove", &call.params[0]).await;
    Ok(no_content())
}
