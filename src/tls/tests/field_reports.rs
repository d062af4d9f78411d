//! What has gone wrong for others who run a local CA. Those that need HTTP are the listener's.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;

use x509_parser::prelude::{ParsedExtension, X509Certificate, parse_x509_certificate};

use super::*;
use crate::limits::tls::DAY_SECONDS;
use crate::tls::reset;

fn parsed(certificate: &Certificate) -> X509Certificate<'_> {
    parse_x509_certificate(&certificate.der).unwrap().1
}

fn chain(pi: &Pi) -> [Certificate; 3] {
    ["ca/leaf.pem", "ca/issuer.pem", "ca/root.crt"].map(|name| stored(pi, name))
}

#[test]
fn an_address_works_though_it_sends_no_server_name() {
    let pi = Pi::new();
    pi.move_to(&["192.168.1.20/24", "fd12::20/64"]);
    let server = pi.boot();
    for host in ["192.168.1.20", "fd12::20", "127.0.0.1", "::1", "pump.local", "pump", "localhost"]
    {
        assert_eq!(visit(&server, host, 0).map(|chain| chain.len()), Ok(2), "{host}");
    }
    assert!(visit(&server, "192.168.1.21", 0).is_err());
    assert_calm(&server);
}

#[tokio::test]
async fn a_new_address_gets_a_new_leaf_from_the_same_ca() {
    let pi = Pi::new();
    let server = pi.boot();
    let root = server.root_pem();
    pi.move_to(&["10.1.2.3/8"]);
    look(&server).await;

    let served = visit_trusting(&root, &server, "10.1.2.3", 0).unwrap();
    assert!(server.knows_host("10.1.2.3") && !server.knows_host("192.168.1.20"));
    assert!(visit(&server, "192.168.1.20", 0).is_err());
    assert_eq!(visit(&pi.boot(), "10.1.2.3", 0).unwrap(), served, "a restart keeps that leaf");
}

#[test]
fn no_serial_or_ca_subject_repeats_after_a_renewal_or_reinstall() {
    let (mut serials, mut ca_subjects) = (HashSet::new(), HashSet::new());
    for pi in [Pi::new(), Pi::new()] {
        pi.boot();
        let [first_leaf, issuer, root] = chain(&pi);
        fs::remove_file(pi.path("ca/leaf.pem")).unwrap();
        pi.boot();
        for certificate in [&first_leaf, &stored(&pi, "ca/leaf.pem"), &issuer, &root] {
            let serial = parsed(certificate).raw_serial().to_vec();
            assert!(serial.len() <= 20 && serial[0] < 0x80, "positive and within 20 bytes");
            assert!(serials.insert(serial));
        }
        for ca in [&issuer, &root] {
            assert!(ca_subjects.insert(parsed(ca).subject().to_string()));
        }
    }
}

#[test]
fn the_chain_has_what_strict_clients_ask_for() {
    let pi = Pi::new();
    pi.boot();
    let chain = chain(&pi);
    let [leaf, issuer, root] = chain.each_ref().map(parsed);
    for (signed, signer) in [(&leaf, &issuer), (&issuer, &root)] {
        let authority_key = signed.iter_extensions().find_map(|e| match e.parsed_extension() {
            ParsedExtension::AuthorityKeyIdentifier(id) => id.key_identifier.clone(),
            _ => None,
        });
        let subject_key = signer.iter_extensions().find_map(|e| match e.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id.clone()),
            _ => None,
        });
        assert_eq!(authority_key.unwrap(), subject_key.unwrap());
        assert!(signed.extended_key_usage().unwrap().unwrap().value.server_auth);
    }
    for (ca, depth) in [(&issuer, 0), (&root, 1)] {
        let basic = ca.basic_constraints().unwrap().unwrap();
        assert!(basic.critical && basic.value.ca);
        assert_eq!(basic.value.path_len_constraint, Some(depth));
        assert!(ca.key_usage().unwrap().unwrap().value.key_cert_sign());
        assert!(ca.name_constraints().unwrap().unwrap().critical);
        assert_eq!(ca.subject().iter_common_name().count(), 1, "or iOS shows no trust switch");
    }
    assert_eq!(issuer.name_constraints().unwrap(), root.name_constraints().unwrap());
    assert_eq!(issuer.validity(), root.validity());
    for certificate in [&leaf, &issuer, &root] {
        assert_eq!(certificate.public_key().parsed().unwrap().key_size(), 256);
    }
    assert!(!leaf.is_ca());
    let life_seconds = chain[0].not_after_seconds - chain[0].not_before_seconds;
    assert!(life_seconds < 825 * DAY_SECONDS, "Apple's cap");
}

#[tokio::test]
async fn the_first_visitor_after_a_long_sleep_gets_a_live_leaf() {
    let pi = Pi::new();
    let server = pi.boot();
    pi.set_clock(day(900), true);
    let unrenewed = visit(&server, "pump.local", 0);
    assert!(unrenewed.is_err(), "a leaf known to be expired is not served to anyone");
    server.before_handshake().await;
    visit(&server, "pump.local", 900).unwrap();
}

#[test]
fn the_roots_key_is_never_stored_and_the_others_are_private() {
    let pi = Pi::new();
    pi.boot();
    let mode = |name: &str| fs::metadata(pi.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "ca", "ca/issuer.pem", "ca/leaf.pem"].map(mode), [0o700, 0o700, 0o600, 0o600]);
    // Booting proved that these two keys are the issuer's and the leaf's.
    let files = fs::read_dir(pi.path("ca")).unwrap().map(|file| file.unwrap().path());
    let all: String = files.map(|path| fs::read_to_string(path).unwrap()).collect();
    assert_eq!(all.matches("BEGIN PRIVATE KEY").count(), 2);
}

#[tokio::test]
async fn a_running_server_takes_up_a_reset_and_the_old_ca_is_kept() {
    let pi = Pi::new();
    let server = pi.boot();
    for aside in ["ca.old-1", "ca.old-2"] {
        let old_root = server.root_pem();
        assert_eq!(reset(&pi.settings).unwrap(), Some(pi.path(aside)));
        look(&server).await;
        assert_eq!(text(&pi, &format!("{aside}/root.crt")), old_root);
        visit_trusting(&text(&pi, "ca/root.crt"), &server, "pump.local", 0).unwrap();
        assert!(visit_trusting(&old_root, &server, "pump.local", 0).is_err());
    }
}
