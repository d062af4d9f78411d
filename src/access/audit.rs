//! Who did what, and when: a short newest page, and a ring of full ones.

use std::io;

use serde::{Deserialize, Serialize};

use super::Access;
use crate::limits::access::{AUDIT_DETAIL_BYTES_MAX, AUDIT_PAGE_ENTRIES, AUDIT_PAGES};
use crate::record::{Millis, now};

const NEWEST: &str = "audit/newest";

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// From 1, without gaps.
    pub seq: u64,
    pub time: Millis,
    pub who: String,
    pub action: String,
    pub detail: String,
}

fn page_of(seq: u64) -> String {
    format!("audit/{}", (seq - 1) / AUDIT_PAGE_ENTRIES as u64 % AUDIT_PAGES)
}

impl Access {
    /// A failure is logged and no more: a full disk must not keep an owner from logging in.
    pub async fn audit(&self, who: &str, action: &str, detail: &str) {
        let kept = &detail[..detail.floor_char_boundary(AUDIT_DETAIL_BYTES_MAX)];
        let detail = format!("{kept}{}", if kept.len() < detail.len() { "…" } else { "" });
        let entry = Entry { seq: 0, time: now(), who: who.into(), action: action.into(), detail };
        let _one_at_a_time = self.shared.auditing.lock().await;
        if let Err(cause) = Box::pin(self.append(entry)).await {
            tracing::error!(who, action, error = %cause, "Could not write the audit log");
        }
    }

    async fn append(&self, entry: Entry) -> io::Result<()> {
        let mut filed = 0;
        loop {
            let add = |page: &mut Option<Vec<Entry>>| {
                let page = page.get_or_insert_default();
                let last = page.last().map_or(0, |last| last.seq);
                if page.len() >= AUDIT_PAGE_ENTRIES {
                    if last != filed {
                        return Some((last, page.clone()));
                    }
                    page.clear();
                }
                page.push(Entry { seq: last + 1, ..entry.clone() });
                None
            };
            let Some((last, full)) = self.store.update(NEWEST, add).await? else { return Ok(()) };
            self.store.update(&page_of(last), |page| *page = Some(full.clone())).await?;
            filed = last;
        }
    }

    /// Newest first.
    pub async fn audit_log(&self, before: u64, limit: usize) -> io::Result<Vec<Entry>> {
        let mut page: Vec<Entry> = self.store.read(NEWEST).await?.unwrap_or_default();
        let mut wanted = page.last().map_or(0, |last| last.seq.min(before.saturating_sub(1)));
        let mut found = Vec::new();
        while wanted > 0 && found.len() < limit {
            if page.first().is_none_or(|first| first.seq > wanted) {
                page = self.store.read(&page_of(wanted)).await?.unwrap_or_default();
            }
            // The ring may have come round since.
            let Some(entry) = page.iter().find(|entry| entry.seq == wanted) else { break };
            found.push(entry.clone());
            wanted -= 1;
        }
        Ok(found)
    }
}
