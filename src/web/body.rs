//! Reading a request's body, within limits of size and time.

use std::io;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Body;
use serde::de::DeserializeOwned;
use tokio::sync::SemaphorePermit;

use super::App;
use super::call::Call;
use super::failure::Failure;
use crate::limits::web::{BODIES_MAX, BODY_SILENCE_MAX, SMALL_BODY_BYTES_MAX};
use crate::limits::{KIB, MIB, SPOOL_MEMORY_BYTES};
use crate::net::pipe::Pipe;
use crate::store::{ReadSeek, Spool};
use crate::turn::Refusal;

impl Call {
    pub async fn next_chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        let frame = tokio::time::timeout(BODY_SILENCE_MAX, self.request.body_mut().frame()).await;
        let frame = frame.map_err(|_| {
            Failure::new(StatusCode::REQUEST_TIMEOUT, "the request's body stopped arriving")
        })?;
        let frame = frame.transpose().map_err(|cause| {
            Failure::bad_request(format!("the request's body was cut off: {cause}"))
        })?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn spool_body(&mut self, bytes_max: u64) -> Result<Spool, Failure> {
        let mut spool = Spool::new(self.app.spool_dir.clone());
        // The declared length counts, so that a refusal comes before the upload.
        while spool.bytes() + self.request.body().size_hint().lower() <= bytes_max {
            match self.next_chunk().await? {
                Some(chunk) => spool.write(&chunk).await?,
                None => return Ok(spool),
            }
        }
        Err(Failure::body_over(bytes_max))
    }

    /// For a consumer that sets its own limit.
    pub fn into_reader(mut self) -> Pipe {
        Pipe::new(|sink| async move {
            let cut_off =
                |cause: Failure| io::Error::new(io::ErrorKind::InvalidInput, cause.message());
            while let Some(chunk) = self.next_chunk().await.map_err(cut_off)? {
                sink.raw(chunk);
                sink.room().await;
            }
            Ok(())
        })
    }

    pub async fn text_body(&mut self, bytes_max: u64) -> Result<String, Failure> {
        let mut spool = self.spool_body(bytes_max).await?;
        let text = spool.read_with(|reader| io::read_to_string(reader)).await?;
        let text = text.map_err(|_| Failure::bad_request("invalid JSON body: it is not UTF-8"))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// A small JSON body.
    pub async fn json_body<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        serde_json::from_str(&self.text_body(SMALL_BODY_BYTES_MAX).await?).map_err(|cause| {
            match cause.is_data() {
                true => Failure::bad_request(format!("invalid JSON body: {cause}")),
                false => Failure::bad_request(cause.to_string())
                    .in_words(StatusCode::BAD_REQUEST, "invalid JSON body"),
            }
        })
    }
}

impl Failure {
    pub fn body_over(bytes_max: u64) -> Self {
        let (unit, name) = if bytes_max >= MIB as u64 { (MIB, "MiB") } else { (KIB, "KiB") };
        let limit = bytes_max / unit as u64;
        Self::too_large(format!("the request's body is larger than the limit of {limit} {name}"))
    }
}

impl App {
    /// To be held while a body that may be large is read.
    pub(super) fn read_a_body(&self) -> Result<SemaphorePermit<'_>, Failure> {
        self.bodies.try_acquire().map_err(|_| {
            Failure::unavailable(format!("the box is reading its limit of {BODIES_MAX} requests"))
        })
    }

    /// A body that is in a file waits for its turn on a disk thread.
    pub(super) async fn parse<T: Send + 'static>(
        &self,
        body: &mut Spool,
        read: impl FnOnce(&mut dyn ReadSeek) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let _parse = match body.bytes() > SPOOL_MEMORY_BYTES as u64 {
            true => self.parses.acquire().await.ok(),
            false => None,
        };
        // On a slow board the parse could outlast the drain, and the client would get no reply.
        if self.agent.draining.is_cancelled() {
            return Err(self.refuse(Refusal::Draining));
        }
        body.read_with(read).await?
    }
}
