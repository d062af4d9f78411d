//! Bytes that wait to be used: in memory while they are few, then in an unlinked file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::disk::{ensure_room, on_disk};
use crate::limits::{COPY_CHUNK_BYTES, SPOOL_MEMORY_BYTES};

pub trait ReadSeek: BufRead + Seek + Send {}
impl<T: BufRead + Seek + Send> ReadSeek for T {}

/// The caller bounds its size.
pub struct Spool {
    folder: Arc<Path>,
    file: Option<Arc<File>>,
    file_bytes: u64,
    /// What follows the file's bytes. Shared with the disk thread while that writes it.
    recent: Arc<Vec<u8>>,
}

impl Spool {
    pub fn new(folder: Arc<Path>) -> Self {
        Self { folder, file: None, file_bytes: 0, recent: Arc::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.file_bytes + self.recent.len() as u64
    }

    pub fn memory_bytes(&self) -> usize {
        self.recent.len()
    }

    /// All the bytes, unless some are in the file.
    pub fn in_memory(&self) -> Option<&[u8]> {
        self.file.is_none().then_some(&self.recent[..])
    }

    /// Adds to memory alone; call [`Spool::spill`] before the next piece.
    pub fn push(&mut self, bytes: &[u8]) {
        Arc::make_mut(&mut self.recent).extend_from_slice(bytes);
    }

    /// Moves what memory holds to the file, if it is much. Safe to cancel and call again.
    pub async fn spill(&mut self) -> io::Result<()> {
        let room = if self.file.is_some() { COPY_CHUNK_BYTES } else { SPOOL_MEMORY_BYTES };
        if self.recent.len() > room { self.flush().await } else { Ok(()) }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.push(bytes);
        self.spill().await
    }

    /// Moves what memory holds to the file. Safe to cancel and call again.
    pub async fn flush(&mut self) -> io::Result<()> {
        let (folder, file) = (self.folder.clone(), self.file.clone());
        let (offset, recent) = (self.file_bytes, self.recent.clone());
        let written = on_disk(move || {
            ensure_room(&folder, recent.len() as u64)?;
            let file = file.map_or_else(|| tempfile::tempfile_in(&folder).map(Arc::new), Ok)?;
            file.write_all_at(&recent, offset)?;
            Ok(file)
        });
        self.file = Some(written.await?);
        self.file_bytes = self.bytes();
        self.recent = Arc::default();
        Ok(())
    }

    /// The same bytes, with `preface` before them.
    pub async fn after(mut self, preface: &str) -> io::Result<Self> {
        let mut joined = Self::new(self.folder.clone());
        joined.push(preface.as_bytes());
        for offset in (0..self.bytes()).step_by(COPY_CHUNK_BYTES) {
            let read = self.read_with(move |reader| {
                let mut piece = Vec::new();
                reader.seek(io::SeekFrom::Start(offset))?;
                reader.take(COPY_CHUNK_BYTES as u64).read_to_end(&mut piece).map(|_| piece)
            });
            joined.write(&read.await??).await?;
        }
        Ok(joined)
    }

    /// The text at the start, up to `bytes_max` or the first byte that is not UTF-8.
    pub async fn start(&mut self, bytes_max: usize) -> io::Result<String> {
        let read = self.read_with(move |reader| {
            let mut start = Vec::new();
            reader.take(bytes_max as u64).read_to_end(&mut start)?;
            Ok(start.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned())
        });
        read.await?
    }

    pub async fn sha256(&mut self) -> io::Result<sha2::digest::Output<Sha256>> {
        let read = self.read_with(|reader| {
            let mut hash = Sha256::new();
            while let piece @ [_, ..] = reader.fill_buf()? {
                let length = piece.len();
                hash.update(piece);
                reader.consume(length);
            }
            Ok(hash.finalize())
        });
        read.await?
    }

    /// Runs `work` over the bytes from their start, on a disk thread if they are in a file.
    pub async fn read_with<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut dyn ReadSeek) -> T + Send + 'static,
    ) -> io::Result<T> {
        let Some(file) = self.file.clone() else {
            return Ok(work(&mut Cursor::new(&*self.recent)));
        };
        if !self.recent.is_empty() {
            self.flush().await?;
        }
        on_disk(move || {
            let mut reader = BufReader::with_capacity(COPY_CHUNK_BYTES, &*file);
            reader.rewind()?;
            Ok(work(&mut reader))
        })
        .await
    }
}
