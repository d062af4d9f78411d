//! The devices and the scripts that a command line names.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::limits::COPY_CHUNK_BYTES;
use crate::limits::tools::{FINGERPRINTED_BYTES_MAX, PATHS_MAX};

/// Many programs use these at once without harm. The kernel itself keeps GPIO lines apart.
const SHARED_DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/kmsg \
    /dev/tty /dev/console /dev/ptmx";
/// These lead to the files of whichever process opens them.
const OWN_FILES: [&str; 3] = ["/dev/std", "/dev/fd/", "/proc/"];
/// An update of the system must not void every approval.
const SYSTEM: [&str; 5] = ["/usr/bin", "/usr/sbin", "/usr/lib", "/bin", "/sbin"];
const SCRIPT_EXTENSIONS: &str = "py sh bash js mjs pl rb r lua tcl awk m jl";

#[derive(Default)]
pub struct Paths {
    /// From the whole command line.
    devices: BTreeSet<PathBuf>,
    /// From its fixed words alone, since a standing approval covers any arguments.
    scripts: BTreeSet<PathBuf>,
}

impl Paths {
    pub fn new<'a>(
        argv: impl Iterator<Item = &'a String>,
        fixed: impl Iterator<Item = &'a String>,
        directory: Option<&Path>,
    ) -> Self {
        Self { devices: named_in(argv, directory), scripts: named_in(fixed, directory) }
    }

    /// Their real names, whichever link was given. Blocks.
    pub fn devices(&self) -> Vec<String> {
        let is_own =
            |path: &Path| OWN_FILES.iter().any(|it| path.to_string_lossy().starts_with(it));
        let device = |path: &PathBuf| {
            fs::metadata(path).ok().filter(|found| found.file_type().is_char_device())?;
            let real = fs::canonicalize(path).ok()?.to_string_lossy().into_owned();
            let is_shared = SHARED_DEVICES.split_whitespace().any(|shared| shared == real)
                || real.starts_with("/dev/gpiochip");
            (!is_shared).then_some(real)
        };
        self.devices.iter().filter(|path| !is_own(path)).filter_map(device).collect()
    }

    /// A hash of each script. Blocks.
    pub fn fingerprints(&self) -> Vec<String> {
        self.scripts.iter().filter_map(|path| fingerprint(path).ok().flatten()).collect()
    }
}

/// Also finds those inside a word: `--port=/dev/ttyUSB0`, `ASRL/dev/ttyS0::INSTR`, a shell script.
fn named_in<'a>(
    words: impl Iterator<Item = &'a String>,
    directory: Option<&Path>,
) -> BTreeSet<PathBuf> {
    let separates = |c: char| c.is_whitespace() || "=,;<>|&()'\"`".contains(c);
    let pieces = words.flat_map(|word| word.split(separates).chain([word.as_str()]));
    let with_devices = pieces.flat_map(|piece| {
        let inner = piece.find("/dev/").and_then(|at| piece[at..].split("::").next());
        inner.into_iter().chain([piece])
    });
    let paths = with_devices.filter(|piece| !piece.is_empty()).filter_map(|piece| {
        match piece.starts_with('/') {
            true => Some(PathBuf::from(piece)),
            false => Some(directory.filter(|_| piece.contains(['.', '/']))?.join(piece)),
        }
    });
    paths.take(PATHS_MAX).collect()
}

/// `None` for what is no script, such as the file that a command logs to.
fn fingerprint(path: &Path) -> io::Result<Option<String>> {
    let found = fs::metadata(path)?;
    let has_extension = |known| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(known));
    let is_script = found.mode() & 0o111 != 0 || SCRIPT_EXTENSIONS.split(' ').any(has_extension);
    if !found.is_file() || !is_script || SYSTEM.iter().any(|folder| path.starts_with(folder)) {
        return Ok(None);
    }
    if found.len() > FINGERPRINTED_BYTES_MAX {
        return Ok(Some(format!("{} {}", found.len(), found.mtime())));
    }
    let (mut file, mut hash) = (File::open(path)?, Sha256::new());
    let mut chunk = vec![0; COPY_CHUNK_BYTES];
    while let count @ 1.. = file.read(&mut chunk)? {
        hash.update(&chunk[..count]);
    }
    Ok(Some(hex::encode(hash.finalize())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_found_however_it_is_written() {
        for word in [
            "/dev/ttyUSB0",
            "--port=/dev/ttyUSB0",
            "-F/dev/ttyUSB0",
            "ASRL/dev/ttyUSB0::INSTR",
            "serial:///dev/ttyUSB0",
            "/dev/ttyUSB0,b9600",
            "exec 3<>\"/dev/ttyUSB0\"; echo T >&3",
        ] {
            let found = named_in([word.to_owned()].iter(), None);
            assert!(found.contains(Path::new("/dev/ttyUSB0")), "{word}: {found:?}");
        }
    }

    #[test]
    fn devices_that_all_may_share_take_no_lock() {
        let argv = ["cat /dev/urandom >/dev/null 2>/dev/stderr".to_owned(), "/etc/passwd".into()];
        assert!(Paths::new(argv.iter(), argv.iter(), None).devices().is_empty());
    }
}
