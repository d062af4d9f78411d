//! Telling systemd that the server is ready and alive, only while it is.

use std::io;
use std::net::SocketAddr;

use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};

use super::probe;
use crate::access::Access;
use crate::limits::appliance::{PROBE_RETRY, PROBE_WAIT_MAX, PROBES_PER_WATCHDOG, START_EXTENSION};
use crate::shutdown::Shutdown;

pub fn is_supervising() -> bool {
    std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// For `systemctl status`, and the image's report.
pub fn show_status(text: &str) {
    notify(NotifyState::Status(text));
}

/// A box that watches the lab while it waits for NATS must not be restarted for being slow.
pub fn extend_start() {
    notify(NotifyState::ExtendTimeoutUsec(START_EXTENSION.as_micros() as u32));
}

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "Cannot reach systemd");
    }
}

pub async fn report(listen: SocketAddr, access: Access, shutdown: Shutdown) {
    shutdown.draining.run_until_cancelled(keep_reporting(listen, &access)).await;
    notify(NotifyState::Stopping);
}

async fn keep_reporting(listen: SocketAddr, access: &Access) {
    while !is_healthy(listen, access).await {
        sleep(PROBE_RETRY).await;
    }
    notify(NotifyState::Ready);
    let Some(watchdog) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        sleep(watchdog / PROBES_PER_WATCHDOG).await;
        if is_healthy(listen, access).await {
            notify(NotifyState::Watchdog);
        }
    }
}

/// Goes through the listener, TLS, the router and a disk thread, and never to the model.
async fn is_healthy(listen: SocketAddr, access: &Access) -> bool {
    let look = async {
        probe::ask_health(listen).await?;
        match access.accounts().await {
            // A restart would not bring NATS back, and would cut short what the lab is doing.
            Err(cause) if cause.kind() == io::ErrorKind::NotConnected => Ok(()),
            read => read.map(drop),
        }
    };
    let outcome = timeout(PROBE_WAIT_MAX, Box::pin(look)).await;
    let outcome = outcome.unwrap_or_else(|late| Err(late.into()));
    outcome.inspect_err(|error| tracing::warn!(%error, "The server fails its own check")).is_ok()
}
