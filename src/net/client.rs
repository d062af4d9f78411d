//! An HTTP/1.1 client. Each request has a connection of its own, which runs only while the
//! response is read and closes when it is dropped. So there is no pool and no task to leak.

use std::future::{Future, poll_fn};
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper::header::{AsHeaderName, HOST, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;

use super::connect::connect;
use super::pipe::Pipe;
use super::{NetError, Url};
use crate::limits::file::read_named;
use crate::limits::model::{CLIENT_BUFFER_BYTES, CLIENT_SESSIONS_MAX, CONNECT_TIMEOUT};
use crate::store::disk::on_disk;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Client {
    ca_file: Option<PathBuf>,
    allow_http: bool,
    tls: OnceCell<TlsConnector>,
}

impl Client {
    /// `allow_http` permits plain HTTP beyond loopback and private addresses.
    pub fn new(ca_file: Option<PathBuf>, allow_http: bool) -> Self {
        Self { ca_file, allow_http, tls: OnceCell::new() }
    }

    /// Only connecting is timed here: the caller knows how long an answer may take.
    /// Redirects are not followed.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Pipe,
    ) -> Result<Response, NetError> {
        let server = url.authority().to_owned();
        let request = build_request(method, url, headers, body).map_err(|cause| {
            NetError::Request { server: server.clone(), cause: cause.to_string() }
        })?;
        // Boxed, so that a caller's future does not carry the handshake's state for good.
        let Ok(stream) = timeout(CONNECT_TIMEOUT, Box::pin(self.open(url))).await else {
            return Err(NetError::ConnectTimeout { server });
        };
        let (mut sender, connection) = http1::Builder::new()
            .max_buf_size(CLIENT_BUFFER_BYTES)
            .handshake(TokioIo::new(stream?))
            .await
            .map_err(|error| NetError::of_http(&server, &error))?;
        let mut connection = Connection(Some(Box::new(connection)));
        let mut answer = pin!(sender.send_request(request));
        let answer = poll_fn(|context| {
            let failure = connection.advance(context);
            answer.as_mut().poll(context).map_err(|error| failure.unwrap_or(error))
        });
        let answer = answer.await.map_err(|error| NetError::of_http(&server, &error))?;
        let (head, body) = answer.into_parts();
        Ok(Response { status: head.status, headers: head.headers, body, connection, server })
    }

    async fn open(&self, url: &Url) -> Result<Box<dyn Stream>, NetError> {
        if !url.secure {
            return Ok(Box::new(connect(url, self.allow_http).await?));
        }
        let connector = self.tls.get_or_try_init(|| connector(self.ca_file.as_deref())).await?;
        let name = ServerName::try_from(url.host.clone()).map_err(|cause| NetError::Tls {
            server: url.authority().to_owned(),
            cause: cause.to_string(),
        })?;
        let tcp = connect(url, self.allow_http).await?;
        let mut stream = (connector.connect(name, tcp).await)
            .map_err(|error| NetError::of_handshake(url.authority(), &error))?;
        stream.get_mut().1.set_buffer_limit(Some(CLIENT_BUFFER_BYTES));
        Ok(Box::new(stream))
    }
}

fn build_request(
    method: Method,
    url: &Url,
    mut headers: HeaderMap,
    body: Pipe,
) -> hyper::http::Result<Request<Pipe>> {
    const AGENT: &str = concat!("bothy/", env!("CARGO_PKG_VERSION"));
    headers.entry(HOST).or_insert(url.authority().try_into()?);
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
    let mut request = Request::builder().method(method).uri(url.target()).body(body)?;
    *request.headers_mut() = headers;
    Ok(request)
}

async fn connector(ca_file: Option<&Path>) -> Result<TlsConnector, NetError> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if let Some(path) = ca_file {
        add_roots(&mut roots, path).await.map_err(|cause| NetError::CaFile {
            path: path.display().to_string(),
            cause: cause.to_string(),
        })?;
    }
    let mut config = ClientConfig::builder_with_provider(crate::tls::provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has suites for both versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    config.resumption = Resumption::in_memory_sessions(CLIENT_SESSIONS_MAX);
    Ok(Arc::new(config).into())
}

async fn add_roots(
    roots: &mut RootCertStore,
    path: &Path,
) -> Result<(), Box<dyn std::error::Error>> {
    let path = path.to_owned();
    let pem = on_disk(move || read_named(&path)).await?;
    let before = roots.len();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots.add(certificate?)?;
    }
    if roots.len() == before { Err("it holds no PEM certificate".into()) } else { Ok(()) }
}

type Http1 = http1::Connection<TokioIo<Box<dyn Stream>>, Pipe>;

struct Connection(Option<Box<Http1>>);

impl Connection {
    /// Moves bytes both ways. Once the connection ends, whatever waits on it is ready.
    fn advance(&mut self, context: &mut Context<'_>) -> Option<hyper::Error> {
        let Poll::Ready(outcome) = Pin::new(self.0.as_mut()?).poll(context) else { return None };
        self.0 = None;
        outcome.err()
    }
}

pub struct Response {
    pub status: StatusCode,
    headers: HeaderMap,
    body: Incoming,
    connection: Connection,
    server: String,
}

impl Response {
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The next piece of the body, or `None` at its end. Cancel-safe.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, NetError> {
        let chunk = poll_fn(|context| self.poll_chunk(context)).await;
        chunk.map_err(|error| NetError::of_http(&self.server, &error))
    }

    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<Option<Bytes>>> {
        loop {
            if let Some(error) = self.connection.advance(context) {
                return Poll::Ready(Err(error));
            }
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)) else {
                return Poll::Ready(Ok(None));
            };
            if let Ok(bytes) = frame?.into_data() {
                return Poll::Ready(Ok(Some(bytes)));
            }
        }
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
