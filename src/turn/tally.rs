//! What this process has done since it started.

use std::sync::Mutex;

use serde::Serialize;

use crate::mutex::lock;
use crate::record::Usage;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub turns: u64,
    pub failed_turns: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
}

#[derive(Default)]
pub struct Tally(Mutex<Counts>);

impl Tally {
    pub fn counts(&self) -> Counts {
        *lock(&self.0)
    }

    pub fn count(&self, change: impl FnOnce(&mut Counts)) {
        change(&mut lock(&self.0));
    }

    pub fn count_tokens(&self, usage: Usage) {
        self.count(|counts| {
            counts.input_tokens = counts.input_tokens.saturating_add(usage.input);
            counts.output_tokens = counts.output_tokens.saturating_add(usage.output);
            counts.cached_tokens = counts.cached_tokens.saturating_add(usage.cache_read);
        });
    }
}
