//! What time to believe on a box without a battery clock.

use std::fmt;
use std::ops::Range;

use super::certificate::Certificate;
use crate::limits::tls::{
    CLOCK_DOUBT_SECONDS, CLOCK_FLOOR_SECONDS, LEAF_BACKDATE_SECONDS, LEAF_LEFT_SECONDS_MIN,
    LEAF_LIFE_SECONDS,
};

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
    /// A time that is known to have passed.
    pub floor_seconds: i64,
    /// The wall clock, or the floor if the wall clock is behind it.
    pub now_seconds: i64,
}

impl Clock {
    /// `last_good_seconds` is the latest synchronized time on record.
    pub fn judge(wall_seconds: i64, synchronized: bool, last_good_seconds: i64) -> Self {
        let floor = built_seconds().max(last_good_seconds);
        // A time server overrules the record, or one bad reading would stay for ever.
        let (trust, floor_seconds) = if synchronized && wall_seconds >= built_seconds() {
            (Trust::Synchronized, wall_seconds)
        } else if wall_seconds >= floor {
            (Trust::Unconfirmed, floor)
        } else {
            (Trust::Behind, floor)
        };
        Self { trust, floor_seconds, now_seconds: wall_seconds.max(floor_seconds) }
    }

    /// If the clock is behind, the stored leaf's start is a better floor: it has passed too.
    pub fn knowing(self, leaf: &Certificate) -> Self {
        if self.trust != Trust::Behind {
            return self;
        }
        let floor_seconds = self.floor_seconds.max(leaf.not_before_seconds + LEAF_BACKDATE_SECONDS);
        Self { floor_seconds, now_seconds: floor_seconds, ..self }
    }

    /// The life of a leaf made now. It allows for an unconfirmed clock being wrong either way.
    pub fn leaf_life_seconds(&self) -> Range<i64> {
        let earliest = self.floor_seconds.max(self.now_seconds - CLOCK_DOUBT_SECONDS);
        let start = earliest - LEAF_BACKDATE_SECONDS;
        start..start + LEAF_LIFE_SECONDS
    }

    /// Whether `leaf` has begun and is not yet due. Only a time server makes it due early.
    pub fn finds_fresh(&self, leaf: &Certificate) -> bool {
        let left_seconds_min = match self.trust {
            Trust::Synchronized => LEAF_LEFT_SECONDS_MIN,
            Trust::Unconfirmed | Trust::Behind => CLOCK_DOUBT_SECONDS,
        };
        (leaf.not_before_seconds..leaf.not_after_seconds - left_seconds_min)
            .contains(&self.now_seconds)
    }
}

pub fn built_seconds() -> i64 {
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
