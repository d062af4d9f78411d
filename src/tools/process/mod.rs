//! Running one program to its end.

mod capture;
mod session;

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::limits::tools::{LINGER, TERMINATE_GRACE};

use capture::Capture;
pub use capture::{Kept, whole_characters};
pub use session::Session;

/// All the variables that a program gets.
#[derive(Clone)]
pub struct Environment(Vec<(String, OsString)>);

impl Environment {
    /// The harmless variables of this process, and those that the owner `named`.
    pub fn inherit(named: &[String]) -> Self {
        let fixed =
            [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LLMFORMAT", "1"), ("FISK_AI", "1")];
        let names = ["PATH", "HOME", "LANG", "TZ"].into_iter().chain(named.iter().map(|n| &**n));
        let inherited = names.filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?)));
        Self(
            fixed
                .map(|(name, value)| (name.into(), value.into()))
                .into_iter()
                .chain(inherited)
                .collect(),
        )
    }

    pub fn command(&self, argv: &[String], directory: &Path) -> Command {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(directory).stdin(Stdio::null());
        command.env_clear().envs(self.0.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Whether `program` names something that can be run. Blocks.
    pub fn finds(&self, program: &str) -> bool {
        let runnable = |path: PathBuf| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let mut paths = self.0.iter().filter(|(name, _)| name == "PATH");
        paths.next_back().is_some_and(|(_, path)| {
            std::env::split_paths(path).any(|folder| runnable(folder.join(program)))
        })
    }
}

#[derive(Clone, Copy)]
pub enum Ended {
    Exited(ExitStatus),
    TimedOut(Duration),
    Stopped,
}

/// Runs `command` with its two outputs merged. Nothing of it is left running afterwards.
pub async fn run(
    mut command: Command,
    limit: Option<Duration>,
    live: Option<Sender<String>>,
    stop: &CancellationToken,
) -> io::Result<(Ended, Kept)> {
    let (output, input) = io::pipe()?;
    let mut capture = Capture::new(Receiver::from_owned_fd(output.into())?, live);
    command.stderr(input.try_clone()?).stdout(input);
    let mut session = Session::start(command)?;

    let limit = limit.unwrap_or(Duration::MAX);
    let ending = async {
        tokio::select! {
            biased;
            status = session.leader.wait() => status.map(Ended::Exited),
            () = stop.cancelled() => Ok(Ended::Stopped),
            () = sleep(limit) => Ok(Ended::TimedOut(limit)),
        }
    };
    let ended = capture.during(ending).await?;
    let grace = match ended {
        Ended::Exited(_) => LINGER,
        Ended::Stopped | Ended::TimedOut(_) => {
            session.terminate();
            TERMINATE_GRACE
        }
    };
    let quiet = async { tokio::join!(capture.read_to_end(), session.leader.wait()) };
    let _ = timeout(grace, quiet).await;
    session.kill().await;
    Ok((ended, capture.finish()))
}
