//! Making certificates. Nothing here touches the disk or the clock.

use std::ops::Range;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, SanType,
};
use time::{Duration, OffsetDateTime};

use super::certificate::Identity;
use super::constraints::Constraints;
use super::names::Name;
use crate::limits::tls::CA_LIFE_SECONDS;
use crate::record::{random_bytes, random_hex};

pub type Signer = Issuer<'static, KeyPair>;

pub struct NewAuthority {
    pub root_pem: String,
    /// The issuer, a spare copy of the root, and the issuer's key.
    pub issuer_pem: String,
}

/// Makes a root and its one issuer. The root's key ends with this call.
pub fn authority(host: &str, constraints: &Constraints) -> Result<NewAuthority, rcgen::Error> {
    // Firefox refuses a root that shares its subject with another that it has seen.
    let id = random_hex::<4>();
    // A common name has at most 64 characters.
    let host: String = host.chars().filter(char::is_ascii_graphic).take(32).collect();
    let ca_params = |role: &str, depth: u8| {
        let mut params = params(&format!("bothy {role} {id} ({host})"), CA_LIFE_SECONDS)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(depth));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        // Android ignores a root's constraints, so the issuer repeats them.
        params.name_constraints = Some(constraints.to_extension());
        Ok::<_, rcgen::Error>(params)
    };

    let (root_params, root_key) = (ca_params("root", 1)?, new_key()?);
    let root_pem = root_params.self_signed(&root_key)?.pem();

    let (mut issuer_params, issuer_key) = (ca_params("issuer", 0)?, new_key()?);
    issuer_params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let issuer = issuer_params.signed_by(&issuer_key, &Issuer::new(root_params, root_key))?;
    Ok(NewAuthority {
        issuer_pem: issuer.pem() + &root_pem + &issuer_key.serialize_pem(),
        root_pem,
    })
}

/// Makes a leaf with a new key, as PEM: the leaf, the issuer, the key.
pub fn leaf(
    issuer: &Identity,
    signer: &Signer,
    names: &[Name],
    life_seconds: Range<i64>,
) -> Result<String, rcgen::Error> {
    // The space keeps verifiers from checking the subject against the name constraints.
    let mut params = params("bothy server", life_seconds)?;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    for name in names {
        params.subject_alt_names.push(match name {
            Name::Dns(name) => SanType::DnsName(name.as_str().try_into()?),
            Name::Ip(address) => SanType::IpAddress(*address),
        });
    }
    let key = new_key()?;
    Ok(params.signed_by(&key, signer)?.pem() + &issuer.certificate.pem() + &key.serialize_pem())
}

/// P-256: every client takes it, and a Pi signs with it many times faster than with P-384.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(common_name: &str, life_seconds: Range<i64>) -> Result<CertificateParams, rcgen::Error> {
    let moment = |seconds| OffsetDateTime::UNIX_EPOCH.saturating_add(Duration::seconds(seconds));
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = moment(life_seconds.start);
    params.not_after = moment(life_seconds.end);
    params.serial_number = Some(random_bytes::<16>().to_vec().into());
    params.use_authority_key_identifier_extension = true;
    Ok(params)
}
