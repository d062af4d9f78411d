//! Named locks. A run takes all of its own at once, so none can wait for another in a circle, and
//! runs that need the same name go in the order in which they came. A shared lock has many holders.

use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;
use tokio::sync::Notify;

use crate::mutex::lock;
use crate::tools::SharedLock;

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
    shared: Option<SharedLock>,
    holds: bool,
    holder: Holder,
}

impl Place {
    fn shares(&self, name: &str) -> bool {
        self.shared.as_ref().is_some_and(|lock| lock.name == name)
    }

    /// A lock that this one needs for itself, and that `other` uses.
    fn needs_from(&self, other: &Self) -> Option<&String> {
        self.names.iter().find(|name| other.names.contains(name) || other.shares(name))
    }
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
        lock(&self.line)
    }

    pub fn join(
        self: &Arc<Self>,
        names: &[String],
        shared: Option<SharedLock>,
        id: &str,
        tool: &str,
        by: &str,
    ) -> Ticket {
        let holder =
            Holder { id: id.into(), tool: tool.into(), by: by.into(), lock: String::new() };
        let mut line = self.line();
        let number = line.last().map_or(0, |last| last.number + 1);
        line.push(Place { number, names: names.to_vec(), shared, holds: false, holder });
        Ticket { locks: self.clone(), number }
    }
}

impl Ticket {
    /// The first run that holds one of its locks, or is ahead of it for one. With none, it has them.
    pub fn blocked_by(&self) -> Option<Holder> {
        let mut line = self.locks.line();
        let at = line.iter().position(|place| place.number == self.number);
        let at = at.expect("a ticket keeps its place");
        let own = &line[at];
        // Otherwise a command that waits for a long dose would hold up every reading, and the
        // dose's end.
        let holds_long = |place: &Place| {
            let lock = place.shared.as_ref().filter(|lock| lock.is_long && place.holds);
            lock.is_some_and(|lock| own.shares(&lock.name))
        };
        let may_pass = own.holds || own.names.is_empty() && line.iter().any(holds_long);
        let mut rivals = line.iter().filter(|place| match place.holds {
            true => place.number != own.number,
            false => place.number < own.number && !may_pass,
        });
        let holder = rivals.find_map(|place| {
            let lock = place.needs_from(own).or(own.needs_from(place))?.clone();
            Some(Holder { lock, ..place.holder.clone() })
        });
        line[at].holds = holder.is_none();
        holder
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

    #[test]
    fn sharers_pass_a_waiting_command_only_beside_a_long_holder() {
        for is_long in [false, true] {
            let locks = Arc::new(Locks::default());
            let share = |is_long| {
                locks.join(&[], Some(SharedLock { name: "tty".into(), is_long }), "", "", "")
            };
            let (first, second) = (share(is_long), share(false));
            assert_eq!([first.blocked_by(), second.blocked_by()], [None, None]);
            let (command, late) = (locks.join(&["tty".into()], None, "", "", ""), share(false));
            assert!(command.blocked_by().is_some());
            assert_eq!(late.blocked_by().is_none(), is_long);
            drop((first, second));
            assert_eq!(command.blocked_by().is_some(), is_long);
            drop(late);
            assert!(command.blocked_by().is_none() && share(true).blocked_by().is_some());
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        /// A step joins with the locks of its bits, or else lets one run leave.
        #[test]
        fn no_lock_has_two_holders_and_somebody_can_always_go(steps: Vec<(bool, u8)>) {
            let (locks, mut tickets) = (Arc::new(Locks::default()), Vec::<(u8, Ticket, bool)>::new());
            for (joins, bits) in steps {
                if joins || tickets.is_empty() {
                    let names = (0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| bit.to_string());
                    let ticket = locks.join(&names.collect::<Vec<_>>(), None, "", "", "");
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
