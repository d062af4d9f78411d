//! The start and the end of a tool's output, which is what the model gets.

use std::collections::VecDeque;

use crate::limits::tools::OUTPUT_BYTES_MAX;
use crate::tools::whole_output::WholeOutput;

pub const TRUNCATION_MARK: &str = "\n...[output truncated]...\n";
const HALF: usize = OUTPUT_BYTES_MAX / 2;

#[derive(Default)]
pub struct Kept {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    pub truncated: bool,
    /// If it was asked for, and holds more than this does.
    pub whole: Option<WholeOutput>,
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
        let Self { mut head, mut tail, truncated, .. } = self;
        head.reserve_exact(TRUNCATION_MARK.len() + tail.len());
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
