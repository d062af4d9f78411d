//! The owner's scripts, in `scripts/` beside the configuration. Everything here blocks.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::Serialize;

use super::invalid;
use crate::limits::appliance::{SCRIPT_NAME_BYTES_MAX, SCRIPTS_MAX, SHEBANG_BYTES_MAX};
use crate::record::{Millis, rfc3339};
use crate::store::{ReadSeek, disk};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Scripts {
    pub folder: PathBuf,
}

#[derive(Serialize)]
pub struct Script {
    name: String,
    /// What a command's `run` calls it.
    run: String,
    bytes: u64,
    modified: String,
    revision: String,
}

/// It differs after every save, by bothy or by hand.
pub fn revision(file: &fs::Metadata) -> String {
    format!("{:x}-{:x}-{:x}.{:x}", file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Scripts {
    pub fn beside(config_file: &Path) -> Self {
        Self { folder: config_file.with_file_name("scripts") }
    }

    pub fn path(&self, name: &str) -> io::Result<PathBuf> {
        let is_plain = name.len() <= SCRIPT_NAME_BYTES_MAX
            && name.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "._- ()".contains(c));
        is_plain.then(|| self.folder.join(name)).ok_or_else(|| {
            invalid(format!(
                "a script's name is up to {SCRIPT_NAME_BYTES_MAX} letters, digits, spaces and \
                 . _ - ( ), and starts with a letter, a digit or _"
            ))
        })
    }

    pub fn list(&self) -> io::Result<Vec<Script>> {
        let mut scripts = Vec::new();
        for entry in disk::if_found(fs::read_dir(&self.folder))?.into_iter().flatten() {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let Ok(file) = self.path(&name).and_then(fs::metadata) else { continue };
            if file.is_file() && scripts.len() < SCRIPTS_MAX {
                let since = file.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                let (run, modified) =
                    (format!("scripts/{name}"), rfc3339(since.as_millis() as Millis));
                let (bytes, revision) = (file.len(), revision(&file));
                scripts.push(Script { name, run, bytes, modified, revision });
            }
        }
        scripts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(scripts)
    }

    /// Stores a script so that it runs, and any other file as it is. Returns notes for the owner.
    pub fn save(&self, name: &str, content: &mut dyn ReadSeek) -> io::Result<Vec<String>> {
        let path = self.path(name)?;
        if !path.exists() && self.list()?.len() >= SCRIPTS_MAX {
            return Err(invalid(format!("the box has its limit of {SCRIPTS_MAX} scripts")));
        }
        disk::make_folder(&self.folder)?;
        disk::ensure_room(&self.folder, content.seek(io::SeekFrom::End(0))?)?;
        content.rewind()?;
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        let mut out = BufWriter::new(file.as_file());
        let notes = make_runnable(name, content, &mut out)?;
        out.into_inner()?.set_permissions(Permissions::from_mode(0o700))?;
        disk::publish(file, &path)?;
        Ok(notes)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.path(name)?;
        fs::remove_file(&path).and_then(|()| disk::sync_parent(&path))
    }
}

fn usual_shebang(name: &str) -> Option<&'static str> {
    match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "py" => Some("#!/usr/bin/env python3"),
        "sh" | "bash" => Some("#!/usr/bin/env bash"),
        _ => None,
    }
}

/// Undoes what a Windows editor does to a script: a byte order mark, CRLF and no `#!` line.
pub(super) fn make_runnable(
    name: &str,
    content: &mut dyn BufRead,
    out: &mut impl Write,
) -> io::Result<Vec<String>> {
    let mut start = Vec::new();
    content.take(SHEBANG_BYTES_MAX).read_to_end(&mut start)?;
    let mut text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start);
    let mut notes = Vec::new();
    match (text.strip_prefix(b"#!"), usual_shebang(name)) {
        (Some(rest), _) => {
            let end = memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
            match runnable_shebang(&String::from_utf8_lossy(&rest[..end])) {
                Ok(None) => {}
                Ok(Some(shebang)) => {
                    write!(out, "{shebang}")?;
                    notes.push(format!("Changed the first line to {shebang}."));
                    text = &rest[end..];
                }
                Err(program) => notes.push(format!(
                    "It will not run: its first line names {program}, which this box lacks."
                )),
            }
        }
        (None, Some(_)) if text.contains(&0) => {
            return Err(invalid(format!("{name} is not UTF-8 text; save it as UTF-8")));
        }
        (None, Some(shebang)) => {
            writeln!(out, "{shebang}")?;
            notes.push(format!("Added the first line {shebang}."));
        }
        (None, None) => return io::copy(&mut start.as_slice().chain(content), out).map(|_| notes),
    }
    let mut bytes = text.chain(content).bytes().peekable();
    let mut had_crlf = false;
    while let Some(byte) = bytes.next().transpose()? {
        match (byte, bytes.peek()) {
            (b'\r', Some(Ok(b'\n'))) => had_crlf = true,
            _ => out.write_all(&[byte])?,
        }
    }
    notes.extend(had_crlf.then(|| "Changed Windows line endings to Unix ones.".to_owned()));
    Ok(notes)
}

/// What to put in place of the `#!` line that goes on with `line`, if it was written for another
/// machine. The error is an interpreter that the box does not have by any name.
fn runnable_shebang(line: &str) -> Result<Option<String>, String> {
    let folders = std::env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
    let is_found = |name: &str| std::env::split_paths(&folders).any(|it| it.join(name).is_file());
    let words: Vec<&str> = line.split_whitespace().collect();
    let (program, options, runs) = match words[..] {
        [] => return Ok(None),
        // Linux hands `env` the rest of the line as one word.
        [env, program, ref options @ ..] if env.ends_with("/env") && !program.starts_with('-') => {
            (program, options, options.is_empty() && is_found(env) && is_found(program))
        }
        [program, ref options @ ..] => {
            (program, options, program.starts_with('/') && is_found(program))
        }
    };
    let name = program.rsplit(['/', '\\']).next().unwrap_or(program).trim_end_matches(".exe");
    // Debian has no `python`.
    let names = [name, if name == "python" { "python3" } else { name }];
    match names.into_iter().find(|name| is_found(name)) {
        _ if runs => Ok(None),
        Some(name) if options.is_empty() => Ok(Some(format!("#!/usr/bin/env {name}"))),
        Some(name) => Ok(Some(format!("#!/usr/bin/env -S {name} {}", options.join(" ")))),
        None => Err(program.into()),
    }
}
