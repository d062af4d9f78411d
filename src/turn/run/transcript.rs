//! What the model is sent: the summary, then the messages after it, streamed from the journal.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use crate::journal::TextReader;
use crate::model::Transcript;
use crate::record::{Block, FileRef, Message, Stop, Summary, Text};
use crate::store::{Blob, Store};
use crate::turn::read::{Messages, Path, Thread};

const SUMMARY_PREFACE: &str = "The earlier part of this conversation was replaced by this summary:";

struct Source {
    thread: Thread,
    store: Arc<dyn Store>,
    path: Path,
    summary: Option<Text>,
    prefix: String,
}

pub struct JournalTranscript {
    source: Arc<Source>,
    opening: Vec<Text>,
    messages: Messages,
    texts: TextReader,
}

impl JournalTranscript {
    /// Signatures and opaque blocks are kept only in replies that were made under `prefix`.
    pub async fn open(
        thread: Thread,
        store: Arc<dyn Store>,
        summary: Option<Summary>,
        prefix: String,
    ) -> io::Result<Self> {
        let path = thread.unsummarised(summary.as_ref()).await?;
        Ok(Self::over(Arc::new(Source {
            thread,
            store,
            path,
            summary: summary.map(|summary| summary.text),
            prefix,
        })))
    }

    fn over(source: Arc<Source>) -> Self {
        let opening = source
            .summary
            .iter()
            .flat_map(|text| [text.clone(), Text::Inline(SUMMARY_PREFACE.into())])
            .collect();
        Self {
            opening,
            messages: Messages::new(&source.thread, source.path.clone()),
            texts: source.thread.texts(),
            source,
        }
    }
}

#[async_trait]
impl Transcript for JournalTranscript {
    fn restart(&self) -> Box<dyn Transcript> {
        Box::new(Self::over(self.source.clone()))
    }

    async fn next(&mut self) -> io::Result<Option<Message>> {
        if let Some(text) = self.opening.pop() {
            return Ok(Some(Message::Note(text)));
        }
        while let Some(entry) = self.messages.next_settled().await? {
            let (mut blocks, prefix, stop) = match (entry.message, entry.reply) {
                (Message::Reply(blocks), Some((prefix, stop))) => (blocks, prefix, stop),
                (Message::Result(mut result), _) => {
                    // The result's own text says where this one is.
                    result.files.retain(|file| file.title != crate::tools::WHOLE_OUTPUT_TITLE);
                    return Ok(Some(Message::Result(result)));
                }
                (message, _) => return Ok(Some(message)),
            };
            // The model is asked again in its place, and must not find half an answer last.
            if stop == Stop::Cut && !blocks.iter().any(|block| block.call().is_some()) {
                continue;
            }
            if prefix != self.source.prefix {
                blocks.retain(|block| !matches!(block, Block::Opaque(_)));
                for block in &mut blocks {
                    if let Block::Reasoning { signature, .. } = block {
                        *signature = None;
                    }
                }
            }
            return Ok(Some(Message::Reply(blocks)));
        }
        Ok(None)
    }

    fn open(&mut self, text: &Text) {
        self.texts.open(text);
    }

    async fn piece(&mut self) -> io::Result<Option<String>> {
        self.texts.piece().await
    }

    async fn file(&self, file: &FileRef) -> io::Result<Option<Blob>> {
        self.source.store.open_blob(&self.source.thread.key.blob_key(&file.name), 0).await
    }
}
