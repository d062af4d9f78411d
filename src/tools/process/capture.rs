//! A program's output, in bounded memory: its start and end for the model, and a live copy.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::mpsc::Sender;

use crate::access::Redacting;
use crate::limits::tools::{
    LIVE_BYTES_MAX, LIVE_PIECE_BYTES, OUTPUT_BYTES_MAX, PIPE_BYTES_MAX, READ_CHUNK_BYTES,
};

pub const TRUNCATION_MARK: &str = "\n...[output truncated]...\n";
const HALF: usize = OUTPUT_BYTES_MAX / 2;

#[derive(Default)]
pub struct Kept {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    pub truncated: bool,
}

impl Kept {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(HALF - self.head.len()));
        self.head.extend_from_slice(head);
        let excess = (self.tail.len() + rest.len()).saturating_sub(HALF);
        self.truncated |= excess > 0;
        self.tail.drain(..excess.min(self.tail.len()));
        // Left to double, the ring could reach twice this, and would use all of it in turn.
        self.tail.reserve_exact(if rest.is_empty() { 0 } else { HALF - self.tail.len() });
        self.tail.extend(&rest[rest.len().saturating_sub(HALF)..]);
    }

    pub fn into_text(self) -> String {
        let Self { mut head, mut tail, truncated } = self;
        if truncated {
            head.truncate(whole_characters(&head));
            head.extend_from_slice(TRUNCATION_MARK.as_bytes());
            let torn = tail.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
            tail.drain(..torn);
        }
        head.extend(tail);
        String::from_utf8(head).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
    }
}

/// The start and the end of `text`, if it is too long for the model.
pub fn abridged(text: &str) -> String {
    let mut kept = Kept::default();
    kept.push(text.as_bytes());
    kept.into_text()
}

/// The length of `bytes` without a character that its end cuts in two.
pub fn whole_characters(bytes: &[u8]) -> usize {
    let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let torn = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    bytes.len() - if torn { last.len() } else { 0 }
}

#[derive(Default)]
struct Live {
    /// The start of a character whose end is still to come.
    torn: Vec<u8>,
    bytes: usize,
    full: bool,
}

impl Live {
    fn piece(&mut self, bytes: &[u8]) -> String {
        self.torn.extend_from_slice(bytes);
        let whole = whole_characters(&self.torn);
        let mut text = String::from_utf8_lossy(&self.torn[..whole]).into_owned();
        self.torn.drain(..whole);
        let room = LIVE_BYTES_MAX - self.bytes;
        self.bytes += text.len().min(room);
        if text.len() > room {
            text.truncate(text.floor_char_boundary(room));
            text.push_str(TRUNCATION_MARK);
            self.full = true;
        }
        text
    }
}

/// Every byte that a program prints passes through here.
pub struct Capture {
    pipe: Receiver,
    chunk: Box<[u8]>,
    redacting: Redacting,
    kept: Kept,
    live: Live,
    watcher: Option<Sender<String>>,
}

impl Capture {
    pub fn new(pipe: Receiver, watcher: Option<Sender<String>>, redacting: Redacting) -> Self {
        let chunk = vec![0; READ_CHUNK_BYTES].into();
        Self { pipe, chunk, redacting, kept: Kept::default(), live: Live::default(), watcher }
    }

    /// Reads until every writer has closed the pipe. Safe to cancel and call again.
    pub async fn read_to_end(&mut self) {
        loop {
            let permit = match &self.watcher {
                Some(watcher) if !self.live.full => watcher.reserve().await.ok(),
                _ => None,
            };
            let room = if permit.is_some() { LIVE_PIECE_BYTES } else { READ_CHUNK_BYTES };
            let count = self.pipe.read(&mut self.chunk[..room]).await.unwrap_or(0);
            // Before anything is cut, since half a secret would not be recognised.
            let bytes = match count {
                0 => self.redacting.finish(),
                _ => self.redacting.push(&self.chunk[..count]),
            };
            self.kept.push(bytes);
            if let Some(permit) = permit {
                let piece = self.live.piece(bytes);
                if !piece.is_empty() {
                    permit.send(piece);
                }
            }
            if count == 0 {
                return;
            }
        }
    }

    /// Keeps reading while it waits for `work`.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        tokio::select! {
            outcome = &mut work => outcome,
            () = self.read_to_end() => work.await,
        }
    }

    /// Takes what a slow watcher left in the pipe, without waiting for more.
    pub fn finish(mut self) -> Kept {
        if let Ok(pipe) = self.pipe.into_nonblocking_fd() {
            let mut rest = File::from(pipe).take(PIPE_BYTES_MAX as u64);
            while let Ok(count @ 1..) = rest.read(&mut self.chunk) {
                self.kept.push(self.redacting.push(&self.chunk[..count]));
            }
        }
        self.kept.push(self.redacting.finish());
        self.kept
    }
}
