//! One series' files: numbered segments, each a run of blocks. Everything here blocks.
//!
//! A block is a header, which sums its readings up, and their coded bytes. Each part has a
//! checksum. A full segment ends in a footer with its range of times, so a reader can pass it by.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{Reading, Totals, coding};
use crate::limits::lab::{BLOCK_READINGS_MAX, SEGMENT_BYTES};
use crate::record::Millis;
use crate::store::disk::{self, if_found};

const MAGIC: [u8; 2] = [0xb0, 0x71];
const HEADER_BYTES: usize = 54;
const FOOTER_BYTES: usize = 20;

/// Where a series' blocks end. Whatever lies beyond is from a checkpoint that did not finish.
#[derive(Clone, Copy, Debug, Default)]
pub struct End {
    pub segment: u64,
    pub bytes: u64,
}

pub struct Block {
    pub earliest: Millis,
    pub latest: Millis,
    pub totals: Totals,
    /// Within its segment.
    pub body: Range<usize>,
    checksum: u32,
}

impl Block {
    fn write(readings: &[Reading], out: &mut Vec<u8>) {
        let (mut body, mut totals, start) = (Vec::new(), Totals::default(), out.len());
        coding::encode(readings, &mut body);
        readings.iter().for_each(|reading| totals.add(reading.value.into()));
        let times = || readings.iter().map(|reading| reading.time);
        out.extend(MAGIC);
        out.extend([body.len(), readings.len()].map(|it| (it as u16).to_le_bytes()).concat());
        out.extend([times().min(), times().max()].map(|it| it.unwrap_or(0).to_le_bytes()).concat());
        out.extend([totals.min, totals.max, totals.sum].map(f64::to_le_bytes).concat());
        out.extend(crc32fast::hash(&body).to_le_bytes());
        add_checksum(out, start);
        out.extend(body);
    }

    /// The block that starts at `at`, if its header is sound.
    pub fn at(segment: &[u8], at: usize) -> Option<Self> {
        let header = segment.get(at..at + HEADER_BYTES)?;
        let mut fields = checked(header.starts_with(&MAGIC).then_some(header)?)?.get(2..)?;
        let [bytes, count] = [take(&mut fields)?, take(&mut fields)?].map(u16::from_le_bytes);
        let [earliest, latest] = [take(&mut fields)?, take(&mut fields)?].map(u64::from_le_bytes);
        let [min, max, sum] =
            [take(&mut fields)?, take(&mut fields)?, take(&mut fields)?].map(f64::from_le_bytes);
        let body = at + HEADER_BYTES..at + HEADER_BYTES + usize::from(bytes);
        let totals = Totals { count: count.into(), min, max, sum };
        let checksum = u32::from_le_bytes(take(&mut fields)?);
        (body.end <= segment.len()).then_some(Self { earliest, latest, totals, body, checksum })
    }

    pub fn decode(&self, segment: &[u8], out: &mut Vec<Reading>) -> Option<()> {
        let mut body = &segment[self.body.clone()];
        (crc32fast::hash(body) == self.checksum).then(|| coding::decode(&mut body, out))?
    }
}

fn take<const BYTES: usize>(bytes: &mut &[u8]) -> Option<[u8; BYTES]> {
    bytes.split_off(..BYTES)?.try_into().ok()
}

/// Appends the checksum of all from `start` on.
pub fn add_checksum(out: &mut Vec<u8>, start: usize) {
    let checksum = crc32fast::hash(&out[start..]);
    out.extend(checksum.to_le_bytes());
}

/// What comes before a closing checksum, if that fits it.
pub fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (content, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(content) == u32::from_le_bytes(*checksum)).then_some(content)
}

pub struct Segments {
    pub folder: PathBuf,
}

impl Segments {
    pub fn of(root: &Path, name: &str) -> Self {
        Self { folder: root.join(format!("{name}.blocks")) }
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:08}"))
    }

    /// From the first that exists to the last.
    pub fn numbers(&self) -> io::Result<Range<u64>> {
        let mut found: Option<Range<u64>> = None;
        for entry in if_found(fs::read_dir(&self.folder))?.into_iter().flatten() {
            if let Ok(number) = entry?.file_name().to_string_lossy().parse::<u32>() {
                let number = u64::from(number);
                let known = found.unwrap_or(number..number);
                found = Some(known.start.min(number)..known.end.max(number + 1));
            }
        }
        Ok(found.unwrap_or_default())
    }

    /// The end of a series that the log does not know.
    pub fn find_end(&self) -> io::Result<End> {
        let Some(segment) = self.numbers()?.last() else { return Ok(End::default()) };
        Ok(match self.times(segment)? {
            Some(_) => End { segment: segment + 1, bytes: 0 },
            None => End { segment, bytes: fs::metadata(self.path(segment))?.len() },
        })
    }

    /// The earliest and latest time in a full segment.
    pub fn times(&self, number: u64) -> io::Result<Option<[Millis; 2]>> {
        let Some(file) = if_found(File::open(self.path(number)))? else { return Ok(None) };
        let mut footer = [0; FOOTER_BYTES];
        let Some(at) = file.metadata()?.len().checked_sub(FOOTER_BYTES as u64) else {
            return Ok(None);
        };
        file.read_exact_at(&mut footer, at)?;
        let times = |mut it| Some([take(&mut it)?, take(&mut it)?].map(u64::from_le_bytes));
        Ok(checked(&footer).and_then(times))
    }

    /// A segment's blocks. One that `keep` has deleted is empty.
    pub fn read(&self, number: u64, end: End, out: &mut Vec<u8>) -> io::Result<()> {
        out.clear();
        let Some(file) = if_found(File::open(self.path(number)))? else { return Ok(()) };
        let bytes = match number == end.segment {
            true => end.bytes,
            false => file.metadata()?.len().saturating_sub(FOOTER_BYTES as u64),
        };
        let bytes = bytes.min(2 * SEGMENT_BYTES);
        out.reserve_exact(bytes as usize);
        file.take(bytes).read_to_end(out).map(drop)
    }

    /// Writes `readings` at `end`, and returns the new end. They are durable after [`Self::sync`].
    pub fn write(&self, mut end: End, readings: &[Reading]) -> io::Result<End> {
        disk::make_folder(&self.folder)?;
        let blocks = readings.len().div_ceil(BLOCK_READINGS_MAX);
        for block in readings.chunks(readings.len().div_ceil(blocks)) {
            let mut bytes = Vec::new();
            Block::write(block, &mut bytes);
            let mut options = OpenOptions::new();
            let file = options.write(true).create(true).mode(0o600).open(self.path(end.segment))?;
            disk::write_at(&file, &bytes, end.bytes)?;
            end.bytes += bytes.len() as u64;
            file.set_len(end.bytes)?;
            if end.bytes >= SEGMENT_BYTES {
                disk::write_at(&file, &self.footer(end)?, end.bytes)?;
                end = End { segment: end.segment + 1, bytes: 0 };
            }
        }
        Ok(end)
    }

    fn footer(&self, end: End) -> io::Result<Vec<u8>> {
        let (mut segment, mut times, mut at) = (Vec::new(), [Millis::MAX, 0], 0);
        self.read(end.segment, end, &mut segment)?;
        while at < segment.len() {
            at = Block::at(&segment, at).map_or(at + 1, |block| {
                times = [times[0].min(block.earliest), times[1].max(block.latest)];
                block.body.end
            });
        }
        let mut footer = times.map(u64::to_le_bytes).concat();
        add_checksum(&mut footer, 0);
        Ok(footer)
    }

    pub fn sync(&self, from: End, to: End) -> io::Result<()> {
        for number in from.segment..to.segment + u64::from(to.bytes > 0) {
            disk::sync(&File::open(self.path(number))?, File::sync_data)?;
        }
        if from.bytes == 0 || from.segment != to.segment {
            disk::sync_parent(&self.path(to.segment))?;
        }
        Ok(())
    }

    /// Deletes the full segments that are older than `keep`.
    pub fn trim(&self, end: End, now: Millis, keep: Millis) -> io::Result<()> {
        let Some(newest) = end.segment.checked_sub(1) else { return Ok(()) };
        // A clock that jumps ahead must stay there for a whole segment before it deletes anything.
        let Some([confirmed, _]) = self.times(newest)? else { return Ok(()) };
        let oldest_kept = now.min(confirmed).saturating_sub(keep);
        for number in self.numbers()?.start..newest {
            if self.times(number)?.is_some_and(|[_, latest]| latest < oldest_kept) {
                fs::remove_file(self.path(number))?;
            }
        }
        Ok(())
    }
}
