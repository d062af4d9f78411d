//! The events of a response, with the limits on their size and on the wait for them.

use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::time::{Instant, Sleep, sleep};

use super::json;
use crate::limits::MIB;
use crate::limits::model::{
    AFTER_STOP_TIMEOUT, EVENT_KEPT_BYTES, KEEP_ALIVE_TIMEOUTS_MAX, MODEL_EVENT_BYTES_MAX,
    REPLY_BYTES_MAX,
};
use crate::model::failure::{Failure, TIMEOUT_SETTING};
use crate::net::Response;
use crate::net::sse::{Event, Parser};

enum Framing {
    Undecided,
    Stream(Box<Parser>),
    /// One JSON document, from a server that ignores `stream`.
    Whole(Vec<u8>),
    /// One JSON document a line. It holds the line so far, or the last one, with its line feed.
    Lines(Vec<u8>),
}

pub struct Events {
    response: Response,
    framing: Framing,
    unread: Bytes,
    received_bytes: u64,
    timeout: Duration,
    last_bytes: Instant,
    last_progress: Instant,
    /// Moved only when it fires early, as moving it for every delta would cost more than the delta.
    alarm: Pin<Box<Sleep>>,
}

impl Events {
    pub fn new(response: Response, timeout: Duration) -> Self {
        Self {
            response,
            framing: Framing::Undecided,
            unread: Bytes::new(),
            received_bytes: 0,
            timeout,
            last_bytes: Instant::now(),
            last_progress: Instant::now(),
            alarm: Box::pin(sleep(timeout)),
        }
    }

    pub fn in_lines(self) -> Self {
        Self { framing: Framing::Lines(Vec::new()), ..self }
    }

    pub fn content_type(&self) -> &str {
        self.response.header("content-type").unwrap_or("no content type")
    }

    /// The reply is whole, so its connection may serve the next call.
    pub fn release(self) {
        self.response.release();
    }

    pub fn note_progress(&mut self) {
        self.last_progress = self.last_bytes;
    }

    /// The reply is over but for its usage, which is not worth a long wait.
    pub fn hurry(&mut self) {
        if self.timeout > AFTER_STOP_TIMEOUT {
            self.timeout = AFTER_STOP_TIMEOUT;
            self.alarm.as_mut().reset(Instant::now());
        }
    }

    /// The next event among the bytes that have come.
    pub fn next(&mut self) -> Result<Option<Event<'_>>, Failure> {
        let too_long = || {
            let limit = MODEL_EVENT_BYTES_MAX / MIB;
            Failure::permanent(format!("the model sent an event over the limit of {limit} MiB"))
        };
        if let Framing::Undecided = self.framing {
            let start = self.unread.iter().find(|byte| byte.is_ascii_graphic());
            self.framing = match start {
                Some(b'{') => Framing::Whole(Vec::new()),
                Some(_) => Framing::Stream(Box::new(
                    Parser::new(MODEL_EVENT_BYTES_MAX).ending_early_if(is_event),
                )),
                None => return Ok(None),
            };
        }
        match &mut self.framing {
            Framing::Stream(parser) => {
                let mut rest = &self.unread[..];
                let event = parser.next(&mut rest).map_err(|_| too_long());
                self.unread.advance(self.unread.len() - rest.len());
                event
            }
            Framing::Whole(body) if body.len() > MODEL_EVENT_BYTES_MAX => Err(too_long()),
            Framing::Whole(body) => {
                body.extend_from_slice(&std::mem::take(&mut self.unread));
                Ok(None)
            }
            Framing::Lines(line) => {
                if line.ends_with(b"\n") {
                    line.clear();
                    line.shrink_to(EVENT_KEPT_BYTES);
                }
                let end = memchr::memchr(b'\n', &self.unread);
                let taken = end.map_or(self.unread.len(), |end| end + 1);
                line.extend_from_slice(&self.unread[..taken]);
                self.unread.advance(taken);
                if line.len() > MODEL_EVENT_BYTES_MAX {
                    return Err(too_long());
                }
                Ok(end.map(|_| Event { name: b"message", data: line }))
            }
            Framing::Undecided => Ok(None),
        }
    }

    /// What the end of the body left open.
    pub fn last(&mut self) -> Option<Event<'_>> {
        match &mut self.framing {
            Framing::Undecided => None,
            Framing::Stream(parser) => parser.unfinished(),
            Framing::Whole(body) | Framing::Lines(body) => {
                let start = body.iter().position(|byte| *byte == b'{')?;
                Some(Event { name: b"message", data: &body[start..] })
            }
        }
    }

    /// Waits for more bytes, and says whether any came before the end. Cancel-safe.
    pub async fn fill(&mut self) -> Result<bool, Failure> {
        // With no piece of it in use, the connection reuses its buffer.
        self.unread = Bytes::new();
        loop {
            tokio::select! {
                biased;
                chunk = self.response.chunk() => {
                    let Some(chunk) = chunk? else { return Ok(false) };
                    self.received_bytes += chunk.len() as u64;
                    (self.unread, self.last_bytes) = (chunk, Instant::now());
                    return self.check_limits().map(|()| true);
                }
                () = &mut self.alarm => match self.timeout.checked_sub(self.last_bytes.elapsed()) {
                    Some(left) if !left.is_zero() => self.alarm.set(sleep(left)),
                    _ => return Err(Failure::silence(self.timeout)),
                },
            }
        }
    }

    fn check_limits(&self) -> Result<(), Failure> {
        let patience = self.timeout.saturating_mul(KEEP_ALIVE_TIMEOUTS_MAX);
        if self.last_bytes - self.last_progress > patience {
            return Err(Failure::permanent(format!(
                "the model timed out: it sent only keep-alives for {patience:?} \
                 ({KEEP_ALIVE_TIMEOUTS_MAX} times {TIMEOUT_SETTING})"
            )));
        }
        if self.received_bytes > REPLY_BYTES_MAX {
            let limit = REPLY_BYTES_MAX / MIB as u64;
            return Err(Failure::permanent(format!("the model's reply passed {limit} MiB")));
        }
        Ok(())
    }
}

/// A line that is a whole event is no part of a longer one.
fn is_event(line: &[u8]) -> bool {
    line == b"[DONE]" || line.starts_with(b"{") && json::is_document(line)
}
