//! The cipher suites, in the order that suits this CPU.

use std::sync::{Arc, LazyLock};

use rustls::CipherSuite;
use rustls::crypto::CryptoProvider;

/// The one TLS back end, for the server and the client alike.
pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(provider_for(cpu_has_aes())));
    PROVIDER.clone()
}

pub(super) fn provider_for(has_aes: bool) -> CryptoProvider {
    #[expect(deprecated, reason = "ring has no post-quantum exchange, but is the small back end")]
    let mut provider = rustls::crypto::ring::default_provider();
    if !has_aes {
        provider.cipher_suites.sort_by_key(|suite| !is_chacha(suite.suite()));
    }
    provider
}

fn is_chacha(suite: CipherSuite) -> bool {
    matches!(
        suite,
        CipherSuite::TLS13_CHACHA20_POLY1305_SHA256
            | CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256
            | CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
    )
}

/// The Pi 3, 4 and Zero 2 have no AES instructions, and ring uses none on 32-bit ARM.
pub(super) fn cpu_has_aes() -> bool {
    cfg_select! {
        any(target_arch = "x86", target_arch = "x86_64") => {
            std::arch::is_x86_feature_detected!("aes")
        }
        target_arch = "aarch64" => { std::arch::is_aarch64_feature_detected!("aes") }
        _ => { false }
    }
}
