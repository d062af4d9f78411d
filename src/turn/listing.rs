//! Listing and searching an account's threads.

use std::io;

use super::{Agent, Thread};
use crate::journal::Listing;
use crate::limits::SEARCH_BYTES_MAX;
use crate::record::{Block, Message, Row, ThreadKey};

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

    async fn finds(&mut self, row: &Row, thread: Thread) -> io::Result<bool> {
        if row.title.to_lowercase().contains(&self.phrase) {
            return Ok(true);
        }
        if self.is_partial() {
            return Ok(false);
        }
        let (mut messages, mut texts) = (thread.messages().await?, thread.texts());
        while let Some(entry) = messages.next().await?.filter(|_| !self.is_partial()) {
            let said = match entry.message {
                Message::User(prompt) => vec![Block::Text(prompt.text)],
                Message::Reply(blocks) => blocks,
                Message::Note(_) | Message::Result(_) => continue,
            };
            for block in said {
                let Block::Text(text) = block else { continue };
                self.bytes_left = self.bytes_left.saturating_sub(text.bytes());
                if texts.holds(&text, &self.phrase).await? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

impl Agent {
    pub async fn list(
        &self,
        mut listing: Listing,
        mut search: Option<&mut Search>,
    ) -> io::Result<Vec<Row>> {
        let mut found = Vec::new();
        loop {
            let rows = self.journal.list(listing.clone()).await?;
            let is_last_page = rows.len() < listing.limit;
            for row in rows {
                listing.after = Some(listing.order.place(&row));
                let key =
                    ThreadKey { account: listing.account.clone(), session: row.session.clone() };
                let is_wanted = match &mut search {
                    _ if !self.is_listed(&row) => false,
                    // A thread that cannot be read, or was just deleted, must not hide the others.
                    Some(search) => {
                        search.finds(&row, self.thread(&key, &row)).await.unwrap_or(false)
                    }
                    None => true,
                };
                found.extend(is_wanted.then_some(row));
                if found.len() == listing.limit {
                    return Ok(found);
                }
            }
            if is_last_page {
                return Ok(found);
            }
        }
    }
}
