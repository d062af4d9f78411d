//! What the `shell` tool can reach. Landlock enforces it.

use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::config::Config;

/// Programs and what they need to start. Not all of `/etc`, where services keep their keys.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /sys /dev/random /dev/urandom \
    /etc/alternatives /etc/fonts /etc/group /etc/host.conf /etc/hostname /etc/hosts \
    /etc/ld.so.cache /etc/locale.alias /etc/localtime /etc/magic /etc/mime.types \
    /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/protocols /etc/resolv.conf /etc/services \
    /etc/ssl/certs /etc/ssl/openssl.cnf /etc/timezone";
/// The rest of `/proc` shows the environment and the memory of other processes.
const PROC: &str =
    "/proc/cpuinfo /proc/loadavg /proc/meminfo /proc/stat /proc/uptime /proc/version";
const SINKS: &str = "/dev/null /dev/zero /dev/full";

pub struct Sandbox {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    /// It can be read, although it lies in what is private.
    lab_folder: PathBuf,
    /// Out of reach even inside an allowed path.
    private: Vec<PathBuf>,
    allow_unconfined: bool,
    /// Why this kernel cannot confine it.
    unsupported: Option<String>,
}

fn paths(list: &str) -> impl Iterator<Item = PathBuf> {
    list.split_whitespace().map(PathBuf::from)
}

impl Sandbox {
    pub fn new(config: &Config, state_dir: &Path, lab_folder: &Path) -> Self {
        let shell = &config.harness.shell;
        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        let optional = [config.path.clone(), config.tls.key_file.clone(), credentials];
        let private = [state_dir.into(), "/proc".into()].into_iter();
        Self {
            read: shell.read_paths.clone(),
            write: shell.write_paths.clone(),
            lab_folder: lab_folder.into(),
            private: private.chain(optional.into_iter().flatten()).collect(),
            allow_unconfined: shell.allow_unconfined,
            unsupported: kernel::support().err().map(|error| error.to_string()),
        }
    }

    pub fn is_enforced(&self) -> bool {
        self.unsupported.is_none()
    }

    /// Why the shell must not run.
    pub fn refusal(&self) -> Option<String> {
        self.unsupported.as_ref().filter(|_| !self.allow_unconfined).map(|cause| {
            format!(
                "shell does not run, because it cannot be confined: {cause}. \
                 `harness.shell.allow_unconfined` accepts that."
            )
        })
    }

    /// Blocks.
    pub fn warnings(&self) -> Vec<String> {
        if let Some(cause) = &self.unsupported {
            let unconfined = || {
                format!(
                    "shell is not confined to its folder, and reaches all that a command does: {cause}"
                )
            };
            return vec![self.refusal().unwrap_or_else(unconfined)];
        }
        let private = self.resolved_private();
        let warning = |path: &PathBuf| match path.canonicalize() {
            Err(error) => Some(format!("shell cannot use {} now: {error}", path.display())),
            Ok(real) => {
                let clash = private.iter().find(|p| p.starts_with(&real) || real.starts_with(p))?;
                let (path, clash) = (path.display(), clash.display());
                Some(format!("shell cannot list {path} or add to it, since {clash} stays private"))
            }
        };
        self.read.iter().chain(&self.write).filter_map(warning).collect()
    }

    fn resolved_private(&self) -> Vec<PathBuf> {
        self.private.iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// Blocks.
    pub fn confine(&self, command: &mut Command, folder: &Path) -> io::Result<()> {
        command.env("HOME", folder).env("TMPDIR", folder);
        if self.unsupported.is_some() && self.allow_unconfined {
            return Ok(());
        }
        let private = self.resolved_private();
        let mut read: Vec<PathBuf> = paths(PROC).chain([self.lab_folder.clone()]).collect();
        let mut write: Vec<PathBuf> = paths(SINKS).chain([folder.to_owned()]).collect();
        for path in paths(SYSTEM).chain(self.read.clone()).flat_map(|path| path.canonicalize()) {
            grant(path, &private, &mut read);
        }
        for path in self.write.iter().flat_map(|path| path.canonicalize()) {
            grant(path, &private, &mut write);
        }
        kernel::confine(command, &read, &write)
    }
}

/// Landlock has no exceptions, so a folder that holds something private is granted entry by entry.
fn grant(path: PathBuf, private: &[PathBuf], granted: &mut Vec<PathBuf>) {
    if private.iter().any(|private| path.starts_with(private)) {
        return;
    }
    if !private.iter().any(|private| private.starts_with(&path)) {
        return granted.push(path);
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
            grant(entry.path(), private, granted);
        }
    }
}

#[cfg(target_os = "linux")]
mod kernel {
    use std::io;
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::path::PathBuf;

    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
        RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
    };
    use tokio::process::Command;

    /// Before this one, any file of the account could be truncated.
    const NEEDED: ABI = ABI::V3;
    /// Adds devices' controls, signals and Unix sockets.
    const WANTED: ABI = ABI::V9;

    fn ruleset() -> Result<RulesetCreated, RulesetError> {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(NEEDED))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(WANTED))?
            .scope(Scope::from_all(WANTED))?
            .create()
    }

    fn lacking() -> io::Error {
        io::Error::other("that takes Linux 6.2 or later, with Landlock turned on")
    }

    pub fn support() -> io::Result<()> {
        ruleset().map(drop).map_err(|_| lacking())
    }

    pub fn confine(command: &mut Command, read: &[PathBuf], write: &[PathBuf]) -> io::Result<()> {
        let writing = AccessFs::from_all(WANTED) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let rules = path_beneath_rules(read, AccessFs::from_read(WANTED))
            .chain(path_beneath_rules(write, writing));
        let ruleset = ruleset().and_then(|set| set.add_rules(rules)).map_err(io::Error::other)?;
        let ruleset = Option::<OwnedFd>::from(ruleset).ok_or_else(lacking)?;
        let enter = move || {
            // SAFETY: both calls take only numbers, and `ruleset` is open.
            let failed = unsafe {
                libc::syscall(
                    libc::SYS_prctl,
                    libc::PR_SET_NO_NEW_PRIVS,
                    1usize,
                    0usize,
                    0usize,
                    0usize,
                ) != 0
                    || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) != 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: between fork and exec, `enter` only makes system calls.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod kernel {
    use std::io;
    use std::path::PathBuf;

    pub fn support() -> io::Result<()> {
        Err(io::Error::other("that takes Linux"))
    }

    pub fn confine(
        _: &mut tokio::process::Command,
        _: &[PathBuf],
        _: &[PathBuf],
    ) -> io::Result<()> {
        support()
    }
}
