//! An HTTP body written by an async function.
//!
//! The function runs only while the peer reads, inside the body's own `poll_frame`. So a slow
//! peer holds one chunk and no task, and a peer that leaves drops the function.

use std::future::{Future, poll_fn};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use bytes::{BufMut, Bytes, BytesMut};
use hyper::body::{Body, Frame, SizeHint};
use serde::Serialize;
use tokio::io::{AsyncRead, ReadBuf};

use crate::limits::BODY_WAITING_BYTES;
use crate::mutex::lock;

type Producer = Pin<Box<dyn Future<Output = io::Result<()>> + Send>>;

/// The writing end. Writes never wait: call [`Sink::room`] between pieces.
#[derive(Clone, Default)]
pub struct Sink {
    unsent: Arc<Mutex<BytesMut>>,
}

impl Sink {
    fn unsent(&self) -> MutexGuard<'_, BytesMut> {
        lock(&self.unsent)
    }

    pub fn raw(&self, bytes: impl AsRef<[u8]>) {
        self.unsent().extend_from_slice(bytes.as_ref());
    }

    /// Writes `value` as compact JSON.
    pub fn json(&self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer((&mut *self.unsent()).writer(), value)
            .expect("our own types serialise, and memory takes every write");
    }

    /// Writes one piece of a JSON string, without the quotes.
    pub fn escaped(&self, piece: &str) {
        let mut unsent = self.unsent();
        let mut out = serde_json::Serializer::with_formatter((&mut *unsent).writer(), Unquoted);
        piece.serialize(&mut out).expect("memory takes every write");
    }

    /// Waits until the peer has taken what was written, if that fills a chunk.
    pub async fn room(&self) {
        // No waker is needed: the body returns the chunk, so it is polled again.
        poll_fn(|_| match self.unsent().len() < BODY_WAITING_BYTES {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }
}

struct Unquoted;

impl serde_json::ser::Formatter for Unquoted {
    fn begin_string<W: ?Sized + io::Write>(&mut self, _: &mut W) -> io::Result<()> {
        Ok(())
    }

    fn end_string<W: ?Sized + io::Write>(&mut self, _: &mut W) -> io::Result<()> {
        Ok(())
    }
}

/// The reading end, and the body type of every request and response that bothy sends.
#[derive(Default)]
pub struct Pipe {
    ready: Bytes,
    producer: Option<(Producer, Sink)>,
    failure: Option<io::Error>,
    bytes_left: Option<u64>,
}

impl Pipe {
    pub fn whole(bytes: impl Into<Bytes>) -> Self {
        Self { ready: bytes.into(), ..Self::default() }
    }

    /// A body of what `produce` writes. If it fails, the peer sees a cut connection.
    pub fn new<F>(produce: impl FnOnce(Sink) -> F) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let sink = Sink::default();
        let producer: Producer = Box::pin(produce(sink.clone()));
        Self { producer: Some((producer, sink)), ..Self::default() }
    }

    /// Cuts a streamed body off when `ended` returns.
    pub fn until<F>(mut self, ended: impl FnOnce() -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.producer = self.producer.map(|(mut producer, sink)| {
            let mut ended = Box::pin(ended());
            let guarded = poll_fn(move |context| match ended.as_mut().poll(context) {
                Poll::Ready(()) => Poll::Ready(Err(io::ErrorKind::PermissionDenied.into())),
                Poll::Pending => producer.as_mut().poll(context),
            });
            (Box::pin(guarded) as Producer, sink)
        });
        self
    }

    /// Promises the length, which hyper then sends as `Content-Length`.
    pub fn with_length(self, bytes: u64) -> Self {
        Self { bytes_left: Some(bytes), ..self }
    }
}

/// For a consumer that takes a reader. The producer then runs while that reads.
impl AsyncRead for Pipe {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ready.is_empty()
            && let Some(frame) = ready!(self.as_mut().poll_frame(context))
        {
            self.ready = frame?.into_data().unwrap_or_default();
        }
        let fitting = self.ready.len().min(buffer.remaining());
        buffer.put_slice(&self.ready.split_to(fitting));
        Poll::Ready(Ok(()))
    }
}

impl Body for Pipe {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let pipe = self.get_mut();
        if let Some((producer, sink)) = &mut pipe.producer {
            let progress = producer.as_mut().poll(context);
            let mut unsent = sink.unsent();
            // Even an empty chunk would share the buffer, which then could not be used again.
            if !unsent.is_empty() {
                pipe.ready = unsent.split().freeze();
            }
            drop(unsent);
            if let Poll::Ready(outcome) = progress {
                pipe.producer = None;
                pipe.failure = outcome.err();
            }
        }
        if !pipe.ready.is_empty() {
            let chunk = std::mem::take(&mut pipe.ready);
            pipe.bytes_left = pipe.bytes_left.map(|left| left.saturating_sub(chunk.len() as u64));
            return Poll::Ready(Some(Ok(Frame::data(chunk))));
        }
        match pipe.producer {
            Some(_) => Poll::Pending,
            None => Poll::Ready(pipe.failure.take().map(Err)),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.producer.is_none() && self.ready.is_empty() && self.failure.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match (&self.producer, self.bytes_left) {
            (_, Some(bytes)) => SizeHint::with_exact(bytes),
            (None, None) => SizeHint::with_exact(self.ready.len() as u64),
            (Some(_), None) => SizeHint::default(),
        }
    }
}
