//! A box whose clock and addresses the test sets, and a client that verifies as any would.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use ipnet::IpNet;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::time_provider::TimeProvider;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;

use super::survey::Machine;
use super::{Certificates, Settings, TlsError, provider};
use crate::limits::tls::DAY_SECONDS;

/// The true time, this many days after the earliest that a clock may read.
pub fn day(number: i64) -> i64 {
    super::clock::built_seconds() + number * DAY_SECONDS
}

pub struct Facts {
    pub wall_seconds: i64,
    pub synchronized: bool,
    pub host_name: &'static str,
    /// `None` when they cannot be listed.
    pub interfaces: Option<Vec<String>>,
}

impl Machine for Mutex<Facts> {
    fn wall_seconds(&self) -> i64 {
        self.lock().unwrap().wall_seconds
    }

    fn clock_is_synchronized(&self) -> bool {
        self.lock().unwrap().synchronized
    }

    fn host_name(&self) -> String {
        self.lock().unwrap().host_name.into()
    }

    fn interfaces(&self) -> io::Result<Vec<IpNet>> {
        let listed = self.lock().unwrap().interfaces.clone().ok_or(io::ErrorKind::Unsupported)?;
        Ok(listed.iter().map(|subnet| subnet.parse().unwrap()).collect())
    }
}

/// `pump` at 192.168.1.20, on day 0 by a time server.
pub struct Pi {
    pub settings: Settings,
    facts: Arc<Mutex<Facts>>,
    _card: TempDir,
}

impl Pi {
    pub fn new() -> Self {
        let card = TempDir::new().unwrap();
        let facts = Facts {
            wall_seconds: day(0),
            synchronized: true,
            host_name: "pump",
            interfaces: Some(vec!["192.168.1.20/24".into()]),
        };
        let settings = Settings { state_dir: card.path().join("state"), ..Settings::default() };
        Self { settings, facts: Arc::new(facts.into()), _card: card }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap()
    }

    pub fn set_clock(&self, wall_seconds: i64, synchronized: bool) {
        let mut facts = self.facts();
        (facts.wall_seconds, facts.synchronized) = (wall_seconds, synchronized);
    }

    pub fn move_to(&self, subnets: &[&str]) {
        self.facts().interfaces = Some(subnets.iter().map(|subnet| subnet.to_string()).collect());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.settings.state_dir.join(name)
    }

    pub fn try_boot(&self) -> Result<Arc<Certificates>, TlsError> {
        Certificates::open_on(self.facts.clone(), self.settings.clone())
    }

    pub fn boot(&self) -> Arc<Certificates> {
        self.try_boot().unwrap()
    }
}

#[derive(Debug)]
struct Stopped(i64);

impl TimeProvider for Stopped {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_secs(self.0.try_into().ok()?)))
    }
}

/// A device that trusts `root_pem` alone, and whose clock reads `now_seconds`.
pub fn device(root_pem: &str, now_seconds: i64) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root_pem.as_bytes()).unwrap()).unwrap();
    ClientConfig::builder_with_details(provider(), Arc::new(Stopped(now_seconds)))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}
