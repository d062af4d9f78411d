//! The lab folder's routes. `docs/api.md` lists them.

use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use hyper::StatusCode;
use hyper::body::Body;
use serde::Serialize;
use serde_json::json;

use crate::access::{Caller, Entry};
use crate::folder::{self, FolderError, FolderPath, Saved};
use crate::limits::folder::{FOLDER_FILE_BYTES_MAX, LISTING_ENTRIES_MAX};
use crate::record::rfc3339;
use crate::store::{disk, on_disk};
use crate::tools::documents::{Shelf, Status};
use crate::web::http::context::{RequestContext, json, no_content};
use crate::web::http::download;
use crate::web::http::failure::{Failure, Outcome};

impl From<FolderError> for Failure {
    fn from(error: FolderError) -> Self {
        let message = error.to_string();
        match error {
            FolderError::BadName(_) => Self::bad_request(message),
            FolderError::Missing => Self::not_found(message),
            FolderError::Conflict(_) => Self::new(StatusCode::CONFLICT, message),
            FolderError::Full => Self::new(StatusCode::INSUFFICIENT_STORAGE, message),
            FolderError::Storage(cause) => cause.into(),
        }
    }
}

#[derive(Serialize)]
struct Listing {
    path: String,
    entries: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_after: Option<String>,
    /// Other boxes' changes are still being copied.
    behind: bool,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(flatten)]
    file: Option<FileFacts>,
}

#[derive(Serialize)]
struct FileFacts {
    bytes: u64,
    modified: String,
    #[serde(flatten)]
    status: Status,
}

/// `GET /api/folder?path=&after=`
pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let [path, after] = ["path", "after"].map(|name| ctx.query(name).next().unwrap_or_default());
    let (lab, path) = (&ctx.app.folder, FolderPath::parse(&path)?);
    let behind = !lab.catch_up().await;
    let (path, found) = lab.find(&path).await?;
    if !path.is_top() && !found.is_some_and(|found| found.is_dir()) {
        return Err(FolderError::Missing.into());
    }
    let (folder, shelf) = (lab.root.join(path.as_str()), Shelf::of_lab(lab));
    let listing = on_disk(move || {
        let mut found = folder::list(&folder, &after, LISTING_ENTRIES_MAX + 1)?;
        let has_more = found.len() > LISTING_ENTRIES_MAX;
        found.truncate(LISTING_ENTRIES_MAX);
        let next_after = found.last().filter(|_| has_more).map(|(name, _)| name.clone());
        let entries = found.into_iter().map(|(name, found)| {
            let modified = found.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
            let file = found.is_file().then(|| FileFacts {
                bytes: found.len(),
                modified: rfc3339(modified.unwrap_or_default().as_millis() as u64),
                status: shelf.status(&path.join(&name), &found),
            });
            Listed { name, kind: if file.is_some() { "file" } else { "folder" }, file }
        });
        Ok(Listing { entries: entries.collect(), path: path.to_string(), next_after, behind })
    });
    Ok(json(&listing.await?))
}

/// `GET /api/folder/search?q=`: as the agent's `search_files`.
pub async fn search(ctx: RequestContext, _: Caller) -> Outcome {
    let query = ctx.query("q").next().ok_or_else(|| Failure::bad_request("`q` is required"))?;
    let (lab, documents) = (&ctx.app.folder, ctx.app.config.current().toolbox.documents());
    let behind = !lab.catch_up().await;
    let found = documents.search(vec![Shelf::of_lab(lab)], Path::new("."), &query).await;
    let mut found = found.map_err(|cause| match cause.kind() {
        io::ErrorKind::ResourceBusy => Failure::unavailable(cause.to_string()),
        _ => cause.into(),
    })?;
    found["behind"] = behind.into();
    Ok(json(&found))
}

/// `GET /api/folder/files/{path}`
pub async fn get(ctx: RequestContext, _: Caller) -> Outcome {
    let (lab, path) = (&ctx.app.folder, FolderPath::parse(&ctx.params[0])?);
    if !lab.catch_up().await {
        return Err(Failure::unavailable("this box's copy of the lab folder is not up to date"));
    }
    let (path, found) = lab.find(&path).await?;
    found.filter(|found| found.is_file()).ok_or(FolderError::Missing)?;
    download::serve_file(&ctx, lab.root.join(path.as_str()), path.name()).await
}

/// `PUT /api/folder/files/{path}[?replace=false]`, with the file as the body.
pub async fn put(ctx: RequestContext, caller: Caller) -> Outcome {
    let may_replace = match ctx.query("replace").next().as_deref() {
        None | Some("true") => true,
        Some("false") => false,
        Some(_) => return Err(Failure::bad_request("`replace` must be true or false")),
    };
    let (path, declared) =
        (FolderPath::parse(&ctx.params[0])?, ctx.request.body().size_hint().lower());
    if ctx.params[0].ends_with('/') {
        return Err(Failure::bad_request("the path must end in the file's name"));
    } else if declared > FOLDER_FILE_BYTES_MAX {
        return Err(folder::too_large().into());
    }
    let (app, bodies) = (ctx.app.clone(), ctx.bodies.clone());
    to_the_end(async move {
        let (_body, state_dir) = (bodies.admit()?, app.state_dir.clone());
        on_disk(move || disk::ensure_room(&state_dir, declared)).await?;
        let claim = app.folder.claim(&path)?;
        let Saved { path, bytes, replaced } =
            app.folder.save(&claim, &path, &mut ctx.into_reader(), may_replace).await?;
        let action = if replaced { "folder.replace" } else { "folder.add" };
        app.access
            .audit
            .record(Entry::by(&caller, action, &format!("{path} ({bytes} bytes)")))
            .await;
        Ok(json(&json!({ "path": path.as_str(), "bytes": bytes, "replaced": replaced })))
    })
    .await
}

/// `DELETE /api/folder/files/{path}`: a file, or a folder with all in it.
pub async fn remove(ctx: RequestContext, caller: Caller) -> Outcome {
    to_the_end(async move {
        let path = ctx.app.folder.remove(&FolderPath::parse(&ctx.params[0])?).await?;
        ctx.audit(&caller, "folder.remove", path.as_str()).await;
        Ok(no_content())
    })
    .await
}

/// In a task, so that a hang-up leaves no change unaudited and no piece of an upload behind.
async fn to_the_end(change: impl Future<Output = Outcome> + Send + 'static) -> Outcome {
    let change: std::pin::Pin<Box<dyn Future<Output = Outcome> + Send>> = Box::pin(change);
    tokio::spawn(change).await.map_err(io::Error::from)?
}
