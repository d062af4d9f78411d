//! `/upload` and `/files`, and the `local` names by which a message refers to an upload.

use hyper::body::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;

use crate::access::Caller;
use crate::app::App;
use crate::limits::{FILE_BYTES_MAX, FILES_PER_MESSAGE_MAX};
use crate::record::{Address, FileRef, Metadata, ThreadKind, is_safe_id};
use crate::store::{find_file, remove_file, save_file};
use crate::web::http::context::{RequestContext, json};
use crate::web::http::download;
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::turns::refused;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Deserialize)]
pub struct Attachment {
    local: String,
}

pub fn local(address: &Address, file: &FileRef) -> String {
    format!("{}/attachments/{}", address.channel(), file.name)
}

/// A thread id that a path cannot hold as it is, is replaced by its session id, which serves as well.
pub fn url(address: &Address, file: &FileRef) -> String {
    let is_safe = is_safe_id(&address.thread);
    let id = if is_safe { &address.thread } else { &address.key.session };
    let name = utf8_percent_encode(&file.name, RESERVED);
    format!("/files/{}{id}/{name}", address.kind.channel_prefix())
}

fn checked_name(name: &str) -> Result<&str, Failure> {
    let is_plain = !name.is_empty() && !name.contains(['/', '\0']) && !name.contains("..");
    let cause = "invalid file name: it must not be empty, or hold `/` or `..`";
    is_plain.then_some(name).ok_or_else(|| Failure::bad_request(cause))
}

pub async fn upload(ctx: RequestContext, caller: Caller) -> Outcome {
    let channel = ctx.query("channel").next().unwrap_or_default();
    let address = channel_address(&ctx, &caller, &channel).await?;
    receive(ctx, &address, true).await
}

pub async fn receive(ctx: RequestContext, address: &Address, may_be_empty: bool) -> Outcome {
    let name = ctx.request.headers().get("x-filename");
    let name = name.ok_or_else(|| Failure::bad_request("the X-Filename header is required"))?;
    let name = checked_name(&String::from_utf8_lossy(name.as_bytes()))?.to_owned();
    if ctx.request.body().size_hint().lower() > FILE_BYTES_MAX {
        return Err(Failure::body_over(FILE_BYTES_MAX));
    }
    let app = ctx.app.clone();
    let (bodies, store) = (ctx.bodies.clone(), &app.store);
    let _body = bodies.admit()?;
    // Made first, so that no file is kept that deleting a thread would not remove.
    if app.threads.row(&address.key).await?.is_none() {
        app.threads
            .describe(address, Metadata::new())
            .await
            .map_err(|refusal| refused(&app, refusal))?;
    }
    let file = save_file(&**store, &address.key, &name, &mut ctx.into_reader()).await?;
    if file.bytes == 0 && !may_be_empty {
        remove_file(&**store, &address.key, &file).await?;
        return Err(Failure::bad_request("the file is empty"));
    }
    Ok(json(&json!({ "local": local(address, &file) })))
}

pub async fn download(ctx: RequestContext, caller: Caller) -> Outcome {
    let served = async {
        let address = channel_address(&ctx, &caller, &ctx.params[0]).await?;
        download::serve(&ctx, &address.key, checked_name(&ctx.params[1])?).await
    };
    served.await.map_err(Failure::in_plain_text)
}

/// Only this thread's own files: a name is never used as a path.
pub async fn attached(
    app: &App,
    address: &Address,
    attachments: &[Attachment],
) -> Result<Vec<FileRef>, Failure> {
    if attachments.len() > FILES_PER_MESSAGE_MAX {
        return Err(Failure::too_large(format!(
            "the message has more than the limit of {FILES_PER_MESSAGE_MAX} attachments"
        )));
    }
    let (folder, mut files) = (format!("{}/attachments/", address.channel()), Vec::new());
    for Attachment { local } in attachments {
        let name = local.strip_prefix(&folder).unwrap_or_default();
        files.push(find_file(&*app.store, &address.key, name).await?.ok_or_else(|| {
            Failure::bad_request(format!(
                "the attachment {local:.200} is no upload of this channel"
            ))
        })?);
    }
    Ok(files)
}

/// The caller's thread that Iris would call `channel`. It need not exist.
pub async fn channel_address(
    ctx: &RequestContext,
    caller: &Caller,
    channel: &str,
) -> Result<Address, Failure> {
    let named = [ThreadKind::Web, ThreadKind::Api]
        .into_iter()
        .find_map(|kind| Some((kind, channel.strip_prefix(kind.channel_prefix())?)));
    let cause = "invalid channel: it is WEBUI- or SESSION-, then a thread's id";
    let (kind, id) = named.ok_or_else(|| Failure::bad_request(cause))?;
    super::check_thread_id("channel", id)?;
    Ok(ctx.app.threads.address(&caller.account, kind, id).await?)
}
