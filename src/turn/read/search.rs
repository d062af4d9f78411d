//! Looking for a phrase in a thread.

use std::io;

use unicode_normalization::UnicodeNormalization;

use super::messages::Messages;
use super::thread::Thread;
use crate::limits::SEARCH_BYTES_MAX;
use crate::record::{Block, Message, Row};

/// Looks for a phrase, whatever its case and accents, in titles and in what was said.
pub struct Search {
    phrase: String,
    bytes_left: u64,
}

impl Search {
    pub fn new(phrase: &str) -> Self {
        Self { phrase: fold(phrase), bytes_left: SEARCH_BYTES_MAX }
    }

    /// Whether some messages were not read, so that only their thread's title could match.
    pub fn is_partial(&self) -> bool {
        self.bytes_left == 0
    }

    pub async fn finds(&mut self, row: &Row, thread: Thread) -> io::Result<bool> {
        if fold(&row.title).contains(&self.phrase) {
            return Ok(true);
        }
        if self.is_partial() {
            return Ok(false);
        }
        let (mut messages, mut texts) = (Messages::all(&thread).await?, thread.texts());
        while let Some(entry) = messages.next().await?.filter(|_| !self.is_partial()) {
            let said = match entry.message {
                Message::User(prompt) => vec![Block::Text(prompt.text)],
                Message::Reply(blocks) => blocks,
                Message::Note(_) | Message::Result(_) => continue,
            };
            for block in said {
                let Block::Text(text) = block else { continue };
                self.bytes_left = self.bytes_left.saturating_sub(text.bytes());
                if texts.contains(&text, &self.phrase, fold).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Text as someone types it in a hurry: "Zürich" as "zurich", and "CO₂" as "co2".
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(text.len());
    for letter in text.nfkd().flat_map(char::to_lowercase) {
        match letter {
            '\u{300}'..='\u{36f}' => {}
            // Unicode does not take these apart.
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' => folded.push('d'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            '’' => folded.push('\''),
            other => folded.push(other),
        }
    }
    folded
}
