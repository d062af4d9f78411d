//! The root's constraints are for good, and one name outside them would void the leaf.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use proptest::prelude::*;

use super::*;
use crate::limits::tls::LEAF_NAMES_MAX;
use crate::tls::authority::Directory;
use crate::tls::certificate::Identity;
use crate::tls::names::Name;
use crate::tls::{inspect, mint, provider, reset};

#[tokio::test]
async fn a_campus_subnet_at_first_start_stays_permitted_and_others_are_left_out() {
    let pi = Pi::new();
    pi.move_to(&["198.51.100.7/24", "2001:db8:1::7/128"]);
    let server = pi.boot();
    pi.move_to(&["198.51.100.99/24", "2001:db8:1::99/128", "203.0.113.5/24", "2001:db8:2::1/64"]);
    look(&server).await;
    for host in ["198.51.100.99", "2001:db8:1::99", "pump.local"] {
        visit(&server, host, 0).unwrap();
    }
    assert!(visit(&server, "203.0.113.5", 0).is_err());
    assert_warns(&server, &["203.0.113.5, 2001:db8:2::1", "bothy ca reset"]);
    assert!(server.knows_host("203.0.113.5"), "a visitor who clicks through is still served");
}

#[test]
fn a_later_public_name_is_left_out_until_a_reset() {
    let mut pi = Pi::new();
    pi.boot();
    pi.settings.names = vec!["pump.example.org".into(), "pump.lan".into(), "notlocal".into()];
    let server = pi.boot();
    visit(&server, "pump.lan", 0).unwrap();
    assert_warns(&server, &["leaves out pump.example.org, notlocal,", "bothy ca reset"]);
    assert_eq!(inspect(&pi.settings).unwrap().left_out[..2], ["pump.example.org", "notlocal"]);

    reset(&pi.settings).unwrap();
    visit(&pi.boot(), "pump.example.org", 0).unwrap();
}

#[tokio::test]
async fn a_renamed_box_is_reached_by_its_new_local_name() {
    let pi = Pi::new();
    let server = pi.boot();
    pi.facts().host_name = "Valve";
    look(&server).await;
    visit(&server, "valve.local", 0).unwrap();
    assert_warns(&server, &["leaves out valve,"]);
}

#[test]
fn a_stolen_issuer_cannot_vouch_for_the_rest_of_the_world() {
    let pi = Pi::new();
    let root = pi.boot().root_pem();
    let (issuer, signer) = Directory::of(&pi.settings.state_dir).load().unwrap().issuer.unwrap();
    let accepts = |host: &str| {
        let names = [Name::parse(host).unwrap()];
        let text = mint::leaf(&issuer, &signer, &names, day(-1)..day(1)).unwrap();
        let pem = Pem { path: "forged".as_ref(), text };
        let keyed = Identity::from_pem(&pem, &pem).unwrap().keyed;
        let server = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(rustls::sign::SingleCertAndKey::from(keyed)));
        handshake(device(&root, day(0)), server.into(), host).is_ok()
    };
    assert!(accepts("printer.local"));
    for host in ["example.com", "local.example.com", "notlocal", "203.0.113.5", "2001:db8::1"] {
        assert!(!accepts(host), "{host}");
    }
}

#[test]
fn names_are_read_as_people_write_them() {
    let mut pi = Pi::new();
    pi.settings.names = [" Pump.Example.ORG. ", "[FD00::1]", "PUMP.local"].map(Into::into).into();
    let server = pi.boot();
    for host in ["pump.example.org", "fd00::1"] {
        visit(&server, host, 0).unwrap();
    }
    assert_eq!(server.status().names.iter().filter(|name| *name == "pump.local").count(), 1);
    for host in ["PUMP.LOCAL.", "[fd00::1]", "[::ffff:192.168.1.20]"] {
        assert!(server.knows_host(host), "{host}");
    }
    for host in ["", "evil.pump.local", "pump.local.example.com", "pump.local:443"] {
        assert!(!server.knows_host(host), "{host}");
    }
}

#[test]
fn a_bad_name_is_refused_before_it_is_set_in_a_root() {
    for name in ["https://pump.lan", "pump.lan:8443", "*.lan", "10.0.0.0/8", "pümp.lan", ""] {
        let mut pi = Pi::new();
        pi.settings.names = vec![name.into()];
        assert_refuses(&pi, &["tls.names", name]);
        assert!(!pi.path("ca").exists());
    }
}

#[test]
fn an_odd_host_name_or_no_address_list_does_not_stop_the_box() {
    let long = "a-name-of-sixty-three-characters-which-is-the-most-that-dns-has";
    for host_name in ["(none)", "", "1234", "my_pi", "Küche", "pi.campus.example.edu", long] {
        let pi = Pi::new();
        pi.facts().host_name = host_name;
        pi.facts().interfaces = None;
        let server = pi.boot();
        visit(&server, "127.0.0.1", 0).expect(host_name);
        assert_warns(&server, &["cannot list the box's addresses"]);
    }
}

#[test]
fn with_too_many_addresses_the_configured_names_come_first() {
    let mut pi = Pi::new();
    pi.settings.names = vec!["10.9.9.9".into()];
    pi.facts().interfaces = Some((1..=200).map(|host| format!("10.0.0.{host}/8")).collect());
    let server = pi.boot();
    assert_eq!(server.status().names.len(), LEAF_NAMES_MAX);
    visit(&server, "10.9.9.9", 0).unwrap();
    assert_warns(&server, &["at most 100 names", "10.0.0.200"]);
}

fn any_name() -> impl Strategy<Value = String> {
    let first_octet = prop::sample::select(&[10, 100, 169, 172, 192, 198, 203][..]);
    let first_group = prop::sample::select(&[0xfd00, 0xfe80, 0xfec0, 0x2001][..]);
    prop_oneof![
        "([ab]{1,2}\\.){0,2}(a|b|local|alocal|lan|home\\.arpa|arpa|example\\.org)",
        (first_octet, any::<u8>()).prop_map(|(a, b)| Ipv4Addr::new(a, b, 0, 1).to_string()),
        (first_group, 0..4u16).prop_map(|(a, b)| Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 1).to_string()),
    ]
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn each_name_is_accepted_by_a_verifier_or_named_in_a_warning(
        first in prop::collection::vec(any_name(), 0..4),
        later in prop::collection::vec(any_name(), 1..6),
    ) {
        let mut pi = Pi::new();
        pi.settings.names = first.clone();
        pi.boot();
        pi.settings.names = [first.clone(), later].concat();
        let server = pi.boot();
        let warnings = server.status().warnings.concat();
        for name in &pi.settings.names {
            let left_out = warnings.contains(&format!(" {name},"));
            prop_assert_eq!(visit(&server, name, 0).is_err(), left_out, "{}", name);
            let private = matches!(name.parse(), Ok(IpAddr::V4(address)) if address.is_private());
            prop_assert!(!left_out || !(private || first.contains(name)), "{}", name);
        }
    }
}
