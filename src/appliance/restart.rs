//! Starting the server again, at its own request.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::limits::appliance::RESTART_DRAIN_MAX;
use crate::shutdown::Shutdown;

#[derive(Default)]
pub struct Restart {
    is_wanted: AtomicBool,
}

impl Restart {
    pub fn begin(&self, shutdown: &Shutdown) {
        self.is_wanted.store(true, Ordering::Relaxed);
        shutdown.draining.cancel();
        let aborting = shutdown.aborting.clone();
        tokio::spawn(async move {
            tokio::time::sleep(RESTART_DRAIN_MAX).await;
            aborting.cancel();
        });
    }

    /// For a server that has drained. Under systemd it returns, and the unit does the rest.
    pub fn finish(&self) -> io::Result<()> {
        if !self.is_wanted.load(Ordering::Relaxed) || super::systemd::is_supervising() {
            return Ok(());
        }
        Err(Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).exec())
    }
}
