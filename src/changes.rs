//! Tells open consoles what to read again. A change only names a thing, so any number of changes
//! to one thing cost a slow reader one entry, and with no reader they cost nothing.

use std::mem::take;
use std::sync::{Arc, Mutex, Weak};

use serde::Serialize;
use tokio::sync::Notify;

use crate::limits::web::UNREAD_IDS_MAX;
use crate::mutex::lock;

#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Absent: any thing of this kind may have changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

#[derive(Clone, Default)]
pub struct Changes {
    subscriptions: Arc<Mutex<Vec<Weak<Subscription>>>>,
}

pub struct Subscription {
    account: String,
    unread: Mutex<Vec<Change>>,
    added: Notify,
}

impl Changes {
    /// Tells every signed-in user, viewers too. Call it once the change can be read.
    pub fn announce(&self, kind: &'static str, id: Option<&str>) {
        self.for_each(|subscription| subscription.add(kind, id));
    }

    /// As [`Changes::announce`], for what only one account may know of.
    pub fn announce_to(&self, account: &str, kind: &'static str, id: Option<&str>) {
        self.for_each(|subscription| {
            if subscription.account == account {
                subscription.add(kind, id);
            }
        });
    }

    /// Whether any console is open.
    pub fn is_followed(&self) -> bool {
        lock(&self.subscriptions).iter().any(|weak| weak.strong_count() > 0)
    }

    fn for_each(&self, tell: impl Fn(&Subscription)) {
        lock(&self.subscriptions).retain(|weak| weak.upgrade().inspect(|it| tell(it)).is_some());
    }

    pub fn subscribe(&self, account: &str) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription {
            account: account.to_owned(),
            unread: Mutex::default(),
            added: Notify::new(),
        });
        let mut all = lock(&self.subscriptions);
        all.retain(|weak| weak.strong_count() > 0);
        all.push(Arc::downgrade(&subscription));
        subscription
    }
}

impl Subscription {
    pub fn add(&self, kind: &'static str, id: Option<&str>) {
        let mut unread = lock(&self.unread);
        let of_kind = || unread.iter().filter(|change| change.kind == kind);
        if of_kind().any(|change| change.id.is_none() || change.id.as_deref() == id) {
            return;
        }
        let id = id.filter(|_| of_kind().count() < UNREAD_IDS_MAX);
        if id.is_none() {
            unread.retain(|change| change.kind != kind);
        }
        unread.push(Change { kind, id: id.map(Into::into) });
        self.added.notify_one();
    }

    /// Waits for changes, and takes them all. Safe to cancel.
    pub async fn next(&self) -> Vec<Change> {
        self.added.notified().await;
        take(&mut lock(&self.unread))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(kind: &'static str, id: Option<&str>) -> Change {
        Change { kind, id: id.map(Into::into) }
    }

    #[tokio::test]
    async fn a_reader_gets_each_change_once_and_none_of_another_account() {
        let changes = Changes::default();
        let (ada, bo) = (changes.subscribe("ada"), changes.subscribe("bo"));
        for _ in 0..3 {
            changes.announce_to("ada", "thread", Some("t"));
            changes.announce("runs", None);
        }
        assert_eq!(ada.next().await, [change("thread", Some("t")), change("runs", None)]);
        assert_eq!(bo.next().await, [change("runs", None)]);
    }

    #[tokio::test]
    async fn many_ids_become_their_kind() {
        let changes = Changes::default();
        let slow = changes.subscribe("ada");
        changes.announce("thread", Some("t"));
        (0..10 * UNREAD_IDS_MAX).for_each(|id| changes.announce("readings", Some(&id.to_string())));
        assert_eq!(slow.next().await, [change("thread", Some("t")), change("readings", None)]);
    }
}
