//! A prompt, from its places in a scanned request to its text and its files.

use std::io;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode;
use tokio::sync::Mutex;

use crate::limits::web::PROMPT_PIECES_MAX;
use crate::limits::{FILES_PER_MESSAGE_MAX, MIB, TEXT_BYTES_MAX};
use crate::net::pipe::{Pipe, Sink};
use crate::store::Spool;
use crate::turn::{Intent, NewPrompt, Upload};
use crate::web::http::failure::Failure;
use crate::web::http::scan::{Scanner, StringReader, Value};

pub struct PromptPlaces {
    pub id: Option<String>,
    pub intent: Intent,
    texts: Vec<Value>,
    files: Vec<(String, Source)>,
}

#[derive(Clone, Copy)]
pub enum Source {
    /// A `data:` URL is a file. Any other is only named to the model: the box fetches nothing.
    Url(Value),
    Base64(Value),
}

impl PromptPlaces {
    pub fn new(id: Option<String>, intent: Intent) -> Self {
        Self { id, intent, texts: Vec::new(), files: Vec::new() }
    }

    pub fn add_text(&mut self, text: Option<Value>) -> Result<(), Failure> {
        if text.is_some_and(|text| !text.is_string()) {
            return Err(Failure::bad_request("a message's text must be a string"));
        }
        self.texts.extend(text);
        at_most(self.texts.len(), PROMPT_PIECES_MAX, "pieces of text")
    }

    pub fn add_file(
        &mut self,
        scanner: &mut Scanner,
        name: Option<Value>,
        media_type: Option<Value>,
        source: Source,
    ) -> Result<(), Failure> {
        let (Source::Url(content) | Source::Base64(content)) = source;
        if !content.is_string() {
            return Err(Failure::bad_request("an attachment's content must be a string"));
        }
        let media_type =
            scanner.optional_text(media_type, "an attachment's type")?.unwrap_or_default();
        let name =
            scanner.optional_text(name, "an attachment's name")?.unwrap_or_else(
                || match media_type.split(['/', ';', '+']).nth(1) {
                    Some("plain") => "attachment.txt".into(),
                    Some(subtype) => format!("attachment.{subtype}"),
                    None => "attachment".into(),
                },
            );
        self.files.push((name, source));
        at_most(self.files.len(), FILES_PER_MESSAGE_MAX, "attachments")
    }

    /// `None` if it says nothing.
    pub async fn read(
        self,
        document: Spool,
        spool_dir: Arc<Path>,
    ) -> Result<Option<NewPrompt>, Failure> {
        let document = Arc::new(Mutex::new(document));
        let mut text = Trimmed { spool: Spool::new(spool_dir), blank: String::new() };
        for place in self.texts {
            text.push_line(String::new(), StringReader::new(document.clone(), place)).await?;
        }
        let mut files = Vec::new();
        for (title, source) in self.files {
            let (Source::Url(place) | Source::Base64(place)) = source;
            let mut rest = StringReader::new(document.clone(), place);
            let start = rest.piece().await?.unwrap_or_default();
            let (is_base64, start) =
                match (start.strip_prefix("data:").and_then(|url| url.split_once(',')), source) {
                    (Some((header, data)), _) => (header.ends_with(";base64"), data.to_owned()),
                    (None, Source::Base64(_)) => (true, start),
                    (None, Source::Url(_)) => {
                        text.push_line(
                            format!("Attached as a link, which was not fetched: {start}"),
                            rest,
                        )
                        .await?;
                        continue;
                    }
                };
            files.push(Upload {
                title,
                content: Box::new(Pipe::new(|sink| decode(start, rest, is_base64, sink))),
            });
        }
        let says_something = text.spool.bytes() > 0 || !files.is_empty();
        Ok(says_something.then_some(NewPrompt {
            id: self.id,
            text: text.spool,
            files,
            intent: self.intent,
        }))
    }
}

fn at_most(count: usize, limit: usize, things: &str) -> Result<(), Failure> {
    match count <= limit {
        true => Ok(()),
        false => Err(Failure::too_large(format!(
            "the message has more than the limit of {limit} {things}"
        ))),
    }
}

/// Lines joined, without the white space at either end.
struct Trimmed {
    spool: Spool,
    /// White space that counts only if something follows it.
    blank: String,
}

impl Trimmed {
    async fn push_line(&mut self, start: String, mut rest: StringReader) -> Result<(), Failure> {
        self.push(&format!("\n{start}")).await?;
        while let Some(piece) = rest.piece().await? {
            self.push(&piece).await?;
        }
        Ok(())
    }

    async fn push(&mut self, piece: &str) -> Result<(), Failure> {
        let piece = if self.spool.bytes() == 0 { piece.trim_start() } else { piece };
        let (said, blank) = piece.split_at(piece.trim_end().len());
        if !said.is_empty() {
            self.spool.push(std::mem::take(&mut self.blank).as_bytes());
            self.spool.write(said.as_bytes()).await?;
        }
        self.blank.push_str(blank);
        if self.spool.bytes().max(self.blank.len() as u64) > TEXT_BYTES_MAX as u64 {
            let limit = TEXT_BYTES_MAX / MIB;
            return Err(Failure::too_large(format!(
                "the message's text is longer than the limit of {limit} MiB; attach it as a file"
            )));
        }
        Ok(())
    }
}

async fn decode(
    start: String,
    mut rest: StringReader,
    is_base64: bool,
    sink: Sink,
) -> io::Result<()> {
    let mut waiting = start.into_bytes();
    loop {
        let next = rest.piece().await?;
        if is_base64 {
            waiting.retain(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
        }
        // A group or an escape that goes on in the next piece waits for it.
        let whole = match (&next, is_base64) {
            (None, _) => waiting.len(),
            (Some(_), true) => waiting.len() / 4 * 4,
            (Some(_), false) => memchr::memrchr(b'%', &waiting)
                .filter(|at| at + 3 > waiting.len())
                .unwrap_or(waiting.len()),
        };
        sink.raw(match is_base64 {
            true => STANDARD_NO_PAD.decode(&waiting[..whole]).map_err(|_| {
                io::Error::new(io::ErrorKind::InvalidInput, "an attachment is not valid base64")
            })?,
            false => percent_decode(&waiting[..whole]).collect(),
        });
        let Some(next) = next else { return Ok(()) };
        waiting.drain(..whole);
        waiting.extend_from_slice(next.as_bytes());
        sink.room().await;
    }
}
