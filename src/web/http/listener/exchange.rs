//! One request and its response: counted while open, and shielded from its neighbours.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::{Method, Request, Response, StatusCode, Version};
use tokio::time::{Instant, sleep_until};

use super::roster::Peer;
use super::{Handler, RequestBody};
use crate::limits::listener::STALL_MAX;
use crate::net::pipe::Pipe;

tokio::task_local! {
    /// In an h2 stream's task: since when its last chunk has waited for the reader.
    static UNREAD_SINCE: Cell<Option<Instant>>;
}

pub fn answer(
    request: Request<Incoming>,
    handler: Handler,
    peer: Peer,
) -> impl Future<Output = Response<Outgoing>> {
    // Counted at once, as an h2 stream's task starts later.
    let open = Open::new(peer.clone());
    let is_h1 = request.version() < Version::HTTP_2;
    let is_head = request.method() == Method::HEAD;
    let has_body = !request.body().is_end_stream();
    let request = request.map(|body| RequestBody::new(body, !is_h1));
    async move {
        let refused = peer.activity().refused;
        let mut response = match refused {
            true => no_room(),
            false => unless_it_panics(async { handler(request, peer.clone()).await }).await,
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            peer.activity().upgraded = true;
        }
        // hyper closes the connection if a body is left unread, but without warning the client.
        if is_h1 && (refused || has_body && response.status().as_u16() >= 300) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        // hyper leaves the body out only on HTTP/1.1.
        if is_head && !is_h1 {
            *response.body_mut() = Pipe::default();
        }
        response.map(|pipe| Outgoing { pipe, _open: open })
    }
}

async fn unless_it_panics(response: impl Future<Output = Response<Pipe>>) -> Response<Pipe> {
    let mut response = pin!(response);
    poll_fn(|context| {
        catch_unwind(AssertUnwindSafe(|| response.as_mut().poll(context))).unwrap_or_else(|_| {
            tracing::error!("A request's handler panicked");
            Poll::Ready(failure(StatusCode::INTERNAL_SERVER_ERROR, "internal error; see the log"))
        })
    })
    .await
}

fn no_room() -> Response<Pipe> {
    let mut response = failure(StatusCode::SERVICE_UNAVAILABLE, "too many connections");
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("5"));
    response
}

fn failure(status: StatusCode, message: &str) -> Response<Pipe> {
    let mut response = Response::new(Pipe::whole(format!("{message}\n")));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}

/// Keeps its connection from counting as idle.
struct Open(Peer);

impl Open {
    fn new(peer: Peer) -> Self {
        peer.activity().open_exchanges += 1;
        Self(peer)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut activity = self.0.activity();
        activity.open_exchanges -= 1;
        activity.answered_at = Some(Instant::now());
    }
}

/// A response's body. hyper asks for the next chunk only when the reader has made room.
pub struct Outgoing {
    pipe: Pipe,
    _open: Open,
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = Pin::new(&mut self.pipe).poll_frame(context);
        // Unset on HTTP/1.1, where a stall always shows at the socket.
        let _ = UNREAD_SINCE.try_with(|since| since.set(frame.is_ready().then(Instant::now)));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.pipe.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.pipe.size_hint()
    }
}

/// Runs each h2 stream in a task, and resets that stream alone if its reader stalls.
#[derive(Clone)]
pub struct StreamSpawner;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for StreamSpawner {
    fn execute(&self, stream: F) {
        // Boxed, or the task would hold room for it twice.
        let stream = Box::pin(stream);
        tokio::spawn(UNREAD_SINCE.scope(Cell::new(None), async {
            tokio::select! {
                biased;
                () = stream => {}
                () = reader_stalled() => tracing::debug!("Closed a stream whose reader stalled"),
            }
        }));
    }
}

async fn reader_stalled() {
    loop {
        let since = UNREAD_SINCE.with(Cell::get).unwrap_or_else(Instant::now);
        sleep_until(since + STALL_MAX).await;
        if UNREAD_SINCE.with(Cell::get) == Some(since) {
            return;
        }
    }
}
