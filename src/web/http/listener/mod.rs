//! Accepts connections and serves HTTP on them, within fixed bounds of number, memory and time.
//!
//! A connection takes a seat in the [`roster`], is served by [`connection`] through a [`socket`],
//! and each of its requests is an [`exchange`]. [`plain`] holds all that is said without TLS.

mod connection;
mod delivery;
mod exchange;
mod plain;
mod request_body;
mod roster;
mod socket;
#[cfg(test)]
mod tests;

use std::future::Future;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;

use hyper::{Request, Response};
use socket2::{Domain, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use self::connection::Service;
pub use self::plain::{root_certificate, trust_page};
pub use self::request_body::RequestBody;
use self::roster::Roster;
pub use self::roster::{Peer, StreamPermit};
use crate::limits::listener::{
    ACCEPT_PAUSE, BACKLOG_CONNECTIONS, CONNECTIONS_MAX, PLAIN_CONNECTIONS_MAX,
};
use crate::net::pipe::Pipe;
use crate::tls::Certificates;

pub type Reply = Pin<Box<dyn Future<Output = Response<Pipe>> + Send>>;
/// Answers one request. The future is dropped if the client leaves first.
pub type Handler = Arc<dyn Fn(Request<RequestBody>, Peer) -> Reply + Send + Sync>;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Binds, inside the runtime. `[::]` takes IPv4 too, or IPv4 alone on a kernel without IPv6.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = match socket2::Socket::new(Domain::for_address(address), Type::STREAM, None) {
            Err(cause)
                if cause.raw_os_error() == Some(libc::EAFNOSUPPORT)
                    && address.ip() == Ipv6Addr::UNSPECIFIED =>
            {
                return Self::bind((Ipv4Addr::UNSPECIFIED, address.port()).into());
            }
            outcome => outcome?,
        };
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG_CONNECTIONS)?;
        let socket = TcpListener::from_std(socket.into())?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Serves HTTPS until `draining`, and returns when the open responses have ended.
    /// That includes upgraded connections, whose owners must watch `draining` themselves.
    pub async fn serve(
        self,
        certificates: Arc<Certificates>,
        handler: Handler,
        draining: CancellationToken,
    ) {
        let plain = plain::redirect_only(certificates.clone(), self.address.port());
        let service = Service { certificates, secure: Some(handler), plain, draining };
        self.run(service, CONNECTIONS_MAX).await;
    }

    /// Serves the trust page and the root certificate, and redirects the rest to `tls_port`.
    pub async fn serve_plain(
        self,
        certificates: Arc<Certificates>,
        tls_port: u16,
        draining: CancellationToken,
    ) {
        let plain = plain::trust_site(certificates.clone(), tls_port);
        let service = Service { certificates, secure: None, plain, draining };
        self.run(service, PLAIN_CONNECTIONS_MAX).await;
    }

    async fn run(self, service: Service, connections_max: usize) {
        let (service, roster) = (Arc::new(service), Roster::new(connections_max));
        while let Some((stream, remote)) =
            service.draining.run_until_cancelled(self.accept(&roster)).await
        {
            roster.admit(remote, |seat| connection::serve(stream, seat, service.clone()));
            // Lets an evicted connection go before the next one comes.
            tokio::task::yield_now().await;
        }
        drop(self);
        roster.emptied().await;
    }

    async fn accept(&self, roster: &Roster) -> (TcpStream, SocketAddr) {
        let mut reported = false;
        loop {
            match self.socket.accept().await {
                Ok(accepted) => return accepted,
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    if !std::mem::replace(&mut reported, true) {
                        tracing::warn!(error = %cause, "Cannot accept a connection; retrying");
                    }
                    if matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
                        roster.free_a_descriptor();
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}
