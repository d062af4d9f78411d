//! A server reached by streamable HTTP: a POST for each message, answered by JSON or by events.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method};
use tokio::sync::Notify;

use super::message::{Answer, Fault, Incoming, Outgoing, sort};
use crate::config::Secret;
use crate::limits::mcp::{COURTESY_WAIT, MESSAGE_BYTES_MAX, REFUSAL_BYTES_MAX};
use crate::net::pipe::Pipe;
use crate::net::sse::Parser;
use crate::net::{Client, NetError, Response, Url};

const SESSION: &str = "mcp-session-id";

pub struct Http {
    client: Client,
    url: Url,
    headers: HeaderMap,
    session: OnceLock<String>,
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
        Ok(Self { client, url, headers, session: OnceLock::new(), doubt })
    }

    pub fn set_version(&mut self, version: &str) {
        set(&mut self.headers, "mcp-protocol-version", version);
    }

    pub async fn request(&self, id: u64, message: Outgoing) -> Result<Answer, Fault> {
        let mut response = self.post(message).await?;
        let content_type = response.header(CONTENT_TYPE).unwrap_or_default();
        if !content_type.to_ascii_lowercase().starts_with("text/event-stream") {
            return Ok(Answer(response.whole(MESSAGE_BYTES_MAX).await?));
        }
        let mut parser = Parser::new(MESSAGE_BYTES_MAX);
        while let Some(chunk) = response.chunk().await? {
            let mut rest = &chunk[..];
            while let Some(event) = parser.next(&mut rest).map_err(|_| Fault::TooLong)? {
                match sort(event.data, &self.doubt) {
                    Incoming::Answer { id: answered } if answered == id => {
                        return Ok(Answer(parser.into_data()));
                    }
                    Incoming::Request { reply } => self.send(Outgoing::reply(reply)).await?,
                    Incoming::Answer { .. } | Incoming::Other => {}
                }
            }
        }
        Err(Fault::Lost("it ended its stream without an answer".into()))
    }

    /// For a message that expects no answer.
    pub async fn send(&self, message: Outgoing) -> Result<(), Fault> {
        // Never `NotTaken`, which would have the request around this one sent again.
        self.post(message).await.map(drop).map_err(|fault| Fault::Lost(fault.to_string()))
    }

    async fn post(&self, message: Outgoing) -> Result<Response, Fault> {
        let mut headers = self.headers.clone();
        message.routing.iter().for_each(|(name, value)| set(&mut headers, name, value));
        self.session.get().iter().for_each(|session| set(&mut headers, SESSION, session));
        let body = Bytes::from(message.text);
        let send =
            |url| self.client.send(Method::POST, url, headers.clone(), Pipe::whole(body.clone()));
        let mut response = Box::pin(send(&self.url)).await?;
        // Python servers move `/mcp` to `/mcp/`. The headers may hold a key, so only on one server.
        let moved = response.header(LOCATION).and_then(|to| self.url.redirected(to));
        if let (307 | 308, Some(url)) = (response.status.as_u16(), &moved) {
            response = Box::pin(send(url)).await?;
        }
        if !response.status.is_success() {
            return Err(self.refusal(response).await);
        }
        if let Some(session) = response.header(SESSION) {
            self.session.get_or_init(|| session.to_owned());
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
            NetError::Cut { .. } | NetError::Request { .. } => Self::Lost(error.to_string()),
            NetError::PlainHttp { .. } => {
                Self::NotTaken(format!("{error}; use https, or set allow_http"))
            }
            _ => Self::NotTaken(error.to_string()),
        }
    }
}
