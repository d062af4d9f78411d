//! The store on JetStream: a message per value, and for a blob one that names its chunks.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::{Put, Revision, Streams, away};
use crate::limits::SWAP_ATTEMPTS_MAX;
use crate::limits::nats::BLOB_CHUNK_BYTES;
use crate::record::random_hex;
use crate::store::{Blob, Store, Written, check_key, check_value};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const VALUE: &[u8] = b"value\n";
const BLOB: &[u8] = b"blob\n";

pub struct JetStreamStore(pub Arc<Streams>);

enum Content {
    Absent,
    Value(Bytes),
    Blob(Chunks),
}

#[derive(Serialize, Deserialize)]
struct Chunks {
    id: String,
    bytes: u64,
    chunk_bytes: u64,
}

/// A key as the tokens of a subject.
fn tokens(key: &str) -> io::Result<String> {
    check_key(key)?;
    let tokens = key.split('/').map(|segment| utf8_percent_encode(segment, ESCAPED).to_string());
    Ok(tokens.collect::<Vec<_>>().join("."))
}

fn key_of(tokens: &str) -> String {
    percent_decode_str(&tokens.replace('.', "/")).decode_utf8_lossy().into_owned()
}

impl JetStreamStore {
    /// Every key.
    pub async fn keys(&self) -> io::Result<Vec<String>> {
        let (prefix, filter) = (self.0.subject("value", ""), self.0.subject("value", ">"));
        let (mut keys, mut after) = (Vec::new(), 0);
        while let Some(message) = self.0.values.next(&filter, after).await? {
            keys.extend(message.subject.strip_prefix(&prefix).map(key_of));
            after = message.revision;
        }
        Ok(keys)
    }

    async fn content(&self, tokens: &str) -> io::Result<(Revision, Content)> {
        let Some(message) = self.0.values.last(&self.0.subject("value", tokens)).await? else {
            return Ok((0, Content::Absent));
        };
        let body = message.body()?;
        let content = match body.strip_prefix(BLOB) {
            Some(chunks) => Content::Blob(serde_json::from_slice(chunks)?),
            None if body.starts_with(VALUE) => Content::Value(body.slice(VALUE.len()..)),
            None => Content::Absent,
        };
        Ok((message.revision, content))
    }

    async fn value(&self, key: &str) -> io::Result<(Revision, Option<Bytes>)> {
        match self.content(&tokens(key)?).await? {
            (revision, Content::Absent) => Ok((revision, None)),
            (revision, Content::Value(bytes)) => Ok((revision, Some(bytes))),
            (_, Content::Blob(_)) => Err(io::Error::other(format!("{key} is a file, not a value"))),
        }
    }

    fn chunk_subjects(&self, tokens: &str, id: &str) -> String {
        self.0.subject("blob", &format!("{tokens}.{id}."))
    }

    async fn put_chunks(
        &self,
        subjects: &str,
        content: &mut (dyn AsyncRead + Send + Unpin),
    ) -> io::Result<u64> {
        let (mut chunk, mut bytes) = (Vec::with_capacity(BLOB_CHUNK_BYTES), 0);
        while (&mut *content).take(BLOB_CHUNK_BYTES as u64).read_to_end(&mut chunk).await? > 0 {
            let subject = format!("{subjects}{}", bytes / BLOB_CHUNK_BYTES as u64);
            let Put::Stored(_) = self.0.logs.put(&subject, 0, &[&chunk]).await? else {
                return Err(io::Error::other(format!("something else wrote to {subject}")));
            };
            bytes += chunk.len() as u64;
            chunk.clear();
        }
        Ok(bytes)
    }

    /// Makes the key name these chunks, and removes those that it named before.
    async fn name_chunks(&self, tokens: &str, chunks: &Chunks) -> io::Result<()> {
        let (subject, json) = (self.0.subject("value", tokens), serde_json::to_vec(chunks)?);
        for _ in 0..SWAP_ATTEMPTS_MAX {
            let (revision, before) = self.content(tokens).await?;
            if let Put::Stored(_) = self.0.values.put(&subject, revision, &[BLOB, &json]).await? {
                let Content::Blob(old) = before else { return Ok(()) };
                return self.0.logs.clear(&(self.chunk_subjects(tokens, &old.id) + "*")).await;
            }
        }
        Err(io::Error::other(format!("the file {} keeps changing; try again", key_of(tokens))))
    }
}

#[async_trait]
impl Store for JetStreamStore {
    async fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.value(key).await?.1.map(Vec::from))
    }

    async fn swap(
        &self,
        key: &str,
        expected: Option<Vec<u8>>,
        new: Option<Vec<u8>>,
    ) -> io::Result<bool> {
        check_value(key, new.as_deref())?;
        let (revision, found) = self.value(key).await?;
        if found.as_deref() != expected.as_deref() {
            return Ok(false);
        }
        let subject = self.0.subject("value", &tokens(key)?);
        // Only a write can be conditional, so a removal is an empty message, which is then purged.
        let body = new.as_deref().map_or([&[][..]; 2], |new| [VALUE, new]);
        match self.0.values.put(&subject, revision, &body).await? {
            Put::Stored(mark) if new.is_none() => {
                self.0.values.purge(&subject, mark).await.map(|()| true)
            }
            Put::Stored(_) => Ok(true),
            Put::Refused => Ok(false),
            // Reporting a conflict could make the caller apply its change twice.
            Put::Overtaken => Err(away(format!("a change to {key} may or may not have been made"))),
        }
    }

    async fn list(&self, folder: &str, after: &str, limit: usize) -> io::Result<Vec<String>> {
        let prefix = self.0.subject("value", &(tokens(folder)? + "."));
        let filter = format!("{prefix}*");
        let subjects = self.0.values.subjects(&filter).await?;
        let names = subjects.filter_map(|subject| subject.strip_prefix(&prefix).map(key_of));
        let mut names: Vec<_> = names.filter(|name| name.as_str() > after).collect();
        names.sort_unstable();
        names.truncate(limit);
        Ok(names)
    }

    async fn next_written(&self, folder: &str, revision: u64) -> io::Result<Option<Written>> {
        let filter = self.0.subject("value", &(tokens(folder)? + ".>"));
        let Some(message) = self.0.values.next(&filter, revision).await? else { return Ok(None) };
        let key = message.subject.strip_prefix(&self.0.subject("value", "")).map(key_of);
        let time = message.time.parse::<jiff::Timestamp>().map_err(io::Error::other)?;
        let time = std::time::UNIX_EPOCH + time.as_duration().unsigned_abs();
        Ok(key.map(|key| Written { key, revision: message.revision, time }))
    }

    async fn folders(&self, folder: &str, prefix: &str) -> io::Result<Vec<String>> {
        let above = self.0.subject("value", &(tokens(folder)? + "."));
        let filter = format!("{above}*.>");
        let subjects = self.0.values.subjects(&filter).await?;
        let names =
            subjects.filter_map(|it| Some(key_of(it.strip_prefix(&above)?.split_once('.')?.0)));
        let names: BTreeSet<_> = names.filter(|name| name.starts_with(prefix)).collect();
        Ok(names.into_iter().collect())
    }

    async fn put_blob(
        &self,
        key: &str,
        content: &mut (dyn AsyncRead + Send + Unpin),
    ) -> io::Result<u64> {
        let (tokens, id) = (tokens(key)?, random_hex::<8>());
        let subjects = self.chunk_subjects(&tokens, &id);
        let bytes = match self.put_chunks(&subjects, content).await {
            Ok(bytes) => bytes,
            Err(cause) => {
                // If this fails too, the chunks go with their folder.
                let _ = self.0.logs.clear(&(subjects + "*")).await;
                return Err(cause);
            }
        };
        let chunks = Chunks { id, bytes, chunk_bytes: BLOB_CHUNK_BYTES as u64 };
        self.name_chunks(&tokens, &chunks).await.map(|()| bytes)
    }

    async fn open_blob(&self, key: &str, offset: u64) -> io::Result<Option<Blob>> {
        let tokens = tokens(key)?;
        let Chunks { id, bytes, chunk_bytes } = match self.content(&tokens).await?.1 {
            Content::Absent => return Ok(None),
            Content::Blob(chunks) => chunks,
            Content::Value(value) => {
                let (bytes, mut reader) = (value.len() as u64, io::Cursor::new(value));
                reader.set_position(offset);
                return Ok(Some(Blob { bytes, reader: Box::new(reader) }));
            }
        };
        let (streams, subjects) = (self.0.clone(), self.chunk_subjects(&tokens, &id));
        let chunks = stream::try_unfold(offset, move |offset| {
            let (streams, chunk_bytes) = (streams.clone(), chunk_bytes.max(1));
            let subject = format!("{subjects}{}", offset / chunk_bytes);
            async move {
                if offset >= bytes {
                    return Ok(None);
                }
                let skipped = (offset % chunk_bytes) as usize;
                let chunk = streams.logs.last(&subject).await?.map(|found| found.body());
                let chunk = chunk.transpose()?.filter(|chunk| chunk.len() > skipped);
                let rest = chunk.map(|chunk| chunk.slice(skipped..)).ok_or_else(|| {
                    io::Error::other(format!("a piece of the file is missing: {subject}"))
                })?;
                let next = offset + rest.len() as u64;
                io::Result::Ok(Some((rest, next)))
            }
        });
        Ok(Some(Blob { bytes, reader: Box::new(StreamReader::new(Box::pin(chunks))) }))
    }

    async fn remove_all(&self, key: &str) -> io::Result<()> {
        let tokens = tokens(key)?;
        let below = format!("{tokens}.>");
        // The names go first, so that a crash leaves none without its chunks.
        for name in [&tokens, &below] {
            self.0.values.clear(&self.0.subject("value", name)).await?;
        }
        self.0.logs.clear(&self.0.subject("blob", &below)).await
    }
}
