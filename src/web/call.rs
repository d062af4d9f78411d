//! A request on its way to its route, and the plain responses.

use std::sync::Arc;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use serde::Serialize;

use super::failure::Failure;
use super::listener::{Peer, RequestBody, StreamPermit};
use super::{App, guard};
use crate::access::Caller;
use crate::limits::listener::OPEN_STREAMS_MAX;
use crate::net::pipe::Pipe;
use crate::record::Via;
use crate::turn::Envelope;

pub struct Call {
    pub app: Arc<App>,
    pub request: Request<RequestBody>,
    pub peer: Peer,
    /// The route's `{placeholders}`, decoded, in order.
    pub params: Vec<String>,
}

impl Call {
    /// Every value of a query parameter.
    pub fn query<'a>(&'a self, name: &'a str) -> impl Iterator<Item = String> + 'a {
        let pairs =
            form_urlencoded::parse(self.request.uri().query().unwrap_or_default().as_bytes());
        pairs.filter(move |(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub fn query_number(&self, name: &str) -> Result<Option<u64>, Failure> {
        let text = self.query(name).find(|text| !text.is_empty());
        let number = text.map(|text| text.parse()).transpose();
        number.map_err(|_| Failure::bad_request(format!("`{name}` must be a whole number")))
    }

    /// The guard has checked that the host is one of the box's names.
    pub fn via(&self) -> Via {
        let host = guard::authority(&self.request).map(|host| format!("https://{host}"));
        Via { origin: host.unwrap_or_default(), hops: 0 }
    }

    pub fn envelope(&self) -> Envelope {
        Envelope { via: self.via(), ..Envelope::default() }
    }

    pub async fn audit(&self, caller: &Caller, action: &str, detail: &str) {
        self.app.agent.access.audit(&caller.name, action, detail).await;
    }

    pub fn open_stream(&self) -> Result<StreamPermit, Failure> {
        self.peer.open_stream().ok_or_else(|| {
            Failure::unavailable(format!(
                "the box has its limit of {OPEN_STREAMS_MAX} open streams"
            ))
        })
    }
}

pub fn typed(media_type: &'static str, body: Pipe) -> Response<Pipe> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub fn json(value: &impl Serialize) -> Response<Pipe> {
    typed(
        "application/json",
        Pipe::whole(serde_json::to_vec(value).expect("our own types serialise")),
    )
}

pub fn ok() -> Response<Pipe> {
    typed("application/json", Pipe::whole(r#"{"ok":true}"#))
}

pub fn created(value: &impl Serialize) -> Response<Pipe> {
    let mut response = json(value);
    *response.status_mut() = StatusCode::CREATED;
    response
}

pub fn no_content() -> Response<Pipe> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}
