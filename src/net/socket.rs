//! Connections for protocols other than HTTP. They take no proxy.

use std::path::PathBuf;

use tokio::net::TcpStream;

use super::trust::{Stream, Trust};
use super::{NetError, Url, tcp};

/// `address` is `host:port`.
fn url(scheme: &str, address: &str) -> Result<Url, NetError> {
    Url::parse(&format!("{scheme}://{address}"))
        .map_err(|cause| NetError::Lookup { server: address.to_owned(), cause })
}

/// With `must_be_private`, an address off the local network is [`NetError::PlainHttp`].
pub async fn connect_plain(address: &str, must_be_private: bool) -> Result<TcpStream, NetError> {
    tcp::connect(&url("http", address)?, !must_be_private).await
}

pub async fn connect_tls(
    address: &str,
    ca_file: Option<PathBuf>,
) -> Result<Box<dyn Stream>, NetError> {
    let url = url("https", address)?;
    Trust::new(ca_file).secure(&url, Box::new(tcp::connect(&url, false).await?)).await
}
