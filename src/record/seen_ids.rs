//! Which call ids a thread has used, in fixed space.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const WORDS: usize = 16;

/// A Bloom filter. It never misses an id that it was given. A false positive only renames
/// a call that need not have been.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeenIds([u64; WORDS]);

impl SeenIds {
    fn bits(id: &str) -> [(usize, u64); 3] {
        let hash = Sha256::digest(id);
        [0, 2, 4].map(|at| (usize::from(hash[at]) % WORDS, 1 << (hash[at + 1] % 64)))
    }

    pub fn insert(&mut self, id: &str) {
        for (word, bit) in Self::bits(id) {
            self.0[word] |= bit;
        }
    }

    pub fn may_hold(&self, id: &str) -> bool {
        Self::bits(id).iter().all(|&(word, bit)| self.0[word] & bit != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0 == [0; WORDS]
    }
}
