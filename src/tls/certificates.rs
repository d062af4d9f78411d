//! The running server's certificates, kept fresh without blocking it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert, ServerSessionMemoryCache};
use rustls::sign::CertifiedKey;
use tokio::time::{Instant, sleep, timeout};

use super::clock::Trust;
use super::names::Name;
use super::provider::{cpu_has_aes, provider};
use super::served::{Inputs, Served};
use super::survey::{Machine, ThisMachine};
use super::{Settings, TlsError};
use crate::limits::tls::{
    LOOK_AGE_MAX, LOOK_INTERVAL, LOOK_WAIT_MAX, RENEWAL_WAIT_MAX, SESSIONS_MAX,
};
use crate::mutex::lock;

pub struct Certificates {
    settings: Settings,
    /// The name that mDNS settled on, where the host's own was taken.
    alias: Mutex<Option<String>>,
    current: Arc<Current>,
    config: Arc<ServerConfig>,
    /// Held while the clock, the addresses and the files are checked: one check at a time.
    last_look: Arc<tokio::sync::Mutex<Look>>,
}

struct Look {
    at: Instant,
    /// The inputs of the last check. `None` if they changed during it, which forces another.
    inputs: Option<Inputs>,
}

#[derive(Clone, Debug)]
pub struct Status {
    /// The names in the certificate that is served by default.
    pub names: Vec<String>,
    pub expires: SystemTime,
    /// Whether that is the site's own certificate.
    pub is_site: bool,
    /// Whether a time server is known to have set the clock.
    pub clock_trusted: bool,
    /// What the owner should put right. Each has been logged.
    pub warnings: Vec<String>,
}

impl Certificates {
    /// Loads the CA, or makes it at first start. This blocks.
    pub fn open(settings: Settings) -> Result<Arc<Self>, TlsError> {
        Self::open_on(Arc::new(ThisMachine), settings)
    }

    pub(super) fn open_on(
        machine: Arc<dyn Machine>,
        settings: Settings,
    ) -> Result<Arc<Self>, TlsError> {
        let inputs = Inputs::gather(&settings, &*machine)?;
        let served = Served::first(&settings, &*machine, &inputs)?;
        served.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let current = Arc::new(Current { machine, served: Mutex::new(served) });
        Ok(Arc::new(Self {
            settings,
            alias: Mutex::default(),
            config: server_config(current.clone(), provider(), cpu_has_aes())?.into(),
            current,
            last_look: Arc::new(Look { at: Instant::now(), inputs: None }.into()),
        }))
    }

    /// One configuration for good: each handshake takes the certificate of the moment.
    pub fn server_config(&self) -> Arc<ServerConfig> {
        self.config.clone()
    }

    pub fn root_pem(&self) -> String {
        self.current.served().root.pem()
    }

    /// SHA-256 as colon-separated pairs, as `openssl x509 -fingerprint -sha256` prints it.
    pub fn root_fingerprint(&self) -> String {
        self.current.served().root.fingerprint()
    }

    /// Whether `host`, a name or address without a port, is this box.
    pub fn knows_host(&self, host: &str) -> bool {
        let Some(name) = Name::parse(host) else { return false };
        let served = self.current.served();
        served.names.contains(&name)
            || served.site.iter().any(|site| site.certificate.covers(&name))
    }

    /// Sets the mDNS name, from the next check on.
    pub fn answer_also_to(&self, name: &str) {
        let alias = Name::parse(name).map(|name| name.to_string());
        *lock(&self.alias) = alias;
    }

    pub fn status(&self) -> Status {
        let served = self.current.served();
        let chosen =
            served.choose(None, self.current.machine.wall_seconds()).unwrap_or(&served.leaf);
        let end_seconds = chosen.certificate.not_after_seconds.try_into().unwrap_or(0);
        Status {
            names: chosen.certificate.names.iter().map(Name::to_string).collect(),
            expires: SystemTime::UNIX_EPOCH + Duration::from_secs(end_seconds),
            is_site: !std::ptr::eq(chosen, &served.leaf),
            clock_trusted: served.clock.trust == Trust::Synchronized,
            warnings: served.warnings.clone(),
        }
    }

    /// Runs for ever. New connections cause checks of their own, so this one can be rare.
    pub async fn keep_fresh(self: Arc<Self>) {
        loop {
            sleep(LOOK_INTERVAL).await;
            self.look(Duration::ZERO).await;
        }
    }

    /// Catches up with the clock, the addresses and the files before a connection is answered.
    pub async fn before_handshake(self: &Arc<Self>) {
        let expired = self.current.machine.wall_seconds()
            > self.current.served().leaf.certificate.not_after_seconds;
        let (age_max, wait_max) = match expired {
            true => (Duration::ZERO, RENEWAL_WAIT_MAX),
            false => (LOOK_AGE_MAX, LOOK_WAIT_MAX),
        };
        // A check that takes longer still finishes, on its own thread.
        let _ = timeout(wait_max, self.look(age_max)).await;
    }

    pub(super) async fn look(self: &Arc<Self>, age_max: Duration) {
        let mut last = self.last_look.clone().lock_owned().await;
        if last.at.elapsed() >= age_max {
            let this = self.clone();
            // The panic hook reports a panic, and the old certificates go on serving.
            let _ = tokio::task::spawn_blocking(move || this.look_now(&mut last)).await;
        }
    }

    fn look_now(&self, last: &mut Look) {
        last.at = Instant::now();
        let machine = &*self.current.machine;
        let mut settings = self.settings.clone();
        settings.names.extend(lock(&self.alias).clone());
        let gather = || Inputs::gather(&settings, machine).expect("`open` checked the names");
        let inputs = gather();
        let before = self.current.served().clone();
        if last.inputs.as_ref() == Some(&inputs) && !before.is_troubled(machine.wall_seconds()) {
            return;
        }
        let served = before.next(&settings, machine, &inputs);
        for warning in served.warnings.iter().filter(|new| !before.warnings.contains(new)) {
            tracing::warn!("{warning}");
        }
        *self.current.served() = served;
        last.inputs = (gather() == inputs).then_some(inputs);
    }
}

pub(super) fn server_config(
    resolver: Arc<dyn ResolvesServerCert>,
    provider: Arc<rustls::crypto::CryptoProvider>,
    has_aes: bool,
) -> Result<ServerConfig, TlsError> {
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(resolver);
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    // Clients with AES instructions ask for AES first.
    config.ignore_client_order = !has_aes;
    config.session_storage = ServerSessionMemoryCache::new(SESSIONS_MAX);
    config.send_tls13_tickets = 1;
    Ok(config)
}

/// What handshakes read. The lock is never held across I/O.
struct Current {
    machine: Arc<dyn Machine>,
    served: Mutex<Served>,
}

impl Current {
    fn served(&self) -> MutexGuard<'_, Served> {
        lock(&self.served)
    }
}

impl std::fmt::Debug for Current {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Current")
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        // A client that connects by address sends no name.
        let name = hello.server_name().and_then(Name::parse);
        let served = self.served();
        Some(served.choose(name.as_ref(), self.machine.wall_seconds())?.keyed.clone())
    }
}
