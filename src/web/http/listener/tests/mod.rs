//! A real listener on loopback. Time runs as usual, and tests skip over the long waits.

mod crowding;
mod exchanges;
mod plain;
mod stalls;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::*;
use crate::limits::listener::*;
use crate::limits::{KIB, MIB};
use crate::tls::testing::{Pi, day, device};

const FLOOD_BYTES: usize = 32 * MIB;

/// What the handler shares with the test.
#[derive(Default)]
struct Stage {
    /// Ends every `/stream` and `/hold`.
    curtain: watch::Sender<bool>,
    flooded_bytes: AtomicUsize,
    /// Streamed bodies not yet dropped.
    bodies: Arc<()>,
}

impl Stage {
    fn open_bodies(&self) -> usize {
        Arc::strong_count(&self.bodies) - 1
    }
}

fn reply(status: StatusCode, body: Pipe) -> Response<Pipe> {
    Response::builder().status(status).body(body).unwrap()
}

/// Says "first", and "last" at the curtain.
fn two_acts(stage: &Stage, permit: Option<StreamPermit>) -> Pipe {
    let (mut curtain, alive) = (stage.curtain.subscribe(), stage.bodies.clone());
    Pipe::new(|sink| async move {
        let _held = (permit, alive);
        sink.raw("first");
        curtain.wait_for(|fallen| *fallen).await.map_err(io::Error::other)?;
        sink.raw("last");
        Ok(())
    })
}

fn flood_piece(number: usize) -> String {
    format!("{number:08}").repeat(KIB / 8)
}

fn flood(stage: Arc<Stage>) -> Pipe {
    let alive = stage.bodies.clone();
    let pipe = Pipe::new(|sink| async move {
        let _held = alive;
        for number in 0..FLOOD_BYTES / KIB {
            sink.raw(flood_piece(number));
            stage.flooded_bytes.fetch_add(KIB, Ordering::Relaxed);
            sink.room().await;
        }
        Ok(())
    });
    pipe.with_length(FLOOD_BYTES as u64)
}

fn echo_after_upgrade(request: Request<RequestBody>) -> Response<Pipe> {
    tokio::spawn(async {
        let upgraded = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let (mut input, mut output) = tokio::io::split(upgraded);
        tokio::io::copy(&mut input, &mut output).await
    });
    let head = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS);
    head.header("connection", "upgrade").header("upgrade", "echo").body(Pipe::default()).unwrap()
}

/// A query of `user` counts as a login.
async fn play(request: Request<RequestBody>, peer: Peer, stage: Arc<Stage>) -> Response<Pipe> {
    if request.uri().query() == Some("user") {
        peer.mark_authenticated();
    }
    let body = match request.uri().path() {
        "/" => Pipe::whole(format!("hello {}", peer.remote().ip())),
        "/hold" => two_acts(&stage, None),
        "/stream" => match peer.open_stream() {
            None => return reply(StatusCode::SERVICE_UNAVAILABLE, Pipe::default()),
            permit => two_acts(&stage, permit),
        },
        "/flood" => flood(stage),
        "/lump" => Pipe::whole(vec![b'x'; MIB]),
        "/count" => {
            let bytes = request.into_body().collect().await.unwrap().to_bytes().len();
            Pipe::whole(bytes.to_string())
        }
        "/upgrade" => return echo_after_upgrade(request),
        "/panic" => panic!("on purpose"),
        _ => return reply(StatusCode::PAYLOAD_TOO_LARGE, Pipe::whole("refused unread")),
    };
    reply(StatusCode::OK, body)
}

type Tls = TlsStream<TcpStream>;
type H2 = http2::SendRequest<Pipe>;

struct Lab {
    pi: Pi,
    certificates: Arc<Certificates>,
    address: SocketAddr,
    stage: Arc<Stage>,
    draining: CancellationToken,
    server: JoinHandle<()>,
}

impl Lab {
    fn start() -> Self {
        let (pi, stage, draining) = (Pi::new(), Arc::<Stage>::default(), CancellationToken::new());
        let certificates = pi.boot();
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let (address, shared) = (listener.local_addr(), stage.clone());
        let handler: Handler =
            Arc::new(move |request, peer| Box::pin(play(request, peer, shared.clone())));
        let server = tokio::spawn(listener.serve(certificates.clone(), handler, draining.clone()));
        Self { pi, certificates, address, stage, draining, server }
    }

    async fn tcp(&self) -> TcpStream {
        TcpStream::connect(self.address).await.unwrap()
    }

    async fn tls(&self, host: &'static str, protocol: &str) -> Tls {
        let mut config = device(&self.certificates.root_pem(), day(0));
        config.alpn_protocols = vec![protocol.into()];
        let connector = TlsConnector::from(Arc::new(config));
        connector.connect(host.try_into().unwrap(), self.tcp().await).await.unwrap()
    }

    async fn h1(&self) -> Tls {
        self.tls("pump.local", "http/1.1").await
    }

    /// A connection with a response under way.
    async fn h1_holding(&self, target: &str) -> Tls {
        let mut connection = self.h1().await;
        assert!(ask(&mut connection, target, "first").await.starts_with("HTTP/1.1 200"));
        connection
    }

    async fn h2(&self) -> H2 {
        let io = TokioIo::new(self.tls("pump.local", "h2").await);
        let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
        tokio::spawn(connection);
        sender
    }
}

/// The deadline only makes a hang name itself.
async fn soon<T>(work: impl Future<Output = T>) -> T {
    time::timeout(Duration::from_secs(60), work).await.expect("it should have ended by now")
}

async fn until(is_so: impl Fn() -> bool) {
    soon(async {
        while !is_so() {
            time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Lets the server catch up, then moves its clock.
async fn skip(duration: Duration) {
    time::sleep(Duration::from_millis(50)).await;
    time::pause();
    time::advance(duration).await;
    time::resume();
    time::sleep(Duration::from_millis(50)).await;
}

async fn send(connection: &mut (impl AsyncWrite + Unpin), bytes: impl AsRef<[u8]>) {
    connection.write_all(bytes.as_ref()).await.unwrap();
    connection.flush().await.unwrap();
}

async fn read_through(connection: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        let byte = soon(connection.read_u8()).await;
        text.push(byte.unwrap_or_else(|cause| panic!("{cause} after {text:?}")).into());
    }
    text
}

async fn ask(connection: &mut Tls, target: &str, end: &str) -> String {
    send(connection, format!("GET {target} HTTP/1.1\r\nhost: pump.local\r\n\r\n")).await;
    read_through(connection, end).await
}

async fn greet(connection: &mut Tls, target: &str) {
    ask(connection, target, "hello 127.0.0.1").await;
}

/// All that comes until the server closes, which must be before any timer of its own could.
async fn rest_of(connection: &mut (impl AsyncRead + Unpin)) -> String {
    let mut rest = Vec::new();
    let reading = time::timeout(HEADERS_WAIT_MAX / 2, connection.read_to_end(&mut rest));
    // A reset, or TLS without its goodbye, is a close too.
    let _ = reading.await.expect("the server should have closed the connection");
    String::from_utf8_lossy(&rest).into()
}

async fn post(h2: &mut H2, target: &str, body: Pipe) -> Response<Incoming> {
    let request = Request::post(format!("https://pump.local{target}")).body(body).unwrap();
    soon(h2.send_request(request)).await.unwrap()
}

async fn get(h2: &mut H2, target: &str) -> Response<Incoming> {
    post(h2, target, Pipe::default()).await
}

async fn text_of(response: Response<Incoming>) -> String {
    let body = soon(response.into_body().collect()).await.unwrap();
    String::from_utf8(body.to_bytes().into()).unwrap()
}
