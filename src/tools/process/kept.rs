//! The start and the end of a tool's output, which is what the model gets.

use crate::limits::tools::OUTPUT_BYTES_MAX;
use crate::tools::whole_output::WholeOutput;

pub const TRUNCATION_MARK: &str = "\n...[output truncated]...\n";
const HALF: usize = OUTPUT_BYTES_MAX / 2;
/// Past this the buffer takes its full size at once, since growing by steps leaves holes in the heap.
const SHORT_BYTES: usize = OUTPUT_BYTES_MAX / 16;

#[derive(Default)]
pub struct Kept {
    /// The first half is the start. Once it is full, the second is a ring that holds the end.
    bytes: Vec<u8>,
    /// Where in the ring the oldest byte is.
    oldest: usize,
    pub truncated: bool,
    /// If it was asked for, and holds more than this does.
    pub whole: Option<WholeOutput>,
}

impl Kept {
    pub fn push(&mut self, bytes: &[u8]) {
        let length = self.bytes.len();
        if length + bytes.len() > SHORT_BYTES {
            self.bytes.reserve_exact(OUTPUT_BYTES_MAX + TRUNCATION_MARK.len() - length);
        }
        let (fitting, rest) = bytes.split_at(bytes.len().min(OUTPUT_BYTES_MAX - length));
        self.bytes.extend_from_slice(fitting);
        self.truncated |= !rest.is_empty();
        let mut rest = &rest[rest.len().saturating_sub(HALF)..];
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(rest.len().min(HALF - self.oldest));
            self.bytes[HALF + self.oldest..][..piece.len()].copy_from_slice(piece);
            (self.oldest, rest) = ((self.oldest + piece.len()) % HALF, later);
        }
    }

    pub fn into_text(self) -> String {
        let Self { mut bytes, oldest, truncated, .. } = self;
        if truncated {
            let (head, tail) = bytes.split_at_mut(HALF);
            tail.rotate_left(oldest);
            let torn = tail.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
            let middle = whole_characters(head)..HALF + torn;
            bytes.splice(middle, TRUNCATION_MARK.bytes());
        } else {
            bytes.shrink_to_fit();
        }
        String::from_utf8(bytes)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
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

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn the_start_and_the_end_are_kept_however_they_come(lengths in vec(0..50_000_usize, 0..8)) {
            let (mut kept, mut all) = (Kept::default(), String::new());
            for length in lengths {
                let piece = String::from_iter((0..length).map(|at| char::from(b'!' + ((all.len() + at) % 89) as u8)));
                kept.push(piece.as_bytes());
                all += &piece;
            }
            if all.len() > OUTPUT_BYTES_MAX {
                all.replace_range(HALF..all.len() - HALF, TRUNCATION_MARK);
            }
            prop_assert!(kept.into_text() == all);
        }
    }
}
