//! The WebSocket itself: fragments, pings, limits and closing.

use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{Join, WriteHalf, join, split};
use tokio::time::{Instant, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::client::Client;
use super::fragments::in_fragments;
use crate::limits::listener::{GOODBYE_WAIT_MAX, STALL_MAX};
use crate::limits::web::{SOCKET_MESSAGE_BYTES_MAX, SOCKET_READ_BYTES, SOCKET_UNSENT_BYTES_MAX};
use crate::limits::{BODY_CHUNK_BYTES, HEARTBEAT, MIB};
use crate::net::pipe::Pipe;

type Socket = WebSocketStream<Join<Pipe, WriteHalf<TokioIo<Upgraded>>>>;

pub async fn converse(upgraded: Upgraded, frames: Pipe, client: &Client) {
    let config = WebSocketConfig::default()
        .read_buffer_size(SOCKET_READ_BYTES)
        .write_buffer_size(0)
        .max_write_buffer_size(SOCKET_UNSENT_BYTES_MAX)
        .max_frame_size(Some(SOCKET_MESSAGE_BYTES_MAX))
        .max_message_size(Some(SOCKET_MESSAGE_BYTES_MAX));
    let (incoming, outgoing) = split(TokioIo::new(upgraded));
    let both = join(in_fragments(incoming), outgoing);
    let socket = Socket::from_raw_socket(both, Role::Server, Some(config)).await;
    let (mut sink, mut stream) = socket.split();
    let farewell = tokio::select! {
        farewell = read(&mut stream, client) => farewell,
        written = write(&mut sink, frames) => written.ok(),
    };
    let closing = async {
        if let Some((code, reason)) = farewell {
            sink.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await?;
        }
        sink.close().await
    };
    let _ = timeout(GOODBYE_WAIT_MAX, closing).await;
}

async fn read(stream: &mut SplitStream<Socket>, client: &Client) -> Option<(CloseCode, String)> {
    loop {
        // A client answers pings, so one that is silent for this long has gone.
        match timeout(STALL_MAX, stream.next()).await.ok()?? {
            Ok(Message::Text(text)) => Box::pin(client.take(text.into())).await,
            Ok(Message::Binary(bytes)) => Box::pin(client.take(bytes)).await,
            Ok(_) => {}
            Err(Error::Capacity(_)) => {
                let limit = SOCKET_MESSAGE_BYTES_MAX / MIB;
                let cause = format!("a frame is longer than the limit of {limit} MiB");
                return Some((CloseCode::Size, cause));
            }
            Err(Error::Utf8(_)) => {
                return Some((CloseCode::Invalid, "a frame is not UTF-8".into()));
            }
            Err(_) => return None,
        }
    }
}

/// Sends each line of `frames` as one message. A long one goes in fragments, as it is read.
async fn write(
    sink: &mut SplitSink<Socket, Message>,
    mut frames: Pipe,
) -> Result<(CloseCode, String), Error> {
    let (mut pings, mut kind) = (interval_at(Instant::now() + HEARTBEAT, HEARTBEAT), Data::Text);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let mut chunk = tokio::select! {
            chunk = frames.frame() => match chunk {
                Some(Ok(chunk)) => chunk.into_data().unwrap_or_default(),
                Some(Err(_)) => return Ok((CloseCode::Error, "the thread cannot be read".into())),
                None => return Ok((CloseCode::Away, "the box is shutting down".into())),
            },
            _ = pings.tick() => {
                sink.send(Message::Ping(Bytes::new())).await?;
                continue;
            }
        };
        while !chunk.is_empty() {
            let room = chunk.len().min(BODY_CHUNK_BYTES);
            let end = memchr::memchr(b'\n', &chunk[..room]);
            let mut piece = chunk.split_to(end.map_or(room, |end| end + 1));
            piece.truncate(end.unwrap_or(room));
            let fragment = Frame::message(piece, OpCode::Data(kind), end.is_some());
            kind = if end.is_some() { Data::Text } else { Data::Continue };
            sink.send(Message::Frame(fragment)).await?;
        }
    }
}
