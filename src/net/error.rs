//! Why a request failed, in words that name the server and the cause.

use std::error::Error;
use std::io;

use hyper::StatusCode;
use hyper_util::client::legacy;

use super::Url;
use crate::limits::model::CONNECT_TIMEOUT;

#[derive(Clone, Debug, thiserror::Error)]
pub enum NetError {
    #[error("cannot find the address of {server}: {cause}")]
    Lookup { server: String, cause: String },
    #[error("plain HTTP to {server} is refused, as its address is not loopback or private")]
    PlainHttp { server: String },
    #[error("cannot connect to {server}: {cause}")]
    Connect { server: String, cause: String },
    #[error("cannot connect to {server}: no answer in {CONNECT_TIMEOUT:?}")]
    ConnectTimeout { server: String },
    #[error("TLS with {server} failed: {cause}")]
    Tls { server: String, cause: String },
    #[error("cannot use ca_file {path}: {cause}")]
    CaFile { path: String, cause: String },
    #[error("the connection to {server} was cut: {cause}")]
    Cut { server: String, cause: String },
    #[error("the request to {server} could not be written: {cause}")]
    Request { server: String, cause: String },
    #[error("{server} sent more than the limit of {bytes_max} bytes")]
    TooLong { server: String, bytes_max: usize },
    #[error("{0}")]
    ProxySetting(String),
    #[error("through the proxy {proxy}, {cause}")]
    Proxied { proxy: String, cause: Box<NetError> },
    #[error("the way to {server} was refused with {status}{}", refusal_hint(*.status))]
    ProxyRefusal { server: String, status: StatusCode },
}

fn refusal_hint(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 407 => "; check the user name and password in the proxy's address",
        403 => "; ask whoever runs the proxy to allow that server and port",
        _ => "",
    }
}

impl NetError {
    /// Whether the same request may work a moment later.
    pub fn is_transient(&self) -> bool {
        use NetError::{Connect, ConnectTimeout, Cut, Lookup, Proxied, ProxyRefusal};
        match self {
            Lookup { .. } | Connect { .. } | ConnectTimeout { .. } | Cut { .. } => true,
            Proxied { cause, .. } => cause.is_transient(),
            ProxyRefusal { status, .. } => status.is_server_error(),
            _ => false,
        }
    }

    /// Whether the server may have acted on the request.
    pub fn may_have_arrived(&self) -> bool {
        matches!(self, Self::Cut { .. } | Self::Request { .. })
    }

    pub(super) fn unwritable(url: &Url, cause: hyper::http::Error) -> Self {
        Self::Request { server: url.authority().to_owned(), cause: cause.to_string() }
    }

    pub(super) fn of_pool(server: &str, error: &legacy::Error) -> Self {
        let source = error.source().unwrap_or(error);
        match (source.downcast_ref::<Self>(), source.downcast_ref()) {
            (Some(of_connector), _) => of_connector.clone(),
            (_, Some(of_hyper)) => Self::of_http(server, of_hyper),
            _ => Self::Cut { server: server.to_owned(), cause: source.to_string() },
        }
    }

    pub(super) fn of_http(server: &str, error: &hyper::Error) -> Self {
        let mut root: &dyn Error = error;
        while let Some(source) = root.source() {
            root = source;
        }
        let (server, cause) = (server.to_owned(), root.to_string());
        if error.is_user() {
            Self::Request { server, cause }
        } else if error.is_parse() {
            Self::Cut { server, cause: format!("{cause}; should the address begin with https://?") }
        } else {
            Self::Cut { server, cause }
        }
    }

    pub(super) fn of_handshake(server: &str, error: &io::Error) -> Self {
        use rustls::CertificateError::{ExpiredContext, NotValidYetContext, UnknownIssuer};
        use rustls::Error::{InvalidCertificate, InvalidMessage};
        let server = server.to_owned();
        let hint = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            None => return Self::Cut { server, cause: format!("{error}, in the TLS handshake") },
            Some(InvalidCertificate(UnknownIssuer)) => "; name a private CA in ca_file",
            Some(InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. })) => {
                "; is this box's clock right?"
            }
            Some(InvalidMessage(_)) => "; should the address begin with http://?",
            Some(_) => "",
        };
        Self::Tls { server, cause: format!("{error}{hint}") }
    }
}
