//! A stretch of a conversation as one plain text, for the model to summarise.
//!
//! Plain text needs no tool definitions and no pairing of calls, so it can be cut anywhere.

use std::collections::VecDeque;
use std::io;

use async_trait::async_trait;

use crate::journal::TextReader;
use crate::model::Transcript;
use crate::record::{Block, Channel, FileRef, Message, Seq, Text};
use crate::store::Blob;
use crate::turn::read::{Messages, Path, Thread};

const CUT: &str = " [cut]";

/// A message as labels and texts.
pub fn flatten(message: Message) -> Vec<Text> {
    let label = |label: &str| Text::Inline(format!("\n\n{label}: "));
    match message {
        Message::User(prompt) => {
            let files = prompt
                .files
                .iter()
                .map(|file| Text::Inline(format!("\n[attached: attachments/{}]", file.name)));
            [label("User"), prompt.text.clone()].into_iter().chain(files).collect()
        }
        Message::Note(text) => vec![label("Note"), text],
        Message::Reply(blocks) => blocks
            .into_iter()
            .flat_map(|block| match block {
                Block::Text(text) => vec![label("Assistant"), text],
                Block::Call(call) => vec![label(&format!("Call of {}", call.name)), call.arguments],
                Block::Reasoning { .. } | Block::Opaque(_) => Vec::new(),
            })
            .collect(),
        Message::Result(result) => {
            vec![label(if result.is_error { "Error" } else { "Result" }), result.output]
        }
    }
}

#[derive(Clone)]
pub struct Selection {
    pub thread: Thread,
    pub path: Path,
    /// The summary of all that comes before.
    pub summary: Option<Text>,
    pub through: Seq,
    pub bytes_max: usize,
    /// What the model is asked to do with it.
    pub request: &'static str,
}

impl Selection {
    /// So that no one text takes all the room.
    pub fn text_bytes_max(&self) -> usize {
        self.bytes_max / 2
    }
}

pub struct Excerpt {
    selection: Selection,
    /// Absent once the stretch has been read.
    messages: Option<Messages>,
    texts: TextReader,
    waiting: VecDeque<Text>,
    text_room: usize,
    room: usize,
    given: bool,
}

impl Excerpt {
    pub fn new(selection: Selection) -> Self {
        let earlier = selection
            .summary
            .iter()
            .flat_map(|text| [Text::Inline("Summary so far: ".into()), text.clone()]);
        Self {
            messages: Some(Messages::new(&selection.thread, selection.path.clone())),
            texts: selection.thread.texts(),
            waiting: earlier.collect(),
            text_room: 0,
            room: selection.bytes_max + selection.text_bytes_max(),
            given: false,
            selection,
        }
    }
}

#[async_trait]
impl Transcript for Excerpt {
    fn restart(&self) -> Box<dyn Transcript> {
        Box::new(Self::new(self.selection.clone()))
    }

    /// There is one message. Its text is only a handle: the pieces are made as they are read.
    async fn next(&mut self) -> io::Result<Option<Message>> {
        let handle = Text::Parts {
            channel: Channel::Value,
            first: 1,
            last: self.selection.through,
            bytes: self.room as u64,
        };
        Ok((!std::mem::replace(&mut self.given, true)).then_some(Message::Note(handle)))
    }

    fn open(&mut self, _: &Text) {
        *self = Self { given: true, ..Self::new(self.selection.clone()) };
    }

    async fn piece(&mut self) -> io::Result<Option<String>> {
        loop {
            if let Some(mut piece) = self.texts.piece().await? {
                let fitting = piece.floor_char_boundary(self.text_room.min(self.room));
                (self.text_room, self.room) = (self.text_room - fitting, self.room - fitting);
                if fitting < piece.len() {
                    piece.replace_range(fitting.., CUT);
                    self.room = self.room.saturating_sub(CUT.len());
                    self.texts.open(&Text::Inline(String::new()));
                }
                if !piece.is_empty() {
                    return Ok(Some(piece));
                }
            } else if let Some(text) = self.waiting.pop_front().filter(|_| self.room > 0) {
                self.texts.open(&text);
                self.text_room = self.selection.text_bytes_max();
            } else if let Some(messages) = &mut self.messages {
                match messages
                    .next()
                    .await?
                    .filter(|entry| entry.seq <= self.selection.through && self.room > 0)
                {
                    Some(entry) => self.waiting = flatten(entry.message).into(),
                    None => {
                        self.messages = None;
                        return Ok(Some(format!("\n\n{}", self.selection.request)));
                    }
                }
            } else {
                return Ok(None);
            }
        }
    }

    async fn file(&self, _: &FileRef) -> io::Result<Option<Blob>> {
        Ok(None)
    }
}
