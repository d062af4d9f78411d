//! Server-sent events whose data is JSON, written in pieces so that none is held whole.

use std::future::Future;
use std::io;

use hyper::header::{CACHE_CONTROL, CONNECTION, HeaderValue};
use hyper::{Response, Version};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::call::{Call, typed};
use super::listener::StreamPermit;
use crate::journal::TextReader;
use crate::limits::HEARTBEAT;
use crate::net::pipe::{Pipe, Sink};
use crate::record::{FileRef, Text};
use crate::turn::{Event, Feed};

/// A response that streams what `write` writes.
pub fn stream<F>(call: &Call, permit: StreamPermit, write: impl FnOnce(Sink) -> F) -> Response<Pipe>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let body = Pipe::new(|sink| {
        // Boxed, or the block below would hold room for it twice.
        let writing = Box::pin(write(sink));
        async move {
            let _permit = permit;
            writing.await
        }
    });
    let mut response = typed("text/event-stream", body);
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    if call.request.version() == Version::HTTP_11 {
        headers.insert(CONNECTION, HeaderValue::from_static("keep-alive"));
    }
    response
}

pub struct Events {
    pub sink: Sink,
    pub feed: Feed,
    pub texts: TextReader,
    heartbeat: Interval,
}

impl Events {
    pub fn new(sink: Sink, feed: Feed) -> Self {
        let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { sink, texts: feed.thread.texts(), feed, heartbeat }
    }

    /// The feed's next event, once the reader has room for it.
    pub async fn next(&mut self) -> Event {
        loop {
            self.sink.room().await;
            tokio::select! {
                biased;
                event = self.feed.next() => return event,
                _ = self.heartbeat.tick() => self.sink.raw(": ping\n\n"),
            }
        }
    }

    /// As [`Events::next`], in the middle of an event, where a comment would break it.
    pub async fn next_without_comments(&mut self) -> Event {
        self.sink.room().await;
        self.feed.next().await
    }

    pub fn send(&self, event: Value) {
        self.begin(event);
        self.end();
    }

    /// Writes an event's first fields. More may follow, before [`Events::end`].
    pub fn begin(&self, event: Value) {
        self.sink.raw("data: ");
        self.open_object(event);
    }

    pub fn end(&self) {
        self.sink.raw("}\n\n");
    }

    pub fn open_object(&self, first_fields: Value) {
        let json = first_fields.to_string();
        self.sink.raw(json.strip_suffix('}').expect("fields come as an object"));
    }

    pub fn key(&self, name: &str) {
        self.sink.raw(",");
        self.sink.json(name);
        self.sink.raw(":");
    }

    pub fn field(&self, name: &str, value: impl Into<Value>) {
        self.key(name);
        self.sink.json(&value.into());
    }

    pub async fn text_field(&mut self, name: &str, text: &Text) -> io::Result<()> {
        self.key(name);
        self.quoted(text).await
    }

    pub async fn quoted(&mut self, text: &Text) -> io::Result<()> {
        self.sink.raw("\"");
        self.escaped(text).await?;
        self.sink.raw("\"");
        Ok(())
    }

    pub async fn escaped(&mut self, text: &Text) -> io::Result<()> {
        self.texts.open(text);
        while let Some(piece) = self.texts.piece().await? {
            self.sink.escaped(&piece);
            self.sink.room().await;
        }
        Ok(())
    }

    /// Writes stored JSON as it is, but on one line.
    pub async fn verbatim(&mut self, json: &Text) -> io::Result<()> {
        self.texts.open(json);
        while let Some(piece) = self.texts.piece().await? {
            self.sink.raw(piece.replace(['\n', '\r'], " "));
            self.sink.room().await;
        }
        Ok(())
    }

    /// Sends the feed's text as the last field of an event that `opening` begins.
    pub fn send_delta(&self, opening: &str) {
        self.sink.raw(opening);
        self.sink.escaped(self.feed.text());
        self.sink.raw("\"}\n\n");
    }

    /// A file of this thread, with the route that serves it.
    pub fn describe(&self, base_path: &str, file: &FileRef) -> Value {
        let name = utf8_percent_encode(&file.name, NON_ALPHANUMERIC);
        let url = format!("{base_path}/sessions/{}/files/{name}", self.feed.thread.key.session);
        json!({ "url": url, "title": file.title, "mediaType": file.media_type, "bytes": file.bytes })
    }
}

/// All of a delta event but its text. It is made once per block, so a delta allocates nothing.
pub fn delta_opening(kind: &str, id_field: &str, id: &str) -> String {
    format!("data: {{\"type\":\"{kind}\",\"{id_field}\":{},\"delta\":\"", Value::from(id))
}
