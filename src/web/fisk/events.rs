//! A feed as server-sent events whose data is JSON, written in pieces so that none is held whole.

use std::ops::{Deref, DerefMut};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::net::pipe::Sink;
use crate::record::FileRef;
use crate::turn::{Event, Feed};
use crate::web::http::json_writer::JsonWriter;
use crate::web::http::stream::Heartbeat;

pub struct Events {
    json: JsonWriter,
    pub feed: Feed,
    heartbeat: Heartbeat,
}

impl Deref for Events {
    type Target = JsonWriter;

    fn deref(&self) -> &JsonWriter {
        &self.json
    }
}

impl DerefMut for Events {
    fn deref_mut(&mut self) -> &mut JsonWriter {
        &mut self.json
    }
}

impl Events {
    pub fn new(sink: Sink, feed: Feed) -> Self {
        let heartbeat = Heartbeat::new(sink.clone(), ": ping\n\n");
        Self { json: JsonWriter { sink, texts: feed.thread.texts() }, feed, heartbeat }
    }

    /// The feed's next event, once the reader has room for it.
    pub async fn next(&mut self) -> Event {
        self.heartbeat.during(self.feed.next()).await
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
