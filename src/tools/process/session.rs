//! A program and all that it starts, which cannot outlive this process.
//!
//! The program leads a session. A small shell, the warden, holds a pipe from this process and kills
//! the session when the pipe closes, as it does on a drop, a panic and `kill -9` alike.

use std::fs;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use crate::limits::tools::{REAP_WAIT, TERMINATE_CHECK, TERMINATE_GRACE};

pub struct Session {
    pub leader: Child,
    /// The leader's process id, which names the session even after the leader has gone.
    id: Pid,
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
        let leader = command.spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id as i32));
        Ok(Self { id: id.expect("it was not waited for"), leader, warden, orders })
    }

    /// Sends SIGTERM to all of it, and waits until all of it has ended. False if the time ran out.
    /// A shell ends at once, so neither the leader nor its output tells when its children have.
    pub async fn terminate(&mut self) -> bool {
        if !has_members(self.id) {
            return true;
        }
        // Fails only if the warden was killed, which `kill` makes up for.
        let _ = self.orders.write_all(b"\n");
        let ended = async {
            let _ = self.leader.wait().await;
            while has_members(self.id) {
                sleep(TERMINATE_CHECK).await;
            }
        };
        timeout(TERMINATE_GRACE, ended).await.is_ok()
    }

    /// Sends SIGKILL to all that is left, and waits until that is done.
    pub async fn kill(self) {
        let Self { mut leader, id, mut warden, orders } = self;
        drop(orders);
        // A leader that was not yet waited for still owns its number.
        if leader.id().is_some() {
            let _ = rustix::process::kill_process_group(id, rustix::process::Signal::KILL);
        }
        if timeout(REAP_WAIT, async { tokio::join!(warden.wait(), leader.wait()) }).await.is_err() {
            tracing::warn!("A tool's process outlasts SIGKILL");
        }
    }
}

/// Whether any process of the session still runs. `/proc` is in memory, so this waits for no disk.
fn has_members(session: Pid) -> bool {
    let Ok(entries) = fs::read_dir("/proc") else {
        return rustix::process::test_kill_process_group(session).is_ok();
    };
    let is_zombie = |id| {
        let status = fs::read(format!("/proc/{id}/status")).unwrap_or_default();
        memchr::memmem::find(&status, b"\nState:\tZ").is_some()
    };
    let mut ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // SAFETY: getsid takes and gives a number. rustix's cannot return a kernel thread's, which is 0.
    ids.any(|id| unsafe { libc::getsid(id) } == session.as_raw_pid() && !is_zombie(id))
}
