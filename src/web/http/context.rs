//! A request on its way to its route, and the plain responses.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::access::{Caller, Entry};
use crate::app::App;
use crate::limits::ID_BYTES_MAX;
use crate::limits::listener::OPEN_STREAMS_MAX;
use crate::limits::web::{BODY_SILENCE_MAX, SMALL_BODY_BYTES_MAX};
use crate::net::pipe::Pipe;
use crate::record::Via;
use crate::record::json::check_value_count;
use crate::store::Spool;
use crate::turn::Envelope;
use crate::web::http::body::Bodies;
use crate::web::http::failure::Failure;
use crate::web::http::guard;
use crate::web::http::listener::{Peer, RequestBody, StreamPermit};

pub struct RequestContext {
    pub app: Arc<App>,
    pub bodies: Arc<Bodies>,
    pub request: Request<RequestBody>,
    pub peer: Peer,
    /// The route's `{placeholders}`, decoded, in order.
    pub params: Vec<String>,
}

impl RequestContext {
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

    /// An empty one counts as absent.
    pub fn idempotency_key(&self) -> Result<Option<&[u8]>, Failure> {
        match self.request.headers().get("idempotency-key").filter(|key| !key.is_empty()) {
            Some(key) if key.len() > ID_BYTES_MAX => Err(Failure::bad_request(format!(
                "Idempotency-Key is longer than the limit of {ID_BYTES_MAX} bytes"
            ))),
            key => Ok(key.map(HeaderValue::as_bytes)),
        }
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
        self.app.access.audit.record(Entry::by(caller, action, detail)).await;
    }

    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        let frame = tokio::time::timeout(BODY_SILENCE_MAX, self.request.body_mut().frame()).await;
        let frame = frame.map_err(|_| {
            Failure::new(StatusCode::REQUEST_TIMEOUT, "the request's body stopped arriving")
        })?;
        let frame = frame.transpose().map_err(|cause| {
            Failure::bad_request(format!("the request's body was cut off: {cause}"))
        })?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn spool_body(&mut self, bytes_max: u64) -> Result<Spool, Failure> {
        let mut spool = Spool::new(self.app.state_dir.clone());
        // The declared length counts, so that a refusal comes before the upload.
        while spool.bytes() + self.request.body().size_hint().lower() <= bytes_max {
            match self.next_chunk().await? {
                Some(chunk) => spool.write(&chunk).await?,
                None => return Ok(spool),
            }
        }
        Err(Failure::body_over(bytes_max))
    }

    /// For a consumer that sets its own limit.
    pub fn into_reader(mut self) -> Pipe {
        Pipe::new(|sink| async move {
            let cut_off =
                |cause: Failure| io::Error::new(io::ErrorKind::InvalidInput, cause.message());
            while let Some(chunk) = self.next_chunk().await.map_err(cut_off)? {
                sink.raw(chunk);
                sink.room().await;
            }
            Ok(())
        })
    }

    pub async fn text_body(&mut self, bytes_max: u64) -> Result<String, Failure> {
        let mut spool = self.spool_body(bytes_max).await?;
        let text = spool.read_with(|reader| io::read_to_string(reader)).await?;
        let text = text.map_err(|_| Failure::bad_request("invalid JSON body: it is not UTF-8"))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// A small JSON body.
    pub async fn json_body<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let text = self.text_body(SMALL_BODY_BYTES_MAX).await?;
        check_value_count(&text)
            .map_err(|excess| Failure::too_large(format!("the body has {excess}")))?;
        serde_json::from_str(&text).map_err(|cause| match cause.is_data() {
            true => Failure::bad_request(format!("invalid JSON body: {cause}")),
            false => Failure::bad_request(cause.to_string())
                .in_words(StatusCode::BAD_REQUEST, "invalid JSON body"),
        })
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
