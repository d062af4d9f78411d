//! A response of server-sent events, and what keeps a silent one alive.

use std::future::Future;
use std::io;
use std::pin::pin;

use hyper::header::{CACHE_CONTROL, CONNECTION, HeaderValue};
use hyper::{Response, Version};
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::context::{RequestContext, typed};
use super::listener::StreamPermit;
use crate::limits::HEARTBEAT;
use crate::net::pipe::{Pipe, Sink};

/// A response that streams what `write` writes.
pub fn event_stream<F>(
    ctx: &RequestContext,
    permit: StreamPermit,
    write: impl FnOnce(Sink) -> F,
) -> Response<Pipe>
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
    if ctx.request.version() == Version::HTTP_11 {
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
