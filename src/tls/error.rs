//! What can go wrong with certificates.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {problem}", path.display())]
    Content { path: PathBuf, problem: String },
    #[error(
        "the local CA is damaged ({0}). Restore it from a backup, or run `bothy ca reset` and \
         trust the new root on every device"
    )]
    Damaged(Box<TlsError>),
    #[error("there is no CA in {}; `bothy serve` makes one at its first start", .0.display())]
    Absent(PathBuf),
    #[error("{} has format {format}, from a newer bothy; it was left untouched", path.display())]
    Newer { path: PathBuf, format: u64 },
    #[error(
        "tls.names: {0:?} is not a host name or an IP address (give no scheme, port or wildcard)"
    )]
    Name(String),
    #[error("tls.cert_file and tls.key_file go together, but only one is set")]
    HalfPair,
    #[error("cannot make a certificate: {0}")]
    Mint(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Rustls(#[from] rustls::Error),
}

impl TlsError {
    pub(super) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }

    pub(super) fn content(path: &Path, problem: impl ToString) -> Self {
        Self::Content { path: path.into(), problem: problem.to_string() }
    }

    /// Whether the file is gone or spoilt, as opposed to out of reach for now.
    pub(super) fn is_loss(&self) -> bool {
        match self {
            Self::File { cause, .. } => cause.kind() == io::ErrorKind::NotFound,
            Self::Content { .. } => true,
            _ => false,
        }
    }
}
