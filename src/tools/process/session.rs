//! A program and all that it starts, which cannot outlive this process.
//!
//! The program leads a session. A small shell, the warden, holds a pipe from this process and kills
//! the session when the pipe closes, as it does on a drop, a panic and `kill -9` alike.

use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::limits::tools::REAP_WAIT;

pub struct Session {
    pub leader: Child,
    warden: Child,
    orders: PipeWriter,
}

/// When memory runs out, Linux then kills a tool rather than bothy. Elsewhere this does nothing.
fn offer_to_oom_killer() {
    use rustix::fs::{Mode, OFlags, open};
    if let Ok(score) = open(c"/proc/self/oom_score_adj", OFlags::WRONLY, Mode::empty()) {
        let _ = rustix::io::write(score, b"1000");
    }
}

impl Session {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (input, orders) = io::pipe()?;
        let warden = Command::new("/bin/sh")
            .args(["-c", include_str!("warden.sh")])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| io::Error::other(format!("tools need /bin/sh: {error}")))?;
        let mut report = orders.try_clone()?;
        // The child reports itself, so there is no moment at which it runs unwatched.
        let enter = move || {
            offer_to_oom_killer();
            let session = rustix::process::setsid()?;
            writeln!(report, "{}", session.as_raw_nonzero())
        };
        // SAFETY: between fork and exec, `enter` makes system calls and formats a number on the
        // stack. It takes no lock and allocates nothing.
        unsafe { command.pre_exec(enter) };
        Ok(Self { leader: command.spawn()?, warden, orders })
    }

    /// Sends SIGTERM to all of it.
    pub fn terminate(&mut self) {
        // Fails only if the warden was killed, which `kill` makes up for.
        let _ = self.orders.write_all(b"\n");
    }

    /// Sends SIGKILL to all that is left, and waits until that is done.
    pub async fn kill(self) {
        let Self { mut leader, mut warden, orders } = self;
        drop(orders);
        // A leader that was not yet waited for still owns its number.
        if let Some(group) = leader.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        if timeout(REAP_WAIT, async { tokio::join!(warden.wait(), leader.wait()) }).await.is_err() {
            tracing::warn!("A tool's process outlasts SIGKILL");
        }
    }
}
