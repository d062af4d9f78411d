//! The logs, read with no lock and no table, so that commands work beside a running server.

use std::io;
use std::path::Path;

use super::folders::Folders;
use super::survey;
use crate::journal::Log;
use crate::journal::log::LogReader;
use crate::journal::verify::{Verified, verify_log};
use crate::record::{Row, ThreadKey};
use crate::store::disk::if_found;

/// Gives each damaged log, and what is wrong with it, to `report`. Blocks.
pub fn verify(state_dir: &Path, mut report: impl FnMut(&Path, &str)) -> io::Result<Verified> {
    let mut verified = Verified::default();
    Folders::new(state_dir).each_log(|_, path| {
        verified.count(if_found(verify_log(path)), |fault| report(path, fault));
        Ok(())
    })?;
    Ok(verified)
}

pub struct Logs(Folders);

impl Logs {
    pub fn of(state_dir: &Path) -> Self {
        Self(Folders::new(state_dir))
    }

    /// Blocks.
    pub fn threads(&self) -> io::Result<Vec<ThreadKey>> {
        let mut keys = Vec::new();
        if_found(self.0.each_log(|key, _| {
            keys.push(key);
            Ok(())
        }))?;
        Ok(keys)
    }

    /// A torn tail counts as the damaged record that the next claim would make of it. Blocks.
    pub fn row(&self, key: &ThreadKey) -> io::Result<Option<Row>> {
        let found = if_found(survey::sum_up(key, &self.0.log(key)))?;
        Ok(found.map(|(entry, is_at_rest)| {
            let is_torn = entry.row.ended.is_some() && !is_at_rest;
            Row { head: entry.row.head + u64::from(is_torn), ..entry.row }
        }))
    }

    pub fn log(&self, key: &ThreadKey) -> Box<dyn Log> {
        Box::new(LogReader::new(self.0.log(key)))
    }
}
