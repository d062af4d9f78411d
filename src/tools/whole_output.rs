//! All that a tool printed, for when the model is given less.

use std::io::{self, Read, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use crate::limits::tools::WHOLE_OUTPUT_WAITING_BYTES;
use crate::limits::{BODY_CHUNK_BYTES, COPY_CHUNK_BYTES, FILE_BYTES_MAX, MIB};
use crate::net::pipe::Pipe;
use crate::record::{FileRef, ThreadKey};
use crate::store::{Spool, Store, save_file};

pub const WHOLE_OUTPUT_TITLE: &str = "whole-output.txt";

pub struct WholeOutput {
    /// A disk that fails costs only this copy.
    spool: io::Result<Spool>,
    /// It passed the limit for a file, and only its start is here.
    is_cut: bool,
}

impl WholeOutput {
    pub fn new(spool_dir: Arc<Path>) -> Self {
        Self { spool: Ok(Spool::new(spool_dir)), is_cut: false }
    }

    /// Adds to memory alone; call [`WholeOutput::spill`] before the next piece.
    pub fn push(&mut self, bytes: &[u8]) {
        let Ok(spool) = &mut self.spool else { return };
        let fitting = bytes.len().min((FILE_BYTES_MAX - spool.bytes()) as usize);
        spool.push(&bytes[..fitting]);
        self.is_cut |= fitting < bytes.len();
    }

    /// Safe to cancel and call again.
    pub async fn spill(&mut self) {
        if let Ok(spool) = &mut self.spool
            && spool.memory_bytes() >= WHOLE_OUTPUT_WAITING_BYTES
            && let Err(cause) = spool.flush().await
        {
            self.spool = Err(cause);
        }
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(COPY_CHUNK_BYTES) {
            self.push(piece);
            self.spill().await;
        }
    }

    /// Makes it a file of the thread. The sentence tells the model where, or why not.
    pub async fn save(self, store: &dyn Store, thread: &ThreadKey) -> (String, Option<FileRef>) {
        let saved =
            async { save_file(store, thread, WHOLE_OUTPUT_TITLE, &mut reader(self.spool?)).await };
        let what = match self.is_cut {
            true => format!("The first {} MiB of output are", FILE_BYTES_MAX / MIB as u64),
            false => "The whole output, as it was printed, is".into(),
        };
        match saved.await {
            Ok(file) => (format!("{what} in attachments/{}", file.name), Some(file)),
            Err(cause) => (format!("The whole output could not be kept: {}", cause.kind()), None),
        }
    }
}

fn reader(mut spool: Spool) -> Pipe {
    Pipe::new(|sink| async move {
        for offset in (0..spool.bytes()).step_by(BODY_CHUNK_BYTES) {
            let read = spool.read_with(move |reader| {
                let mut piece = Vec::with_capacity(BODY_CHUNK_BYTES);
                reader.seek(SeekFrom::Start(offset))?;
                reader.take(BODY_CHUNK_BYTES as u64).read_to_end(&mut piece).map(|_| piece)
            });
            sink.raw(read.await??);
            sink.room().await;
        }
        Ok(())
    })
}
