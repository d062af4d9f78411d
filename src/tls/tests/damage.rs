//! Power cuts and worn cards: repair what is safe, and never replace a CA silently.

use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::tls::{inspect, reset};

const FILES: [&str; 3] = ["root.crt", "issuer.pem", "leaf.pem"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Absent,
    Empty,
    /// The length reached the card, but not the bytes.
    Zeroed,
    Cut,
    Whole,
}

impl State {
    const ALL: [Self; 5] = [Self::Absent, Self::Empty, Self::Zeroed, Self::Cut, Self::Whole];

    fn every_folder() -> impl Iterator<Item = [Self; 3]> {
        (0..125).map(|n| [n % 5, n / 5 % 5, n / 25].map(|index| Self::ALL[index]))
    }

    fn of(self, whole: &str) -> Option<Vec<u8>> {
        match self {
            Self::Absent => None,
            Self::Empty => Some(Vec::new()),
            Self::Zeroed => Some(vec![0; whole.len()]),
            Self::Cut => Some(whole[..300].into()),
            Self::Whole => Some(whole.into()),
        }
    }
}

fn whole_files() -> [String; 3] {
    let pi = Pi::new();
    pi.boot();
    FILES.map(|name| text(&pi, &format!("ca/{name}")))
}

fn lay_out(folder: &Path, contents: &[Option<Vec<u8>>; 3]) {
    fs::create_dir_all(folder).unwrap();
    for (name, content) in FILES.iter().zip(contents) {
        content.iter().for_each(|bytes| fs::write(folder.join(name), bytes).unwrap());
    }
}

fn read_back(folder: &Path) -> [Option<Vec<u8>>; 3] {
    FILES.map(|name| fs::read(folder.join(name)).ok())
}

#[test]
fn a_power_cut_before_the_ca_is_in_place_starts_afresh() {
    let whole = whole_files();
    for [root, issuer, _] in State::every_folder().take(25) {
        let pi = Pi::new();
        lay_out(&pi.path("ca.draft"), &[root.of(&whole[0]), issuer.of(&whole[1]), None]);
        fs::write(pi.path("ca.draft/root.crt.draft"), "-----BEG").unwrap();
        fs::write(pi.path("ca.lock"), "").unwrap();
        let server = pi.boot();
        visit_trusting(&text(&pi, "ca/root.crt"), &server, "pump.local", 0).unwrap();
        assert_calm(&server);
        assert!(!pi.path("ca.draft").exists());
    }
}

#[test]
fn a_power_cut_while_the_leaf_is_written_keeps_the_ca() {
    let (whole, pi) = (whole_files(), Pi::new());
    lay_out(&pi.path("ca"), &[Some(whole[0].clone().into()), Some(whole[1].clone().into()), None]);
    for draft in ["ca/leaf.pem.draft", "ca/record.json.draft", "ca/record.json"] {
        fs::write(pi.path(draft), "{\"for").unwrap();
    }
    let server = pi.boot();
    visit_trusting(&whole[0], &server, "pump.local", 0).unwrap();
    assert_calm(&server);
    assert_eq!(fs::read_dir(pi.path("ca")).unwrap().count(), 4, "no draft is left");
}

#[test]
fn every_partial_folder_is_repaired_or_refused_untouched() {
    use State::{Absent, Empty, Whole};
    let whole = whole_files();
    for states in State::every_folder() {
        println!("root, issuer and leaf: {states:?}");
        let pi = Pi::new();
        let contents = [0, 1, 2].map(|index| states[index].of(&whole[index]));
        lay_out(&pi.path("ca"), &contents);
        match states {
            [_, Whole, _] => {
                let server = pi.boot();
                visit_trusting(&whole[0], &server, "pump.local", 0).unwrap();
                assert_eq!(text(&pi, "ca/root.crt"), whole[0]);
                assert_calm(&server);
            }
            [Whole, _, Whole] => {
                let server = pi.boot();
                visit_trusting(&whole[0], &server, "pump.local", 0).unwrap();
                assert_warns(&server, &["cannot be renewed", "issuer.pem", "bothy ca reset"]);
                assert_eq!(read_back(&pi.path("ca")), contents);
            }
            [Absent, Absent, Absent] => assert_calm(&pi.boot()),
            [Absent | Empty, Absent | Empty, Absent | Empty] => {
                let server = pi.boot();
                visit(&server, "pump.local", 0).unwrap();
                assert_warns(&server, &["a new CA was made"]);
            }
            _ => {
                assert_refuses(&pi, &["damaged", "bothy ca reset"]);
                assert_eq!(read_back(&pi.path("ca")), contents);
            }
        }
    }
}

#[tokio::test]
async fn a_deleted_ca_serves_until_a_restart_and_is_then_replaced_aloud() {
    let pi = Pi::new();
    let server = pi.boot();
    let root = server.root_pem();
    fs::remove_dir_all(pi.path("ca")).unwrap();
    look(&server).await;
    visit_trusting(&root, &server, "pump.local", 0).unwrap();
    assert_warns(&server, &["damaged", "root.crt"]);

    let server = pi.boot();
    pi.set_clock(day(1), true);
    look(&server).await;
    assert_warns(&server, &["a new CA was made", "every device"]);
}

#[test]
fn a_reset_mends_what_start_up_refuses() {
    let (pi, other) = (Pi::new(), whole_files());
    pi.boot();
    fs::write(pi.path("ca/root.crt"), &other[0]).unwrap();
    assert_refuses(&pi, &["issuer.pem: was not signed by root.crt"]);
    reset(&pi.settings).unwrap();
    visit(&pi.boot(), "pump.local", 0).unwrap();
}

#[test]
fn a_leaf_of_another_ca_is_replaced() {
    let pi = Pi::new();
    let root = pi.boot().root_pem();
    fs::write(pi.path("ca/leaf.pem"), &whole_files()[2]).unwrap();
    visit_trusting(&root, &pi.boot(), "pump.local", 0).unwrap();
}

#[test]
fn an_expired_leaf_without_an_issuer_is_refused() {
    let pi = Pi::new();
    pi.boot();
    fs::remove_file(pi.path("ca/issuer.pem")).unwrap();
    pi.set_clock(day(900), true);
    assert_refuses(&pi, &["issuer.pem", "bothy ca reset"]);
}

#[tokio::test]
async fn a_card_that_takes_no_writes_still_serves_a_new_address() {
    let pi = Pi::new();
    pi.boot();
    // Modes do not stop root, but a directory in the draft's place stops anyone.
    fs::create_dir(pi.path("ca/leaf.pem.draft")).unwrap();
    pi.move_to(&["10.0.0.2/8"]);
    let server = pi.boot();
    visit(&server, "10.0.0.2", 0).unwrap();
    assert_warns(&server, &["cannot write", "leaf.pem"]);

    fs::remove_dir(pi.path("ca/leaf.pem.draft")).unwrap();
    pi.set_clock(day(1), true);
    look(&server).await;
    assert_calm(&server);
    assert!(
        stored(&pi, "ca/leaf.pem").covers(&crate::tls::names::Name::parse("10.0.0.2").unwrap())
    );
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let pi = Pi::new();
    pi.boot();
    fs::write(pi.path("ca/record.json"), r#"{"format":2}"#).unwrap();
    fs::remove_file(pi.path("ca/leaf.pem")).unwrap();
    let before = read_back(&pi.path("ca"));
    assert_refuses(&pi, &["format 2", "newer bothy"]);
    assert!(reset(&pi.settings).is_err() && inspect(&pi.settings).is_err());
    assert_eq!(read_back(&pi.path("ca")), before);
}

#[test]
fn first_starts_that_race_agree_on_one_root() {
    let pi = Pi::new();
    let roots = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| pi.boot().root_pem())).map(|start| start.join().unwrap())
    });
    assert_eq!(roots, [(); 4].map(|()| text(&pi, "ca/root.crt")));
}

#[test]
fn no_flipped_bit_around_the_signed_part_of_a_certificate_passes() {
    let pi = Pi::new();
    pi.boot();
    let root = stored(&pi, "ca/root.crt");
    for place in (0..4).chain(root.der.len() - 96..root.der.len()) {
        for bit in 0..8 {
            let mut bytes = root.der.to_vec();
            bytes[place] ^= 1 << bit;
            let flipped = Certificate { der: bytes.into(), ..root.clone() };
            assert!(!flipped.is_signed_by(&root), "byte {place}, bit {bit}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn one_flipped_bit_never_costs_the_devices_their_trust(
        file in 0..3usize,
        place: prop::sample::Index,
        bit in 0..8u8,
    ) {
        let pi = Pi::new();
        let root = pi.boot().root_pem();
        let path = pi.path("ca").join(FILES[file]);
        let mut bytes = fs::read(&path).unwrap();
        *place.get_mut(&mut bytes) ^= 1 << bit;
        fs::write(&path, bytes).unwrap();

        let server = pi.boot();
        prop_assert_eq!(visit_trusting(&root, &server, "pump.local", 0).err(), None);
        prop_assert_eq!(server.root_pem(), root);
    }
}
