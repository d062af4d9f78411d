//! Host names and addresses, in one spelling.

use std::fmt;
use std::net::IpAddr;

use rustls::pki_types::DnsName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// In lower case, without a final dot. Only a site's certificate brings wildcards.
    Dns(String),
    Ip(IpAddr),
}

impl Name {
    /// Reads a name or address as it stands in a URL or a configuration, without a port.
    pub fn parse(text: &str) -> Option<Self> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bracketed.unwrap_or(text).parse::<IpAddr>() {
            return Some(Self::Ip(address.to_canonical()));
        }
        DnsName::try_from(text).ok()?;
        Some(Self::Dns(text.trim_end_matches('.').to_ascii_lowercase()))
    }

    /// Whether a certificate for `self` is good for `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        if let (Self::Dns(pattern), Self::Dns(wanted)) = (self, wanted)
            && let Some(parent) = pattern.strip_prefix("*.")
        {
            return wanted.split_once('.').is_some_and(|(_, rest)| rest == parent);
        }
        self == wanted
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(name) => name.fmt(out),
            Self::Ip(address) => address.fmt(out),
        }
    }
}
