//! An API session's runs as Iris's observer events, for its SSE stream and its watching sockets.

use std::io;

use serde_json::json;

use super::files;
use super::words::{self, SORRY, STOPPED};
use crate::peers::WireQuestion;
use crate::record::{Address, Call, CallResult, Millis, Text, sha256_hex};
use crate::turn::{Conclusion, End, MessageEvent, MessageFeed, OpenQuestion};
use crate::web::http::json_writer::JsonWriter;

#[derive(Clone, Copy, PartialEq)]
pub enum Carrier {
    Sse,
    /// One frame to a line.
    Socket,
}

pub struct Observed {
    out: JsonWriter,
    address: Address,
    carrier: Carrier,
    bubble: String,
}

/// The 48 hex digits of the bubble after `previous`. Every socket on a thread gets the same.
pub fn next_bubble(previous: &str) -> String {
    sha256_hex(&[previous])[..48].to_owned()
}

pub fn where_to_answer(address: &Address) -> String {
    format!("Answer with POST /sessions/{}/answer.", address.thread)
}

impl Observed {
    pub fn new(out: JsonWriter, address: Address, carrier: Carrier) -> Self {
        Self { out, address, carrier, bubble: next_bubble("") }
    }

    fn begin(&self, kind: &str) {
        match self.carrier {
            Carrier::Sse => {
                self.out.sink.raw(format!("event: {kind}\ndata: "));
                self.out.open_object(json!({ "kind": kind }));
            }
            Carrier::Socket => self.out.open_object(json!({ "type": kind })),
        }
    }

    fn begin_in_bubble(&self, kind: &str) {
        self.begin(kind);
        if self.carrier == Carrier::Socket {
            self.out.field("id", self.bubble.as_str());
        }
    }

    fn end(&self) {
        self.out.sink.raw(if self.carrier == Carrier::Sse { "}\n\n" } else { "}\n" });
    }

    pub fn begin_run(&mut self, feed: &MessageFeed) {
        self.out.texts = feed.texts();
        self.bubble = next_bubble(&format!("{}.{}", feed.run.id, feed.seq));
        if feed.is_a_turn() {
            self.begin_in_bubble("thinking");
            self.end();
        }
    }

    pub async fn write(&mut self, event: MessageEvent, feed: &MessageFeed) -> io::Result<()> {
        match event {
            MessageEvent::Reasoning(text) => {
                self.begin_in_bubble("thinking");
                if self.carrier == Carrier::Sse {
                    self.out.text_field("text", &text).await?;
                }
                self.end();
            }
            MessageEvent::Said(texts) => self.say(&texts).await?,
            MessageEvent::Started(call) => self.tool(&call, None).await?,
            MessageEvent::Finished { call, result, duration_ms } => {
                self.files(&result);
                self.tool(&call, Some((&result, duration_ms))).await?;
            }
            MessageEvent::End(end) if feed.is_a_turn() => {
                self.conclude(&end, feed).await?;
                self.begin("end");
                self.out.ending_fields(&end);
                self.end();
            }
            _ => {}
        }
        Ok(())
    }

    /// A turn's last `final`, which is all that a client of Iris's knows its end by.
    async fn conclude(&mut self, end: &End, feed: &MessageFeed) -> io::Result<()> {
        if let Some(question) = self.out.question(end.question.as_ref()).await? {
            return self.ask(&question).await;
        }
        let words = match feed.conclusion(end) {
            Conclusion::Failed(_) => SORRY,
            Conclusion::BrokenOff(_) if end.error().is_some() => SORRY,
            // As in Iris, the answer comes once as a message and again as the answer.
            _ if !feed.answer.is_empty() => return self.say(&feed.answer).await,
            // Only a socket has a bubble to close.
            _ if self.carrier == Carrier::Sse => return Ok(()),
            Conclusion::Stopped(_) | Conclusion::BrokenOff(_) => STOPPED,
            _ => "_No reply_",
        };
        self.say(&[Text::Inline(words.into())]).await
    }

    /// For a watcher that comes while a question is open.
    pub async fn ask_again(&mut self, open: Option<OpenQuestion>) -> io::Result<()> {
        match self.out.question(open.as_ref()).await? {
            Some(question) => self.ask(&question).await,
            None => Ok(()),
        }
    }

    async fn ask(&mut self, question: &WireQuestion) -> io::Result<()> {
        self.say(&[Text::Inline(question.in_words(&where_to_answer(&self.address)))]).await?;
        self.begin("question");
        self.out.field("question", json!(question));
        self.end();
        Ok(())
    }

    async fn say(&mut self, texts: &[Text]) -> io::Result<()> {
        self.begin_in_bubble("final");
        self.out.joined_field("text", texts).await?;
        self.end();
        self.bubble = next_bubble(&self.bubble);
        Ok(())
    }

    async fn tool(&mut self, call: &Call, ended: Option<(&CallResult, Millis)>) -> io::Result<()> {
        let phase = words::phase(ended.is_some());
        self.begin("tool");
        match self.carrier {
            Carrier::Sse => {
                self.out.key("event");
                self.out.open_object(json!({ "phase": phase }));
                self.out.tool_fields(call, ended).await?;
                self.out.sink.raw("}");
            }
            Carrier::Socket => {
                self.out.field("phase", phase);
                self.out.tool_fields(call, ended).await?;
            }
        }
        self.end();
        Ok(())
    }

    fn files(&self, result: &CallResult) {
        for file in &result.files {
            self.begin("file");
            match self.carrier {
                Carrier::Sse => self.out.field("filename", file.name.as_str()),
                Carrier::Socket => self.out.field("url", files::url(&self.address, file)),
            }
            self.out.field("title", file.title.as_str());
            self.end();
        }
    }
}
