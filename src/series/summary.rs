//! What a range of readings comes to: buckets for a plot, or figures for a report. It blocks.

use std::io;
use std::ops::Range;

use super::Reading;
use super::cursor::{Cursor, Piece};
use crate::limits::lab::GAPS_LISTED_MAX;
use crate::record::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Totals {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub sum: f64,
}

impl Default for Totals {
    fn default() -> Self {
        Self { count: 0, min: f64::INFINITY, max: f64::NEG_INFINITY, sum: 0.0 }
    }
}

impl From<f64> for Totals {
    fn from(value: f64) -> Self {
        Self { count: 1, min: value, max: value, sum: value }
    }
}

impl Totals {
    pub fn add(&mut self, more: Self) {
        (self.count, self.sum) = (self.count + more.count, self.sum + more.sum);
        (self.min, self.max) = (self.min.min(more.min), self.max.max(more.max));
    }

    /// Rounding in the sum never takes it outside the extremes.
    pub fn mean(&self) -> f64 {
        (self.sum / self.count as f64).max(self.min).min(self.max)
    }
}

/// Equal spans of time. Each keeps its extremes, so that no spike is averaged away.
pub struct Buckets {
    pub start: Millis,
    pub width: Millis,
    pub totals: Vec<Totals>,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub totals: Totals,
    pub lowest: Option<Reading>,
    pub highest: Option<Reading>,
    pub first: Option<Reading>,
    pub last: Option<Reading>,
    /// The first `GAPS_LISTED_MAX` of them.
    pub gaps: Vec<Range<Millis>>,
    pub gap_count: u64,
}

impl Cursor {
    /// From the earliest reading to just after the latest.
    pub(super) fn extent(mut self) -> io::Result<Option<Range<Millis>>> {
        let (mut start, mut end) = (Millis::MAX, 0);
        let mut include = |time: Millis| (start, end) = (start.min(time), end.max(time + 1));
        while let Some(piece) = self.next(|_, _| true)? {
            match piece {
                Piece::Summed { earliest, latest, .. } => {
                    [earliest, latest].into_iter().for_each(&mut include)
                }
                Piece::Readings(readings) => readings.iter().for_each(|it| include(it.time)),
            }
        }
        Ok((start < end).then_some(start..end))
    }

    /// `range` must hold the cursor's own.
    pub(super) fn buckets(mut self, range: Range<Millis>, count: usize) -> io::Result<Buckets> {
        let width = range.end.saturating_sub(range.start).div_ceil(count as u64).max(1);
        let mut totals = vec![Totals::default(); count];
        let index = |time: Millis| ((time - range.start) / width) as usize;
        while let Some(piece) = self.next(|earliest, latest| index(earliest) == index(latest))? {
            match piece {
                Piece::Summed { earliest, totals: more, .. } => totals[index(earliest)].add(more),
                Piece::Readings(readings) => {
                    readings.iter().for_each(|it| totals[index(it.time)].add(it.value.into()))
                }
            }
        }
        Ok(Buckets { start: range.start, width, totals })
    }

    /// A gap is a time within `watched`, longer than `gap`, with no reading.
    pub(super) fn summary(mut self, watched: Range<Millis>, gap: Millis) -> io::Result<Summary> {
        let (mut summary, mut gaps) = (Summary::default(), Gaps::new(watched, gap));
        while let Some(readings) = self.next_readings()? {
            for reading in readings.iter().copied() {
                summary.totals.add(reading.value.into());
                let keep = |kept: &mut Option<Reading>, beats: fn(Reading, Reading) -> bool| {
                    if kept.is_none_or(|kept| beats(reading, kept)) {
                        *kept = Some(reading);
                    }
                };
                keep(&mut summary.lowest, |new, old| new.value < old.value);
                keep(&mut summary.highest, |new, old| new.value > old.value);
                keep(&mut summary.first, |new, old| new.time < old.time);
                keep(&mut summary.last, |new, old| new.time >= old.time);
                gaps.reading_at(reading.time);
            }
        }
        gaps.reading_at(gaps.watched.end);
        Ok(Summary {
            gap_count: gaps.listed.len() as u64 + gaps.unlisted,
            gaps: gaps.listed,
            ..summary
        })
    }
}

struct Gaps {
    watched: Range<Millis>,
    longer_than: Millis,
    reached: Millis,
    listed: Vec<Range<Millis>>,
    unlisted: u64,
}

impl Gaps {
    fn new(watched: Range<Millis>, longer_than: Millis) -> Self {
        Self { reached: watched.start, watched, longer_than, listed: Vec::new(), unlisted: 0 }
    }

    fn reading_at(&mut self, time: Millis) {
        let time = time.min(self.watched.end);
        if time >= self.reached {
            let before = std::mem::replace(&mut self.reached, time);
            self.insert(self.listed.len(), before..time);
        } else if let Some(at) = self.listed.iter().position(|gap| gap.contains(&time)) {
            // A logger has sent what it missed.
            let gap = self.listed.remove(at);
            self.insert(at, time..gap.end);
            self.insert(at, gap.start..time);
        }
    }

    fn insert(&mut self, at: usize, span: Range<Millis>) {
        if span.end - span.start <= self.longer_than {
        } else if self.listed.len() < GAPS_LISTED_MAX {
            self.listed.insert(at, span);
        } else {
            self.unlisted += 1;
        }
    }
}
