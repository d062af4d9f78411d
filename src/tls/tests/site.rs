//! A site's own certificate.

use rcgen::{CertificateParams, KeyPair};
use time::OffsetDateTime;

use super::*;

const NAME: &str = "pump.example.org";

struct Site {
    certificate: String,
    key: String,
}

impl Site {
    fn new(name: &str, last_day: i64) -> Self {
        let (mut params, key) =
            (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate());
        params.not_after = OffsetDateTime::from_unix_timestamp(day(last_day)).unwrap();
        let key = key.unwrap();
        Self { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    }

    fn is_served_by(&self, server: &Certificates) -> bool {
        visit_trusting(&self.certificate, server, NAME, 0).is_ok()
    }
}

fn pi_with(certificate: &str, key: &str) -> Pi {
    let mut pi = Pi::new();
    fs::create_dir(pi.path("")).unwrap();
    fs::write(pi.path("site.crt"), certificate).unwrap();
    fs::write(pi.path("site.key"), key).unwrap();
    pi.settings.cert_file = Some(pi.path("site.crt"));
    pi.settings.key_file = Some(pi.path("site.key"));
    pi
}

#[test]
fn it_serves_its_own_names_and_the_local_leaf_serves_the_rest() {
    let site = Site::new("*.example.org", 90);
    let server = pi_with(&site.certificate, &site.key).boot();
    assert!(site.is_served_by(&server) && server.status().is_site);
    visit(&server, "pump.local", 0).unwrap();
    assert!(server.knows_host(NAME));
    assert!(!server.knows_host("example.org") && !server.knows_host("a.b.example.org"));
}

#[tokio::test]
async fn a_renewal_is_taken_up_once_both_files_are_whole() {
    let (old, new) = (Site::new(NAME, 90), Site::new(NAME, 180));
    let pi = pi_with(&old.certificate, &old.key);
    let server = pi.boot();
    for (content, problem) in [(&new.certificate[..200], "cut short"), (&new.certificate, "belong")]
    {
        fs::write(pi.path("site.crt"), content).unwrap();
        look(&server).await;
        assert!(old.is_served_by(&server));
        assert_warns(&server, &["site.crt", problem, "stays in use"]);
    }
    fs::write(pi.path("site.key"), &new.key).unwrap();
    look(&server).await;
    assert!(new.is_served_by(&server));
    assert_calm(&server);
}

#[tokio::test]
async fn a_link_that_moves_to_a_new_file_is_followed() {
    let (old, new) = (Site::new(NAME, 90), Site::new(NAME, 180));
    let mut pi =
        pi_with(&(old.key.clone() + &old.certificate), &(new.certificate.clone() + &new.key));
    let live = pi.path("live.pem");
    std::os::unix::fs::symlink("site.crt", &live).unwrap();
    (pi.settings.cert_file, pi.settings.key_file) = (Some(live.clone()), Some(live.clone()));
    let server = pi.boot();
    assert!(old.is_served_by(&server));

    fs::remove_file(&live).unwrap();
    std::os::unix::fs::symlink("site.key", &live).unwrap();
    look(&server).await;
    assert!(new.is_served_by(&server));
}

#[test]
fn once_expired_it_gives_way_to_the_local_leaf_even_if_the_clock_is_lost() {
    let site = Site::new(NAME, 90);
    let pi = pi_with(&site.certificate, &site.key);
    for (wall_seconds, synchronized) in [(day(91), true), (0, false)] {
        pi.set_clock(wall_seconds, synchronized);
        let server = pi.boot();
        assert_warns(&server, &["tls.cert_file expired"]);
        visit(&server, "192.168.1.20", 91).unwrap();
    }
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let site = Site::new(NAME, 90);
    let saved = |pem: &str| format!("\u{feff}{pem}\n").replace('\n', "\r\n");
    let chain = saved(&site.certificate) + &saved(&Site::new("issuer", 90).certificate);
    let server = pi_with(&chain, &saved(&site.key)).boot();
    assert_eq!(visit_trusting(&site.certificate, &server, NAME, 0).unwrap().len(), 2);
}

#[test]
fn bad_files_are_refused_with_their_name_and_cause() {
    let Site { certificate, key } = &Site::new(NAME, 90);
    let locked = key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY");
    assert_refuses(&pi_with(key, certificate), &["site.crt", "no certificate"]);
    assert_refuses(&pi_with(certificate, certificate), &["site.key", "no whole private key"]);
    assert_refuses(&pi_with(certificate, &locked), &["site.key", "passphrase"]);
    assert_refuses(&pi_with(certificate, &Site::new(NAME, 90).key), &["site.key", "not belong"]);
    assert_refuses(&pi_with(&certificate.repeat(1000), key), &["site.crt", "256 KiB"]);

    let mut pi = pi_with(certificate, key);
    fs::remove_file(pi.path("site.key")).unwrap();
    assert_refuses(&pi, &["site.key", "No such file"]);
    pi.settings.key_file = None;
    assert_refuses(&pi, &["go together"]);
}
