//! tungstenite's read buffer grows to the longest frame that it has seen, and never shrinks. So it
//! is given a long frame as short fragments, whose message it frees after use.

use std::io::{self, Cursor};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::limits::web::{SOCKET_MESSAGE_BYTES_MAX, SOCKET_READ_BYTES};
use crate::net::pipe::{Pipe, Sink};

// Each fragment then begins where the frame's mask does, and can use it.
const _: () = assert!(SOCKET_READ_BYTES.is_multiple_of(4));

pub fn in_fragments(mut frames: impl AsyncRead + Send + Unpin + 'static) -> Pipe {
    Pipe::new(|sink| async move {
        loop {
            pass_frame(&mut frames, &sink).await?;
        }
    })
}

async fn pass_frame(frames: &mut (impl AsyncRead + Unpin), sink: &Sink) -> io::Result<()> {
    let mut bytes = Vec::new();
    let (mut header, mut left) = loop {
        bytes.push(frames.read_u8().await?);
        if let Some(parsed) =
            FrameHeader::parse(&mut Cursor::new(&bytes)).map_err(io::Error::other)?
        {
            break parsed;
        }
    };
    if left > SOCKET_MESSAGE_BYTES_MAX as u64 {
        // The header is enough for tungstenite to refuse it.
        sink.raw(bytes);
        return std::future::pending().await;
    }
    let ends_message = header.is_final;
    loop {
        let length = left.min(SOCKET_READ_BYTES as u64);
        left -= length;
        header.is_final = ends_message && left == 0;
        bytes.clear();
        header.format(length, &mut bytes).map_err(io::Error::other)?;
        let start = bytes.len();
        bytes.resize(start + length as usize, 0);
        frames.read_exact(&mut bytes[start..]).await?;
        sink.raw(&bytes);
        sink.room().await;
        if left == 0 {
            return Ok(());
        }
        header.opcode = OpCode::Data(Data::Continue);
    }
}
