//! One record on disk: `<CRC-32 of the rest> <seq> <JSON>` and a newline.
//!
//! JSON holds no raw newline, so after damage or a seek to any offset, a reader can go on
//! from the next line.

use std::io::{self, BufRead, Read, Write};

use crate::limits::RECORD_BYTES_MAX;
use crate::record::{Record, Row, Seq};

const CHECKSUM_BYTES: usize = "00000000 ".len();
const LINE_BYTES_MAX: usize = RECORD_BYTES_MAX + "00000000 18446744073709551615 \n".len();

pub fn encode(seq: Seq, record: &Record, out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    write!(out, "00000000 {seq} ")?;
    let json_start = out.len();
    serde_json::to_writer(&mut *out, record)?;
    if out.len() - json_start > RECORD_BYTES_MAX {
        return Err(io::Error::other(format!("a record would pass {RECORD_BYTES_MAX} bytes")));
    }
    let checksum = crc32fast::hash(&out[start + CHECKSUM_BYTES..]);
    write!(&mut out[start..], "{checksum:08x}")?;
    out.push(b'\n');
    Ok(())
}

/// Encodes `records` as the thread's next ones, and updates its `row` with them.
pub fn encode_after(row: &mut Row, records: &[Record]) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for record in records {
        let seq = row.head + 1;
        // Writing such a record would be a bug. Reading one means damage: see `Line::replayed`.
        assert!(record.is_in_place(seq), "record {seq} is out of place");
        encode(seq, record, &mut lines)?;
        row.apply(seq, record);
    }
    Ok(lines)
}

pub struct Line<'a> {
    pub seq: Seq,
    pub json: &'a str,
}

impl<'a> Line<'a> {
    fn check(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, rest) = str::from_utf8(bytes).ok()?.strip_suffix('\n')?.split_once(' ')?;
        if u32::from_str_radix(checksum, 16).ok()? != crc32fast::hash(rest.as_bytes()) {
            return None;
        }
        let (seq, json) = rest.split_once(' ')?;
        Some(Self { seq: seq.parse().ok()?, json })
    }

    pub fn is_part(&self) -> bool {
        self.json.starts_with(r#"{"part":"#)
    }

    pub fn apply_to(&self, row: &mut Row) -> io::Result<()> {
        match self.is_part() {
            // A block that the card wrote twice. Going back would give a number out again.
            _ if self.seq <= row.head => {}
            true => row.head = self.seq,
            false => row.apply(self.seq, &self.replayed()?),
        }
        Ok(())
    }

    /// The record, or [`Record::Damaged`] for one that could not have been appended here.
    pub fn replayed(&self) -> io::Result<Record> {
        let record = self.record()?;
        Ok(if record.is_in_place(self.seq) { record } else { Record::Damaged })
    }

    pub fn record(&self) -> io::Result<Record> {
        serde_json::from_str(self.json).map_err(|cause| {
            io::Error::other(format!(
                "record {} is not one that this bothy knows: {cause}",
                self.seq
            ))
        })
    }
}

/// The intact lines of a log, from some offset on.
pub struct Lines<R> {
    reader: R,
    buffer: Vec<u8>,
    /// Just past what has been read.
    pub offset: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R, offset: u64) -> Self {
        Self { reader, buffer: Vec::new(), offset }
    }

    /// Gives the next intact line, and the offset where it starts, to `visit`.
    pub fn next<T>(&mut self, visit: impl FnOnce(Line, u64) -> T) -> io::Result<Option<T>> {
        loop {
            let start = self.offset;
            self.buffer.clear();
            let read = (&mut self.reader)
                .take(LINE_BYTES_MAX as u64)
                .read_until(b'\n', &mut self.buffer)?;
            if read == 0 {
                return Ok(None);
            }
            self.offset += read as u64;
            if let Some(line) = Line::check(&self.buffer) {
                return Ok(Some(visit(line, start)));
            }
        }
    }
}
