//! Asking the privileged service, `systemd/bothy_system`, for what takes root.
//!
//! A connection carries one request: a line, then an update's bytes if it is one. The reply is the
//! line `ok` and a body, or a line that says why not.

use std::io;
use std::path::PathBuf;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::time::timeout;

use crate::limits::appliance::{REPLY_BYTES_MAX, STEP_WAIT_MAX};

pub type Body = BufReader<UnixStream>;

#[derive(Debug, thiserror::Error)]
pub enum SystemError {
    #[error("this needs bothy's image or its Debian package")]
    Absent,
    #[error("{0}")]
    Refused(String),
    #[error("the service bothy-system does not answer: {0}")]
    Lost(#[from] io::Error),
}

pub struct Request(Body);

impl Request {
    pub async fn begin(line: &str) -> Result<Self, SystemError> {
        let socket = std::env::var_os("BOTHY_SYSTEM_SOCKET").ok_or(SystemError::Absent)?;
        let mut request = Self(BufReader::new(UnixStream::connect(PathBuf::from(socket)).await?));
        request.send(format!("{line}\n").as_bytes()).await;
        Ok(request)
    }

    /// False once the service has stopped reading. Its reply then says why.
    pub async fn send(&mut self, bytes: &[u8]) -> bool {
        matches!(timeout(STEP_WAIT_MAX, self.0.write_all(bytes)).await, Ok(Ok(())))
    }

    pub async fn reply(mut self) -> Result<Body, SystemError> {
        // Fails if the service has already answered and left.
        let _ = self.0.shutdown().await;
        let mut line = String::new();
        let mut start = (&mut self.0).take(REPLY_BYTES_MAX);
        timeout(STEP_WAIT_MAX, start.read_line(&mut line)).await.map_err(io::Error::from)??;
        match line.trim_end() {
            "ok" => Ok(self.0),
            "" => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            cause => Err(SystemError::Refused(cause.to_owned())),
        }
    }

    pub async fn json(self) -> Result<serde_json::Value, SystemError> {
        let (mut body, mut text) = (self.reply().await?.take(REPLY_BYTES_MAX), Vec::new());
        timeout(STEP_WAIT_MAX, body.read_to_end(&mut text)).await.map_err(io::Error::from)??;
        Ok(serde_json::from_slice(&text).map_err(io::Error::from)?)
    }
}
