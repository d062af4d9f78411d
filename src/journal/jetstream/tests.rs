//! What only several boxes can do to each other. `tests/cluster*.test.js` do it to real processes.

use super::place::subject;
use super::status::Holder;
use super::*;
use crate::journal::Durability;
use crate::journal::tests::{begin, head, key, listed, records, title, turn, write};
use crate::record::{FORMAT, Record};
use crate::store::jetstream::testing::Server;

async fn boxes() -> (JetStreamJournal, JetStreamJournal, (Server, tempfile::TempDir)) {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    let open = async |name| {
        JetStreamJournal::open(server.connect().await, &folder.path().join(name)).await.unwrap()
    };
    (open("here").await, open("there").await, (server, folder))
}

/// Leaves the thread as if its lease had run out, which its holder has yet to notice.
async fn void_the_lease(journal: &JetStreamJournal) {
    let (mut look, streams) = (journal.0.look(&key("t")).await.unwrap(), &journal.0.streams);
    look.status.holder = Some(Holder::default());
    let json = serde_json::to_vec(&look.status).unwrap();
    let subject = subject(streams, "thread", &key("t"));
    streams.values.put(&subject, look.revision, &[&json]).await.unwrap();
}

#[tokio::test]
#[ignore = "needs nats-server; tests/run installs it and runs this"]
async fn a_displaced_holder_can_neither_append_nor_release_nor_delete() {
    let (here, there, _running) = boxes().await;
    for attempt in ["append", "release", "delete"] {
        let mut displaced = begin(&here, &[turn(1)]).await.claim;
        void_the_lease(&there).await;
        assert_eq!(there.abandoned(None).await.unwrap(), [key("t")]);
        let mut claim = there.claim(&key("t"), None).await.unwrap().claim;
        match attempt {
            "append" => {
                let refusal = displaced.append(&[title("late")], Durability::Synced).await;
                assert!(refusal.unwrap_err().to_string().contains("taken the thread over"));
                drop(displaced);
            }
            "release" => displaced.release().await,
            _ => assert!(displaced.delete().await.is_err()),
        }
        claim.append(&[title("new")], Durability::Synced).await.unwrap();
        assert!(here.row(&key("t")).await.unwrap().unwrap().running);
        assert_eq!(records(&here).await, [turn(1), title("new")]);
        claim.delete().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs nats-server; tests/run installs it and runs this"]
async fn a_displaced_holder_cannot_write_into_a_deleted_thread_and_is_told_to_stop() {
    let (here, there, _running) = boxes().await;
    let Claimed { mut claim, mut signals } = begin(&here, &[turn(1)]).await;
    void_the_lease(&there).await;
    there.claim(&key("t"), None).await.unwrap().claim.delete().await.unwrap();
    assert!(claim.append(&[title("late")], Durability::Synced).await.is_err());
    assert!(matches!(signals.recv().await.unwrap().signal, Signal::Stop));
    assert!(there.0.streams.logs.last(">").await.unwrap().is_none());
}

#[tokio::test]
#[ignore = "needs nats-server; tests/run installs it and runs this"]
async fn a_message_removed_from_a_log_is_reported_and_the_thread_goes_on() {
    let (here, there, _running) = boxes().await;
    begin(&here, &[title("lost"), title("kept")]).await.claim.release().await;
    let streams = &there.0.streams;
    streams.logs.purge(&subject(streams, "log", &key("t")), 2).await.unwrap();
    assert_eq!(there.verify(|_, _| ()).await.unwrap().damaged_threads, 1);
    write(&there, head("t", 1), &[title("more")]).await;
    assert_eq!(records(&there).await, [Record::Damaged, title("kept"), title("more")]);

    streams.logs.clear(&subject(streams, "log", &key("t"))).await.unwrap();
    let mut claim = there.claim(&key("t"), None).await.unwrap().claim;
    assert!(claim.append(&[title("refused")], Durability::Synced).await.is_err());
    claim.release().await;
    write(&there, head("t", 1), &[title("again")]).await;
    assert_eq!(records(&there).await[3..], [Record::Damaged, title("again")]);
}

#[tokio::test]
#[ignore = "needs nats-server; tests/run installs it and runs this"]
async fn a_newer_thread_is_refused_untouched_and_hides_no_other() {
    let (here, there, _running) = boxes().await;
    write(&here, Head { format: FORMAT + 1, ..head("t", 1) }, &[title("t")]).await;
    write(&here, head("other", 2), &[title("other")]).await;
    let before = there.0.streams.values.origin().await.unwrap();
    let refusal = there.claim(&key("t"), None).await.err().unwrap();
    assert!(refusal.to_string().contains("newer bothy"), "{refusal}");
    assert_eq!(there.0.streams.values.origin().await.unwrap(), before);
    assert_eq!(listed(&there, crate::journal::Order::Oldest).await, ["other"]);
}
