//! Limits of certificates. Times are Unix seconds, as in the certificates themselves.

use std::time::Duration;

use super::KIB;

pub const DAY_SECONDS: i64 = 24 * 60 * 60;

/// 2026-12-01. A clock that reads earlier is wrong. `SOURCE_DATE_EPOCH` raises it at build time.
pub const CLOCK_FLOOR_SECONDS: i64 = 1_796_083_200;
/// 2020-01-01 to 2080-01-01: fixed, so that a wrong clock at first start cannot spoil the CA.
pub const CA_LIFE_SECONDS: std::ops::Range<i64> = 1_577_836_800..3_471_292_800;

/// Apple refuses more than 825 days, backdating included. A long life suits a doubtful clock.
pub const LEAF_LIFE_SECONDS: i64 = 820 * DAY_SECONDS;
/// Covers a client whose clock is behind the box's.
pub const LEAF_BACKDATE_SECONDS: i64 = 7 * DAY_SECONDS;
/// A leaf with less left is renewed: early, so a box that loses its clock has two years in hand.
pub const LEAF_LEFT_SECONDS_MIN: i64 = 730 * DAY_SECONDS;
const _: () = assert!(LEAF_LEFT_SECONDS_MIN + LEAF_BACKDATE_SECONDS < LEAF_LIFE_SECONDS);
/// How far ahead or behind an unconfirmed clock may be while clients still accept the leaf.
pub const CLOCK_DOUBT_SECONDS: i64 = 365 * DAY_SECONDS;
const _: () = assert!(2 * CLOCK_DOUBT_SECONDS + LEAF_BACKDATE_SECONDS < LEAF_LIFE_SECONDS);
/// Every handshake carries them all, and a container host can have hundreds of addresses.
pub const LEAF_NAMES_MAX: usize = 100;

/// The widest subnet that a new root takes from an interface, whatever its netmask claims.
pub const SUBNET_V4_PREFIX_BITS_MIN: u8 = 16;
/// DHCPv6 hands out single addresses, but the next one comes from the same /64.
pub const SUBNET_V6_PREFIX_BITS: u8 = 64;

/// A long RSA chain with comments takes under 20 KiB.
pub const PEM_FILE_BYTES_MAX: usize = 256 * KIB;
/// Sessions that can resume without a full handshake; a few hundred bytes each.
pub const SESSIONS_MAX: usize = 32;

/// How often an idle box checks its clock, addresses and certificate files.
pub const LOOK_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// A new connection causes a check if the last one is older than this.
pub const LOOK_AGE_MAX: Duration = Duration::from_secs(1);
/// How long a new connection waits for that check on a busy card; then it takes what there is.
pub const LOOK_WAIT_MAX: Duration = Duration::from_millis(500);
/// The same wait when the leaf in hand is out of date, and so of no use.
pub const RENEWAL_WAIT_MAX: Duration = Duration::from_secs(8);
/// How long to wait for another process that is writing the CA's files.
pub const LOCK_WAIT_MAX: Duration = Duration::from_secs(10);
