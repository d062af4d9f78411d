//! Reading a series in the order recorded, holding one segment at a time. Everything here blocks.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::segment::{Block, End, Segments};
use super::{Reading, Totals};
use crate::record::Millis;

pub struct Cursor {
    range: Range<Millis>,
    segments: Segments,
    end: End,
    unread: Range<u64>,
    segment: Vec<u8>,
    at: usize,
    logged: Option<Vec<Reading>>,
    readings: Vec<Reading>,
    damage: Arc<AtomicBool>,
}

/// Some of a range's readings.
pub enum Piece<'a> {
    /// A whole block, which was not decoded.
    Summed {
        earliest: Millis,
        latest: Millis,
        totals: Totals,
    },
    Readings(&'a [Reading]),
}

impl Cursor {
    pub(super) fn new(
        (segments, end, logged): (Segments, End, Vec<Reading>),
        range: Range<Millis>,
        damage: Arc<AtomicBool>,
    ) -> io::Result<Self> {
        let unread = segments.numbers()?.start..end.segment + 1;
        let (segment, readings, logged) = (Vec::new(), Vec::new(), Some(logged));
        Ok(Self { range, segments, end, unread, segment, at: 0, logged, readings, damage })
    }

    /// The next readings in the range; there may be none in a piece.
    pub fn next_readings(&mut self) -> io::Result<Option<&[Reading]>> {
        Ok(self.next(|_, _| false)?.map(|piece| match piece {
            Piece::Readings(readings) => readings,
            Piece::Summed { .. } => unreachable!("no sum suffices"),
        }))
    }

    /// `sum_suffices` is asked with the earliest and latest time of each block within the range.
    pub fn next(
        &mut self,
        sum_suffices: impl Fn(Millis, Millis) -> bool,
    ) -> io::Result<Option<Piece<'_>>> {
        self.readings.clear();
        if let Some(block) = self.next_block()? {
            let Block { earliest, latest, totals, .. } = block;
            let is_within = self.range.contains(&earliest) && self.range.contains(&latest);
            if is_within && sum_suffices(earliest, latest) {
                return Ok(Some(Piece::Summed { earliest, latest, totals }));
            }
            if block.decode(&self.segment, &mut self.readings).is_none() {
                self.readings.clear();
                self.note_damage();
            }
        } else if let Some(logged) = self.logged.take() {
            self.readings = logged;
        } else {
            return Ok(None);
        }
        self.readings.retain(|reading| self.range.contains(&reading.time));
        Ok(Some(Piece::Readings(&self.readings)))
    }

    fn overlaps(&self, [earliest, latest]: [Millis; 2]) -> bool {
        earliest < self.range.end && latest >= self.range.start
    }

    fn next_block(&mut self) -> io::Result<Option<Block>> {
        loop {
            while self.at < self.segment.len() {
                let Some(block) = Block::at(&self.segment, self.at) else {
                    self.note_damage();
                    self.at += 1;
                    continue;
                };
                self.at = block.body.end;
                if self.overlaps([block.earliest, block.latest]) {
                    return Ok(Some(block));
                }
            }
            let Some(number) = self.unread.next() else { return Ok(None) };
            let is_full = number < self.end.segment;
            if !is_full || self.segments.times(number)?.is_none_or(|times| self.overlaps(times)) {
                self.segments.read(number, self.end, &mut self.segment)?;
                self.at = 0;
                if !is_full && (self.segment.len() as u64) < self.end.bytes {
                    self.note_damage();
                }
            }
        }
    }

    fn note_damage(&self) {
        if !self.damage.swap(true, Ordering::Relaxed) {
            let folder = self.segments.folder.display();
            tracing::error!(%folder, "Skipped readings that fail their checksum");
        }
    }
}
