//! A long JSON string, decoded a piece at a time.

use std::io::{self, Read, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::Value;
use crate::limits::web::STRING_PIECE_BYTES;
use crate::store::Spool;

/// The longest escape: a surrogate pair.
const ESCAPE_BYTES_MAX: usize = 12;

pub struct StringReader {
    document: Arc<Mutex<Spool>>,
    unread: Range<u64>,
}

impl StringReader {
    /// `string` must have come from a scan of `document`.
    pub fn new(document: Arc<Mutex<Spool>>, string: Value) -> Self {
        assert!(string.is_string());
        Self { document, unread: string.start + 1..string.end - 1 }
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
            reader.read_exact(&mut raw)?;
            io::Result::Ok(unescape(
                raw.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
                start + bytes == end,
            ))
        });
        let (piece, used) = read.await??;
        self.unread.start += used as u64;
        Ok(Some(piece))
    }
}

/// Decodes the inside of a checked string, and says how much of it. Unless this is its end, an
/// escape that may go on is left for the next call. A lone surrogate becomes U+FFFD.
pub fn unescape(raw: &str, is_end: bool) -> (String, usize) {
    let (mut text, mut rest) = (String::with_capacity(raw.len()), raw);
    while let Some((plain, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        text.push_str(plain);
        if escape.len() < ESCAPE_BYTES_MAX && !is_end {
            return (text, raw.len() - escape.len());
        }
        let unit =
            |at: usize| u16::from_str_radix(escape.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
        let (character, used) = match char::decode_utf16([0, 6].into_iter().map_while(unit)).next()
        {
            Some(Ok(character)) => (character, 6 * character.len_utf16()),
            Some(Err(_)) => (char::REPLACEMENT_CHARACTER, 6),
            None => (short_escape(escape.as_bytes()[1]), 2),
        };
        text.push(character);
        rest = &escape[used..];
    }
    (text + rest, raw.len())
}

fn short_escape(letter: u8) -> char {
    match letter {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        itself => itself.into(),
    }
}
