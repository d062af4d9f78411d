//! Announcing `<host>.local` and `_https._tcp` on the box's links.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use mdns_sd::{DaemonEvent, IfKind, RRType, ServiceDaemon, ServiceInfo};
use tokio_util::sync::CancellationToken;

use super::systemd;
use crate::tls::Certificates;

/// Two responders for one host take each other for rivals, and one renames the machine.
fn system_announces() -> bool {
    cfg!(target_os = "macos") || Path::new("/run/avahi-daemon/socket").exists()
}

/// Runs until `stop`, then says goodbye.
pub async fn announce(
    listen: SocketAddr,
    certificates: Arc<Certificates>,
    stop: CancellationToken,
) {
    if listen.ip().to_canonical().is_loopback() || system_announces() {
        return;
    }
    if let Err(error) = Box::pin(respond(listen, &certificates, &stop)).await {
        tracing::warn!(%error, "The box's name is not announced over mDNS; use its address");
    }
}

async fn respond(
    listen: SocketAddr,
    certificates: &Certificates,
    stop: &CancellationToken,
) -> mdns_sd::Result<()> {
    let host = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
    let label = host.split('.').next().unwrap_or_default();
    let daemon = ServiceDaemon::new()?;
    daemon.disable_interface(vec![IfKind::LoopbackV4, IfKind::LoopbackV6])?;
    let (name, text) = (format!("{label}.local."), [("path", "/")]);
    let service = |addresses: &[_]| {
        ServiceInfo::new("_https._tcp.local.", label, &name, addresses, listen.port(), &text[..])
    };
    let service = match listen.ip() {
        address if !address.is_unspecified() => service(&[address])?,
        every => {
            if every.is_ipv4() {
                daemon.disable_interface(IfKind::IPv6)?;
            }
            service(&[])?.enable_addr_auto()
        }
    };
    let (events, full_name) = (daemon.monitor()?, service.get_fullname().to_owned());
    daemon.register(service)?;

    while let Some(Ok(event)) = stop.run_until_cancelled(events.recv_async()).await {
        match event {
            DaemonEvent::NameChange(change)
                if matches!(change.rr_type, RRType::A | RRType::AAAA) =>
            {
                let new = change.new_name.trim_end_matches('.');
                certificates.answer_also_to(new);
                let news = format!("Another device is {label}.local, so this one is {new}");
                tracing::warn!("{news}");
                systemd::show_status(&news);
            }
            DaemonEvent::Error(error) => tracing::warn!(%error, "mDNS failed"),
            _ => {}
        }
    }
    let _ = daemon.unregister(&full_name)?.recv_async().await;
    Ok(())
}
