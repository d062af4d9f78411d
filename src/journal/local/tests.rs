use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::journal::tests::{head, key, listed, read, title, turn, write};
use crate::journal::{Order, Parts, line};
use crate::record::{Channel, Part, Record};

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
        prop_assert_eq!(&block_on(read(&journal, from, Parts::Include)), &expected);
        expected.retain(|(_, record)| !matches!(record, Record::Part(_)));
        prop_assert_eq!(block_on(read(&journal, from, Parts::Skip)), expected);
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

        let found = block_on(read(&journal, 1, Parts::Include));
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
        prop_assert_eq!(block_on(read(&journal, 2, Parts::Include)), (2..).zip(expected).collect::<Vec<_>>());
        prop_assert_eq!(verify(folder.path(), |_, _| ()).unwrap().damaged_threads, 0);
    }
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
        assert_eq!(listed(&journal, order).await, expected);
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

fn turn_after(parent: u64) -> Record {
    let Record::Turn(mut turn) = turn(1) else { unreachable!() };
    turn.parent = Some(parent);
    Record::Turn(turn)
}

#[tokio::test]
#[should_panic = "record 2 is out of place"]
async fn a_turn_that_follows_itself_is_never_appended() {
    let folder = tempfile::tempdir().unwrap();
    write(&LocalJournal::open(folder.path()).unwrap(), head("t", 1), &[turn_after(2)]).await;
}

#[tokio::test]
async fn intact_lines_that_are_out_of_place_mislead_no_reader_and_no_writer() {
    let folder = tempfile::tempdir().unwrap();
    let journal = LocalJournal::open(folder.path()).unwrap();
    write(&journal, head("t", 1), &[title("first")]).await;
    let path = journal.0.folders.log(&key("t"));
    let mut log = fs::read(&path).unwrap();
    for (seq, record) in [(3, turn_after(3)), (4, title("second")), (2, title("first"))] {
        line::encode(seq, &record, &mut log).unwrap();
    }
    fs::write(&path, log).unwrap();

    write(&journal, head("t", 1), &[title("third")]).await;
    let expected = [title("first"), Record::Damaged, title("second"), title("third")];
    assert_eq!(read(&journal, 2, Parts::Include).await, Vec::from_iter((2..).zip(expected)));
}

#[tokio::test]
async fn a_log_whose_head_was_never_written_gets_one() {
    let folder = tempfile::tempdir().unwrap();
    let journal = LocalJournal::open(folder.path()).unwrap();
    disk::replace(&journal.0.folders.log(&key("t")), b"").unwrap();
    write(&journal, head("t", 1), &[title("first")]).await;
    assert_eq!(journal.row(&key("t")).await.unwrap().unwrap().thread, "t");
}
