//! Looking for a phrase in a thread.

use std::io;

use super::messages::Messages;
use super::thread::Thread;
use crate::limits::SEARCH_BYTES_MAX;
use crate::record::{Block, Message, Row};

/// Looks for a phrase, whatever its case, in titles and in what was said.
pub struct Search {
    phrase: String,
    bytes_left: u64,
}

impl Search {
    pub fn new(phrase: &str) -> Self {
        Self { phrase: phrase.to_lowercase(), bytes_left: SEARCH_BYTES_MAX }
    }

    /// Whether some messages were not read, so that only their thread's title could match.
    pub fn is_partial(&self) -> bool {
        self.bytes_left == 0
    }

    pub async fn finds(&mut self, row: &Row, thread: Thread) -> io::Result<bool> {
        if row.title.to_lowercase().contains(&self.phrase) {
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
                if texts.contains(&text, &self.phrase).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
