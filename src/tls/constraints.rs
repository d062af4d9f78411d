//! The names that a CA may vouch for. One name outside them would void the whole leaf.

use std::net::IpAddr;

use ipnet::IpNet;
use rcgen::{CidrSubnet, GeneralSubtree, NameConstraints};

use super::names::Name;
use super::survey::Survey;
use crate::limits::tls::{LEAF_NAMES_MAX, SUBNET_V4_PREFIX_BITS_MIN, SUBNET_V6_PREFIX_BITS};

const LOCAL_DOMAINS: [&str; 5] = ["local", "localhost", "lan", "home.arpa", "internal"];
const LOCAL_SUBNETS: [&str; 9] = [
    "127.0.0.0/8",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",  // VPNs such as Tailscale
    "169.254.0.0/16", // a cable straight to a laptop
    "::1/128",
    "fc00::/7",
    "fe80::/10",
];

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// Each covers itself and its subdomains.
    pub domains: Vec<String>,
    pub subnets: Vec<IpNet>,
}

impl Constraints {
    /// Everything local, and whatever else the box has now.
    pub fn for_new_root(survey: &Survey) -> Self {
        let mut permitted = Self {
            domains: LOCAL_DOMAINS.map(String::from).into(),
            subnets: LOCAL_SUBNETS.iter().flat_map(|subnet| subnet.parse()).collect(),
        };
        for name in survey.names.iter().take(LEAF_NAMES_MAX) {
            match name {
                _ if permitted.permits(name) => {}
                Name::Dns(domain) => permitted.domains.push(domain.clone()),
                Name::Ip(address) => permitted.subnets.push(subnet_of(*address, survey)),
            }
        }
        permitted
    }

    pub fn permits(&self, name: &Name) -> bool {
        match name {
            Name::Ip(address) => self.subnets.iter().any(|subnet| subnet.contains(address)),
            Name::Dns(name) => self.domains.iter().any(|domain| {
                name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }),
        }
    }

    pub fn to_extension(&self) -> NameConstraints {
        let domains = self.domains.iter().cloned().map(GeneralSubtree::DnsName);
        let subnets = self.subnets.iter().map(|net| {
            GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(net.addr(), net.prefix_len()))
        });
        NameConstraints {
            permitted_subtrees: domains.chain(subnets).collect(),
            excluded_subtrees: Vec::new(),
        }
    }
}

/// The subnet that the next lease will come from; for a configured address, that address alone.
fn subnet_of(address: IpAddr, survey: &Survey) -> IpNet {
    let bits = match survey.interfaces.iter().find(|interface| interface.addr() == address) {
        Some(IpNet::V4(subnet)) => subnet.prefix_len().max(SUBNET_V4_PREFIX_BITS_MIN),
        Some(IpNet::V6(_)) => SUBNET_V6_PREFIX_BITS,
        None => return address.into(),
    };
    IpNet::new_assert(address, bits).trunc()
}
