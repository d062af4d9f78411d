//! Named locks. They belong to the process, so they hold across a reload of the configuration.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, Weak};

use tokio::sync::Mutex;

static LOCKS: std::sync::Mutex<BTreeMap<String, Weak<Mutex<()>>>> =
    std::sync::Mutex::new(BTreeMap::new());

/// Those who wait for it get it in order.
pub fn named(name: &str) -> Arc<Mutex<()>> {
    let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
    locks.retain(|_, lock| lock.strong_count() > 0);
    locks.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
        let lock = Arc::default();
        locks.insert(name.to_owned(), Arc::downgrade(&lock));
        lock
    })
}
