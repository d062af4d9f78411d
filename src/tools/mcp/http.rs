//! A server reached by streamable HTTP: a POST for each message, answered by JSON or by events.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::farewell::Farewell;
use super::message::{Answer, Fault, Incoming, Outgoing, sort};
use super::protocol::VERSION_HEADER;
use crate::config::Secret;
use crate::limits::mcp::{
    COURTESY_WAIT, MESSAGE_BYTES_MAX, REFUSAL_BYTES_MAX, RESUME_FAILURES_MAX, RESUME_WAIT,
    RESUME_WAIT_MIN,
};
use crate::net::pipe::Pipe;
use crate::net::sse::{Bookmark, Parser};
use crate::net::{Client, NetError, Response, Url};

const SESSION: &str = "mcp-session-id";

struct Target {
    client: Client,
    url: Url,
}

impl Target {
    async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response, NetError> {
        let send =
            |url| self.client.send(method.clone(), url, headers.clone(), Pipe::whole(body.clone()));
        let response = send(&self.url).await?;
        // Python servers move `/mcp` to `/mcp/`. The headers may hold a key, so only on one server.
        let moved = response.header(LOCATION).and_then(|to| self.url.redirected(to));
        match (response.status.as_u16(), &moved) {
            (307 | 308, Some(url)) => {
                response.release();
                send(url).await
            }
            _ => Ok(response),
        }
    }
}

pub struct Http {
    target: Arc<Target>,
    headers: HeaderMap,
    session: OnceLock<String>,
    /// Ends the session when this connection is dropped, or bothy ends.
    farewell: Option<Farewell>,
    doubt: Arc<Notify>,
}

impl Http {
    pub fn new(
        client: Client,
        url: &Secret,
        configured: &[(String, Secret)],
        doubt: Arc<Notify>,
    ) -> Result<Self, String> {
        let url = Url::parse(url.expose()).map_err(|cause| format!("its url {cause}"))?;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        for (name, value) in configured {
            set(&mut headers, name, value.expose());
        }
        let target = Arc::new(Target { client, url });
        Ok(Self { target, headers, session: OnceLock::new(), farewell: None, doubt })
    }

    /// Ends the handshake, which has also begun the session if the server keeps any.
    pub fn set_version(&mut self, version: &str) {
        set(&mut self.headers, VERSION_HEADER, version);
        if self.session.get().is_some() && self.farewell.is_none() {
            let (target, headers) = (self.target.clone(), self.headers());
            self.farewell = Some(Farewell::new(async move {
                // A server may refuse, with 405, and there is nothing more to do then.
                _ = Box::pin(target.send(Method::DELETE, headers, Bytes::new())).await;
            }));
        }
    }

    pub async fn request(&self, id: u64, message: Outgoing) -> Result<Answer, Fault> {
        let mut response = self.post(message).await?;
        if !is_stream(&response) {
            return Ok(Answer(response.whole(MESSAGE_BYTES_MAX).await?));
        }
        let mut parser = Parser::new(MESSAGE_BYTES_MAX);
        loop {
            let cause = match self.read_to_answer(id, &mut response, &mut parser).await {
                Ok(()) => {
                    response.release();
                    return Ok(Answer(parser.into_data()));
                }
                Err(Fault::Lost(cause)) if !parser.bookmark.id.is_empty() => cause,
                Err(fault) => return Err(fault),
            };
            parser.restart();
            // Never `NotTaken`: the server has the request, whatever it now says.
            response = Box::pin(self.resume(&parser.bookmark)).await.map_err(|fault| {
                Fault::Lost(format!("{cause}, and the stream could not be resumed: {fault}"))
            })?;
        }
    }

    /// Leaves the answer to request `id` in `parser`.
    async fn read_to_answer(
        &self,
        id: u64,
        response: &mut Response,
        parser: &mut Parser,
    ) -> Result<(), Fault> {
        while let Some(chunk) = response.chunk().await? {
            let mut rest = &chunk[..];
            while let Some(event) = parser.next(&mut rest).map_err(|_| Fault::TooLong)? {
                match sort(event.data, &self.doubt) {
                    Incoming::Answer { id: answered } if answered == id => return Ok(()),
                    Incoming::Request { reply } => self.send(Outgoing::reply(reply)).await?,
                    Incoming::Answer { .. } | Incoming::Other => {}
                }
            }
        }
        Err(Fault::Lost("it ended its stream without an answer".into()))
    }

    /// Asks for the events after `bookmark`, once the wait that the server named is over.
    async fn resume(&self, bookmark: &Bookmark) -> Result<Response, Fault> {
        let mut headers = self.headers();
        headers.remove(CONTENT_TYPE);
        set(&mut headers, "last-event-id", &String::from_utf8_lossy(&bookmark.id));
        let mut failures = 0;
        loop {
            sleep(bookmark.retry.unwrap_or(RESUME_WAIT).max(RESUME_WAIT_MIN)).await;
            failures += 1;
            let may_pass = failures < RESUME_FAILURES_MAX;
            match self.target.send(Method::GET, headers.clone(), Bytes::new()).await {
                Ok(response) if response.status.is_success() && is_stream(&response) => {
                    return Ok(response);
                }
                // 409: the server has yet to notice that the old stream is gone.
                Ok(response) if may_pass && matches!(response.status.as_u16(), 409 | 500..) => {}
                Ok(response) => return Err(self.refusal(response).await),
                Err(error) if may_pass && error.is_transient() => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// For a message that expects no answer.
    pub async fn send(&self, message: Outgoing) -> Result<(), Fault> {
        // Never `NotTaken`, which would have the request around this one sent again.
        let posted = self.post(message).await;
        posted.map(Response::release).map_err(|fault| Fault::Lost(fault.to_string()))
    }

    fn headers(&self) -> HeaderMap {
        let mut headers = self.headers.clone();
        if let Some(session) = self.session.get() {
            set(&mut headers, SESSION, session);
        }
        headers
    }

    async fn post(&self, message: Outgoing) -> Result<Response, Fault> {
        let mut headers = self.headers();
        message.routing.iter().for_each(|(name, value)| set(&mut headers, name, value));
        let response =
            Box::pin(self.target.send(Method::POST, headers, message.text.into())).await?;
        if !response.status.is_success() {
            return Err(self.refusal(response).await);
        }
        if let Some(id) = response.header(SESSION) {
            self.session.get_or_init(|| id.to_owned());
        }
        Ok(response)
    }

    async fn refusal(&self, mut response: Response) -> Fault {
        let body = response.excerpt(REFUSAL_BYTES_MAX, COURTESY_WAIT).await;
        let (status, cause) = (response.status, format!("it answered {}: {body}", response.status));
        // A restarted server should say 404, but many say 400.
        let names_session = body.to_ascii_lowercase().contains("session");
        match status.as_u16() {
            404 if self.session.get().is_some() => Fault::NotTaken(cause),
            400 if self.session.get().is_some() && names_session => Fault::NotTaken(cause),
            500.. => Fault::Lost(cause),
            _ => Fault::Refused(cause),
        }
    }
}

fn is_stream(response: &Response) -> bool {
    let content_type = response.header(CONTENT_TYPE).unwrap_or_default();
    content_type.to_ascii_lowercase().starts_with("text/event-stream")
}

/// What no header can carry is left out, and the server says so if it minds.
fn set(headers: &mut HeaderMap, name: &str, value: &str) {
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
        headers.insert(name, value);
    }
}

impl From<NetError> for Fault {
    fn from(error: NetError) -> Self {
        match error {
            NetError::TooLong { .. } => Self::TooLong,
            _ if error.may_have_arrived() => Self::Lost(error.to_string()),
            NetError::PlainHttp { .. } => {
                Self::NotTaken(format!("{error}; use https, or set allow_http"))
            }
            _ => Self::NotTaken(error.to_string()),
        }
    }
}
