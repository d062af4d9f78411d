//! A long JSON string, decoded a piece at a time.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::Value;
use crate::limits::web::STRING_PIECE_BYTES;
use crate::record::Unescaper;
use crate::store::Spool;

pub struct StringReader {
    document: Arc<Mutex<Spool>>,
    unread: Range<u64>,
    unescaper: Unescaper,
}

impl StringReader {
    /// `string` must have come from a scan of `document`.
    pub fn new(document: Arc<Mutex<Spool>>, string: Value) -> Self {
        assert!(string.is_string());
        Self { document, unread: string.start + 1..string.end - 1, unescaper: Unescaper::default() }
    }

    pub async fn piece(&mut self) -> io::Result<Option<String>> {
        let Range { start, end } = self.unread;
        if start == end {
            return Ok(None);
        }
        let bytes = STRING_PIECE_BYTES.min(end - start);
        let mut document = self.document.lock().await;
        let read = document.read_with(move |reader| {
            reader.seek(SeekFrom::Start(start))?;
            let mut raw = vec![0; bytes as usize];
            reader.read_exact(&mut raw).map(|()| raw)
        });
        let (raw, mut piece) = (read.await??, String::new());
        // A character or an escape that is cut here is read again with the next piece.
        let raw = raw.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        self.unread.start += (raw.len() - self.unescaper.append(raw, &mut piece).len()) as u64;
        if self.unread.is_empty() {
            self.unescaper.finish(&mut piece);
        }
        Ok(Some(piece))
    }
}
