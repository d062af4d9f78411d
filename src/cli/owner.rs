//! Running as the state directory's owner, so that `sudo bothy` leaves nothing that the server
//! cannot read.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub fn become_owner_of(state_dir: &Path) -> io::Result<()> {
    let folder = state_dir.metadata()?;
    if !rustix::process::geteuid().is_root() || folder.uid() == 0 {
        return Ok(());
    }
    // SAFETY: these take numbers and an empty list, and the C library applies them to every thread.
    let has_failed = unsafe {
        libc::setgroups(0, std::ptr::null()) != 0
            || libc::setgid(folder.gid()) != 0
            || libc::setuid(folder.uid()) != 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
