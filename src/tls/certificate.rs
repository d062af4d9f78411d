//! Reading certificates and keys.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use sha2::{Digest, Sha256};
use x509_parser::prelude::{GeneralName, X509Certificate, parse_x509_certificate};

use super::constraints::Constraints;
use super::names::Name;
use super::{TlsError, files, provider};

/// One certificate, and the parts of it that bothy acts on.
#[derive(Clone, Debug)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub not_before_seconds: i64,
    pub not_after_seconds: i64,
    pub names: Vec<Name>,
    pub constraints: Constraints,
}

impl Certificate {
    fn parse(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(&der).ok()?;
        Some(Self {
            not_before_seconds: parsed.validity().not_before.timestamp(),
            not_after_seconds: parsed.validity().not_after.timestamp(),
            names: names_of(&parsed).unwrap_or_default(),
            constraints: constraints_of(&parsed).unwrap_or_default(),
            der,
        })
    }

    pub fn is_signed_by(&self, signer: &Self) -> bool {
        match (parse_x509_certificate(&self.der), parse_x509_certificate(&signer.der)) {
            (Ok((_, signed)), Ok((_, signer))) => {
                // The signature does not cover its own wrapping, which only rustls reads strictly.
                signed.verify_signature(Some(signer.public_key())).is_ok()
                    && ParsedCertificate::try_from(&self.der).is_ok()
            }
            _ => false,
        }
    }

    pub fn covers(&self, wanted: &Name) -> bool {
        self.names.iter().any(|name| name.covers(wanted))
    }

    /// SHA-256, written as `openssl x509 -fingerprint` writes it.
    pub fn fingerprint(&self) -> String {
        let pairs: Vec<_> = Sha256::digest(&self.der).iter().map(|b| format!("{b:02X}")).collect();
        pairs.join(":")
    }

    pub fn pem(&self) -> String {
        let lines: String = self.der.chunks(48).map(|l| BASE64_STANDARD.encode(l) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    }
}

fn names_of(certificate: &X509Certificate) -> Option<Vec<Name>> {
    let listed = &certificate.subject_alternative_name().ok()??.value.general_names;
    let names = listed.iter().filter_map(|name| match name {
        GeneralName::DNSName(name) => Some(Name::Dns(name.to_ascii_lowercase())),
        GeneralName::IPAddress(octets) => address(octets).map(Name::Ip),
        _ => None,
    });
    Some(names.collect())
}

fn constraints_of(certificate: &X509Certificate) -> Option<Constraints> {
    let mut permitted = Constraints::default();
    for subtree in certificate.name_constraints().ok()??.value.permitted_subtrees.as_ref()? {
        match subtree.base {
            GeneralName::DNSName(domain) => permitted.domains.push(domain.into()),
            GeneralName::IPAddress(octets) => {
                let (network, mask) = octets.split_at(octets.len() / 2);
                permitted
                    .subnets
                    .push(IpNet::with_netmask(address(network)?, address(mask)?).ok()?);
            }
            _ => {}
        }
    }
    Some(permitted)
}

fn address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

/// PEM text, and the path that errors about it name.
pub struct Pem<'a> {
    pub path: &'a Path,
    pub text: String,
}

impl<'a> Pem<'a> {
    pub fn read(path: &'a Path) -> Result<Self, TlsError> {
        // A chain joined from files saved on Windows has a byte order mark before each part.
        let text = String::from_utf8_lossy(&files::read(path)?).replace('\u{feff}', "");
        Ok(Self { path, text })
    }

    /// At least one certificate.
    pub fn certificates(&self) -> Result<Vec<Certificate>, TlsError> {
        let parsed = CertificateDer::pem_slice_iter(self.text.as_bytes())
            .map(|der| Certificate::parse(der.ok()?))
            .collect::<Option<Vec<_>>>();
        match parsed {
            None => Err(self.problem("a certificate in it is cut short or garbled")),
            Some(none) if none.is_empty() => Err(self.problem(
                "holds no certificate in PEM form (plain text, from -----BEGIN CERTIFICATE-----)",
            )),
            Some(certificates) => Ok(certificates),
        }
    }

    pub fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        if self.text.contains("ENCRYPTED PRIVATE KEY") || self.text.contains("4,ENCRYPTED") {
            return Err(self.problem("the key has a passphrase; remove it with `openssl pkey`"));
        }
        PrivateKeyDer::from_pem_slice(self.text.as_bytes())
            .map_err(|_| self.problem("holds no whole private key in PEM form"))
    }

    pub fn problem(&self, problem: impl ToString) -> TlsError {
        TlsError::content(self.path, problem)
    }
}

/// A certificate with its chain and its key, ready to serve.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: Certificate,
    pub keyed: Arc<CertifiedKey>,
}

impl Identity {
    pub fn from_pem(chain: &Pem, key: &Pem) -> Result<Self, TlsError> {
        let mut certificates = chain.certificates()?;
        let ders = certificates.iter().map(|certificate| certificate.der.clone()).collect();
        match CertifiedKey::from_der(ders, key.key()?, &provider()) {
            Ok(keyed) => Ok(Self { certificate: certificates.remove(0), keyed: keyed.into() }),
            Err(rustls::Error::InconsistentKeys(_)) => Err(key.problem(format!(
                "the key does not belong to the first certificate in {}",
                chain.path.display()
            ))),
            Err(cause @ rustls::Error::InvalidCertificate(_)) => Err(chain.problem(cause)),
            Err(_) => Err(key
                .problem("the key is not one of RSA (2048 to 4096 bits), P-256, P-384 or Ed25519")),
        }
    }
}
