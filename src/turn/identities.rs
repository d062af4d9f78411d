//! Finding a thread by its client's id, after the box's `identity` has changed.
//!
//! A session id is a hash of both, so each account notes the identities that its threads may have.

use std::io;
use std::sync::Arc;

use crate::journal::{AllRows, Journal};
use crate::limits::access::IDENTITIES_MAX;
use crate::record::{ThreadKey, ThreadKind};
use crate::store::Store;

pub struct Identities {
    pub present: String,
    journal: Arc<dyn Journal>,
    store: Arc<dyn Store>,
}

fn place_of(account: &str) -> String {
    format!("identities/{account}")
}

/// The latest comes first.
fn note(identities: &mut Vec<String>, identity: &str) {
    if !identities.iter().any(|known| known == identity) {
        identities.insert(0, identity.to_owned());
        identities.truncate(IDENTITIES_MAX);
    }
}

impl Identities {
    pub fn new(present: String, journal: Arc<dyn Journal>, store: Arc<dyn Store>) -> Self {
        Self { present, journal, store }
    }

    /// The key of the thread if it exists under any identity, else the key that a new one gets.
    pub async fn key_for(
        &self,
        account: &str,
        kind: ThreadKind,
        thread: &str,
    ) -> io::Result<ThreadKey> {
        let key_under = |identity: &str| ThreadKey::of_thread(account, kind, identity, thread);
        let present = key_under(&self.present);
        if self.journal.row(&present).await?.is_none() {
            for former in self.known(account).await?.iter().filter(|it| **it != self.present) {
                if self.journal.row(&key_under(former)).await?.is_some() {
                    return Ok(key_under(former));
                }
            }
        }
        Ok(present)
    }

    pub async fn forget(&self, account: &str) -> io::Result<()> {
        self.store.remove_all(&place_of(account)).await
    }

    /// The account's identities. It adds the present one, under which a thread may be about to be made.
    async fn known(&self, account: &str) -> io::Result<Vec<String>> {
        let place = place_of(account);
        let mut known = match self.store.read::<Vec<String>>(&place).await? {
            Some(known) if known.contains(&self.present) => return Ok(known),
            Some(known) => known,
            None => self.found_in_threads(account).await?,
        };
        note(&mut known, &self.present);
        let merge = |stored: &mut Option<Vec<String>>| {
            known.iter().rev().for_each(|it| note(stored.get_or_insert_default(), it));
        };
        // A full disk must not keep a thread from being read. The next look tries again.
        if let Err(error) = self.store.update(&place, merge).await {
            tracing::warn!(%error, "Could not note the box's identity");
        }
        Ok(known)
    }

    /// For an account that has no note yet, as in a state of format 1.
    async fn found_in_threads(&self, account: &str) -> io::Result<Vec<String>> {
        let mut found = Vec::new();
        for kind in ThreadKind::ALL {
            let mut rows = AllRows::new(&*self.journal, account, kind);
            while let Some(row) = rows.next().await? {
                note(&mut found, &row.identity);
            }
        }
        Ok(found)
    }
}
