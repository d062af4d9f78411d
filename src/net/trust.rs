//! TLS to other servers: the public roots, and those of a `ca_file`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use super::{NetError, Url};
use crate::limits::file::read_named;
use crate::limits::model::{CLIENT_BUFFER_BYTES, CLIENT_SESSIONS_MAX};
use crate::store::disk::on_disk;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The roots are loaded at the first handshake, so plain HTTP does not pay for them.
pub struct Trust {
    ca_file: Option<PathBuf>,
    tls: OnceCell<TlsConnector>,
}

impl Trust {
    pub fn new(ca_file: Option<PathBuf>) -> Self {
        Self { ca_file, tls: OnceCell::new() }
    }

    /// Shakes hands with `url`'s server over `stream`.
    pub async fn secure(
        &self,
        url: &Url,
        stream: Box<dyn Stream>,
    ) -> Result<Box<dyn Stream>, NetError> {
        let connector = self.tls.get_or_try_init(|| connector(self.ca_file.as_deref())).await?;
        let name = ServerName::try_from(url.host.clone()).map_err(|cause| NetError::Tls {
            server: url.authority().to_owned(),
            cause: cause.to_string(),
        })?;
        let mut stream = (connector.connect(name, stream).await)
            .map_err(|error| NetError::of_handshake(url.authority(), &error))?;
        stream.get_mut().1.set_buffer_limit(Some(CLIENT_BUFFER_BYTES));
        Ok(Box::new(stream))
    }
}

async fn connector(ca_file: Option<&Path>) -> Result<TlsConnector, NetError> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if let Some(path) = ca_file {
        add_roots(&mut roots, path).await.map_err(|cause| NetError::CaFile {
            path: path.display().to_string(),
            cause: cause.to_string(),
        })?;
    }
    let mut config = ClientConfig::builder_with_provider(crate::tls::provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has suites for both versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    config.resumption = Resumption::in_memory_sessions(CLIENT_SESSIONS_MAX);
    Ok(Arc::new(config).into())
}

async fn add_roots(
    roots: &mut RootCertStore,
    path: &Path,
) -> Result<(), Box<dyn std::error::Error>> {
    let path = path.to_owned();
    let pem = on_disk(move || read_named(&path)).await?;
    let before = roots.len();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        roots.add(certificate?)?;
    }
    if roots.len() == before { Err("it holds no PEM certificate".into()) } else { Ok(()) }
}
