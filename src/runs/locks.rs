//! Named locks. A run takes all of its own at once, so none can wait for another in a circle, and
//! runs that share a name go in the order in which they came.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use tokio::sync::Notify;

/// The run that another waits for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holder {
    pub id: String,
    pub tool: String,
    pub by: String,
    pub lock: String,
}

struct Place {
    number: u64,
    names: Vec<String>,
    holder: Holder,
}

#[derive(Default)]
pub struct Locks {
    /// One place for each run that is queued or running, at most.
    line: Mutex<Vec<Place>>,
    left: Notify,
}

/// A place in the line, and the locks once nobody is ahead of it. Dropping it frees both.
pub struct Ticket {
    locks: Arc<Locks>,
    number: u64,
}

impl Locks {
    fn line(&self) -> MutexGuard<'_, Vec<Place>> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn join(self: &Arc<Self>, names: &[String], id: &str, tool: &str, by: &str) -> Ticket {
        let holder =
            Holder { id: id.into(), tool: tool.into(), by: by.into(), lock: String::new() };
        let mut line = self.line();
        let number = line.last().map_or(0, |last| last.number + 1);
        line.push(Place { number, names: names.to_vec(), holder });
        Ticket { locks: self.clone(), number }
    }
}

impl Ticket {
    /// The first run ahead of this one that needs one of its locks.
    pub fn blocked_by(&self) -> Option<Holder> {
        let line = self.locks.line();
        let at = line.iter().position(|place| place.number == self.number);
        let (ahead, own) = line.split_at(at.expect("a ticket keeps its place"));
        ahead.iter().find_map(|place| {
            let lock = place.names.iter().find(|name| own[0].names.contains(name))?.clone();
            Some(Holder { lock, ..place.holder.clone() })
        })
    }

    /// Returns once it holds its locks. Until then `waiting` hears whom it waits for.
    pub async fn wait(&self, mut waiting: impl FnMut(Holder)) {
        loop {
            let left = self.locks.left.notified();
            let Some(holder) = self.blocked_by() else { return };
            waiting(holder);
            left.await;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.locks.line().retain(|place| place.number != self.number);
        self.locks.left.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        /// A step joins with the locks of its bits, or else lets one run leave.
        #[test]
        fn no_lock_has_two_holders_and_somebody_can_always_go(steps: Vec<(bool, u8)>) {
            let (locks, mut tickets) = (Arc::new(Locks::default()), Vec::<(u8, Ticket, bool)>::new());
            for (joins, bits) in steps {
                if joins || tickets.is_empty() {
                    let names = (0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| bit.to_string());
                    let ticket = locks.join(&names.collect::<Vec<_>>(), "", "", "");
                    tickets.push((bits & 15, ticket, false));
                } else {
                    tickets.remove(usize::from(bits) % tickets.len());
                }
                let mut wanted_ahead = 0;
                for (bits, ticket, held) in &mut tickets {
                    let holds = ticket.blocked_by().is_none();
                    prop_assert_eq!(holds, *bits & wanted_ahead == 0);
                    prop_assert!(holds || !*held, "a lock was taken away");
                    (*held, wanted_ahead) = (holds, wanted_ahead | *bits);
                }
            }
        }
    }
}
