//! What the box can find out about itself. Tests put their own answers in its place.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;

use if_addrs::IfAddr;
use ipnet::IpNet;
use time::OffsetDateTime;

use super::TlsError;
use super::names::Name;

pub trait Machine: Send + Sync {
    /// The wall clock in Unix seconds. Never blocks.
    fn wall_seconds(&self) -> i64;
    /// Whether a time server has set the clock since boot.
    fn clock_is_synchronized(&self) -> bool;
    fn host_name(&self) -> String;
    /// Each address, with the prefix length of its subnet.
    fn interfaces(&self) -> io::Result<Vec<IpNet>>;
}

pub struct ThisMachine;

const TIMESYNC: &str = "/run/systemd/timesync";

/// Whether systemd is asking a time server, and has had no answer yet. Blocks.
pub fn awaits_time_server() -> bool {
    Path::new(TIMESYNC).exists() && !ThisMachine.clock_is_synchronized()
}

impl Machine for ThisMachine {
    fn wall_seconds(&self) -> i64 {
        OffsetDateTime::now_utc().unix_timestamp()
    }

    fn clock_is_synchronized(&self) -> bool {
        // Asking the kernel takes `adjtimex`, which a hardened unit forbids.
        Path::new(TIMESYNC).join("synchronized").exists()
    }

    fn host_name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }

    fn interfaces(&self) -> io::Result<Vec<IpNet>> {
        let subnets = if_addrs::get_if_addrs()?.into_iter().map(|interface| match interface.addr {
            IfAddr::V4(v4) => IpNet::new(v4.ip.into(), v4.prefixlen),
            IfAddr::V6(v6) => IpNet::new(v6.ip.into(), v6.prefixlen),
        });
        Ok(subnets.flatten().collect())
    }
}

/// One look at the machine.
#[derive(Clone, PartialEq)]
pub struct Survey {
    /// Everything that the box answers to, the most needed first.
    pub names: Vec<Name>,
    pub interfaces: Vec<IpNet>,
    /// Why `interfaces` is empty, if they could not be listed.
    pub warning: Option<String>,
}

impl Survey {
    pub fn take(machine: &dyn Machine, configured: &[String]) -> Result<Self, TlsError> {
        let (mut interfaces, warning) = match machine.interfaces() {
            Ok(interfaces) => (interfaces, None),
            Err(cause) => (Vec::new(), Some(format!("cannot list the box's addresses: {cause}"))),
        };
        interfaces.sort();

        let mut names = vec![
            Name::Dns("localhost".into()),
            Name::Ip(Ipv4Addr::LOCALHOST.into()),
            Name::Ip(Ipv6Addr::LOCALHOST.into()),
        ];
        let mut add = |name| {
            if !names.contains(&name) {
                names.push(name);
            }
        };
        for text in configured {
            add(Name::parse(text.trim()).ok_or_else(|| TlsError::Name(text.clone()))?);
        }
        let host = machine.host_name();
        let label = host.split('.').next().unwrap_or_default();
        [&format!("{label}.local"), &host]
            .into_iter()
            .filter_map(|n| Name::parse(n))
            .for_each(&mut add);
        interfaces.iter().for_each(|interface| add(Name::Ip(interface.addr())));
        Ok(Self { names, interfaces, warning })
    }
}
