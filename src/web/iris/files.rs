//! `/upload` and `/files`, and the `local` names by which a message refers to an upload.

use hyper::body::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;

use crate::access::Caller;
use crate::limits::{FILE_BYTES_MAX, FILES_PER_MESSAGE_MAX};
use crate::record::{Address, FileRef, Metadata};
use crate::store::{find_file, save_file};
use crate::web::App;
use crate::web::call::{Call, json};
use crate::web::failure::{Failure, Outcome};
use crate::web::threads;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Deserialize)]
pub struct Attachment {
    local: String,
}

pub fn local(address: &Address, file: &FileRef) -> String {
    format!("{}/attachments/{}", address.channel(), file.name)
}

/// A thread id that Iris could not have is replaced by its session id, which serves as well.
pub fn url(address: &Address, file: &FileRef) -> String {
    let is_safe = crate::record::is_safe_id(&address.thread);
    let id = if is_safe { &address.thread } else { &address.key.session };
    let name = utf8_percent_encode(&file.name, RESERVED);
    format!("/files/{}{id}/{name}", address.kind.channel_prefix())
}

fn checked_name(name: &str) -> Result<&str, Failure> {
    let is_plain = !name.is_empty() && !name.contains(['/', '\0']) && !name.contains("..");
    let cause = "invalid file name: it must not be empty, or hold `/` or `..`";
    is_plain.then_some(name).ok_or_else(|| Failure::bad_request(cause))
}

pub async fn upload(call: Call, caller: Caller) -> Outcome {
    let channel = call.query("channel").next().unwrap_or_default();
    let address = call.channel(&caller, &channel).await?;
    receive(call, &address, true).await
}

pub async fn receive(call: Call, address: &Address, may_be_empty: bool) -> Outcome {
    let name = call.request.headers().get("x-filename");
    let name = name.ok_or_else(|| Failure::bad_request("the X-Filename header is required"))?;
    let name = checked_name(&String::from_utf8_lossy(name.as_bytes()))?.to_owned();
    if call.request.body().size_hint().lower() > FILE_BYTES_MAX {
        return Err(Failure::body_over(FILE_BYTES_MAX));
    }
    let app = call.app.clone();
    let (_body, agent) = (app.read_a_body()?, &app.agent);
    // Made first, so that no file is kept that deleting a thread would not remove.
    if agent.row(&address.key).await?.is_none() {
        agent.describe(address, Metadata::new()).await.map_err(|refusal| app.refuse(refusal))?;
    }
    let file = save_file(&*agent.store, &address.key, &name, &mut call.into_reader()).await?;
    if file.bytes == 0 && !may_be_empty {
        agent.store.remove_all(&address.key.blob_key(&file.name)).await?;
        return Err(Failure::bad_request("the file is empty"));
    }
    Ok(json(&json!({ "local": local(address, &file) })))
}

pub async fn download(call: Call, caller: Caller) -> Outcome {
    let served = async {
        let address = call.channel(&caller, &call.params[0]).await?;
        threads::files::serve(&call, &address.key, checked_name(&call.params[1])?).await
    };
    served.await.map_err(Failure::in_plain_text)
}

impl App {
    /// Only this thread's own files: a name is never used as a path.
    pub async fn attached(
        &self,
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
            files.push(find_file(&*self.agent.store, &address.key, name).await?.ok_or_else(
                || {
                    Failure::bad_request(format!(
                        "the attachment {local:.200} is no upload of this channel"
                    ))
                },
            )?);
        }
        Ok(files)
    }
}
