//! The two clocks: the wall clock, which may step either way, and a steady one for delays.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::record::{Millis, now};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub wall: Millis,
    pub steady: Millis,
}

impl Moment {
    /// The moment that the wall clock, as it is now, calls `wall`.
    pub fn at_wall(self, wall: Millis) -> Self {
        Self { wall, steady: self.steady.saturating_sub(self.wall.saturating_sub(wall)) }
    }
}

#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    steady_at_start: Millis,
}

impl Clock {
    /// The steady clock goes on from `saved`, so that stored deadlines outlast a restart. Only the
    /// wall clock can tell how long the box was off.
    pub fn resume(saved: Moment) -> Self {
        let steady_at_start = saved.steady + now().saturating_sub(saved.wall);
        Self { started: Instant::now(), steady_at_start }
    }

    pub fn now(&self) -> Moment {
        Moment { wall: now(), steady: self.steady_at_start + millis(self.uptime()) }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// For ever, if there is no deadline.
    pub async fn sleep_until(&self, steady: Option<Millis>) {
        let Some(steady) = steady else { return std::future::pending().await };
        let after_start = Duration::from_millis(steady.saturating_sub(self.steady_at_start));
        tokio::time::sleep_until(self.started + after_start).await;
    }
}

pub const fn millis(duration: Duration) -> Millis {
    duration.as_millis() as Millis
}
