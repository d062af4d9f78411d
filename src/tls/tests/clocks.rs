//! The box has no battery clock. Devices judge by the true time.

use proptest::prelude::*;

use super::*;
use crate::limits::tls::{DAY_SECONDS, LOOK_INTERVAL};

#[tokio::test]
async fn a_first_start_in_1970_serves_for_two_years_and_recovers_when_the_clock_is_set() {
    let pi = Pi::new();
    pi.set_clock(0, false);
    let server = pi.boot();
    assert_warns(&server, &["the clock is behind"]);
    assert!(!server.status().clock_trusted);
    for number in [0, 730] {
        visit(&server, "pump.local", number).unwrap();
    }

    let root = server.root_pem();
    pi.set_clock(day(4000), true);
    look(&server).await;
    visit_trusting(&root, &server, "pump.local", 4000).unwrap();
    assert!(server.status().clock_trusted);
    assert_calm(&server);
}

#[tokio::test]
async fn a_first_start_far_in_the_future_does_not_spoil_the_ca() {
    for synchronized in [false, true] {
        let pi = Pi::new();
        pi.set_clock(day(40_000), synchronized);
        let server = pi.boot();
        let root = server.root_pem();
        pi.set_clock(day(10), true);
        look(&server).await;
        visit_trusting(&root, &server, "pump.local", 10).unwrap();

        pi.set_clock(0, false);
        pi.move_to(&["10.0.0.2/8"]);
        visit_trusting(&root, &pi.boot(), "10.0.0.2", 11).expect("the bad reading is forgotten");
    }
}

#[test]
fn a_boot_with_a_wrong_clock_keeps_the_stored_leaf() {
    let pi = Pi::new();
    pi.set_clock(day(2000), true);
    let leaf = visit(&pi.boot(), "pump.local", 2000).unwrap();
    for wall_seconds in [0, day(1), day(1999), day(2400)] {
        pi.set_clock(wall_seconds, false);
        assert_eq!(visit(&pi.boot(), "pump.local", 2001).unwrap(), leaf);
    }
}

#[test]
fn a_leaf_forced_in_1970_is_dated_from_the_last_good_time() {
    for lost in ["ca/leaf.pem", "ca/record.json"] {
        let pi = Pi::new();
        pi.set_clock(day(2000), true);
        pi.boot();
        fs::remove_file(pi.path(lost)).unwrap();
        pi.set_clock(0, false);
        pi.move_to(&["10.0.0.2/8"]);
        visit(&pi.boot(), "10.0.0.2", 2700).expect(lost);
    }
}

#[tokio::test]
async fn a_clock_that_jumps_ahead_and_back_unconfirmed_ends_with_a_good_leaf() {
    let pi = Pi::new();
    let server = pi.boot();
    for number in [5000, 3] {
        pi.set_clock(day(number), false);
        look(&server).await;
        visit(&server, "pump.local", number).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_box_renews_its_leaf_and_otherwise_writes_nothing() {
    let pi = Pi::new();
    let server = pi.boot();
    tokio::spawn(server.clone().keep_fresh());
    let stamps =
        || ["ca/leaf.pem", "ca/record.json"].map(|n| crate::tls::files::stamp(&pi.path(n)));
    let before = stamps();

    pi.set_clock(day(0) + DAY_SECONDS / 2, true);
    tokio::time::sleep(3 * LOOK_INTERVAL).await;
    assert_eq!(stamps(), before);

    assert!(visit(&server, "pump.local", 900).is_err());
    pi.set_clock(day(100), true);
    tokio::time::sleep(2 * LOOK_INTERVAL).await;
    visit(&server, "pump.local", 900).unwrap();
}

proptest! {
    #![proptest_config(seeded(32))]

    /// Each step: days that pass, the clock's error in days (or a time server), and a new address.
    #[test]
    fn a_clock_within_a_year_of_the_truth_always_gives_a_leaf_that_devices_accept(
        steps in prop::collection::vec((0..700i64, prop::option::of(-365..=365i64), 1..4u8), 1..8),
    ) {
        let (pi, mut today) = (Pi::new(), 0);
        let root = pi.boot().root_pem();
        for (days, error, host) in steps {
            today += days;
            pi.set_clock(day(today + error.unwrap_or(0)), error.is_none());
            pi.move_to(&[&format!("10.0.0.{host}/8")]);
            let visit = visit_trusting(&root, &pi.boot(), &format!("10.0.0.{host}"), today);
            prop_assert_eq!(visit.err(), None);
        }
    }
}
