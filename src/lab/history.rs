//! What has happened, for plots and reports: ended alarms, runs and notes. Everything here blocks.
//!
//! There is a file for each month, of the entries that ended in it. An entry is a line: a
//! checksum, then JSON.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::alarms::alarm::{Acknowledgement, Alarm, Kind};
use super::words::timestamp;
use crate::limits::RECORD_BYTES_MAX;
use crate::limits::lab::EVENTS_MAX;
use crate::record::Millis;
use crate::store::disk::{self, if_found};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub what: What,
    pub watch: Option<String>,
    pub text: String,
    pub start: Millis,
    /// None for an alarm that is still raised.
    pub end: Option<Millis>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    Alarm { id: String, kind: Kind, acknowledged: Option<Acknowledgement> },
    Run,
    Note,
}

impl Entry {
    pub fn new(what: What, text: String, time: Millis) -> Self {
        Self { what, watch: None, text, start: time, end: Some(time) }
    }

    pub fn of_alarm(alarm: &Alarm) -> Self {
        let Alarm { id, cause, since, ended, acknowledged, .. } = alarm.clone();
        let what = What::Alarm { id, kind: cause.kind, acknowledged };
        Self { what, watch: cause.watch, text: cause.text, start: since, end: ended }
    }

    fn alarm_id(&self) -> Option<&str> {
        if let What::Alarm { id, .. } = &self.what { Some(id) } else { None }
    }
}

fn month(time: Millis) -> String {
    timestamp(time).strftime("%Y-%m").to_string()
}

pub fn append(folder: &Path, entries: &[Entry]) -> io::Result<()> {
    let month_of = |entry: &Entry| month(entry.end.unwrap_or(entry.start));
    for entries in entries.chunk_by(|a, b| month_of(a) == month_of(b)) {
        let mut lines = String::new();
        for entry in entries {
            let json = serde_json::to_string(entry)?;
            // The line break comes first, which parts this entry from a torn one.
            lines += &format!("\n{:08x} {json}", crc32fast::hash(json.as_bytes()));
        }
        disk::make_folder(folder)?;
        let path = folder.join(month_of(&entries[0]));
        let file =
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        let end = file.metadata()?.len();
        disk::write_at(&file, lines.as_bytes(), end)?;
        disk::sync(&file, File::sync_data)?;
        if end == 0 {
            disk::sync_parent(&path)?;
        }
    }
    Ok(())
}

/// The entries that touch a range and, if a watch is named, are about it or about none.
pub struct Selection {
    range: Range<Millis>,
    watch: Option<String>,
    /// Apart, so that a busy job's runs push out no alarm.
    kept: [VecDeque<Entry>; 2],
    /// Whether earlier ones were left out to keep within `EVENTS_MAX`.
    pub is_partial: bool,
}

impl Selection {
    pub fn new(range: Range<Millis>, watch: Option<String>) -> Self {
        Self { range, watch, kept: Default::default(), is_partial: false }
    }

    pub fn add_stored(&mut self, folder: &Path) -> io::Result<()> {
        let mut months = Vec::new();
        for file in if_found(fs::read_dir(folder))?.into_iter().flatten() {
            months.push(file?.file_name());
        }
        months.retain(|name| **name >= *month(self.range.start));
        months.sort();
        for name in months {
            let (mut file, mut line) = (BufReader::new(File::open(folder.join(name))?), Vec::new());
            while (&mut file).take(RECORD_BYTES_MAX as u64).read_until(b'\n', &mut line)? > 0 {
                parse(&line).into_iter().for_each(|entry| self.add(entry));
                line.clear();
            }
        }
        Ok(())
    }

    /// An alarm is entered when it ends, and again when it is acknowledged after that.
    pub fn add(&mut self, entry: Entry) {
        let kept = &mut self.kept[usize::from(matches!(entry.what, What::Run))];
        if let Some(id) = entry.alarm_id() {
            kept.retain(|it| it.alarm_id() != Some(id) || it.start != entry.start);
            let earlier = kept.iter_mut().filter(|it| it.alarm_id() == Some(id));
            earlier.for_each(|it| it.what = entry.what.clone());
        }
        let is_about_other =
            self.watch.is_some() && entry.watch.is_some() && entry.watch != self.watch;
        if is_about_other
            || entry.start >= self.range.end
            || entry.end.is_some_and(|end| end < self.range.start)
        {
            return;
        }
        if kept.len() == EVENTS_MAX {
            self.is_partial = kept.pop_front().is_some();
        }
        kept.push_back(entry);
    }

    pub fn into_entries(self) -> Vec<Entry> {
        let mut entries = Vec::from_iter(self.kept.into_iter().flatten());
        entries.sort_by_key(|entry| entry.start);
        entries
    }
}

fn parse(line: &[u8]) -> Option<Entry> {
    let (checksum, json) =
        str::from_utf8(line).ok()?.trim_end_matches(['\n', '\0']).split_once(' ')?;
    let is_sound = u32::from_str_radix(checksum, 16) == Ok(crc32fast::hash(json.as_bytes()));
    is_sound.then(|| serde_json::from_str(json).ok())?
}
