//! Checks a log without writing, so it works beside a running server.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;

use super::log;
use crate::record::Record;

#[derive(Default)]
pub struct Verified {
    pub threads: u64,
    pub records: u64,
    pub damaged_threads: u64,
}

impl Verified {
    /// Counts what was found of one thread: its records, nothing, or a fault to `report`.
    pub(super) fn count(&mut self, found: io::Result<Option<u64>>, report: impl FnOnce(&str)) {
        match found {
            Ok(None) => return,
            Ok(Some(records)) => self.records += records,
            Err(cause) => {
                self.damaged_threads += 1;
                report(&cause.to_string());
            }
        }
        self.threads += 1;
    }
}

/// Blocks.
pub fn verify_log(path: &Path) -> io::Result<u64> {
    let file = log::open(path, &mut OpenOptions::new())?;
    // Whatever a running server adds after this moment is not judged.
    let bytes = file.metadata()?.len();
    let mut lines = log::lines(&file, 0)?;
    let (mut head, mut end) = (0, 0);
    while end < bytes {
        let Some((seq, start, record)) =
            lines.next(|line, start| (line.seq, start, line.record()))?
        else {
            return Err(io::Error::other(format!(
                "the {} bytes after record {head} are no record",
                bytes - end
            )));
        };
        if seq != head + 1 || start != end {
            return Err(io::Error::other(format!("record {} is damaged, at byte {end}", head + 1)));
        }
        let record = record?;
        if !record.is_in_place(seq) || seq == 1 && !matches!(record, Record::Head(_)) {
            return Err(io::Error::other(format!("record {seq} is out of place")));
        }
        (head, end) = (seq, lines.offset);
    }
    Ok(head)
}
