use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use serde_json::json;
use tokio::io::AsyncRead;

use super::*;
use crate::limits::access::{AUDIT_ACTIONS_KEPT, AUDIT_PAGE_BYTES, AUDIT_READ_PAGES};
use crate::limits::{KIB, MIB, VALUE_BYTES_MAX};
use crate::store::Blob;

/// Values in memory. It lets other tasks in before each step, and fails every nth write.
#[derive(Default)]
struct Memory {
    values: Mutex<BTreeMap<String, Vec<u8>>>,
    writes: AtomicU64,
    fails_every: AtomicU64,
}

#[async_trait]
impl Store for Memory {
    async fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        tokio::task::yield_now().await;
        Ok(self.values.lock().unwrap().get(key).cloned())
    }

    async fn swap(
        &self,
        key: &str,
        old: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
    ) -> io::Result<bool> {
        tokio::task::yield_now().await;
        let write = self.writes.fetch_add(1, Ordering::Relaxed) + 1;
        if write.is_multiple_of(self.fails_every.load(Ordering::Relaxed)) {
            return Err(io::Error::other("the card failed"));
        }
        let (mut values, new) = (self.values.lock().unwrap(), new.unwrap());
        assert!(new.len() <= VALUE_BYTES_MAX);
        let unchanged = values.get(key) == old.as_ref();
        if unchanged {
            values.insert(key.into(), new);
        }
        Ok(unchanged)
    }

    async fn remove_all(&self, key: &str) -> io::Result<()> {
        self.values.lock().unwrap().remove(key);
        Ok(())
    }

    async fn list(&self, _: &str, _: &str, _: usize) -> io::Result<Vec<String>> {
        unreachable!()
    }

    async fn folders(&self, _: &str, _: &str) -> io::Result<Vec<String>> {
        unreachable!()
    }

    async fn put_blob(&self, _: &str, _: &mut (dyn AsyncRead + Send + Unpin)) -> io::Result<u64> {
        unreachable!()
    }

    async fn open_blob(&self, _: &str, _: u64) -> io::Result<Option<Blob>> {
        unreachable!()
    }
}

impl Memory {
    fn set(&self, key: &str, value: serde_json::Value) {
        let json = json!({ "format": 1, "value": value }).to_string();
        self.values.lock().unwrap().insert(key.into(), json.into());
    }

    fn pages_of(&self, series: &str) -> u64 {
        self.values.lock().unwrap().keys().filter(|key| key.contains(series)).count() as u64
    }
}

fn fresh() -> (Arc<Memory>, Audit) {
    let store = Arc::new(Memory::default());
    (store.clone(), Audit::new(store))
}

/// Of each kind in turn, and so long that a few fill a page.
fn numbered(number: u64, bytes: usize) -> Entry {
    let action = if number % 3 == 2 { LOGIN_FAILED } else { "tool.run" };
    let detail = format!("{number} {}", "x".repeat(bytes));
    Entry { read_only: number % 3 == 1, ..Entry::new("ada", action, &detail) }
}

async fn find(audit: &Audit, filter: Filter, limit: usize) -> Vec<Logged> {
    let (mut search, mut found) = (audit.search(filter).await.unwrap(), Vec::new());
    while found.len() < limit
        && let Some(entry) = search.next().await.unwrap()
    {
        found.push(entry);
    }
    found
}

async fn all(audit: &Audit) -> Vec<Logged> {
    find(audit, Filter::default(), usize::MAX).await
}

fn numbers(entries: &[Logged]) -> Vec<u64> {
    entries.iter().map(|entry| entry.detail.split(' ').next().unwrap().parse().unwrap()).collect()
}

#[tokio::test]
async fn paging_gives_every_entry_once() {
    let (store, audit) = fresh();
    for number in 1..=400 {
        audit.record(numbered(number, 1500)).await;
    }
    assert!(store.pages_of("actions") > 2);
    let (mut seen, mut before) = (Vec::new(), None);
    while let page @ [.., last] = &find(&audit, Filter { before, ..Filter::default() }, 7).await[..]
    {
        seen.extend(numbers(page));
        before = Some(last.seq);
    }
    assert_eq!(seen, (1..=400).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn writers_side_by_side_on_a_failing_store_lose_and_repeat_nothing() {
    for fails_every in [0, 5, 7, 11] {
        let (store, audit) = fresh();
        store.fails_every.store(fails_every, Ordering::Relaxed);
        let writers = [audit.clone(), Audit::new(store.clone()), Audit::new(store.clone())];
        let write = async |writer: usize| {
            for number in 0..60 {
                writers[writer].record(numbered(writer as u64 * 100 + number, 1700)).await;
            }
        };
        tokio::join!(write(0), write(1), write(2));
        store.fails_every.store(0, Ordering::Relaxed);
        for (index, writer) in writers.iter().enumerate() {
            writer.record(numbered(index as u64 * 100 + 60, 0)).await;
        }

        let entries = all(&audit).await;
        assert!(entries.iter().map(|entry| entry.seq).eq((1..=183).rev()));
        for writer in 0..3 {
            let own = numbers(&entries).into_iter().filter(|number| number / 100 == writer);
            assert!(own.map(|number| number % 100).eq((0..=60).rev()), "{fails_every}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_is_written_when_the_store_is_back_though_none_follows() {
    let (store, audit) = fresh();
    store.fails_every.store(1, Ordering::Relaxed);
    audit.record(numbered(3, 0)).await;
    tokio::time::sleep(AUDIT_RETRY_PAUSE * 3).await;
    assert_eq!(all(&audit).await, []);
    store.fails_every.store(0, Ordering::Relaxed);
    tokio::time::sleep(AUDIT_RETRY_PAUSE * 2).await;
    assert_eq!(numbers(&all(&audit).await), [3]);
}

#[tokio::test]
async fn floods_of_reads_and_failed_logins_push_out_only_their_own() {
    let (store, audit) = fresh();
    audit.record(Entry::new("ada", "approval.once", "0")).await;
    for number in (1..3 * (AUDIT_READ_PAGES + 5)).filter(|number| number % 3 != 0) {
        audit.record(numbered(number, AUDIT_PAGE_BYTES)).await;
    }
    assert_eq!(store.pages_of("reads"), AUDIT_READ_PAGES);
    assert!(store.pages_of("failed-logins") < AUDIT_READ_PAGES);
    assert_eq!(all(&audit).await.last().unwrap().action, "approval.once");
}

#[tokio::test]
async fn a_page_of_actions_goes_only_when_enough_newer_ones_stay() {
    let (store, audit) = fresh();
    // The log as it stands when pages 0 and 1 are followed by all but five of the actions to keep.
    let total = 200 + AUDIT_ACTIONS_KEPT - 5;
    for page in 0..4 {
        store.set(&format!("audit/actions/{page}"), json!({"earlier": page * 100, "entries": []}));
    }
    let none = json!({"oldest": 0, "open": 0, "total": 0});
    let extents = json!([{"oldest": 0, "open": 4, "total": total}, none, none]);
    store.set("audit/head", json!({"moved": total, "extents": extents, "entries": []}));
    let has = |page| store.values.lock().unwrap().contains_key(&format!("audit/actions/{page}"));

    for _ in 0..5 {
        audit.record(numbered(0, AUDIT_PAGE_BYTES)).await;
    }
    assert_eq!([has(0), has(1), has(2)], [false, true, true]);
    audit.record(numbered(0, 0)).await;
    assert_eq!([has(0), has(1), has(2)], [false, false, true]);
}

#[tokio::test]
async fn any_command_is_kept_whole_and_longer_text_says_what_is_missing() {
    let (_, audit) = fresh();
    let (command, longer) = ("\u{1}".repeat(64 * KIB), "é".repeat(MIB));
    for detail in [&"x".repeat(AUDIT_PAGE_BYTES - KIB), "short", &command, &longer, "last"] {
        audit.record(Entry::new("ada", "tool.run", detail)).await;
    }
    let entries = all(&audit).await;
    assert_eq!(entries[2].detail, command);
    let (kept, rest) = entries[1].detail.split_once('…').unwrap();
    assert_eq!(rest, format!(" ({} more bytes)", longer.len() - kept.len()));
}

#[tokio::test]
async fn the_ring_of_the_first_release_comes_after_the_newer_entries() {
    let (store, audit) = fresh();
    let entry = |seq: u64| json!({"seq": seq, "time": 5, "who": "a", "action": "b", "detail": "c"});
    for page in 0..130 {
        let entries = (1..=32).map(|at| entry(page * 32 + at)).collect();
        store.set(&format!("audit/{}", page % 128), entries);
    }
    store.set("audit/newest", json!([entry(4161), entry(4162)]));
    audit.record(numbered(0, 0)).await;
    assert!(all(&audit).await.iter().map(|entry| entry.seq).eq((65..=4163).rev()));
}

#[tokio::test]
async fn a_backup_whose_pages_are_newer_than_its_head_goes_on_from_the_head() {
    let (store, audit) = fresh();
    audit.record(numbered(0, 500)).await;
    let head = store.get("audit/head").await.unwrap().unwrap();
    for number in 1..30 {
        audit.record(numbered(number, 500)).await;
    }
    store.values.lock().unwrap().insert("audit/head".into(), head);
    for number in 101..130 {
        audit.record(numbered(number, 500)).await;
    }
    assert_eq!(numbers(&all(&audit).await), (101..130).rev().chain([0]).collect::<Vec<_>>());
}
