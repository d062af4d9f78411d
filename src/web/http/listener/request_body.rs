//! A request's body, which on h2 is read to its end even if its handler has no use for it.
//!
//! Dropping an h2 body resets its stream. That is legal after a response, but the curl of
//! Debian 12 then reports a framing error in place of the refusal that it was sent.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::limits::listener::{LINGER_MAX, LINGER_SILENCE_MAX};

pub struct RequestBody {
    body: Option<Incoming>,
    /// On HTTP/1.1 the socket lingers instead, as it closes.
    lingers: bool,
}

impl RequestBody {
    pub(super) fn new(body: Incoming, lingers: bool) -> Self {
        Self { body: Some(body), lingers }
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if let Some(mut body) =
            self.body.take().filter(|body| self.lingers && !body.is_end_stream())
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(timeout(LINGER_MAX, async move {
                while let Ok(Some(Ok(_))) = timeout(LINGER_SILENCE_MAX, body.frame()).await {}
            }));
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.body.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}
