//! Looks a `.local` name up by multicast DNS.

use std::io;
use std::net::{SocketAddr, SocketAddrV6};

use mdns_sd::{HostnameResolutionEvent, ScopedIp, ServiceDaemon};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use crate::limits::model::{LOOKUPS_MAX, MULTICAST_IPV4_WAIT, MULTICAST_TIMEOUT};

/// Lives for one lookup, since it has a thread and caches all that it hears.
struct Querier(ServiceDaemon);

impl Drop for Querier {
    fn drop(&mut self) {
        _ = self.0.shutdown();
    }
}

pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    static QUERIERS: Semaphore = Semaphore::const_new(LOOKUPS_MAX);
    let _permit = QUERIERS.acquire().await.map_err(io::Error::other)?;
    let querier = Querier(ServiceDaemon::new().map_err(io::Error::other)?);
    let name = format!("{}.", host.trim_end_matches('.'));
    let events = querier.0.resolve_hostname(&name, None).map_err(io::Error::other)?;

    let (mut found, mut deadline) = (Vec::new(), Instant::now() + MULTICAST_TIMEOUT);
    while !found.iter().any(SocketAddr::is_ipv4)
        && let Ok(Ok(event)) = timeout_at(deadline, events.recv_async()).await
    {
        if let HostnameResolutionEvent::AddressesFound(_, addresses) = event {
            found.extend(addresses.iter().map(|address| with_port(address, port)));
            deadline = deadline.min(Instant::now() + MULTICAST_IPV4_WAIT);
        }
    }
    // IPv4 sorts first, and is all that many servers listen on.
    found.sort_unstable();
    found.dedup();
    match found.is_empty() {
        true => Err(io::Error::other("no machine on the local network answers to that name")),
        false => Ok(found),
    }
}

fn with_port(address: &ScopedIp, port: u16) -> SocketAddr {
    match address {
        ScopedIp::V6(v6) => SocketAddrV6::new(*v6.addr(), port, 0, v6.scope_id().index).into(),
        other => SocketAddr::new(other.to_ip_addr(), port),
    }
}
