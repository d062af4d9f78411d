//! What time to believe on a box without a battery clock.

use std::fmt;

use crate::limits::tls::CLOCK_FLOOR_SECONDS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// A time server set it.
    Synchronized,
    /// Plausible, but nothing confirms it.
    Unconfirmed,
    /// Earlier than a time that is known to have passed.
    Behind,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub trust: Trust,
    /// The wall clock, or the floor if the wall clock is behind it.
    pub now_seconds: i64,
}

impl Clock {
    /// `last_good_seconds` is the latest synchronized time on record.
    pub fn judge(wall_seconds: i64, synchronized: bool, last_good_seconds: i64) -> Self {
        let floor = built_seconds().max(last_good_seconds);
        // A time server overrules the record, or one bad reading would stay for ever.
        if synchronized && wall_seconds >= built_seconds() {
            Self { trust: Trust::Synchronized, now_seconds: wall_seconds }
        } else if wall_seconds >= floor {
            Self { trust: Trust::Unconfirmed, now_seconds: wall_seconds }
        } else {
            Self { trust: Trust::Behind, now_seconds: floor }
        }
    }
}

fn built_seconds() -> i64 {
    let stamped = option_env!("SOURCE_DATE_EPOCH").and_then(|seconds| seconds.parse().ok());
    CLOCK_FLOOR_SECONDS.max(stamped.unwrap_or(0))
}

/// Shows Unix seconds as a date in UTC.
pub struct Date(pub i64);

impl fmt::Display for Date {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match time::OffsetDateTime::from_unix_timestamp(self.0) {
            Ok(moment) => moment.date().fmt(out),
            Err(_) => self.0.fmt(out),
        }
    }
}
