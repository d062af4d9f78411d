//! ChaCha20 is several times faster than AES on a CPU without AES instructions.

use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, SupportedProtocolVersion};

use super::*;
use crate::tls::certificates::server_config;
use crate::tls::provider::provider_for;

fn agrees_on_chacha(
    version: &'static SupportedProtocolVersion,
    server_has_aes: bool,
    client_has_aes: bool,
) -> bool {
    let pi = Pi::new();
    let certificates = pi.boot();
    let resolver = certificates.server_config().cert_resolver.clone();
    let server = server_config(resolver, provider_for(server_has_aes).into(), server_has_aes);

    let mut roots = RootCertStore::empty();
    roots.add(stored(&pi, "ca/root.crt").der).unwrap();
    let clock = device(&certificates.root_pem(), day(0)).time_provider;
    let client = ClientConfig::builder_with_details(provider_for(client_has_aes).into(), clock)
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let agreed = handshake(client, server.unwrap().into(), "pump.local").unwrap();
    format!("{:?}", agreed.negotiated_cipher_suite().unwrap()).contains("CHACHA20")
}

#[test]
fn chacha_is_used_unless_both_ends_have_aes() {
    for version in [&TLS13, &TLS12] {
        assert!(agrees_on_chacha(version, false, true));
        assert!(agrees_on_chacha(version, true, false));
        assert!(agrees_on_chacha(version, false, false));
        assert!(!agrees_on_chacha(version, true, true));
    }
}
