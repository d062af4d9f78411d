//! From a name to its addresses, and whether those are on the local network.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Mutex;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::{Url, multicast};
use crate::config::is_private;
use crate::limits::model::{
    CONNECT_HEAD_START, LOCAL_LOOKUP_TIMEOUT, LOOKUPS_MAX, UNRESOLVED_KEPT, UNRESOLVED_NAMES_MAX,
};
use crate::mutex::lock;

impl Url {
    /// Whether the host is this machine or on the local network: a `.local` name, or one whose
    /// addresses are all private. A name that cannot be resolved is not.
    pub async fn is_local(&self) -> bool {
        /// Names that the resolver was silent about, and when. Each request would wait again.
        static UNRESOLVED: Mutex<Vec<(String, Instant)>> = Mutex::new(Vec::new());
        let unresolved = || lock(&UNRESOLVED);
        if is_link_local_name(&self.host) {
            return true;
        }
        unresolved().retain(|(_, since)| since.elapsed() < UNRESOLVED_KEPT);
        if unresolved().iter().any(|(host, _)| *host == self.host) {
            return false;
        }
        let Ok(found) = timeout(LOCAL_LOOKUP_TIMEOUT, ask_system(self)).await else {
            let mut names = unresolved();
            names.insert(0, (self.host.clone(), Instant::now()));
            names.truncate(UNRESOLVED_NAMES_MAX);
            return false;
        };
        found.is_ok_and(|found| !found.is_empty() && found.iter().all(|at| is_private(at.ip())))
    }
}

/// Such a name belongs to a machine on one of our links, even if that has a public IPv6 address.
fn is_link_local_name(host: &str) -> bool {
    host.trim_end_matches('.').ends_with(".local")
}

pub async fn resolve(url: &Url) -> io::Result<Vec<SocketAddr>> {
    match is_link_local_name(&url.host) {
        true => Box::pin(ask_system_and_links(url)).await,
        false => ask_system(url).await,
    }
}

/// The static binary's C library knows no mDNS. The system still goes first, for `/etc/hosts`,
/// systemd-resolved and sites whose own domain ends in `.local`.
async fn ask_system_and_links(url: &Url) -> io::Result<Vec<SocketAddr>> {
    let mut system = pin!(ask_system(url));
    let mut links = pin!(multicast::resolve(&url.host, url.port));
    match timeout(CONNECT_HEAD_START, &mut system).await {
        Ok(Ok(found)) => Ok(found),
        Ok(Err(_)) => links.await,
        Err(_) => tokio::select! {
            Ok(found) = system => Ok(found),
            found = &mut links => found,
        },
    }
}

async fn ask_system(url: &Url) -> io::Result<Vec<SocketAddr>> {
    static LOOKUPS: Semaphore = Semaphore::const_new(LOOKUPS_MAX);
    if let Ok(ip) = url.host.parse() {
        return Ok(vec![SocketAddr::new(ip, url.port)]);
    }
    let permit = LOOKUPS.acquire().await.map_err(io::Error::other)?;
    let name = (url.host.clone(), url.port);
    spawn_blocking(move || {
        // The lookup cannot be cancelled, so it keeps the permit even if the caller leaves.
        let _permit = permit;
        Ok(name.to_socket_addrs()?.collect())
    })
    .await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn private_addresses_and_local_names_are_local() {
        for (host, local) in [
            ("127.0.0.1", true),
            ("192.168.1.20", true),
            ("[fd00::1]", true),
            ("localhost", true),
            ("Mac.Local.", true),
            ("192.0.2.1", false),
            ("[2001:db8::1]", false),
        ] {
            let url = Url::parse(&format!("https://{host}:11434")).unwrap();
            assert_eq!(url.is_local().await, local, "{host}");
        }
    }
}
