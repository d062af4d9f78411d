//! Where the journal's files are.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::record::ThreadKey;
use crate::store::disk;

#[derive(Clone)]
pub struct Folders {
    root: PathBuf,
}

impl Folders {
    pub fn new(state_dir: &Path) -> Self {
        Self { root: state_dir.join("journal") }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn table(&self) -> PathBuf {
        self.root.join("table")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub fn log(&self, key: &ThreadKey) -> PathBuf {
        self.logs().join(&key.account).join(format!("{}.log", key.session))
    }

    pub fn each_log(
        &self,
        mut visit: impl FnMut(ThreadKey, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        for account in fs::read_dir(self.logs())? {
            let account = account?;
            if !account.file_type()?.is_dir() {
                continue;
            }
            for file in fs::read_dir(account.path())? {
                let file = file?;
                if let Some(session) = file.file_name().to_string_lossy().strip_suffix(".log") {
                    let account = account.file_name().to_string_lossy().into_owned();
                    visit(ThreadKey { account, session: session.to_owned() }, &file.path())?;
                }
            }
        }
        Ok(())
    }

    pub fn next_account(&self, after: &str) -> io::Result<Option<String>> {
        let mut first: Option<String> = None;
        for folder in fs::read_dir(self.logs())? {
            let folder = folder?;
            let account = folder.file_name().to_string_lossy().into_owned();
            if *account > *after
                && first.as_ref().is_none_or(|first| account < *first)
                && fs::read_dir(folder.path()).is_ok_and(|mut logs| logs.next().is_some())
            {
                first = Some(account);
            }
        }
        Ok(first)
    }

    pub fn count_logs(&self) -> io::Result<u64> {
        let mut count = 0;
        self.each_log(|_, _| {
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    /// Removes a thread's log, and the tails that were cut from it.
    pub fn remove(&self, key: &ThreadKey) -> io::Result<()> {
        let folder = self.logs().join(&key.account);
        let Some(files) = disk::if_found(fs::read_dir(&folder))? else { return Ok(()) };
        for file in files {
            let path = file?.path();
            if path.file_stem().is_some_and(|stem| *stem == *key.session) {
                fs::remove_file(path)?;
            }
        }
        disk::sync_parent(&self.log(key))
    }
}
