//! The HTTP/1.1 client: hyper-util's pool, over connections that `connector` opens.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AsHeaderName, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::{HeaderMap, Method, Request, StatusCode, Uri};
use hyper_util::client::legacy;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::{Instant, timeout, timeout_at};

use super::connector::{AGENT, Connector};
use super::pipe::Pipe;
use super::trust::Trust;
use super::{NetError, Url};
use crate::config::Proxy;
use crate::limits::model::{
    CLIENT_BUFFER_BYTES, IDLE_CONNECTION_TIMEOUT, IDLE_CONNECTIONS_MAX, RELEASE_TIMEOUT,
};

type Pool = Box<legacy::Client<Connector, Pipe>>;

pub struct Client {
    connector: Connector,
    /// Two pools, so that a request with the proxy's password never gets a direct connection.
    direct: OnceLock<Pool>,
    proxied: OnceLock<Pool>,
}

impl Client {
    /// `allow_http` permits plain HTTP beyond loopback and private addresses.
    pub fn new(ca_file: Option<PathBuf>, allow_http: bool, proxy: Proxy) -> Self {
        let connector = Connector { trust: Arc::new(Trust::new(ca_file)), allow_http, proxy };
        Self { connector, direct: OnceLock::new(), proxied: OnceLock::new() }
    }

    /// Only connecting is timed here: the caller knows how long an answer may take.
    /// Redirects are not followed, and a request that was written is never repeated.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Pipe,
    ) -> Result<Response, NetError> {
        let server = url.authority().to_owned();
        let mut request = Request::new(body);
        *request.uri_mut() = url.uri().map_err(|cause| NetError::unwritable(url, cause))?;
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        // Boxed, so that a caller's future does not carry a lookup's state for good.
        let proxy = Box::pin(self.proxy_for(url, request.uri())).await?;
        // For TLS the password goes with the tunnel, where the server does not see it.
        if !url.secure
            && let Some(credentials) = proxy.as_ref().and_then(Intercept::basic_auth)
        {
            request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        let answer = self.pool(proxy.is_some()).request(request).await;
        let (head, body) = answer.map_err(|error| NetError::of_pool(&server, &error))?.into_parts();
        if let (Some(proxy), StatusCode::PROXY_AUTHENTICATION_REQUIRED) = (proxy, head.status) {
            let cause = Box::new(NetError::ProxyRefusal { server, status: head.status });
            return Err(NetError::Proxied {
                proxy: Url::of(proxy.uri()).authority().into(),
                cause,
            });
        }
        Ok(Response { status: head.status, headers: head.headers, body, server })
    }

    async fn proxy_for(&self, url: &Url, uri: &Uri) -> Result<Option<Intercept>, NetError> {
        // Plain HTTP may then go only to the local network, which is direct.
        if !url.secure && !self.connector.allow_http {
            return Ok(None);
        }
        match self.connector.proxy.to(uri) {
            Some(proxy) if !url.is_local().await => proxy.map(Some).map_err(NetError::ProxySetting),
            _ => Ok(None),
        }
    }

    fn pool(&self, is_proxied: bool) -> &Pool {
        let (pool, proxy) = match is_proxied {
            true => (&self.proxied, self.connector.proxy.clone()),
            false => (&self.direct, Proxy::default()),
        };
        pool.get_or_init(|| {
            let pool = legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_CONNECTION_TIMEOUT)
                .pool_max_idle_per_host(IDLE_CONNECTIONS_MAX)
                .http1_max_buf_size(CLIENT_BUFFER_BYTES)
                .build(Connector { proxy, ..self.connector.clone() });
            Box::new(pool)
        })
    }
}

/// Dropping one before the end of its body hangs up, which is how a model is told to stop.
pub struct Response {
    pub status: StatusCode,
    headers: HeaderMap,
    body: Incoming,
    server: String,
}

impl Response {
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The next piece of the body, or `None` at its end. Cancel-safe.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, NetError> {
        while let Some(frame) = self.body.frame().await {
            let frame = frame.map_err(|error| NetError::of_http(&self.server, &error))?;
            if let Ok(bytes) = frame.into_data() {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// For a stream whose last event has come. The body's own end may be a packet behind, and the
    /// connection can be used again only once that has been read.
    pub fn release(mut self) {
        tokio::spawn(async move {
            _ = timeout(RELEASE_TIMEOUT, self.whole(CLIENT_BUFFER_BYTES)).await;
        });
    }

    /// The whole body, which must not be longer than `bytes_max`.
    pub async fn whole(&mut self, bytes_max: usize) -> Result<Vec<u8>, NetError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > bytes_max {
                return Err(NetError::TooLong { server: self.server.clone(), bytes_max });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// As much of the body's start as arrives within `wait`, for quoting in an error.
    pub async fn excerpt(&mut self, bytes_max: usize, wait: Duration) -> String {
        let (mut body, deadline) = (Vec::new(), Instant::now() + wait);
        while body.len() < bytes_max
            && let Ok(Ok(Some(chunk))) = timeout_at(deadline, self.chunk()).await
        {
            body.extend_from_slice(&chunk);
        }
        body.truncate(bytes_max);
        String::from_utf8_lossy(&body).into_owned()
    }
}

#[cfg(test)]
mod tests;
