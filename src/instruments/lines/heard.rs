//! What an instrument has said unasked. It does no I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::text;
use crate::config::instruments::Point;
use crate::instruments::error::Error;
use crate::limits::instruments::{BACKLOG_BYTES_MAX, LINE_BYTES_MAX};

/// The latest lines on one connection.
#[derive(Default)]
pub struct Heard {
    /// Oldest first, each with the earliest time at which it may have arrived.
    pub lines: Vec<(Instant, Result<String, Error>)>,
    /// The start of the next line. `None` until the end of one has been seen.
    unfinished: Option<Vec<u8>>,
    pub looked: Option<Instant>,
}

impl Heard {
    pub fn add(&mut self, bytes: &[u8], terminator: Option<u8>, since: Instant) {
        // A line whose start was missed is given a start that no instrument sends, and so is left
        // out.
        const MISSED: &[u8] = b"\0missed";
        let all = [self.unfinished.as_deref().unwrap_or(MISSED), bytes].concat();
        let (lines, rest) = text::split(&all, terminator);
        let lines = lines.filter(|line| !line.starts_with(MISSED));
        self.lines.extend(lines.map(|line| (since, text::decode(line))));
        self.unfinished = Some(rest[..rest.len().min(LINE_BYTES_MAX + 1)].to_vec());
        let mut room = BACKLOG_BYTES_MAX;
        let kept = self.lines.iter().rev().take_while(|(_, line)| {
            let size = line.as_ref().map_or(0, String::len) + size_of::<Instant>();
            room.checked_sub(size).map(|left| room = left).is_some()
        });
        let old = self.lines.len() - kept.count();
        self.lines.drain(..old);
    }

    pub fn forget(&mut self) {
        self.lines.clear();
    }

    /// From the latest line that is the point's. With no pattern, every line is.
    pub fn latest(&self, point: &Point, life: Duration) -> Option<Result<String, Error>> {
        let mut fresh = self.lines.iter().rev().take_while(|(since, _)| since.elapsed() <= life);
        fresh.find_map(|(_, line)| match line {
            Ok(line) => text::pick(point.line(), line),
            Err(cause) => point.line().pattern.is_none().then(|| Err(cause.clone())),
        })
    }
}
