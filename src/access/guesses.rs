//! Slows the guessing of passwords and codes.
//!
//! It counts by address and never by account, so a guesser cannot lock anyone else out.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

use super::AccessError;
use crate::limits::access::{GUESS_PAUSE, GUESSERS_MAX, GUESSES_AT_ONCE};
use crate::mutex::lock;

/// When each address's wrong guesses will all be forgiven.
#[derive(Default)]
pub struct Guesses(Mutex<Vec<(IpAddr, Instant)>>);

/// Counted as wrong from the start, so that guesses made side by side count too.
pub struct Guess<'a> {
    guesses: &'a Guesses,
    from: IpAddr,
}

impl Guesses {
    fn debts(&self) -> MutexGuard<'_, Vec<(IpAddr, Instant)>> {
        lock(&self.0)
    }

    pub fn begin(&self, from: IpAddr) -> Result<Guess<'_>, AccessError> {
        let (mut debts, now) = (self.debts(), Instant::now());
        debts.retain(|(_, forgiven)| *forgiven > now);
        let known = debts.iter_mut().find(|(address, _)| *address == from);
        match known {
            Some((_, forgiven)) => {
                let wait = (*forgiven - now).saturating_sub(GUESS_PAUSE * (GUESSES_AT_ONCE - 1));
                if !wait.is_zero() {
                    return Err(AccessError::TooSoon(Duration::from_secs(wait.as_secs() + 1)));
                }
                *forgiven += GUESS_PAUSE;
            }
            None => {
                let least = (0..debts.len()).min_by_key(|at| debts[*at].1);
                if let Some(least) = least.filter(|_| debts.len() >= GUESSERS_MAX) {
                    debts.swap_remove(least);
                }
                debts.push((from, now + GUESS_PAUSE));
            }
        }
        Ok(Guess { guesses: self, from })
    }
}

impl Guess<'_> {
    /// Forgives this guess alone, or signing in as oneself would reset the count of wrong ones.
    pub fn was_right(self) {
        let mut debts = self.guesses.debts();
        if let Some((_, forgiven)) = debts.iter_mut().find(|(address, _)| *address == self.from) {
            *forgiven -= GUESS_PAUSE;
        }
    }
}
