//! One connection, from its first byte to its end.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use super::Handler;
use super::exchange::{self, StreamSpawner};
use super::roster::{Peer, Seat};
use super::socket::{self, Socket};
use crate::limits::listener::{
    GOODBYE_WAIT_MAX, H2_CONNECTION_WINDOW_BYTES, H2_STREAM_WINDOW_BYTES, H2_STREAMS_MAX,
    H2_UNSENT_BYTES_MAX, HEADERS_BYTES_MAX, HEADERS_WAIT_MAX, STALL_MAX, TLS_UNSENT_BYTES_MAX,
};
use crate::tls::Certificates;

/// The first byte of every TLS connection, and of no HTTP method.
const TLS_HANDSHAKE: u8 = 0x16;

/// What a listener offers.
pub struct Service {
    pub certificates: Arc<Certificates>,
    /// Answers over TLS, if this listener speaks it.
    pub secure: Option<Handler>,
    pub plain: Handler,
    pub draining: CancellationToken,
}

struct Opened {
    /// One type for both, so that hyper is compiled once.
    transport: Either<Socket, Box<TlsStream<Socket>>>,
    handler: Handler,
    is_h2: bool,
}

pub async fn serve(stream: TcpStream, seat: Seat, service: Arc<Service>) {
    let peer = seat.peer.clone();
    let converse = async {
        // Each stage is boxed, so that a connection pays only for the one it is in.
        let opening = service.draining.run_until_cancelled(Box::pin(open(stream, seat, &service)));
        match opening.await {
            Some(Ok(opened)) => {
                speak_http(opened, &peer, &service.draining).await.map_err(io::Error::other)
            }
            Some(Err(cause)) => Err(cause),
            None => Ok(()),
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = converse => outcome,
        () = left_unused(&peer) => Err(io::ErrorKind::TimedOut.into()),
    };
    if let Err(cause) = outcome {
        tracing::debug!(remote = %peer.remote(), error = %cause, "Connection ended");
    }
}

async fn open(stream: TcpStream, seat: Seat, service: &Service) -> io::Result<Opened> {
    socket::tune(&stream)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    service.certificates.before_handshake().await;
    let socket = Socket::new(stream, seat);
    let (Some(handler), [TLS_HANDSHAKE]) = (&service.secure, first) else {
        return Ok(Opened {
            transport: Either::Left(socket),
            handler: service.plain.clone(),
            is_h2: false,
        });
    };
    let tls = TlsAcceptor::from(service.certificates.server_config())
        .accept_with(socket, |tls| tls.set_buffer_limit(Some(TLS_UNSENT_BYTES_MAX)))
        .await?;
    let is_h2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok(Opened { transport: Either::Right(Box::new(tls)), handler: handler.clone(), is_h2 })
}

async fn speak_http(
    opened: Opened,
    peer: &Peer,
    draining: &CancellationToken,
) -> hyper::Result<()> {
    let Opened { transport, handler, is_h2 } = opened;
    let closing = draining.child_token();
    let service = service_fn({
        let (peer, closing) = (peer.clone(), closing.clone());
        move |request| {
            if peer.activity().refused {
                closing.cancel();
            }
            let response = exchange::answer(request, handler.clone(), peer.clone());
            async { Ok::<_, Infallible>(response.await) }
        }
    });
    let io = TokioIo::new(transport);
    if is_h2 {
        let mut connection = Box::pin(h2_settings().serve_connection(io, service));
        if let Some(outcome) = until(&closing, connection.as_mut()).await {
            return outcome;
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            biased;
            outcome = connection => outcome,
            () = goodbye_unanswered(peer) => Ok(()),
        }
    } else {
        let mut connection = Box::pin(h1_settings().serve_connection(io, service).with_upgrades());
        if let Some(outcome) = until(&closing, connection.as_mut()).await {
            return outcome;
        }
        {
            let mut activity = peer.activity();
            activity.settled = activity.open_exchanges == 0 && !activity.refused;
        }
        connection.as_mut().graceful_shutdown();
        connection.await
    }
}

/// Drives `connection` until it ends or `closing` comes. A request that has arrived is read first.
async fn until<F: Future>(
    closing: &CancellationToken,
    connection: Pin<&mut F>,
) -> Option<F::Output> {
    tokio::select! {
        biased;
        outcome = connection => Some(outcome),
        () = closing.cancelled() => None,
    }
}

fn h1_settings() -> http1::Builder {
    let mut settings = http1::Builder::new();
    settings
        .timer(TokioTimer::new())
        .header_read_timeout(HEADERS_WAIT_MAX)
        .max_header_size(HEADERS_BYTES_MAX)
        .max_buf_size(HEADERS_BYTES_MAX)
        // Chunks are queued as they are, not copied into a buffer that never shrinks.
        .writev(true);
    settings
}

fn h2_settings() -> http2::Builder<StreamSpawner> {
    let mut settings = http2::Builder::new(StreamSpawner);
    settings
        .initial_stream_window_size(H2_STREAM_WINDOW_BYTES)
        .initial_connection_window_size(H2_CONNECTION_WINDOW_BYTES)
        .max_send_buf_size(H2_UNSENT_BYTES_MAX)
        .max_header_list_size(HEADERS_BYTES_MAX as u32)
        .max_concurrent_streams(H2_STREAMS_MAX);
    settings
}

/// Returns when the first request is overdue, or no other has followed it for a long time.
async fn left_unused(peer: &Peer) {
    loop {
        let activity = *peer.activity();
        let deadline = match (activity.open_exchanges, activity.answered_at) {
            (0, None) => activity.opened_at + HEADERS_WAIT_MAX,
            // As long as a stall, since the end of the last response may still wait to be read.
            (0, Some(answered_at)) => answered_at + STALL_MAX,
            _ => Instant::now() + STALL_MAX,
        };
        if deadline <= Instant::now() {
            return;
        }
        sleep_until(deadline).await;
    }
}

/// An h2 shutdown waits for the client's acknowledgement, which a sleeping laptop never sends.
async fn goodbye_unanswered(peer: &Peer) {
    loop {
        sleep(GOODBYE_WAIT_MAX).await;
        let activity = *peer.activity();
        let just_answered = activity.answered_at.is_some_and(|at| at.elapsed() < GOODBYE_WAIT_MAX);
        if activity.open_exchanges == 0 && !just_answered {
            return;
        }
    }
}
