//! What any journal must do. Each test runs on both back ends. On JetStream `here` and `there`
//! are two boxes; on files they are the one process.

use std::sync::Arc;

use serde_json::json;

use super::jetstream::JetStreamJournal;
use super::local::LocalJournal;
use super::*;
use crate::record::{Carried, Channel, FORMAT, Part, Turn};
use crate::store::jetstream::testing::{Server, on_both_back_ends};

on_both_back_ends!(
    reading_from_anywhere_gives_what_was_written,
    of_racing_claims_one_wins,
    a_running_thread_is_seen_as_far_as_it_is_written,
    a_dropped_claim_is_abandoned_and_can_be_taken,
    a_thread_with_only_its_head_is_removed,
    a_deleted_thread_leaves_nothing_to_its_namesake,
    listing_pages_in_each_order_within_an_account_and_a_kind,
    a_signal_reaches_the_holder_and_says_whether_it_acted,
    a_record_that_is_too_large_is_refused_and_the_claim_goes_on,
);

struct Boxes {
    here: Arc<dyn Journal>,
    there: Arc<dyn Journal>,
    _folder: tempfile::TempDir,
}

async fn boxes(nats: &Option<Server>) -> Boxes {
    let _folder = tempfile::tempdir().unwrap();
    let Some(server) = nats else {
        let here = Arc::new(LocalJournal::open(_folder.path()).unwrap());
        return Boxes { there: here.clone(), here, _folder };
    };
    let open = async |name| {
        let folder = _folder.path().join(name);
        Arc::new(JetStreamJournal::open(server.connect().await, &folder).await.unwrap())
    };
    Boxes { here: open("here").await, there: open("there").await, _folder }
}

pub fn key(thread: &str) -> ThreadKey {
    ThreadKey::of_thread("owner", ThreadKind::Web, "bothy", thread)
}

pub fn head(thread: &str, at: Millis) -> Head {
    let (account, identity) = ("owner".into(), "bothy".into());
    Head {
        format: FORMAT,
        account,
        kind: ThreadKind::Web,
        identity,
        thread: thread.into(),
        at,
        from: None,
    }
}

pub fn title(text: &str) -> Record {
    Record::Title(text.into())
}

pub fn turn(at: Millis) -> Record {
    let run = serde_json::from_value(json!({"id": "run", "message_id": "m", "at": at})).unwrap();
    Record::Turn(Box::new(Turn {
        parent: None,
        unbroken_from: None,
        run,
        prompt: None,
        queued_at: None,
        note: None,
        carried: Carried::default(),
    }))
}

/// Takes the thread `t`, and appends each record by itself.
pub async fn begin(journal: &dyn Journal, records: &[Record]) -> Claimed {
    let mut claimed = journal.claim(&key("t"), Some(head("t", 1))).await.unwrap();
    for record in records.chunks(1) {
        claimed.claim.append(record, Durability::Written).await.unwrap();
    }
    claimed
}

pub async fn write(journal: &dyn Journal, head: Head, records: &[Record]) {
    let key = ThreadKey::of_thread(&head.account, head.kind, &head.identity, &head.thread);
    let mut claim = journal.claim(&key, Some(head)).await.unwrap().claim;
    claim.append(records, Durability::Written).await.unwrap();
    claim.release().await;
}

pub async fn read(journal: &dyn Journal, from: Seq, parts: Parts) -> Vec<(Seq, Record)> {
    let through = journal.row(&key("t")).await.unwrap().unwrap().head;
    let mut cursor = Cursor::new(journal.log(&key("t")), parts, through);
    cursor.seek(from);
    let mut records = Vec::new();
    while let Some(record) = cursor.next(through).await.unwrap() {
        records.push(record);
    }
    records
}

/// The records of the thread `t`, after its head.
pub async fn records(journal: &dyn Journal) -> Vec<Record> {
    read(journal, 2, Parts::Include).await.into_iter().map(|(_, record)| record).collect()
}

/// The titles of all pages, of two rows each.
pub async fn listed(journal: &dyn Journal, order: Order) -> Vec<String> {
    let (account, kind) = ("owner".into(), ThreadKind::Web);
    let (mut listing, mut titles) =
        (Listing { account, kind, order, after: None, limit: 2 }, vec![]);
    while let rows @ [.., last] = &journal.list(listing.clone()).await.unwrap()[..] {
        assert!(rows.len() <= 2);
        listing.after = Some(order.place(last));
        titles.extend(rows.iter().map(|row| row.title.clone()));
    }
    titles
}

async fn reading_from_anywhere_gives_what_was_written(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    let record = |index: usize| match index % 3 {
        0 => title(&index.to_string()),
        _ => Record::Part(Part { channel: Channel::Text, text: "ü\n\"".repeat(index * 20) }),
    };
    let written: Vec<_> = (0..90).map(record).collect();
    for (index, batch) in written.chunks(7).enumerate() {
        write(&**[&here, &there][index % 2], head("t", 1), batch).await;
    }
    for (journal, from) in [(&here, 60), (&there, 91), (&there, 2), (&here, 9), (&here, 92)] {
        let mut expected: Vec<_> = (2..).zip(written.clone()).skip(from as usize - 2).collect();
        assert_eq!(read(&**journal, from, Parts::Include).await, expected);
        expected.retain(|(_, record)| !matches!(record, Record::Part(_)));
        assert_eq!(read(&**journal, from, Parts::Skip).await, expected);
    }
}

async fn of_racing_claims_one_wins(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    for round in 1..=5 {
        let race = async |journal: &Arc<dyn Journal>| {
            let mut claim = journal.claim(&key("t"), Some(head("t", 1))).await?.claim;
            claim.append(&[turn(1)], Durability::Synced).await?;
            Ok(claim)
        };
        let mut outcomes = futures_util::future::join_all([&here, &there, &here].map(race)).await;
        outcomes.retain(|outcome| !matches!(outcome, Err(ClaimError::Held)));
        assert_eq!(outcomes.len(), 1);
        outcomes.remove(0).unwrap().release().await;
        assert_eq!(records(&*there).await, vec![turn(1); round]);
    }
}

async fn a_running_thread_is_seen_as_far_as_it_is_written(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    let mut claim = begin(&*here, &[turn(5)]).await.claim;
    for index in 0..140 {
        claim.append(&[title(&index.to_string())], Durability::Written).await.unwrap();
        if index % 9 == 0 {
            let row = there.row(&key("t")).await.unwrap().unwrap();
            assert_eq!(row, Row { running: true, ..claim.row().clone() });
        }
    }
    assert_eq!(listed(&*there, Order::Recent).await, ["139"]);
    assert_eq!(there.abandoned(None).await.unwrap(), []);
    let row = claim.row().clone();
    claim.release().await;
    assert_eq!(there.row(&key("t")).await.unwrap(), Some(row));
}

async fn a_dropped_claim_is_abandoned_and_can_be_taken(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    drop(begin(&*here, &[turn(1), title("kept")]).await);
    assert!(!here.row(&key("t")).await.unwrap().unwrap().running);
    let claim = here.claim(&key("t"), None).await.unwrap().claim;
    assert_eq!(claim.row().title, "kept");
    claim.release().await;
    assert_eq!(records(&*there).await, [turn(1), title("kept")]);
    assert_eq!(there.abandoned(None).await.unwrap(), []);
}

async fn a_thread_with_only_its_head_is_removed(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    assert!(matches!(here.claim(&key("t"), None).await, Err(ClaimError::NoThread)));
    begin(&*here, &[]).await.claim.release().await;
    assert_eq!(there.row(&key("t")).await.unwrap(), None);
    assert!(matches!(there.claim(&key("t"), None).await, Err(ClaimError::NoThread)));
    assert!(listed(&*there, Order::Oldest).await.is_empty());
}

async fn a_deleted_thread_leaves_nothing_to_its_namesake(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    write(&*here, head("t", 1), &[title("old"), title("older")]).await;
    write(&*here, head("neighbour", 2), &[title("neighbour")]).await;
    assert_eq!(records(&*there).await.len(), 2);
    assert_eq!(listed(&*there, Order::Oldest).await, ["older", "neighbour"]);

    here.claim(&key("t"), None).await.unwrap().claim.delete().await.unwrap();
    assert_eq!(here.row(&key("t")).await.unwrap(), None);
    assert_eq!(listed(&*here, Order::Oldest).await, ["neighbour"]);
    write(&*here, head("t", 3), &[title("new")]).await;

    assert_eq!(records(&*there).await, [title("new")]);
    assert_eq!(listed(&*there, Order::Oldest).await, ["neighbour", "new"]);
    assert!(there.log(&key("neighbour")).read(2, 2, Parts::Skip).await.is_ok());
}

async fn listing_pages_in_each_order_within_an_account_and_a_kind(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    for (thread, created, updated) in [("b", 2, 9), ("a", 1, 7), ("c", 3, 5)] {
        write(&*here, head(thread, created), &[title(thread), turn(updated)]).await;
    }
    write(&*here, Head { account: "other".into(), ..head("x", 1) }, &[title("x")]).await;
    write(&*here, Head { kind: ThreadKind::Api, ..head("y", 1) }, &[title("y")]).await;
    assert_eq!(listed(&*there, Order::Oldest).await, ["a", "b", "c"]);
    assert_eq!(listed(&*there, Order::Newest).await, ["c", "b", "a"]);
    assert_eq!(listed(&*there, Order::Recent).await, ["b", "a", "c"]);

    let claim = here.claim(&key("c"), None).await.unwrap().claim;
    assert_eq!(listed(&*there, Order::Recent).await, ["c", "b", "a"]);
    claim.release().await;
    assert_eq!(listed(&*there, Order::Recent).await, ["b", "a", "c"]);
}

async fn a_signal_reaches_the_holder_and_says_whether_it_acted(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    assert!(!there.signal(&key("t"), Signal::Stop).await.unwrap());
    let Claimed { claim, mut signals } = begin(&*here, &[turn(1)]).await;
    let holder = tokio::spawn(async move {
        let ignored = signals.recv().await.unwrap();
        assert!(matches!(&ignored.signal, Signal::Title(title) if title == "new"));
        drop(ignored);
        let stop = signals.recv().await.unwrap();
        claim.release().await;
        stop.done.send(()).unwrap();
    });
    assert!(!there.signal(&key("t"), Signal::Title("new".into())).await.unwrap());
    assert!(there.signal(&key("t"), Signal::Stop).await.unwrap());
    assert!(!there.row(&key("t")).await.unwrap().unwrap().running);
    holder.await.unwrap();
}

async fn a_record_that_is_too_large_is_refused_and_the_claim_goes_on(nats: Option<Server>) {
    let Boxes { here, there, _folder } = boxes(&nats).await;
    let mut claim = begin(&*here, &[]).await.claim;
    let large = [title("lost"), title(&"x".repeat(crate::limits::RECORD_BYTES_MAX))];
    assert!(claim.append(&large, Durability::Synced).await.is_err());
    claim.append(&[title("small")], Durability::Synced).await.unwrap();
    assert_eq!(records(&*there).await, [title("small")]);
}
