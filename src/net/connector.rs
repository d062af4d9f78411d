//! Opens the connections of a client's pool: TCP, a tunnel through a proxy, and TLS.

use std::future::Future;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::client::conn::http1;
use hyper::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{Request, Uri};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::pipe::Pipe;
use super::trust::{Stream, Trust};
use super::{NetError, Url, tcp};
use crate::config::Proxy;
use crate::limits::model::{CLIENT_BUFFER_BYTES, CONNECT_TIMEOUT};

pub(super) const AGENT: &str = concat!("bothy/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub struct Connector {
    pub trust: Arc<Trust>,
    pub allow_http: bool,
    pub proxy: Proxy,
}

impl Connector {
    async fn open(&self, uri: &Uri) -> Result<Link, NetError> {
        let url = Url::of(uri);
        let server = url.authority().to_owned();
        let Some(Ok(proxy)) = self.proxy.to(uri) else {
            let direct = timeout(CONNECT_TIMEOUT, self.direct(&url, self.allow_http)).await;
            return Ok(Link::new(direct.map_err(|_| NetError::ConnectTimeout { server })??, false));
        };
        let proxy_url = Url::of(proxy.uri());
        let through = async {
            // Wherever the proxy is, the owner chose it.
            let stream = self.direct(&proxy_url, true).await?;
            if !url.secure {
                return Ok(Link::new(stream, true));
            }
            let tunnel = tunnel(stream, &url, &proxy).await?;
            Ok(Link::new(self.trust.secure(&url, tunnel).await?, false))
        };
        let opened = timeout(CONNECT_TIMEOUT, through).await;
        opened.unwrap_or(Err(NetError::ConnectTimeout { server })).map_err(|cause| {
            NetError::Proxied { proxy: proxy_url.authority().to_owned(), cause: Box::new(cause) }
        })
    }

    async fn direct(&self, url: &Url, allow_http: bool) -> Result<Box<dyn Stream>, NetError> {
        let stream = Box::new(tcp::connect(url, allow_http).await?);
        if url.secure { self.trust.secure(url, stream).await } else { Ok(stream) }
    }
}

/// Asks the proxy at the end of `stream` to join it to `url`'s server. hyper-util's own tunnel
/// drops the status, which tells a proxy's policy from a server that is down.
async fn tunnel(
    stream: Box<dyn Stream>,
    url: &Url,
    proxy: &Intercept,
) -> Result<Box<dyn Stream>, NetError> {
    let (server, target) = (url.authority(), url.host_and_port());
    let mut request = Request::connect(&target).header(HOST, &target).header(USER_AGENT, AGENT);
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let request =
        request.body(Pipe::default()).map_err(|cause| NetError::unwritable(url, cause))?;
    let failed = |error: hyper::Error| NetError::of_http(server, &error);
    let mut builder = http1::Builder::new();
    let handshake = builder.max_buf_size(CLIENT_BUFFER_BYTES).handshake(Link::new(stream, false));
    let (mut sender, connection) = handshake.await.map_err(failed)?;
    // It ends with the upgrade, or when the sender and the response are dropped.
    tokio::spawn(connection.with_upgrades());
    let response = sender.send_request(request).await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(NetError::ProxyRefusal { server: server.into(), status: response.status() });
    }
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(failed)?)))
}

impl tower_service::Service<Uri> for Connector {
    type Response = Link;
    type Error = NetError;
    type Future = Pin<Box<dyn Future<Output = Result<Link, NetError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), NetError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { connector.open(&uri).await })
    }
}

/// An open connection, as the pool wants it.
pub struct Link {
    stream: TokioIo<Box<dyn Stream>>,
    /// A proxy reads the requests, so they must carry the whole address.
    is_forwarded: bool,
}

impl Link {
    fn new(stream: Box<dyn Stream>, is_forwarded: bool) -> Self {
        Self { stream: TokioIo::new(stream), is_forwarded }
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl Write for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
