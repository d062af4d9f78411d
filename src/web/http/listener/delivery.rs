//! How much of what was written to a connection its other end has received. A write succeeds even
//! when the network has gone, so only TCP's acknowledgements tell.

use std::os::fd::RawFd;

#[derive(Default)]
pub struct Delivery {
    /// While it is open.
    socket: Option<RawFd>,
    pub written: u64,
    received_at_close: u64,
}

impl Delivery {
    /// [`Delivery::close`] must be called before `socket` is closed.
    pub fn open(&mut self, socket: RawFd) {
        self.socket = Some(socket);
    }

    pub fn close(&mut self) {
        (self.received_at_close, self.socket) = (self.received(), None);
    }

    pub fn is_open(&self) -> bool {
        self.socket.is_some()
    }

    pub fn received(&self) -> u64 {
        let Some(socket) = self.socket else { return self.received_at_close };
        let mut unacknowledged: libc::c_int = 0;
        // SAFETY: the socket is open, and this request writes one int. Where it fails, that stays 0.
        unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &raw mut unacknowledged) };
        self.written.saturating_sub(unacknowledged as u64)
    }
}
