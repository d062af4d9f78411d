//! Hides bothy's own files from a program, in a mount namespace of its own. All else stays as it is.
//!
//! [`view`] settles what programs see, and [`namespace`] builds that between fork and exec.

#[cfg(target_os = "linux")]
mod namespace;
mod view;

use std::io;
use std::path::Path;

use tokio::process::Command;

use crate::config::Config;
use crate::store::on_disk;

pub use view::View;

/// Fails if this system offers no way.
pub async fn prepare(config: &Config, state_dir: &Path, lab_folder: &Path) -> io::Result<View> {
    let (named, state_dir) = (view::Named::by(config), state_dir.to_owned());
    let lab_folder = lab_folder.to_owned();
    let view = on_disk(move || View::survey(state_dir, &lab_folder, named)).await?;
    let mut trial = Command::new("/bin/sh");
    apply(&view, trial.args(["-c", ":"]).env_clear(), Path::new("/"));
    match trial.status().await {
        // A passing shortage must not leave every later program unconfined.
        Err(error) if !is_shortage(&error) => Err(error),
        _ => Ok(view),
    }
}

/// Waits for nothing. If the namespace cannot be built, `command` fails to spawn.
pub fn apply(view: &View, command: &mut Command, directory: &Path) {
    let plan = namespace::Plan::new(view, directory);
    let enter = move || plan.as_ref().map_err(io::Error::kind)?.enter();
    // SAFETY: between fork and exec, `enter` only makes system calls.
    unsafe { command.pre_exec(enter) };
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EAGAIN))
}

#[cfg(not(target_os = "linux"))]
mod namespace {
    use std::io;

    pub enum Plan {}

    impl Plan {
        pub fn new(_: &super::View, _: &std::path::Path) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn enter(&self) -> io::Result<()> {
            match *self {}
        }
    }
}
