//! What any store must do. Each test runs on both back ends, with two handles as two processes have.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use tokio::io::AsyncReadExt;

use super::jetstream::JetStreamStore;
use super::jetstream::testing::{Server, on_both_back_ends};
use super::{LocalStore, Store};
use crate::limits::VALUE_BYTES_MAX;

on_both_back_ends!(
    a_swap_needs_the_value_that_it_expects,
    racing_updates_all_count,
    any_name_is_kept_apart_and_listed_in_order,
    a_blob_reads_from_any_offset_and_is_replaced_whole,
    a_blob_that_fails_leaves_nothing,
    removing_a_folder_spares_its_neighbours,
);

async fn stores(nats: &Option<Server>) -> ([Arc<dyn Store>; 2], tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let open = async || match nats {
        Some(server) => Arc::new(JetStreamStore(server.connect().await)) as Arc<dyn Store>,
        None => Arc::new(LocalStore::open(folder.path()).unwrap()),
    };
    ([open().await, open().await], folder)
}

async fn blob(store: &dyn Store, key: &str, offset: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut blob = store.open_blob(key, offset as u64).await.unwrap()?;
    blob.reader.read_to_end(&mut bytes).await.unwrap();
    assert_eq!(blob.bytes as usize, offset + bytes.len());
    Some(bytes)
}

async fn a_swap_needs_the_value_that_it_expects(nats: Option<Server>) {
    let ([one, other], _folder) = stores(&nats).await;
    let (empty, full) = (Some(Vec::new()), Some(vec![0xff; VALUE_BYTES_MAX]));
    for (before, after) in [(&None, &empty), (&empty, &full), (&full, &None), (&None, &full)] {
        assert!(!one.swap("a/b", Some(b"wrong".into()), None).await.unwrap());
        assert!(one.swap("a/b", before.clone(), after.clone()).await.unwrap());
        assert!(!other.swap("a/b", before.clone(), Some(b"late".into())).await.unwrap());
        assert!(other.get("a/b").await.unwrap() == *after);
        assert!(blob(&*other, "a/b", 0).await == *after);
        assert_eq!(other.list("a", "", 9).await.unwrap().len(), usize::from(after.is_some()));
    }
    let too_large = one.swap("c", None, Some(vec![0; VALUE_BYTES_MAX + 1])).await;
    assert_eq!(too_large.unwrap_err().kind(), ErrorKind::FileTooLarge);
}

async fn racing_updates_all_count(nats: Option<Server>) {
    let (stores, _folder) = stores(&nats).await;
    let add = |count: &mut Option<u32>| *count.get_or_insert(0) += 1;
    let updates = (0..20).map(|index| stores[index % 2].update("count", add));
    futures_util::future::try_join_all(updates).await.unwrap();
    assert_eq!(stores[0].read("count").await.unwrap(), Some(20));
}

async fn any_name_is_kept_apart_and_listed_in_order(nats: Option<Server>) {
    let ([one, other], _folder) = stores(&nats).await;
    let names = ["%2E", "*", ">", "A", "a", "a b\r\n", "a%2Eb", "a.b", "a=b", "ü"];
    for name in names.iter().rev() {
        assert!(one.swap(&format!("f/{name}"), None, Some(name.as_bytes().into())).await.unwrap());
    }
    for name in names {
        assert_eq!(other.get(&format!("f/{name}")).await.unwrap().unwrap(), name.as_bytes());
    }
    assert_eq!(other.list("f", "", 99).await.unwrap(), names);
    assert_eq!(other.list("f", "A", 3).await.unwrap(), names[4..7]);
    assert!(other.list("none", "", 9).await.unwrap().is_empty());
    for key in ["", "f//a", "../a", "f/.a"] {
        assert_eq!(one.get(key).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

async fn a_blob_reads_from_any_offset_and_is_replaced_whole(nats: Option<Server>) {
    let ([one, other], _folder) = stores(&nats).await;
    for length in [100_001, 0, 1, 32_768] {
        let bytes: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
        assert_eq!(one.put_blob("f/a.bin", &mut &bytes[..]).await.unwrap(), length as u64);
        for offset in [0, 16_383, 16_384, 99_999].map(|offset| offset.min(length)) {
            assert!(blob(&*other, "f/a.bin", offset).await.unwrap() == bytes[offset..]);
        }
    }
}

async fn a_blob_that_fails_leaves_nothing(nats: Option<Server>) {
    let ([store, _], _folder) = stores(&nats).await;
    let pieces = [Ok(&[7u8; 50_000][..]), Err(io::Error::other("hung up"))];
    let mut content = tokio_util::io::StreamReader::new(futures_util::stream::iter(pieces));
    assert_eq!(store.put_blob("f/a", &mut content).await.unwrap_err().to_string(), "hung up");
    assert_eq!(blob(&*store, "f/a", 0).await, None);
    if let Some(server) = nats {
        assert!(server.connect().await.logs.last(">").await.unwrap().is_none());
    }
}

async fn removing_a_folder_spares_its_neighbours(nats: Option<Server>) {
    let ([one, other], _folder) = stores(&nats).await;
    let keys = ["f/a/x", "f/a/y/z", "f/b", "f/ab/x", "f/a.x"];
    for key in keys {
        one.put_blob(key, &mut key.as_bytes()).await.unwrap();
    }
    for key in ["f/a", "f/b", "f/none"] {
        one.remove_all(key).await.unwrap();
    }
    for (index, key) in keys.iter().enumerate() {
        assert_eq!(blob(&*other, key, 0).await, (index > 2).then(|| key.as_bytes().into()));
    }
}
