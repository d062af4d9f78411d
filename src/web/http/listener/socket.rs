//! A TCP stream that gives up on a stalled reader and closes without a reset.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use super::roster::Seat;
use crate::limits::BODY_CHUNK_BYTES;
use crate::limits::listener::{
    LINGER_MAX, LINGER_SILENCE_MAX, PROBE_AFTER_SILENCE, PROBE_INTERVAL, STALL_MAX,
};

pub fn tune(stream: &TcpStream) -> io::Result<()> {
    let socket = SockRef::from(stream);
    socket.set_tcp_nodelay(true)?;
    let probes = TcpKeepalive::new().with_time(PROBE_AFTER_SILENCE).with_interval(PROBE_INTERVAL);
    socket.set_tcp_keepalive(&probes)?;
    // Only a saving, which emulated kernels may not offer.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_notsent_lowat(crate::limits::listener::KERNEL_UNSENT_BYTES_MAX);
    Ok(())
}

pub struct Socket {
    stream: TcpStream,
    seat: Seat,
    /// Runs while writes are blocked.
    stall: Option<Pin<Box<Sleep>>>,
    /// Once our side is shut: the silence that ends the wait, and its latest end.
    linger: Option<(Pin<Box<Sleep>>, Instant)>,
}

impl Socket {
    pub fn new(stream: TcpStream, seat: Seat) -> Self {
        seat.peer.delivery().open(stream.as_raw_fd());
        Self { stream, seat, stall: None, linger: None }
    }

    fn after_write(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(outcome) = &written {
            self.seat.peer.delivery().written += *outcome.as_ref().unwrap_or(&0) as u64;
            self.stall = None;
            return written;
        }
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(STALL_MAX))).as_mut().poll(context));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the reader stalled")))
    }

    /// Closing with input unread sends a reset, which can destroy a response still on its way.
    fn poll_discard_input(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some((silence, end)) = &mut self.linger else { return Poll::Ready(()) };
        let mut scratch = [MaybeUninit::uninit(); BODY_CHUNK_BYTES];
        while Instant::now() < *end {
            let mut input = ReadBuf::uninit(&mut scratch);
            match Pin::new(&mut self.stream).poll_read(context, &mut input) {
                Poll::Ready(Ok(())) if !input.filled().is_empty() => {
                    silence.as_mut().reset(Instant::now() + LINGER_SILENCE_MAX);
                }
                Poll::Ready(_) => break,
                Poll::Pending => return silence.as_mut().poll(context),
            }
        }
        Poll::Ready(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.seat.peer.delivery().close();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.after_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.after_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.linger.is_none() {
            ready!(Pin::new(&mut self.stream).poll_shutdown(context))?;
            if !self.seat.peer.activity().settled {
                self.linger =
                    Some((Box::pin(sleep(LINGER_SILENCE_MAX)), Instant::now() + LINGER_MAX));
            }
        }
        self.poll_discard_input(context).map(Ok)
    }
}
