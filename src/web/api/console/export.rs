//! A thread as one document, streamed from the journal.

use std::io;

use hyper::header::CONTENT_DISPOSITION;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::access::Caller;
use crate::journal::TextReader;
use crate::net::pipe::{Pipe, Sink};
use crate::record::{Block, FileRef, Message, Row, Stop, Text, rfc3339};
use crate::turn::{Entry, Messages, Thread};
use crate::web::fisk::turns::readable;
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::{Failure, Outcome};

/// Of the JSON document.
const FORMAT: u32 = 1;

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    let (key, row) = readable(&ctx.app, &caller, &ctx.params[0]).await?;
    let (is_json, extension, media_type) = match ctx.query("format").next().as_deref() {
        None | Some("markdown") => (false, "md", "text/markdown; charset=utf-8"),
        Some("json") => (true, "json", "application/json"),
        Some(_) => return Err(Failure::bad_request("`format` must be markdown or json")),
    };
    let name = utf8_percent_encode(row.title.trim_matches('.'), NON_ALPHANUMERIC);
    let disposition = format!("attachment; filename*=UTF-8''{name}.{extension}");
    let (thread, permit) = (ctx.app.threads.thread(&key, &row), ctx.open_stream()?);
    let body = Pipe::new(|sink| async move {
        let (_permit, mut document) =
            (permit, Document { sink, texts: thread.texts(), is_json, parts: 0 });
        document.write(&thread, &row).await
    });
    let mut response = typed(media_type, body);
    response
        .headers_mut()
        .insert(CONTENT_DISPOSITION, disposition.try_into().expect("it is encoded"));
    Ok(response)
}

struct Document {
    sink: Sink,
    texts: TextReader,
    is_json: bool,
    parts: u64,
}

/// One piece of the conversation, for either format.
struct Part<'a> {
    fields: Value,
    text: &'a Text,
    /// In Markdown: what stands above the text, and before each of its lines.
    heading: String,
    margin: &'static str,
}

impl Document {
    async fn write(&mut self, thread: &Thread, row: &Row) -> io::Result<()> {
        match self.is_json {
            true => self.open(json!({ "format": FORMAT, "id": row.session, "title": row.title, "created": rfc3339(row.created) }), ",\"messages\":["),
            false => self.sink.raw(format!("# {}\n", literal(&row.title))),
        }
        let mut messages = Messages::all(thread).await?;
        while let Some(entry) = messages.next().await? {
            for part in parts(&entry) {
                self.part(part, &entry).await?;
            }
        }
        self.sink.raw(if self.is_json { "\n]}\n" } else { "" });
        Ok(())
    }

    fn open(&self, fields: Value, next: &str) {
        self.sink.raw(fields.to_string().strip_suffix('}').expect("fields come as an object"));
        self.sink.raw(next);
    }

    async fn part(&mut self, mut part: Part<'_>, entry: &Entry) -> io::Result<()> {
        let line_start = format!("\n{}", part.margin);
        if self.is_json {
            part.fields["time"] = rfc3339(entry.at).into();
            self.sink.raw(if self.parts == 0 { "\n" } else { ",\n" });
            self.open(part.fields, ",\"text\":\"");
        } else {
            self.sink.raw(format!("\n{}\n{line_start}", part.heading));
        }
        self.parts += 1;
        self.texts.open(part.text);
        while let Some(piece) = self.texts.piece().await? {
            match self.is_json {
                true => self.sink.escaped(&piece),
                false => {
                    self.sink.raw(piece.replace("\r\n", "\n").replace(['\r', '\n'], &line_start))
                }
            }
            self.sink.room().await;
        }
        self.sink.raw(if self.is_json { "\"}" } else { "\n" });
        Ok(())
    }
}

/// Indented, a tool's text is a code block that nothing in it can close.
const CODE: &str = "    ";
/// Whatever a quoted text leaves open, such as a fence, ends with the quote.
const QUOTE: &str = "> ";

fn parts(entry: &Entry) -> Vec<Part<'_>> {
    let part = |fields, text, heading, margin| Part { fields, text, heading, margin };
    let is_cut = !matches!(entry.reply, None | Some((_, Stop::Done | Stop::Pause)));
    match &entry.message {
        Message::User(prompt) => {
            let fields = json!({ "type": "user", "author": prompt.author, "files": prompt.files });
            let heading = format!(
                "## {}, {}{}",
                literal(&prompt.author),
                rfc3339(prompt.at),
                named(&prompt.files)
            );
            vec![part(fields, &prompt.text, heading, QUOTE)]
        }
        Message::Result(result) => {
            let fields = json!({ "type": "result", "call": result.call, "is_error": result.is_error, "files": result.files });
            let heading = format!(
                "**{}**{}",
                if result.is_error { "Error" } else { "Result" },
                named(&result.files)
            );
            vec![part(fields, &result.output, heading, CODE)]
        }
        Message::Reply(blocks) => blocks
            .iter()
            .filter_map(|block| match block {
                Block::Text(text) if is_cut => {
                    let fields = json!({ "type": "assistant", "unfinished": true });
                    Some(part(fields, text, "**Assistant** (unfinished)".into(), QUOTE))
                }
                Block::Text(text) => {
                    Some(part(json!({ "type": "assistant" }), text, "**Assistant**".into(), QUOTE))
                }
                Block::Reasoning { text, .. } => {
                    Some(part(json!({ "type": "reasoning" }), text, "**Reasoning**".into(), QUOTE))
                }
                Block::Call(ctx) => {
                    let fields = json!({ "type": "call", "call": ctx.id, "name": ctx.name });
                    Some(part(
                        fields,
                        &ctx.arguments,
                        format!("**Call** {}", literal(&ctx.name)),
                        CODE,
                    ))
                }
                Block::Opaque(_) => None,
            })
            .collect(),
        Message::Note(_) => Vec::new(),
    }
}

fn named(files: &[FileRef]) -> String {
    files.iter().map(|file| format!("\n\nFile: {}", literal(&file.title))).collect()
}

/// A name, as one line that Markdown shows as it is.
fn literal(name: &str) -> String {
    let mut line = String::new();
    for message in name.chars() {
        line.extend("\\`*_[]<>&#~".contains(message).then_some('\\'));
        line.push(if message.is_control() { ' ' } else { message });
    }
    line
}
