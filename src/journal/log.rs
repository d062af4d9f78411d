//! A thread's log file: finding records in it, summing it up, and cutting a torn tail.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::line::{self, Lines};
use super::{Batch, Log, Parts};
use crate::limits::{READ_BATCH_BYTES, SCAN_BATCH_BYTES};
use crate::record::{FORMAT, Record, Row, Seq, now};
use crate::store::{disk, on_disk};

pub fn lines(mut file: &File, offset: u64) -> io::Result<Lines<BufReader<&File>>> {
    file.seek(SeekFrom::Start(offset))?;
    Ok(Lines::new(BufReader::new(file), offset))
}

/// Opens a log that this version can read.
pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    #[derive(Deserialize)]
    struct First {
        head: Version,
    }
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let file = options.read(true).mode(0o600).open(path)?;
    let first = lines(&file, 0)?.next(|line, _| serde_json::from_str::<First>(line.json))?;
    if let Some(Ok(first)) = first {
        disk::refuse_newer("the thread", first.head.format, FORMAT)?;
    }
    Ok(file)
}

/// A thread's row, and how many bytes of the log it was made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub row: Row,
    pub bytes: u64,
}

impl Entry {
    pub fn empty(session: &str) -> Self {
        Self { row: Row { session: session.to_owned(), ..Row::default() }, bytes: 0 }
    }

    /// Takes in the intact records that follow.
    pub fn read_on(&mut self, file: &File) -> io::Result<()> {
        let mut lines = lines(file, self.bytes)?;
        while lines.next(|line, _| line.apply_to(&mut self.row))?.transpose()?.is_some() {
            self.bytes = lines.offset;
        }
        Ok(())
    }

    /// Updates the entry from the log, and leaves the log ending in a whole line.
    pub fn reconcile(&mut self, file: &File, path: &Path) -> io::Result<()> {
        let mut last = [0];
        let ends_a_line = self.bytes == 0
            || file
                .read_at(&mut last, self.bytes - 1)
                .is_ok_and(|read| read == 1 && last == *b"\n");
        if !ends_a_line {
            *self = Self::empty(&self.row.session);
        }
        self.read_on(file)?;
        let torn = file.metadata()?.len() > self.bytes;
        if torn {
            self.keep_tail_aside(file, path)?;
        }
        if torn || !ends_a_line {
            // The mark goes over the tail before the rest is cut, so no crash can hide the loss.
            let mut mark = Vec::new();
            line::encode(self.row.head + 1, &Record::Damaged, &mut mark)?;
            disk::write_at(file, &mark, self.bytes)?;
            disk::sync(file, File::sync_data)?;
            self.bytes += mark.len() as u64;
            self.row.head += 1;
            file.set_len(self.bytes)?;
        }
        Ok(())
    }

    fn keep_tail_aside(&self, mut file: &File, path: &Path) -> io::Result<()> {
        let aside = path.with_extension(format!("cut-{}-{}", self.bytes, now()));
        let mut copy = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&aside)?;
        file.seek(SeekFrom::Start(self.bytes))?;
        let bytes = io::copy(&mut file, &mut copy)?;
        disk::sync(&copy, File::sync_all)?;
        tracing::warn!(session = self.row.session, bytes, kept = %aside.display(), "Cut a damaged tail");
        disk::sync_parent(&aside)
    }
}

/// Holds no descriptor between reads, so an idle reader costs a path and two numbers.
pub struct LogReader {
    path: PathBuf,
    /// Where the last read ended: the next record's number, and an offset at or before it.
    place: Option<(Seq, u64)>,
}

impl LogReader {
    pub fn new(path: PathBuf) -> Self {
        Self { path, place: None }
    }
}

#[async_trait]
impl Log for LogReader {
    async fn read(&mut self, from: Seq, through: Seq, parts: Parts) -> io::Result<Batch> {
        let (path, place) = (self.path.clone(), self.place);
        let (batch, offset) = on_disk(move || {
            let file = match place {
                Some(_) => File::open(path)?,
                None => open(&path, &mut OpenOptions::new())?,
            };
            let offset = match place {
                Some((seq, offset)) if seq == from => offset,
                Some((seq, offset)) if seq < from => offset_before(&file, from, offset)?,
                _ => offset_before(&file, from, 0)?,
            };
            read_batch(&file, offset, from, through, parts)
        })
        .await?;
        self.place = Some((batch.next, offset));
        Ok(batch)
    }
}

/// An offset a little before record `seq`, found by binary search from `low`.
fn offset_before(file: &File, seq: Seq, mut low: u64) -> io::Result<u64> {
    let mut high = file.metadata()?.len();
    while high.saturating_sub(low) > READ_BATCH_BYTES as u64 {
        let middle = low.midpoint(high);
        match lines(file, middle)?.next(|line, start| (line.seq, start))? {
            Some((found, start)) if found <= seq => low = start,
            _ => high = middle,
        }
    }
    Ok(low)
}

fn read_batch(
    file: &File,
    offset: u64,
    from: Seq,
    through: Seq,
    parts: Parts,
) -> io::Result<(Batch, u64)> {
    let mut lines = lines(file, offset)?;
    let mut batch = Batch { records: Vec::new(), next: from };
    let (mut kept_bytes, mut end) = (0, offset);
    while batch.next == from
        || (batch.next <= through
            && kept_bytes < READ_BATCH_BYTES
            && end - offset < SCAN_BATCH_BYTES)
    {
        let found = lines.next(|line, _| {
            let wanted = (batch.next..=through).contains(&line.seq)
                && !(parts == Parts::Skip && line.is_part());
            (line.seq, wanted.then(|| (line.replayed(), line.json.len())))
        })?;
        let (seq, record) = found.unwrap_or((Seq::MAX, None));
        if seq > batch.next {
            batch.records.push((batch.next, Record::Damaged));
        }
        if seq > through {
            batch.next = through + 1;
            break;
        }
        if let Some((record, bytes)) = record {
            batch.records.push((seq, record?));
            kept_bytes += bytes + size_of::<Record>();
        }
        (batch.next, end) = (batch.next.max(seq + 1), lines.offset);
    }
    Ok((batch, end))
}
