//! The system calls that give a forked child its [`View`]. They take no lock and allocate nothing.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use landlock::{AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use libc::{MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY, MS_REC, MS_REMOUNT, MS_SLAVE};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior};

use super::view::{HOME, View, below};
use crate::folder;

const SEALED: libc::c_ulong = MS_RDONLY | MS_NODEV | MS_NOSUID | MS_NOEXEC;
/// With these, root could open files by handle, look into bothy's process, or unmount the covers:
/// `CAP_DAC_READ_SEARCH`, `CAP_SYS_PTRACE`, `CAP_SYS_ADMIN` and `CAP_PERFMON`.
const DROPPED_CAPABILITIES: [libc::c_ulong; 4] = [2, 19, 21, 38];

pub struct Plan {
    state_dir: CString,
    steps: Vec<Step>,
    directory: CString,
    /// The user and the group, each mapped to itself.
    id_maps: [String; 2],
    is_root: bool,
    landlock: Option<OwnedFd>,
}

enum Step {
    /// Shows `source`, a path relative to the real state directory, at `target`.
    Share {
        source: CString,
        target: CString,
    },
    /// The same for a folder, read-only.
    Show {
        source: CString,
        target: CString,
    },
    /// Puts an empty folder in memory there, in which to make a deeper target.
    Scaffold(CString),
    MakeFolder(CString),
    Seal(CString),
    Hide(CString),
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

impl Plan {
    /// The program also sees `directory`, in which it starts.
    pub fn new(view: &View, directory: &Path) -> io::Result<Self> {
        let directory = std::path::absolute(directory)?;
        let inside = |path: &Path| c_path(&view.real_state_dir.join(path));
        let share = |path: &Path| {
            io::Result::Ok(Step::Share { source: c_path(path)?, target: inside(path)? })
        };
        let state_dir = c_path(&view.real_state_dir)?;
        let mut steps =
            vec![Step::Share { source: CString::new(HOME)?, target: state_dir.clone() }];
        for entry in &view.shared {
            steps.push(share(entry)?);
        }
        if let Some(own) = below(&directory, &view.state_dir)
            && !view.shared.iter().any(|entry| own.starts_with(entry))
        {
            let parents = own.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
            let mut parents = parents.map(inside).collect::<io::Result<Vec<_>>>()?;
            let top = parents.pop();
            steps.extend(top.clone().map(Step::Scaffold));
            steps.extend(parents.into_iter().rev().map(Step::MakeFolder));
            steps.push(share(own)?);
            steps.extend(top.map(Step::Seal));
        }
        if let Some(tree) = &view.lab_folder {
            // A command's `directory` may lie in it, and is no way to write there.
            if below(&directory, &view.state_dir).is_some_and(|own| own.starts_with(tree)) {
                steps.push(Step::Seal(c_path(&directory)?));
            }
            let target = inside(Path::new(folder::NAME))?;
            steps.push(Step::Show { source: c_path(tree)?, target });
        }
        for path in &view.hidden {
            steps.push(Step::Hide(c_path(path)?));
        }
        let (user, group) = (process::geteuid(), process::getegid());
        Ok(Self {
            state_dir,
            steps,
            directory: c_path(&directory)?,
            id_maps: [user.as_raw(), group.as_raw()].map(|id| format!("{id} {id} 1")),
            is_root: user.is_root(),
            landlock: user.is_root().then(permissive_ruleset).flatten(),
        })
    }

    pub fn enter(&self) -> io::Result<()> {
        // In a user namespace, root would lose its rights to devices and the network's settings.
        if !self.is_root || unshare(libc::CLONE_NEWNS).is_err() {
            self.enter_user_namespace()?;
        }
        // A disk that is mounted later still appears, and nothing of this leaks out.
        mount(c"none", c"/", c"", MS_SLAVE | MS_REC)?;
        // Relative paths go on reaching the real folder once it is covered.
        process::chdir(&self.state_dir)?;
        self.steps.iter().try_for_each(Step::take)?;
        process::chdir(&self.directory)?;
        if let Some(ruleset) = &self.landlock {
            // SAFETY: it takes only numbers, and `ruleset` is open.
            check(unsafe {
                libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
            })?;
        }
        // Any other user loses every capability at exec.
        if self.is_root { drop_capabilities() } else { Ok(()) }
    }

    /// From there, the `/proc` entries of all processes outside it are closed too.
    fn enter_user_namespace(&self) -> io::Result<()> {
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        // After a change of user, or with file capabilities, the files below would belong to root.
        process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        let [users, groups] = &self.id_maps;
        for (path, text) in [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", users),
            (c"/proc/self/gid_map", groups),
        ] {
            let file = rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }
        Ok(())
    }
}

impl Step {
    fn take(&self) -> io::Result<()> {
        match self {
            Self::Share { source, target } => {
                match kind_of(source)? {
                    // Without `HOME`, nothing would be covered.
                    None if source.to_bytes() != HOME.as_bytes() => return Ok(()),
                    Some(FileType::Directory) | None => make(target, FileType::Directory)?,
                    Some(_) => make(target, FileType::RegularFile)?,
                }
                mount(source, target, c"", MS_BIND | MS_REC)
            }
            Self::Show { source, .. } if kind_of(source)?.is_none() => Ok(()),
            Self::Show { source, target } => {
                make(target, FileType::Directory)?;
                mount(source, target, c"", MS_BIND).and_then(|()| seal(target))
            }
            Self::Scaffold(path) => {
                make(path, FileType::Directory)?;
                mount(c"none", path, c"tmpfs", 0)
            }
            Self::MakeFolder(path) => make(path, FileType::Directory),
            Self::Seal(path) => seal(path),
            Self::Hide(path) => match kind_of(path)? {
                Some(FileType::Directory) => mount(c"none", path, c"tmpfs", SEALED),
                // Not even root can open a device on a `nodev` mount.
                Some(FileType::RegularFile) => {
                    mount(c"/dev/null", path, c"", MS_BIND).and_then(|()| seal(path))
                }
                _ => Ok(()),
            },
        }
    }
}

/// `None` for what the program could not reach either.
fn kind_of(path: &CStr) -> io::Result<Option<FileType>> {
    match rustix::fs::stat(path) {
        Ok(found) => Ok(Some(FileType::from_raw_mode(found.st_mode))),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Looks first, since even a `mkdir` that makes nothing waits for a busy disk.
fn make(path: &CStr, kind: FileType) -> io::Result<()> {
    let made = match kind_of(path)? {
        Some(_) => Ok(()),
        None if kind == FileType::Directory => rustix::fs::mkdir(path, Mode::RWXU),
        None => rustix::fs::open(path, OFlags::CREATE, Mode::RUSR).map(drop),
    };
    made.or_else(|error| if error == Errno::EXIST { Ok(()) } else { Err(error.into()) })
}

fn seal(path: &CStr) -> io::Result<()> {
    mount(c"none", path, c"", MS_REMOUNT | MS_BIND | SEALED)
}

fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: libc::c_ulong) -> io::Result<()> {
    let (source, target, kind) = (source.as_ptr(), target.as_ptr(), kind.as_ptr());
    // SAFETY: the three strings end in NUL, and the options may be null.
    check(unsafe { libc::mount(source, target, kind, flags, std::ptr::null()) })
}

fn unshare(namespaces: libc::c_int) -> io::Result<()> {
    // SAFETY: it takes a number, and no file descriptors are unshared.
    check(unsafe { libc::unshare(namespaces) })
}

/// It allows everything, but Landlock closes the `/proc` entries of processes outside a ruleset.
/// Without that, root's commands could reach each other's folders there.
fn permissive_ruleset() -> Option<OwnedFd> {
    let ruleset = Ruleset::default().handle_access(AccessFs::Refer).ok()?.create().ok()?;
    ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer)).ok()?.into()
}

/// At exec, root gets what is in its bounding set or its inheritable set.
fn drop_capabilities() -> io::Result<()> {
    for capability in DROPPED_CAPABILITIES {
        // SAFETY: it takes only numbers.
        match check(unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) }) {
            // A kernel from before that capability.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
            dropped => dropped?,
        }
    }
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, mut halves) = ([VERSION_3, 0], [[0u32; 3]; 2]);
    // SAFETY: version 3 takes a version and a process id, and two halves of three sets each.
    check(unsafe { libc::syscall(libc::SYS_capget, &raw mut header, &raw mut halves) })?;
    let halves = halves.map(|[effective, permitted, _inheritable]| [effective, permitted, 0]);
    // SAFETY: as above.
    check(unsafe { libc::syscall(libc::SYS_capset, &raw mut header, &raw const halves) })
}

fn check(returned: impl Into<i64>) -> io::Result<()> {
    if returned.into() == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
