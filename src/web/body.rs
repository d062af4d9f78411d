//! Reading a request's body, within limits of size and time.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Body;
use serde::de::DeserializeOwned;

use super::call::Call;
use super::failure::Failure;
use crate::limits::web::{BODY_SILENCE_MAX, SMALL_BODY_BYTES_MAX};
use crate::limits::{KIB, MIB};
use crate::store::Spool;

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
        let (unit, name) = if bytes_max >= MIB as u64 { (MIB, "MiB") } else { (KIB, "KiB") };
        Err(Failure::too_large(format!(
            "the request's body is larger than the limit of {} {name}",
            bytes_max / unit as u64
        )))
    }

    /// A small JSON body.
    pub async fn json_body<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let mut spool = self.spool_body(SMALL_BODY_BYTES_MAX).await?;
        let text = spool.read_with(|reader| std::io::read_to_string(reader)).await?;
        let text = text.map_err(|_| Failure::bad_request("invalid JSON body: it is not UTF-8"))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| Failure::bad_request(format!("invalid JSON body: {cause}")))
    }
}
