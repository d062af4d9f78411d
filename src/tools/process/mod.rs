//! Running one program to its end.

mod capture;
mod confinement;
mod environment;
mod kept;
mod live;
mod session;
mod terminal;

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::whole_output::WholeOutput;
use crate::access::Redactor;
use crate::limits::tools::LINGER;

use capture::Capture;
pub use confinement::{View, apply as confine};
pub use environment::Environment;
pub use kept::{Kept, abridged};
pub use session::Session;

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
    whole: Option<WholeOutput>,
    redactor: &Redactor,
    stop: &CancellationToken,
) -> io::Result<(Ended, Kept)> {
    let (output, input) = io::pipe()?;
    let mut capture = Capture::new(Receiver::from_owned_fd(output.into())?, live, whole, redactor);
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
    if let Ended::Exited(_) = ended {
        stop.run_until_cancelled(timeout(LINGER, capture.read_to_end())).await;
    }
    if !capture.during(session.terminate()).await {
        tracing::warn!("Killing a program that did not end after SIGTERM");
    }
    session.kill().await;
    Ok((ended, capture.finish()))
}
