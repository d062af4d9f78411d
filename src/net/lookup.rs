//! From a name to its addresses, and whether those are on the local network.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Url;
use crate::config::is_private;
use crate::limits::model::{LOCAL_LOOKUP_TIMEOUT, LOOKUPS_MAX};

impl Url {
    /// Whether the host is this machine or on the local network: a `.local` name, or one whose
    /// addresses are all private. A name that cannot be resolved is not. Each call looks it up.
    #[allow(dead_code)]
    pub async fn is_local(&self) -> bool {
        if is_link_local_name(&self.host) {
            return true;
        }
        let Ok(Ok(found)) = timeout(LOCAL_LOOKUP_TIMEOUT, resolve(self)).await else {
            return false;
        };
        !found.is_empty() && found.iter().all(|address| is_private(address.ip()))
    }
}

/// Such a name belongs to a machine on one of our links, even if that has a public IPv6 address.
fn is_link_local_name(host: &str) -> bool {
    host.trim_end_matches('.').ends_with(".local")
}

pub async fn resolve(url: &Url) -> io::Result<Vec<SocketAddr>> {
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
