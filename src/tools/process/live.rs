//! The copy of a program's output that a page follows while it runs.

use tokio::sync::mpsc::Sender;
use tokio::time::Instant;

use super::kept::{TRUNCATION_MARK, whole_characters};
use super::terminal::Terminal;
use crate::access::Redacting;
use crate::limits::tools::{LIVE_BYTES_MAX, LIVE_PIECE_BYTES, REDRAW_GAP};

/// Text only grows here. A carriage return says that the line so far is replaced by what follows.
pub struct Live {
    /// `None` once the watcher has been sent its limit, or has gone.
    watcher: Option<Sender<String>>,
    redacting: Redacting,
    unsent: Vec<u8>,
    bytes_sent: usize,
    next_redraw: Instant,
}

impl Live {
    pub fn new(watcher: Option<Sender<String>>, redacting: Redacting) -> Self {
        let next_redraw = Instant::now() + REDRAW_GAP;
        Self { watcher, redacting, unsent: Vec::new(), bytes_sent: 0, next_redraw }
    }

    /// When to look again, if a redrawn line is being held back.
    pub fn due(&self, terminal: &Terminal) -> Option<Instant> {
        (self.watcher.is_some() && terminal.is_only_redrawn()).then_some(self.next_redraw)
    }

    pub fn look(&mut self, terminal: &mut Terminal, is_last: bool) {
        let now = Instant::now();
        if self.watcher.is_none() || !is_last && self.due(terminal).is_some_and(|due| now < due) {
            return;
        }
        let (is_redrawn, news) = terminal.news();
        if is_redrawn {
            self.next_redraw = now + REDRAW_GAP;
            self.unsent.extend(self.redacting.push(b"\r"));
        }
        self.unsent.extend(self.redacting.push(news));
        if is_last {
            self.unsent.extend(self.redacting.finish());
        }
    }

    /// Waits for the watcher to take all that is whole. Safe to cancel and call again.
    pub async fn send(&mut self) {
        while let Some(watcher) = &self.watcher
            && let whole @ 1.. =
                whole_characters(&self.unsent[..self.unsent.len().min(LIVE_PIECE_BYTES)])
        {
            let permit = watcher.reserve().await;
            let mut text = String::from_utf8_lossy(&self.unsent[..whole]).into_owned();
            self.unsent.drain(..whole);
            let room = LIVE_BYTES_MAX - self.bytes_sent;
            let is_full = text.len() > room;
            self.bytes_sent += text.len().min(room);
            if is_full {
                text.truncate(text.floor_char_boundary(room));
                text.push_str(TRUNCATION_MARK);
            }
            if permit.map(|permit| permit.send(text)).is_err() || is_full {
                self.close();
            }
        }
    }

    pub fn close(&mut self) {
        (self.watcher, self.unsent) = (None, Vec::new());
    }
}
