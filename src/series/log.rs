//! The one file that all series append to, and its checkpoints. Everything here blocks.
//!
//! The log says where each series' blocks end, and holds the readings that came since. A
//! checkpoint writes those as blocks, then replaces the log in one step. If it is cut short, the
//! old log still names the old ends, so no reading is lost or doubled.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::coding::{self, put_number, take_number};
use super::segment::{End, Segments, add_checksum, checked};
use super::{FORMAT, Reading};
use crate::limits::lab::{
    BLOCK_READINGS_MAX, BLOCK_READINGS_MIN, LOG_GROWTH_BYTES_MAX, LOGGED_READINGS_MAX,
    LOOSE_READINGS_MAX, SERIES_OPEN_MAX,
};
use crate::store::disk;

/// Above a block in which every code is an escape.
const FRAME_BYTES_MAX: usize = 36 * BLOCK_READINGS_MAX;

pub struct Log {
    root: PathBuf,
    file: File,
    bytes: u64,
    /// Its length after the last checkpoint.
    bytes_carried: u64,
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
    coded: Vec<u8>,
    loose: Vec<Reading>,
}

impl Logged {
    fn add(&mut self, readings: &[Reading]) {
        self.count += readings.len();
        self.loose.extend_from_slice(readings);
        if self.loose.len() >= LOOSE_READINGS_MAX {
            let mut coded = Vec::new();
            for block in std::mem::take(&mut self.loose).chunks(BLOCK_READINGS_MAX) {
                coding::encode(block, &mut coded);
            }
            self.coded.reserve_exact(coded.len());
            self.coded.extend(coded);
        }
    }

    fn readings(&self) -> Vec<Reading> {
        let (mut readings, mut coded) = (Vec::with_capacity(self.count), &self.coded[..]);
        while coding::decode(&mut coded, &mut readings).is_some() {}
        readings.extend_from_slice(&self.loose);
        readings
    }
}

/// A frame is its length; twice its series' number, plus one if it names that series; its content;
/// and a checksum.
fn put_frame(tag: usize, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let (mut content, start) = (Vec::new(), out.len());
    put_number(tag as u64, &mut content);
    write(&mut content);
    put_number(content.len() as u64, out);
    out.extend(content);
    add_checksum(out, start);
}

fn put_name(number: usize, name: &str, end: End, out: &mut Vec<u8>) {
    put_frame(2 * number + 1, out, |content| {
        put_number(end.segment, content);
        put_number(end.bytes, content);
        content.extend(name.as_bytes());
    });
}

fn put_readings(number: usize, readings: &[Reading], out: &mut Vec<u8>) {
    for block in readings.chunks(BLOCK_READINGS_MAX) {
        put_frame(2 * number, out, |content| coding::encode(block, content));
    }
}

/// The content of the sound frame that `bytes` begin with, and the frame's length.
fn frame(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let mut rest = bytes;
    let length = take_number(&mut rest).filter(|it| (1..FRAME_BYTES_MAX as u64).contains(it))?;
    let start = bytes.len() - rest.len();
    let whole = bytes.get(..start + length as usize + 4)?;
    Some((&checked(whole)?[start..], whole.len()))
}

impl Log {
    pub fn open(root: &Path) -> io::Result<Self> {
        disk::open_versioned(root, FORMAT)?;
        if !root.join("log").try_exists()? {
            disk::replace(&root.join("log"), &[])?;
        }
        let mut log = Self {
            root: root.to_owned(),
            file: Self::open_file(root)?,
            bytes: 0,
            bytes_carried: 0,
            // After a kill, what was written may not be on the card yet.
            is_synced: false,
            is_in_doubt: false,
            series: Vec::new(),
        };
        log.replay()?;
        Ok(log)
    }

    fn open_file(root: &Path) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(root.join("log"))
    }

    /// Frames stand alone, so those after a torn or damaged one still count.
    fn replay(&mut self) -> io::Result<()> {
        let (mut window, mut at, mut skipped, mut has_more) = (Vec::new(), 0, 0, true);
        loop {
            if has_more && window.len() - at < FRAME_BYTES_MAX + 8 {
                window.drain(..std::mem::take(&mut at));
                let read = (&self.file).take(FRAME_BYTES_MAX as u64).read_to_end(&mut window)?;
                (self.bytes, has_more) = (self.bytes + read as u64, read > 0);
            } else if at == window.len() {
                break;
            } else if let Some((content, length)) = frame(&window[at..]) {
                skipped += self.apply(content).map_or(length, |()| 0);
                at += length;
            } else {
                (at, skipped) = (at + 1, skipped + 1);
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
        series.add(&readings);
        Some(())
    }

    /// Once this returns, killing the process cannot lose them.
    pub fn append(&mut self, name: &str, readings: &[Reading]) -> io::Result<()> {
        disk::ensure_room(&self.root, size_of_val(readings) as u64)?;
        if self.is_in_doubt || self.is_due() {
            self.checkpoint()?;
        }
        let (mut frames, known) = (Vec::new(), self.series.iter().position(|it| it.name == name));
        let (number, mut new) = (known.unwrap_or(self.series.len()), None);
        if known.is_none() {
            let end = Segments::of(&self.root, name).find_end()?;
            put_name(number, name, end, &mut frames);
            new = Some(Logged { name: name.to_owned(), end, ..Logged::default() });
        }
        put_readings(number, readings, &mut frames);
        if let Err(cause) = disk::write_at(&self.file, &frames, self.bytes) {
            // Or the part that was written would come back at the next start.
            return self.file.set_len(self.bytes).and(Err(cause));
        }
        (self.bytes, self.is_synced) = (self.bytes + frames.len() as u64, false);
        self.series.extend(new);
        self.series[number].add(readings);
        // They are stored, whatever comes of this. The next append tries again, and reports it.
        if self.is_due() {
            let _ = self.checkpoint();
        }
        Ok(())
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
        (self.is_synced, self.is_in_doubt) = (true, false);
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
