//! The one file that all series append to, and its checkpoints. Everything here blocks.
//!
//! The log says where each series' blocks end, and holds the readings that came since. A
//! checkpoint writes those as blocks, then replaces the log in one step. If it is cut short, the
//! old log still names the old ends, so no reading is lost or doubled.
//!
//! A busy log is written into zeros that were laid down beforehand. Its syncs then change no size
//! and take no block, so they cost the card a page and not a commit of the file system's journal.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, fadvise};

use super::coding::{self, take_number};
use super::frame::{self, Base, FRAME_BYTES_MAX, put_name, put_readings};
use super::segment::{End, Segments};
use super::{FORMAT, Reading};
use crate::limits::lab::{
    BLOCK_READINGS_MAX, BLOCK_READINGS_MIN, LOG_BUSY_STEPS, LOG_GROWTH_BYTES_MAX, LOG_ROOM_BYTES,
    LOG_STEPS_MAX, LOGGED_READINGS_MAX, LOOSE_READINGS_MAX, SERIES_OPEN_MAX,
};
use crate::store::disk;

const PAGE_BYTES: u64 = 4096;
/// Left after a torn frame, so that the next frame's first bytes cannot complete its checksum.
const GAP_BYTES: u64 = 4;

pub struct Log {
    root: PathBuf,
    file: File,
    /// Where the next frame goes.
    bytes: u64,
    /// Where it went after the last checkpoint.
    bytes_carried: u64,
    /// With the zeros that follow the frames.
    file_bytes: u64,
    /// Written since it was opened.
    steps: u64,
    is_synced: bool,
    /// A checkpoint failed as it replaced the log, so `file` may no longer be the log.
    is_in_doubt: bool,
    /// A series' place here is its number in the frames.
    series: Vec<Logged>,
}

/// A series, and those of its readings that are only in the log.
#[derive(Default)]
struct Logged {
    name: String,
    end: End,
    count: usize,
    /// Blocks. The one at `short_block`, if any, is coded anew with the readings that follow it.
    coded: Vec<u8>,
    short_block: usize,
    loose: Vec<Reading>,
    base: Option<Base>,
}

impl Logged {
    /// `step` is the next base, if they came as one.
    fn add(&mut self, readings: &[Reading], step: Option<Base>) {
        let after_full = readings.last().map(|&reading| Base { reading, interval: 0 });
        self.base = step.or(after_full).or(self.base);
        self.count += readings.len();
        if self.loose.len() + readings.len() <= LOOSE_READINGS_MAX {
            self.loose.reserve_exact(LOOSE_READINGS_MAX - self.loose.len());
            return self.loose.extend_from_slice(readings);
        }
        let (mut all, mut coded, start) = (Vec::new(), Vec::new(), self.short_block);
        coding::decode(&mut &self.coded[start..], &mut all);
        all.append(&mut self.loose);
        all.extend_from_slice(readings);
        for block in all.chunks(BLOCK_READINGS_MAX) {
            coding::encode(block, &mut coded);
            if block.len() >= BLOCK_READINGS_MIN {
                self.short_block = start + coded.len();
            }
        }
        self.coded.truncate(start);
        self.coded.reserve_exact(coded.len());
        self.coded.extend(coded);
    }

    fn readings(&self) -> Vec<Reading> {
        let (mut readings, mut coded) = (Vec::with_capacity(self.count), &self.coded[..]);
        while coding::decode(&mut coded, &mut readings).is_some() {}
        readings.extend_from_slice(&self.loose);
        readings
    }
}

impl Log {
    pub fn open(root: &Path) -> io::Result<Self> {
        disk::open_versioned(root, FORMAT)?;
        // Format 1 is this one without steps, which its readers would pass over as damage.
        if fs::read_to_string(root.join("format"))?.trim() != FORMAT.to_string() {
            disk::replace(&root.join("format"), format!("{FORMAT}\n").as_bytes())?;
        }
        if !root.join("log").try_exists()? {
            disk::replace(&root.join("log"), &[])?;
        }
        let mut log = Self {
            root: root.to_owned(),
            file: Self::open_file(root)?,
            bytes: 0,
            bytes_carried: 0,
            file_bytes: 0,
            steps: 0,
            // After a kill, what was written may not be on the card yet.
            is_synced: false,
            is_in_doubt: false,
            series: Vec::new(),
        };
        log.replay()?;
        log.drop_cache();
        Ok(log)
    }

    fn open_file(root: &Path) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(root.join("log"))
    }

    /// What is read or written in bulk is cached in large pieces, and a small write dirties a whole one.
    fn drop_cache(&self) {
        let _ = fadvise(&self.file, 0, None, Advice::DontNeed);
    }

    /// The frames after a torn or damaged one still count.
    fn replay(&mut self) -> io::Result<()> {
        let (mut window, mut at, mut skipped, mut has_more) = (Vec::new(), 0, 0, true);
        loop {
            let offset = self.file_bytes - (window.len() - at) as u64;
            if has_more && window.len() - at < FRAME_BYTES_MAX + 8 {
                window.drain(..std::mem::take(&mut at));
                window.reserve_exact(FRAME_BYTES_MAX);
                let read = (&self.file).take(FRAME_BYTES_MAX as u64).read_to_end(&mut window)?;
                (self.file_bytes, has_more) = (self.file_bytes + read as u64, read > 0);
            } else if at == window.len() {
                break;
            } else if window[at] == 0 {
                at += 1;
            } else if let Some((number, step, length)) =
                frame::take_step(&window[at..], |number| self.series.get(number)?.base)
            {
                self.series[number].add(&[step.reading], Some(step));
                (at, self.bytes) = (at + length, offset + length as u64);
            } else if let Some((content, length)) = frame::take_full(&window[at..]) {
                skipped += self.apply(content).map_or(length, |()| 0);
                (at, self.bytes) = (at + length, offset + length as u64);
            } else {
                (at, skipped, self.bytes) = (at + 1, skipped + 1, offset + 1 + GAP_BYTES);
            }
        }
        if skipped > 0 {
            tracing::warn!(bytes = skipped, "Skipped a torn part of the readings' log");
        }
        Ok(())
    }

    fn apply(&mut self, mut content: &[u8]) -> Option<()> {
        let tag = usize::try_from(take_number(&mut content)?).ok()?;
        let number = Some(tag / 2).filter(|number| *number <= SERIES_OPEN_MAX)?;
        // Even if its name was torn away, no other series may get this number.
        if number >= self.series.len() {
            self.series.resize_with(number + 1, Logged::default);
        }
        let series = &mut self.series[number];
        if tag % 2 == 1 {
            let (segment, bytes) = (take_number(&mut content)?, take_number(&mut content)?);
            (series.name, series.end) =
                (str::from_utf8(content).ok()?.to_owned(), End { segment, bytes });
            return Some(());
        }
        let mut readings = Vec::new();
        coding::decode(&mut content, &mut readings).filter(|()| !series.name.is_empty())?;
        series.add(&readings, None);
        Some(())
    }

    /// Once this returns, killing the process cannot lose them.
    pub fn append(&mut self, name: &str, readings: &[Reading]) -> io::Result<()> {
        if self.is_in_doubt || self.is_due() {
            disk::ensure_room(&self.root, 0)?;
            self.checkpoint()?;
        }
        let (mut frames, known) = (Vec::new(), self.series.iter().position(|it| it.name == name));
        let (number, mut new) = (known.unwrap_or(self.series.len()), None);
        if known.is_none() {
            let end = Segments::of(&self.root, name).find_end()?;
            put_name(number, name, end, &mut frames);
            new = Some(Logged { name: name.to_owned(), end, ..Logged::default() });
        }
        let series = self.series.get(number).filter(|it| !it.count.is_multiple_of(LOG_STEPS_MAX));
        let step = match (series.and_then(|it| it.base), readings) {
            (Some(base), [reading]) => frame::put_step(number, base, *reading, &mut frames),
            _ => None,
        };
        match step {
            Some(_) => self.steps += 1,
            None => put_readings(number, readings, &mut frames),
        }
        if let Err(cause) = self.write(&frames) {
            // Otherwise the part that was written would come back at the next start.
            self.file_bytes = self.bytes;
            return self.file.set_len(self.bytes).and(Err(cause));
        }
        (self.bytes, self.is_synced) = (self.bytes + frames.len() as u64, false);
        self.series.extend(new);
        self.series[number].add(readings, step);
        // They are stored, whatever comes of this. The next append tries again, and reports it.
        if self.is_due() {
            let _ = self.checkpoint();
        }
        Ok(())
    }

    fn write(&mut self, frames: &[u8]) -> io::Result<()> {
        let end = self.bytes + frames.len() as u64;
        if end > self.file_bytes {
            let room = if self.steps >= LOG_BUSY_STEPS { LOG_ROOM_BYTES } else { 0 };
            disk::ensure_room(&self.root, frames.len() as u64 + room)?;
            // A page at a time, for the reason given at `drop_cache`.
            self.file_bytes = end;
            while self.file_bytes < end + room {
                let zeros = vec![0; (PAGE_BYTES - self.file_bytes % PAGE_BYTES) as usize];
                disk::write_at(&self.file, &zeros, self.file_bytes)?;
                self.file_bytes += zeros.len() as u64;
            }
        }
        disk::write_at(&self.file, frames, self.bytes)
    }

    fn is_due(&self) -> bool {
        self.bytes - self.bytes_carried >= LOG_GROWTH_BYTES_MAX
            || self.series.len() >= SERIES_OPEN_MAX
            || self.series.iter().any(|series| series.count >= LOGGED_READINGS_MAX)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.is_in_doubt {
            return self.checkpoint();
        } else if !self.is_synced {
            disk::sync(&self.file, File::sync_data)?;
            self.is_synced = true;
        }
        Ok(())
    }

    fn checkpoint(&mut self) -> io::Result<()> {
        // A new series' first blocks must not reach the card before the frame that says where it ends.
        disk::sync(&self.file, File::sync_data)?;
        let forgets = self.series.len() >= SERIES_OPEN_MAX;
        let fewest = if forgets { 1 } else { BLOCK_READINGS_MIN };
        let (mut frames, mut written) = (Vec::new(), Vec::new());
        for (number, series) in self.series.iter().enumerate() {
            let (mut readings, mut end) = (series.readings(), series.end);
            if readings.len() >= fewest {
                end = Segments::of(&self.root, &series.name).write(end, &readings)?;
                written.push((number, end));
                readings.clear();
            }
            if !forgets && !series.name.is_empty() {
                put_name(number, &series.name, end, &mut frames);
                put_readings(number, &readings, &mut frames);
            }
        }
        // After all the writes, so that the file system can commit them together.
        for (number, end) in &written {
            let series = &self.series[*number];
            Segments::of(&self.root, &series.name).sync(series.end, *end)?;
        }
        self.is_in_doubt = true;
        disk::replace(&self.root.join("log"), &frames)?;
        self.file = Self::open_file(&self.root)?;
        (self.bytes, self.bytes_carried) = (frames.len() as u64, frames.len() as u64);
        (self.file_bytes, self.is_synced, self.is_in_doubt) = (self.bytes, true, false);
        self.drop_cache();
        self.series.iter_mut().for_each(|series| series.base = None);
        for (number, end) in written {
            let name = std::mem::take(&mut self.series[number].name);
            self.series[number] = Logged { name, end, ..Logged::default() };
        }
        if forgets {
            self.series.clear();
        }
        Ok(())
    }

    /// A series as it is now: its files, where they end, and the readings that follow.
    pub fn snapshot(&self, name: &str) -> io::Result<(Segments, End, Vec<Reading>)> {
        let segments = Segments::of(&self.root, name);
        match self.series.iter().find(|series| series.name == name) {
            Some(series) => Ok((segments, series.end, series.readings())),
            None => segments.find_end().map(|end| (segments, end, Vec::new())),
        }
    }
}
