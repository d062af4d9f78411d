//! From a call's result to text for the model and files for the thread.

use std::borrow::Cow;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::message::Answer;
use crate::access::Redactor;
use crate::limits::mcp::RESULT_FILES_MAX;
use crate::record::{FileRef, ThreadKey, unescape};
use crate::store::{Store, save_file};
use crate::tools::kind::Outcome;
use crate::tools::process::Kept;
use crate::tools::whole_output::WholeOutput;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct CallResult<'a> {
    result_type: Option<String>,
    content: Option<Vec<&'a RawValue>>,
    structured_content: Option<&'a RawValue>,
    is_error: Option<bool>,
}

/// A piece of content, or the resource inside one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Content<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow, alias = "blob")]
    data: Cow<'a, str>,
    mime_type: Option<String>,
    uri: Option<String>,
    #[serde(borrow)]
    resource: Option<Box<Content<'a>>>,
}

impl<'a> CallResult<'a> {
    /// Each with its JSON.
    pub fn contents(&self) -> impl Iterator<Item = (Content<'a>, &'a str)> {
        self.content.iter().flatten().map(|raw| {
            let mut content: Content = serde_json::from_str(raw.get()).unwrap_or_default();
            (content.resource.take().map_or(content, |inner| *inner), raw.get())
        })
    }
}

impl Content<'_> {
    /// A server that shortens its text may leave half a character, which serde would refuse.
    pub fn text(&self) -> Option<String> {
        Some(unescape(self.text?.get().strip_prefix('"')?.strip_suffix('"')?))
    }
}

pub async fn outcome(
    answer: &Answer,
    redactor: &Redactor,
    store: &dyn Store,
    thread: Option<&ThreadKey>,
    mut whole: Option<WholeOutput>,
) -> Outcome {
    let result: CallResult = match answer.result() {
        Ok(result) => result,
        Err(fault) => {
            let fault = fault.to_string();
            return Err(format!("the MCP server reports: {:.2000}", redactor.redact(&fault)))
                .into();
        }
    };
    if let Some(kind) = result.result_type.as_ref().filter(|kind| *kind != "complete") {
        return Err(format!("the tool needs what bothy cannot give ({kind:.64})")).into();
    }
    let (mut output, mut files, mut has_text) = (Kept::default(), Vec::new(), false);
    let mut gap: &[u8] = b"";
    let mut say = async |line: &str| {
        let line = redactor.redact_long(line).await;
        for piece in [std::mem::replace(&mut gap, b"\n"), line.as_bytes()] {
            output.push(piece);
            if let Some(whole) = &mut whole {
                whole.write(piece).await;
            }
        }
    };
    for (content, json) in result.contents() {
        match content.text() {
            Some(text) => {
                has_text = true;
                say(&text).await;
            }
            None if content.data.is_empty() => say(json).await,
            None if files.len() == RESULT_FILES_MAX => {
                say(&format!("[A file was left out: one result may hold {RESULT_FILES_MAX}.]"))
                    .await;
            }
            None => match save(&content, store, thread).await {
                Ok(file) => files.push(file),
                Err(cause) => say(&format!("[A file could not be saved: {cause}]")).await,
            },
        }
    }
    // Where there is text, it is meant to say the same.
    if let Some(json) = result.structured_content.filter(|_| !has_text) {
        say(json.get()).await;
    }
    let (truncated, text) = (output.truncated, output.into_text());
    let whole = whole.filter(|_| truncated);
    Outcome {
        files,
        truncated,
        whole,
        ..if result.is_error == Some(true) { Err(text) } else { Ok(text) }.into()
    }
}

async fn save(
    content: &Content<'_>,
    store: &dyn Store,
    thread: Option<&ThreadKey>,
) -> io::Result<FileRef> {
    let thread = thread.ok_or_else(|| io::Error::other("only a chat keeps files"))?;
    let bytes = STANDARD.decode(&*content.data).map_err(io::Error::other)?;
    let by_type = || content.mime_type.as_ref().map(|media_type| media_type.replace('/', "."));
    let title = content.uri.clone().or_else(by_type).unwrap_or_default();
    save_file(store, thread, &title, &mut bytes.as_slice()).await
}
