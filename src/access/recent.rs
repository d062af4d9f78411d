//! A cache of recent credentials and their callers, so that a stop works while the store is down.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};

use sha2::{Digest, Sha256};

use crate::limits::access::RECENT_CREDENTIALS_MAX;
use crate::mutex::lock;

type Hash = [u8; 32];

pub struct Recent<T>(Mutex<VecDeque<(Hash, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    fn all(&self) -> MutexGuard<'_, VecDeque<(Hash, T)>> {
        lock(&self.0)
    }

    /// `None` forgets it.
    pub fn note(&self, secret: &str, caller: Option<&T>) {
        let (hash, mut all): (Hash, _) = (Sha256::digest(secret).into(), self.all());
        all.retain(|(known, _)| *known != hash);
        if let Some(caller) = caller {
            all.truncate(RECENT_CREDENTIALS_MAX - 1);
            all.push_front((hash, caller.clone()));
        }
    }

    pub fn find(&self, secret: &str) -> Option<T> {
        let hash: Hash = Sha256::digest(secret).into();
        self.all().iter().find(|(known, _)| *known == hash).map(|(_, caller)| caller.clone())
    }
}
