//! From a name to a TCP connection.

use std::io;
use std::net::SocketAddr;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::lookup::resolve;
use super::{NetError, Url};
use crate::config::is_private;
use crate::limits::model::CONNECT_HEAD_START;

pub async fn connect(url: &Url, allow_http: bool) -> Result<TcpStream, NetError> {
    let server = || url.authority().to_owned();
    let found = resolve(url)
        .await
        .map_err(|cause| NetError::Lookup { server: server(), cause: cause.to_string() })?;
    let addresses = permitted(found, url, allow_http)?;
    first_to_answer(addresses)
        .await
        .map_err(|cause| NetError::Connect { server: server(), cause: cause.to_string() })
}

/// Judges addresses and not names, because a name can lead anywhere.
fn permitted(
    mut addresses: Vec<SocketAddr>,
    url: &Url,
    allow_http: bool,
) -> Result<Vec<SocketAddr>, NetError> {
    if url.secure || allow_http {
        return Ok(addresses);
    }
    addresses.retain(|address| is_private(address.ip()));
    match addresses.is_empty() {
        true => Err(NetError::PlainHttp { server: url.authority().to_owned() }),
        false => Ok(addresses),
    }
}

/// Starts on the next address as soon as one fails or is slow.
async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("it has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        let outcome = tokio::select! {
            outcome = attempts.join_next() => outcome,
            () = sleep(CONNECT_HEAD_START), if waiting.len() > 0 => continue,
        };
        match outcome.transpose()? {
            Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
            Some(Err(cause)) => failure = cause,
            None => return Err(failure),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[test]
    fn plain_http_keeps_only_private_addresses() {
        let at = |ip: &str| SocketAddr::new(ip.parse().unwrap(), 80);
        let private = ["127.0.0.1", "10.1.2.3", "172.31.0.1", "::1", "fd00::1", "::ffff:10.0.0.1"];
        let public = ["192.0.2.1", "172.32.0.1", "2001:db8::1", "::ffff:192.0.2.1"];
        let (private, public) = (private.map(at).to_vec(), public.map(at).to_vec());
        let both = [public.clone(), private.clone()].concat();
        let (http, https) = (Url::parse("http://lab").unwrap(), Url::parse("https://lab").unwrap());

        assert_eq!(permitted(both.clone(), &http, false).unwrap(), private);
        assert_eq!(permitted(both.clone(), &http, true).unwrap(), both);
        assert_eq!(permitted(both.clone(), &https, false).unwrap(), both);
        let refusal = permitted(public, &http, false).unwrap_err();
        assert!(refusal.to_string().starts_with("plain HTTP to lab is refused"));
    }

    #[tokio::test]
    async fn a_dead_address_gives_way_to_the_next() {
        let dead = TcpSocket::new_v4().unwrap();
        dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let live = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (dead_at, live_at) = (dead.local_addr().unwrap(), live.local_addr().unwrap());

        let stream = first_to_answer(vec![dead_at, live_at]).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), live_at);
        assert!(stream.nodelay().unwrap());
    }
}
