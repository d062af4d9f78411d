use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::journal::{Cursor, Durability, Order, Parts};
use crate::record::{Channel, Part, Record, Seq, ThreadKind};

fn key(thread: &str) -> ThreadKey {
    ThreadKey::of_thread("owner", ThreadKind::Web, "bothy", thread)
}

fn head(thread: &str, at: u64) -> Head {
    let (account, identity) = ("owner".into(), "bothy".into());
    Head { format: FORMAT, account, kind: ThreadKind::Web, identity, thread: thread.into(), at }
}

async fn write(journal: &LocalJournal, head: Head, records: &[Record]) {
    let mut claim = journal.claim(&key(&head.thread), Some(head)).await.unwrap().claim;
    claim.append(records, Durability::Written).await.unwrap();
    claim.release().await;
}

async fn read(journal: &LocalJournal, thread: &str, from: Seq, parts: Parts) -> Vec<(Seq, Record)> {
    let through = journal.row(&key(thread)).await.unwrap().unwrap().head;
    let mut cursor = Cursor::new(journal.log(&key(thread)), parts, through);
    cursor.seek(from);
    let mut records = Vec::new();
    while let Some(record) = cursor.next(through).await.unwrap() {
        records.push(record);
    }
    records
}

async fn listed(journal: &LocalJournal, order: Order, after: Option<&Row>) -> Vec<Row> {
    let after = after.map(|row| order.place(row));
    let listing =
        Listing { account: "owner".into(), kind: ThreadKind::Web, order, after, limit: 2 };
    journal.list(listing).await.unwrap()
}

fn records() -> impl Strategy<Value = Vec<Record>> {
    let part = ("\\PC{0,8}\n?", 1..300usize).prop_map(|(text, times)| {
        Record::Part(Part { channel: Channel::Text, text: text.repeat(times) })
    });
    prop::collection::vec(prop_oneof![part, "\\PC{0,20}".prop_map(Record::Title)], 2..60)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn reading_from_anywhere_gives_what_was_written(records in records(), from in 2..60u64) {
        let folder = tempfile::tempdir().unwrap();
        let journal = LocalJournal::open(folder.path()).unwrap();
        block_on(write(&journal, head("t", 1), &records));
        let mut expected: Vec<_> = (2..).zip(records).filter(|(seq, _)| *seq >= from).collect();
        prop_assert_eq!(&block_on(read(&journal, "t", from, Parts::Include)), &expected);
        expected.retain(|(_, record)| !matches!(record, Record::Part(_)));
        prop_assert_eq!(block_on(read(&journal, "t", from, Parts::Skip)), expected);
    }

    #[test]
    fn a_flipped_byte_costs_at_most_two_records_and_is_reported(records in records(), at: prop::sample::Index) {
        let folder = tempfile::tempdir().unwrap();
        let journal = LocalJournal::open(folder.path()).unwrap();
        block_on(write(&journal, head("t", 1), &records));
        let path = journal.0.folders.log(&key("t"));
        let mut bytes = fs::read(&path).unwrap();
        let at = at.index(bytes.len());
        bytes[at] ^= 0x40;
        fs::write(&path, bytes).unwrap();

        let found = block_on(read(&journal, "t", 1, Parts::Include));
        let intact = (2..).zip(records.clone()).filter(|record| found.contains(record)).count();
        prop_assert!(intact + 2 >= records.len());
        prop_assert!(found.iter().any(|(_, record)| *record == Record::Damaged));
        prop_assert_eq!(verify(folder.path(), |_, _| ()).unwrap().damaged_threads, 1);
    }

    #[test]
    fn a_log_cut_anywhere_keeps_its_whole_records_and_takes_more(records in records(), at: prop::sample::Index) {
        let folder = tempfile::tempdir().unwrap();
        let journal = LocalJournal::open(folder.path()).unwrap();
        block_on(write(&journal, head("t", 1), &records));
        let path = journal.0.folders.log(&key("t"));
        let bytes = fs::read(&path).unwrap();
        let after_head = bytes.iter().position(|byte| *byte == b'\n').unwrap() + 1;
        let kept = &bytes[..after_head + at.index(bytes.len() - after_head)];
        fs::write(&path, kept).unwrap();

        let after = Record::Title("after".into());
        block_on(write(&journal, head("t", 1), std::slice::from_ref(&after)));
        let whole = kept.iter().filter(|byte| **byte == b'\n').count() - 1;
        let expected = records[..whole].iter().cloned().chain([Record::Damaged, after]);
        prop_assert_eq!(block_on(read(&journal, "t", 2, Parts::Include)), (2..).zip(expected).collect::<Vec<_>>());
        prop_assert_eq!(verify(folder.path(), |_, _| ()).unwrap().damaged_threads, 0);
    }
}

#[tokio::test]
async fn one_claim_at_a_time_and_a_dropped_one_frees_the_thread() {
    let folder = tempfile::tempdir().unwrap();
    let journal = LocalJournal::open(folder.path()).unwrap();
    assert!(matches!(journal.claim(&key("t"), None).await, Err(ClaimError::NoThread)));
    let mut first = journal.claim(&key("t"), Some(head("t", 1))).await.unwrap();
    first.claim.append(&[Record::Title("kept".into())], Durability::Synced).await.unwrap();
    assert!(matches!(journal.claim(&key("t"), None).await, Err(ClaimError::Held)));
    drop(first);
    assert_eq!(journal.claim(&key("t"), None).await.unwrap().claim.row().title, "kept");
}

#[tokio::test]
async fn listing_pages_in_both_orders_also_after_the_table_is_ruined() {
    let folder = tempfile::tempdir().unwrap();
    let journal = LocalJournal::open(folder.path()).unwrap();
    for (thread, at) in [("b", 2), ("a", 1), ("c", 3)] {
        write(&journal, head(thread, at), &[Record::Title(thread.into())]).await;
    }
    drop(journal);
    fs::write(folder.path().join("journal/table/db"), vec![0x5a; 4096]).unwrap();
    let journal = LocalJournal::open(folder.path()).unwrap();
    for (order, expected) in [(Order::Oldest, ["a", "b", "c"]), (Order::Newest, ["c", "b", "a"])] {
        let mut rows = listed(&journal, order, None).await;
        rows.extend(listed(&journal, order, rows.last()).await);
        assert_eq!(rows.iter().map(|row| row.title.as_str()).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let journal = LocalJournal::open(folder.path()).unwrap();
    write(&journal, Head { format: FORMAT + 1, ..head("t", 1) }, &[Record::Title("t".into())])
        .await;
    let path = journal.0.folders.log(&key("t"));
    let torn = [fs::read(&path).unwrap(), b"torn".to_vec()].concat();
    fs::write(&path, &torn).unwrap();
    let refusal = journal.claim(&key("t"), None).await.err().unwrap();
    assert!(refusal.to_string().contains("newer bothy"), "{refusal}");
    assert_eq!(fs::read(&path).unwrap(), torn);

    drop(journal);
    fs::write(folder.path().join("journal/format"), "2\n").unwrap();
    assert!(LocalJournal::open(folder.path()).err().unwrap().to_string().contains("newer bothy"));
}
