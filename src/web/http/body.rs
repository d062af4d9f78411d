//! How many large request bodies are read, and parsed, at once.

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::failure::Failure;
use crate::limits::SPOOL_MEMORY_BYTES;
use crate::limits::web::{BODIES_MAX, PARSES_MAX};
use crate::store::{ReadSeek, Spool};

pub struct Bodies {
    reading: Semaphore,
    parses: Semaphore,
    draining: CancellationToken,
}

impl Bodies {
    pub fn new(draining: CancellationToken) -> Self {
        Self { reading: Semaphore::new(BODIES_MAX), parses: Semaphore::new(PARSES_MAX), draining }
    }

    /// To be held while a body that may be large is read.
    pub fn admit(&self) -> Result<SemaphorePermit<'_>, Failure> {
        self.reading.try_acquire().map_err(|_| {
            Failure::unavailable(format!("the box is reading its limit of {BODIES_MAX} requests"))
        })
    }

    /// A body that is in a file waits for its turn on a disk thread.
    pub async fn parse<T: Send + 'static>(
        &self,
        body: &mut Spool,
        read: impl FnOnce(&mut dyn ReadSeek) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let _parse = match body.bytes() > SPOOL_MEMORY_BYTES as u64 {
            true => self.parses.acquire().await.ok(),
            false => None,
        };
        // On a slow board the parse could outlast the drain, and the client would get no reply.
        if self.draining.is_cancelled() {
            return Err(Failure::shutting_down());
        }
        body.read_with(read).await?
    }
}
