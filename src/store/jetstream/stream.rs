//! One JetStream stream: conditional writes, and reads that its leader answers.
//!
//! The API's few requests are written out here, because async-nats 0.53's own JetStream layer never
//! forgets a request that got no reply. Each keeps about 400 bytes, so memory would grow without
//! bound over a server's outages.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use tokio::time::Instant;

use super::FORMAT;
use super::link::{Link, Silence, away};
use crate::mutex::lock;
use crate::record::random_hex;
use crate::store::disk::{NoRoom, refuse_newer};

/// A message's place in its stream. 0 stands for none.
pub type Revision = u64;

// JetStream's error codes.
const ACCOUNT_FULL: u32 = 10002;
const UNAVAILABLE: u32 = 10008;
const NOT_LEADER: u32 = 10009;
const SERVER_FULL: u32 = 10023;
const NO_MESSAGE: u32 = 10037;
pub(super) const NO_STREAM: u32 = 10059;
const WRONG_REVISION: u32 = 10071;
const STORE_FAILED: u32 = 10077;
const OFFLINE: u32 = 10118;
const WRITE_IN_FLIGHT: u32 = 10164;

/// The fields of all the answers that bothy reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Answer {
    pub error: Option<ApiError>,
    seq: Revision,
    message: RawMessage,
    pub config: Value,
    pub state: StreamState,
    pub created: String,
    ts: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiError {
    code: u16,
    pub err_code: u32,
    pub description: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawMessage {
    subject: String,
    seq: Revision,
    data: String,
    time: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StreamState {
    pub last_seq: Revision,
    subjects: BTreeMap<String, IgnoredAny>,
}

impl Answer {
    fn read(json: &[u8]) -> Result<Self, Silence> {
        let answer: Self = serde_json::from_slice(json)
            .map_err(|cause| Silence::InDoubt(format!("its answer makes no sense: {cause}")))?;
        match answer.error {
            Some(ApiError { err_code, code, description })
                if code == 429
                    || matches!(err_code, UNAVAILABLE | NOT_LEADER | OFFLINE | WRITE_IN_FLIGHT) =>
            {
                Err(Silence::Unheard(description))
            }
            _ => Ok(answer),
        }
    }

    pub fn is(&self, code: u32) -> bool {
        self.error.as_ref().is_some_and(|error| error.err_code == code)
    }
}

pub struct Message {
    pub subject: String,
    pub revision: Revision,
    pub(super) time: String,
    /// `<format> <write id>`, a newline, and the body.
    payload: Bytes,
}

impl Message {
    pub fn body(&self) -> io::Result<Bytes> {
        let opened = memchr::memchr(b'\n', &self.payload).and_then(|end| {
            let (format, _) = str::from_utf8(&self.payload[..end]).ok()?.split_once(' ')?;
            Some((format.parse().ok()?, self.payload.slice(end + 1..)))
        });
        let (format, body) = opened.ok_or_else(|| {
            io::Error::other(format!("bothy did not write the message on {}", self.subject))
        })?;
        refuse_newer(&self.subject, format, FORMAT)?;
        Ok(body)
    }
}

pub enum Put {
    Stored(Revision),
    /// Another write came first.
    Refused,
    /// Another write came first or, in a stream that keeps one message a subject, just after.
    Overtaken,
}

pub struct Stream {
    pub name: String,
    pub(super) link: Arc<Link>,
    /// The server's clock, and when it was read.
    clock: Mutex<Option<(OffsetDateTime, Instant)>>,
}

impl Stream {
    pub(super) fn new(link: Arc<Link>, name: String) -> Self {
        Self { name, link, clock: Mutex::default() }
    }

    pub(super) async fn call(&self, action: &str, request: Value) -> io::Result<Answer> {
        let subject = format!("{}.STREAM.{action}.{}", self.link.api, self.name);
        let payload = request.to_string().into();
        Ok(Box::pin(self.link.insist(&subject, HeaderMap::new(), payload, Answer::read)).await?.0)
    }

    pub(super) fn accept(&self, answer: Answer) -> io::Result<Answer> {
        let Some(ApiError { err_code, description, .. }) = answer.error else { return Ok(answer) };
        let cause = format!("the NATS stream {}: {description}", self.name);
        Err(match err_code {
            ACCOUNT_FULL | SERVER_FULL => NoRoom(cause).into(),
            STORE_FAILED if description.starts_with("maximum") => NoRoom(cause).into(),
            NO_STREAM => {
                away(format!("the stream {} is gone; a restart makes a new one", self.name))
            }
            _ => io::Error::other(cause),
        })
    }

    async fn get(&self, request: Value) -> io::Result<Option<Message>> {
        let answer = self.call("MSG.GET", request).await?;
        if answer.is(NO_MESSAGE) {
            return Ok(None);
        }
        let RawMessage { subject, seq, data, time } = self.accept(answer)?.message;
        let payload = BASE64_STANDARD.decode(data).map_err(io::Error::other)?.into();
        Ok(Some(Message { subject, revision: seq, time, payload }))
    }

    pub async fn last(&self, subject: &str) -> io::Result<Option<Message>> {
        self.get(json!({ "last_by_subj": subject })).await
    }

    pub async fn next(&self, filter: &str, after: Revision) -> io::Result<Option<Message>> {
        self.get(json!({ "next_by_subj": filter, "seq": after + 1 })).await
    }

    /// Writes `body` if the subject's last message is `after`. A lost acknowledgement never makes
    /// it a second message: the repeat is refused, and the first is known by its id.
    pub async fn put(&self, subject: &str, after: Revision, body: &[&[u8]]) -> io::Result<Put> {
        let envelope = format!("{FORMAT} {}\n", random_hex::<8>());
        let payload = [&[envelope.as_bytes()], body].concat().concat().into();
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Expected-Last-Subject-Sequence", after.to_string());
        let (answer, in_doubt) =
            Box::pin(self.link.insist(subject, headers, payload, Answer::read)).await?;
        if !answer.is(WRONG_REVISION) {
            return Ok(Put::Stored(self.accept(answer)?.seq));
        }
        if !in_doubt {
            return Ok(Put::Refused);
        }
        Ok(match self.next(subject, after).await? {
            Some(found) if found.payload.starts_with(envelope.as_bytes()) => {
                Put::Stored(found.revision)
            }
            _ => Put::Overtaken,
        })
    }

    /// Removes what matches, up to and including `through`. The bound spares later writes from a
    /// request that is late or repeated.
    pub async fn purge(&self, filter: &str, through: Revision) -> io::Result<()> {
        if through == 0 {
            return Ok(());
        }
        let request = json!({ "filter": filter, "seq": through + 1 });
        self.accept(self.call("PURGE", request).await?).map(drop)
    }

    /// Removes all that matches now.
    pub async fn clear(&self, filter: &str) -> io::Result<()> {
        let last = self.last(filter).await?;
        self.purge(filter, last.map_or(0, |last| last.revision)).await
    }

    pub(super) async fn subjects(&self, filter: &str) -> io::Result<impl Iterator<Item = String>> {
        let answer = self.call("INFO", json!({ "subjects_filter": filter })).await?;
        Ok(self.accept(answer)?.state.subjects.into_keys())
    }

    /// Names this stream among those that have had its name, and says how far it goes.
    pub async fn origin(&self) -> io::Result<(String, Revision)> {
        let info = self.accept(self.call("INFO", json!({})).await?)?;
        Ok((format!("{} {}", self.name, info.created), info.state.last_seq))
    }

    /// By the server's clock alone, since a Pi has none of its own. A message from the future is
    /// as old as one from the past, so a clock that is set back holds nothing up.
    pub async fn is_older(&self, message: &Message, age: Duration) -> io::Result<bool> {
        let parse = |time| OffsetDateTime::parse(time, &Rfc3339).map_err(io::Error::other);
        let stored = parse(&message.time)?;
        let is_older_at = |now: OffsetDateTime| (now - stored).unsigned_abs() > age;
        let clock = || lock(&self.clock);
        if clock().is_some_and(|(then, read)| !is_older_at(then + read.elapsed())) {
            return Ok(false);
        }
        let info = self.accept(self.call("INFO", json!({})).await?)?;
        let now = parse(&info.ts)?;
        *clock() = Some((now, Instant::now()));
        Ok(is_older_at(now))
    }
}
