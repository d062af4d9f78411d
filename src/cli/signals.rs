//! The signals that end `bothy serve` and `bothy run`.

use std::io;
use std::sync::Arc;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::app::App;

/// The first signal lets running turns reach their next model call. The second stops them.
pub fn drain_on_them(app: Arc<App>) -> io::Result<()> {
    let mut signals = ending_signals()?;
    tokio::spawn(async move {
        for (token, doing) in [
            (&app.shutdown.draining, "Draining; a second signal stops the running turns"),
            (&app.shutdown.aborting, "Stopping the running turns"),
        ] {
            select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
            token.cancel();
            tracing::info!(channel = "web", running = app.threads.running().len(), "{doing}");
        }
    });
    Ok(())
}

/// A closed terminal is among them, or it would put a tool's cleanup off until the next start.
pub fn ending_signals() -> io::Result<Vec<Signal>> {
    // SAFETY: ignoring a signal installs no handler, and nothing has one for this signal yet.
    let is_under_nohup = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) } == libc::SIG_IGN;
    let hangup = (!is_under_nohup).then(SignalKind::hangup);
    [SignalKind::terminate(), SignalKind::interrupt()]
        .into_iter()
        .chain(hangup)
        .map(signal)
        .collect()
}
