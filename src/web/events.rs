//! Server-sent events whose data is JSON, written in pieces so that none is held whole.

use std::future::Future;
use std::io;
use std::ops::{Deref, DerefMut};
use std::pin::pin;

use hyper::header::{CACHE_CONTROL, CONNECTION, HeaderValue};
use hyper::{Response, Version};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::call::{Call, typed};
use super::listener::StreamPermit;
use super::pieces::Pieces;
use crate::limits::HEARTBEAT;
use crate::net::pipe::{Pipe, Sink};
use crate::record::FileRef;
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

/// Keeps a silent stream from being dropped on its way.
pub struct Heartbeat {
    sink: Sink,
    beat: &'static str,
    interval: Interval,
}

impl Heartbeat {
    pub fn new(sink: Sink, beat: &'static str) -> Self {
        let mut interval = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { sink, beat, interval }
    }

    /// Waits for `work`, once the reader has room for what comes of it.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.sink.room().await;
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                _ = self.interval.tick() => self.sink.raw(self.beat),
            }
        }
    }
}

pub struct Events {
    pieces: Pieces,
    pub feed: Feed,
    heartbeat: Heartbeat,
}

impl Deref for Events {
    type Target = Pieces;

    fn deref(&self) -> &Pieces {
        &self.pieces
    }
}

impl DerefMut for Events {
    fn deref_mut(&mut self) -> &mut Pieces {
        &mut self.pieces
    }
}

impl Events {
    pub fn new(sink: Sink, feed: Feed) -> Self {
        let heartbeat = Heartbeat::new(sink.clone(), ": ping\n\n");
        Self { pieces: Pieces { sink, texts: feed.thread.texts() }, feed, heartbeat }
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
