//! A lock for each thread that a request is about. Threads never wait for one another.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::mutex::lock;
use crate::record::ThreadKey;

/// It holds an entry for each request under way, at most.
#[derive(Default)]
pub struct Lanes(std::sync::Mutex<HashMap<ThreadKey, Weak<Mutex<()>>>>);

impl Lanes {
    pub async fn enter(&self, key: &ThreadKey) -> OwnedMutexGuard<()> {
        self.of(key).lock_owned().await
    }

    fn of(&self, key: &ThreadKey) -> Arc<Mutex<()>> {
        let mut lanes = lock(&self.0);
        lanes.retain(|_, lane| lane.strong_count() > 0);
        lanes.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lane = Arc::default();
            lanes.insert(key.clone(), Arc::downgrade(&lane));
            lane
        })
    }
}
