//! What the model is sent: the summary, then the messages after it, streamed from the journal.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use super::briefing::model_of;
use crate::journal::TextReader;
use crate::model::Transcript;
use crate::record::{Block, FileRef, Message, Stop, Summary, Text};
use crate::store::{Blob, Store};
use crate::turn::read::{Entry, Messages, Path, Thread};

const SUMMARY_PREFACE: &str = "The earlier part of this conversation was replaced by this summary:";
const GO_ON: &str = "You have not answered yet. Go on.";

/// The replies whose signatures and opaque blocks go back, by the `prefix` of the next one.
pub enum Signatures {
    SamePrefix(String),
    SameModel(String),
}

impl Signatures {
    fn hold_for(&self, prefix: &str) -> bool {
        match self {
            Self::SamePrefix(next) => next == prefix,
            Self::SameModel(next) => model_of(next) == model_of(prefix),
        }
    }
}

struct Source {
    thread: Thread,
    store: Arc<dyn Store>,
    path: Path,
    summary: Option<Text>,
    signatures: Signatures,
}

pub struct JournalTranscript {
    source: Arc<Source>,
    /// What bothy says before the next message, last first.
    notes: Vec<Text>,
    /// A message that was read ahead.
    ahead: Option<Entry>,
    messages: Messages,
    texts: TextReader,
}

impl JournalTranscript {
    pub async fn open(
        thread: Thread,
        store: Arc<dyn Store>,
        summary: Option<Summary>,
        signatures: Signatures,
    ) -> io::Result<Self> {
        let path = thread.unsummarised(summary.as_ref()).await?;
        Ok(Self::over(Arc::new(Source {
            thread,
            store,
            path,
            summary: summary.map(|summary| summary.text),
            signatures,
        })))
    }

    fn over(source: Arc<Source>) -> Self {
        let notes = source
            .summary
            .iter()
            .flat_map(|text| [text.clone(), Text::Inline(SUMMARY_PREFACE.into())])
            .collect();
        Self {
            notes,
            ahead: None,
            messages: Messages::new(&source.thread, source.path.clone()),
            texts: source.thread.texts(),
            source,
        }
    }

    async fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        match self.ahead.take() {
            None => self.messages.next_settled().await,
            ahead => Ok(ahead),
        }
    }
}

#[async_trait]
impl Transcript for JournalTranscript {
    fn restart(&self) -> Box<dyn Transcript> {
        Box::new(Self::over(self.source.clone()))
    }

    async fn next(&mut self) -> io::Result<Option<Message>> {
        if let Some(text) = self.notes.pop() {
            return Ok(Some(Message::Note(text)));
        }
        while let Some(entry) = self.next_entry().await? {
            let (mut blocks, prefix, stop) = match (entry.message, entry.reply) {
                (Message::Reply(blocks), Some((prefix, stop))) => (blocks, prefix, stop),
                (Message::Result(mut result), _) => {
                    // The result's own text says where this one is.
                    result.files.retain(|file| file.title != crate::tools::WHOLE_OUTPUT_TITLE);
                    return Ok(Some(Message::Result(result)));
                }
                (message, _) => return Ok(Some(message)),
            };
            let has_calls = blocks.iter().any(|block| block.call().is_some());
            if stop == Stop::Cut && !has_calls {
                // Half an answer counts only if the user spoke after seeing it. Otherwise the
                // model is, or was, asked again in its place.
                self.ahead = self.messages.next_settled().await?;
                if self.ahead.as_ref().is_none_or(|next| next.reply.is_some()) {
                    continue;
                }
            }
            if stop == Stop::Pause && !has_calls {
                self.notes.push(Text::Inline(GO_ON.into()));
            }
            if !self.source.signatures.hold_for(&prefix) {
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
