//! How the audit log lies in the store.
//!
//! Each entry is first added to the head, which is short because it is rewritten each time. The
//! entries of a full head are moved to the last page of their series. Each series drops its own
//! oldest pages, so a flood of one kind pushes out no other.
//!
//! Other processes and boxes write at the same time, and any of them may die at any step. So
//! nobody adds to a full head, and moving its entries has the same result however often it is done.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{LOGIN_FAILED, Logged};
use crate::limits::access::{
    AUDIT_ACTIONS_KEPT, AUDIT_FAILED_LOGIN_PAGES, AUDIT_HEAD_BYTES, AUDIT_PAGE_BYTES,
    AUDIT_READ_PAGES,
};
use crate::store::Store;

pub const HEAD: &str = "audit/head";
/// Format 1 kept the whole log as one ring of pages. This is its head, which is only read.
pub const RING_HEAD: &str = "audit/newest";

#[derive(Clone, Copy, PartialEq)]
pub enum Series {
    Actions,
    Reads,
    FailedLogins,
}

impl Series {
    pub const ALL: [Self; 3] = [Self::Actions, Self::Reads, Self::FailedLogins];

    fn of(entry: &Logged) -> Self {
        match entry.read_only {
            _ if entry.action == LOGIN_FAILED => Self::FailedLogins,
            true => Self::Reads,
            false => Self::Actions,
        }
    }

    pub fn key(self, page: u64) -> String {
        let name = match self {
            Self::Actions => "actions",
            Self::Reads => "reads",
            Self::FailedLogins => "failed-logins",
        };
        format!("audit/{name}/{page}")
    }
}

pub fn is_action(entry: &Logged) -> bool {
    Series::of(entry) == Series::Actions
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    /// The `seq` of the last entry that has left the head.
    pub moved: u64,
    /// In the order of [`Series::ALL`].
    pub extents: [Extent; 3],
    pub entries: Vec<Logged>,
}

/// Which pages a series has.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    oldest: u64,
    /// The page that takes the next entries. It may not exist yet.
    open: u64,
    /// Entries that the series has ever had.
    total: u64,
}

impl Extent {
    pub fn pages(self) -> Range<u64> {
        self.oldest..self.open + 1
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    /// Entries that the series had before this page.
    earlier: u64,
    pub entries: Vec<Logged>,
}

pub fn stored_bytes(entry: &Logged) -> usize {
    serde_json::to_vec(entry).map_or(0, |json| json.len() + 1)
}

fn total_bytes(entries: &[Logged]) -> usize {
    entries.iter().map(stored_bytes).sum()
}

/// Writes `entries` and takes them out of the list. After a failure the rest are still in it.
pub async fn append(store: &Arc<dyn Store>, entries: &mut Vec<Logged>) -> io::Result<()> {
    // The `moved` of a full head whose entries are now in the pages, and the head that follows it.
    let mut emptied: Option<(u64, Head)> = None;
    let mut first_seq = None;
    while !entries.is_empty() {
        let add = |stored: &mut Option<Head>| {
            if stored.is_none() {
                *stored = first_seq.map(|moved| Head { moved, ..Head::default() });
            }
            let head = stored.as_mut()?;
            if let Some((_, next)) = emptied.as_ref().filter(|(moved, _)| *moved == head.moved) {
                *head = next.clone();
            }
            Some(match head.take(entries) {
                0 => Err(head.clone()),
                taken => Ok(taken),
            })
        };
        match store.update(HEAD, add).await? {
            Some(Ok(taken)) => drop(entries.drain(..taken)),
            Some(Err(full)) => emptied = Some((full.moved, move_to_pages(store, full).await?)),
            None => {
                let ring: Vec<Logged> = store.read(RING_HEAD).await?.unwrap_or_default();
                first_seq = Some(ring.last().map_or(0, |last| last.seq));
            }
        }
    }
    Ok(())
}

impl Head {
    fn last_seq(&self) -> u64 {
        self.moved + self.entries.len() as u64
    }

    /// Adds entries until it is full, and says how many.
    fn take(&mut self, entries: &[Logged]) -> usize {
        let (mut bytes, mut taken) = (total_bytes(&self.entries), 0);
        while let Some(entry) = entries.get(taken).filter(|_| bytes < AUDIT_HEAD_BYTES) {
            let entry = Logged { seq: self.last_seq() + 1, ..entry.clone() };
            bytes += stored_bytes(&entry);
            taken += 1;
            self.entries.push(entry);
        }
        taken
    }
}

/// Returns the empty head that follows `head`.
async fn move_to_pages(store: &Arc<dyn Store>, mut head: Head) -> io::Result<Head> {
    let (moved, last_seq) = (head.moved, head.last_seq());
    for (series, extent) in Series::ALL.into_iter().zip(&mut head.extents) {
        let own = head.entries.extract_if(.., |entry| Series::of(entry) == series);
        let own: Vec<Logged> = own.collect();
        let Some(last) = own.last() else { continue };
        let add = |page: &mut Option<Page>| {
            let page = page.get_or_insert(Page { earlier: extent.total, entries: Vec::new() });
            if !page.entries.contains(last) {
                // In a restored backup a page can be newer than the head.
                page.entries.retain(|entry| entry.seq <= moved);
                page.entries.extend_from_slice(&own);
            }
            total_bytes(&page.entries)
        };
        let page_bytes = store.update(&series.key(extent.open), add).await?;
        extent.total += own.len() as u64;
        if page_bytes >= AUDIT_PAGE_BYTES {
            extent.open += 1;
            while can_drop_oldest(store, series, *extent).await? {
                store.remove_all(&series.key(extent.oldest)).await?;
                extent.oldest += 1;
            }
        }
    }
    Ok(Head { moved: last_seq, ..head })
}

async fn can_drop_oldest(
    store: &Arc<dyn Store>,
    series: Series,
    extent: Extent,
) -> io::Result<bool> {
    let full_pages = extent.open - extent.oldest;
    Ok(match series {
        Series::Reads => full_pages > AUDIT_READ_PAGES,
        Series::FailedLogins => full_pages > AUDIT_FAILED_LOGIN_PAGES,
        Series::Actions if full_pages < 2 || extent.total <= AUDIT_ACTIONS_KEPT => false,
        Series::Actions => {
            // If the next page has gone, so has this one: a writer died before it could say so.
            let next: Option<Page> = store.read(&series.key(extent.oldest + 1)).await?;
            next.is_none_or(|next| extent.total - next.earlier >= AUDIT_ACTIONS_KEPT)
        }
    })
}
