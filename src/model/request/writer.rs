//! Copies texts and files into a body, a piece at a time.

use std::io;
use std::ops::Deref;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::AsyncReadExt;

use crate::limits::model::{IMAGE_PIECE_BYTES, REPLY_PIECE_BYTES};
use crate::model::Transcript;
use crate::model::images::Images;
use crate::net::pipe::Sink;
use crate::record::{Block, FileRef, Text};
use crate::store::Blob;

pub struct Writer {
    pub transcript: Box<dyn Transcript>,
    pub images_found: Images,
    /// Set while a body is only measured: what the images that were left unread would add.
    pub unread_bytes: Option<u64>,
    sink: Sink,
    images_to_send: Images,
    files_seen: u64,
}

impl Deref for Writer {
    type Target = Sink;

    fn deref(&self) -> &Sink {
        &self.sink
    }
}

impl Writer {
    pub fn new(sink: Sink, transcript: Box<dyn Transcript>, images_to_send: Images) -> Self {
        let images_found = Images::default();
        Self { transcript, images_found, unread_bytes: None, sink, images_to_send, files_seen: 0 }
    }

    /// Opens `text` and returns its start, or `None` if all of it is blank.
    pub async fn begin(&mut self, text: &Text) -> io::Result<Option<String>> {
        self.transcript.open(text);
        let mut blank = String::new();
        while let Some(piece) = self.transcript.piece().await? {
            if !piece.trim().is_empty() {
                return Ok(Some(if blank.is_empty() { piece } else { blank + &piece }));
            }
            if blank.len() < REPLY_PIECE_BYTES {
                blank += &piece;
            }
        }
        Ok(None)
    }

    /// Writes `start` and the rest of the open text, as the inside of a JSON string.
    pub async fn finish(&mut self, start: String) -> io::Result<()> {
        self.copy(start, |sink, piece| sink.escaped(piece)).await
    }

    /// The same, for text that is JSON already.
    pub async fn finish_raw(&mut self, start: String) -> io::Result<()> {
        self.copy(start, |sink, piece| sink.raw(piece)).await
    }

    async fn copy(&mut self, start: String, write: fn(&Sink, &str)) -> io::Result<()> {
        let mut next = Some(start);
        while let Some(piece) = next {
            write(&self.sink, &piece);
            drop(piece);
            self.room().await;
            next = self.transcript.piece().await?;
        }
        Ok(())
    }

    /// Writes all of `text`, blank or not, as the inside of a JSON string.
    pub async fn exact(&mut self, text: &Text) -> io::Result<()> {
        self.transcript.open(text);
        self.finish(String::new()).await
    }

    /// A reply up to its last call or text that is not blank. Empty if it has neither.
    pub async fn up_to_last_output<'a>(
        &mut self,
        mut blocks: &'a [Block],
    ) -> io::Result<&'a [Block]> {
        while let Some((last, rest)) = blocks.split_last() {
            match last {
                Block::Call(_) => break,
                Block::Text(text) if self.begin(text).await?.is_some() => break,
                _ => blocks = rest,
            }
        }
        Ok(blocks)
    }

    /// Writes a reply's text, as the inside of a JSON string.
    pub async fn answer(&mut self, blocks: &[Block]) -> io::Result<()> {
        for block in blocks {
            if let Block::Text(text) = block
                && let Some(start) = self.begin(text).await?
            {
                self.finish(start).await?;
            }
        }
        Ok(())
    }

    /// The same for its reasoning.
    pub async fn reasoning(&mut self, blocks: &[Block]) -> io::Result<()> {
        for block in blocks {
            if let Block::Reasoning { text, .. } = block {
                self.exact(text).await?;
            }
        }
        Ok(())
    }

    /// The members of an opaque block, without its braces, if the first is `key`. That tells the
    /// kinds of block apart, and one provider's from another's.
    pub async fn opaque(&mut self, block: &Text, key: &str) -> io::Result<Option<String>> {
        self.transcript.open(block);
        let mut json = String::new();
        while let Some(piece) = self.transcript.piece().await? {
            json += &piece;
        }
        let members = json.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        Ok(members.filter(|members| members.starts_with(&format!("\"{key}\":"))).map(str::to_owned))
    }

    /// Writes `text` and the paths of `files`, as the inside of a JSON string. `empty` stands in
    /// for nothing at all, which providers refuse.
    pub async fn content(&mut self, text: &Text, files: &[FileRef], empty: &str) -> io::Result<()> {
        let mut gap = "";
        match self.begin(text).await? {
            Some(start) => {
                self.finish(start).await?;
                gap = "\n\n";
            }
            None if files.is_empty() => self.escaped(empty),
            None => {}
        }
        for FileRef { name, media_type, bytes, .. } in files {
            self.escaped(&format!("{gap}[File: attachments/{name} ({media_type}, {bytes} bytes)]"));
            gap = "\n";
        }
        Ok(())
    }

    /// Those of `files` that go as images. Every message's files must pass through here, in order.
    pub fn images_among(&mut self, files: Vec<FileRef>) -> Vec<FileRef> {
        let chosen = files.into_iter().filter(|file| {
            self.files_seen += 1;
            self.images_found.offer(self.files_seen, file);
            self.images_to_send.holds(self.files_seen)
        });
        chosen.collect()
    }

    pub async fn base64(&mut self, mut blob: Blob) -> io::Result<()> {
        if let Some(unread) = &mut self.unread_bytes {
            *unread += blob.bytes.div_ceil(3) * 4;
            return Ok(());
        }
        let (mut piece, mut encoded) = (vec![0; IMAGE_PIECE_BYTES], String::new());
        while blob.bytes > 0 {
            piece.truncate(blob.bytes.min(IMAGE_PIECE_BYTES as u64) as usize);
            blob.bytes -= blob.reader.read_exact(&mut piece).await? as u64;
            encoded.clear();
            STANDARD.encode_string(&piece, &mut encoded);
            self.raw(&encoded);
            self.room().await;
        }
        Ok(())
    }
}
