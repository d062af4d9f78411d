//! A whole conversation as one event, under the ids that the client and the stream used.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::io;

use serde_json::{Value, json};

use crate::limits::web::SNAPSHOT_IDS_MAX;
use crate::record::{Block, Call, CallResult, FileRef, Message, Prompt, Seq, Text};
use crate::turn::{Entry, Messages, message_id};
use crate::web::fisk::events::Events;

pub struct Sent {
    /// The record of the last message in it. One that is still being written is left out.
    pub through: Seq,
    /// The latest reply's calls.
    pub open_calls: Vec<String>,
}

pub fn result_content(result: &CallResult) -> Text {
    match result.output.bytes() {
        0 => Text::Inline("the tool produced no output".into()),
        _ => result.output.clone(),
    }
}

pub fn file_event(out: &Events, base_path: &str, message_id: &str, file: &FileRef) -> Value {
    let mut value = out.describe(base_path, file);
    value["messageId"] = message_id.into();
    json!({ "type": "CUSTOM", "name": "bothy.file", "value": value })
}

pub async fn send(out: &mut Events, base_path: &str) -> io::Result<Sent> {
    let thread = out.feed.thread.clone();
    let (mut messages, mut ids) = (Messages::all(&thread).await?, Ids::default());
    let mut list = List { out, is_empty: true };
    let mut open_calls = Vec::new();
    list.out.sink.raw(r#"data: {"type":"MESSAGES_SNAPSHOT","messages":["#);
    while let Some(entry) = messages.next().await? {
        let Some(id) = ids.of(&entry) else { continue };
        match &entry.message {
            Message::User(prompt) => list.said(&id, "user", &prompt.text).await?,
            Message::Reply(blocks) => {
                list.reply(&id, &entry.run, blocks).await?;
                open_calls =
                    blocks.iter().filter_map(Block::call).map(|call| call.id.clone()).collect();
            }
            Message::Result(result) => list.result(&id, result).await?,
            Message::Note(_) => {}
        }
    }
    out.sink.raw("]");
    out.end();
    let through = messages.whole_through();

    let (mut messages, mut ids) = (Messages::all(&thread).await?, Ids::default());
    while let Some(entry) = messages.next().await? {
        let Some(id) = ids.of(&entry) else { continue };
        if entry.at > 0 {
            let name = "fisk.message_time";
            out.send(json!({ "type": "CUSTOM", "timestamp": entry.at, "name": name, "value": id }));
        }
        if let Message::User(Prompt { files, .. }) | Message::Result(CallResult { files, .. }) =
            &entry.message
        {
            files.iter().for_each(|file| out.send(file_event(out, base_path, &id, file)));
        }
        out.sink.room().await;
    }
    Ok(Sent { through, open_calls })
}

/// Scripts reuse their prompts' ids, and a snapshot must not.
#[derive(Default)]
struct Ids(HashSet<u64>);

impl Ids {
    /// `None` for a message that is not shown.
    fn of(&mut self, entry: &Entry) -> Option<String> {
        let ours = message_id(&entry.run, entry.seq);
        match &entry.message {
            Message::User(prompt) => {
                let hash = self.0.hasher().hash_one(&prompt.id);
                let is_fresh = if self.0.len() < SNAPSHOT_IDS_MAX {
                    self.0.insert(hash)
                } else {
                    !self.0.contains(&hash)
                };
                Some(if is_fresh { prompt.id.clone() } else { ours })
            }
            Message::Reply(blocks) => (!blocks.is_empty()).then_some(ours),
            Message::Result(_) => Some(ours),
            Message::Note(_) => None,
        }
    }
}

struct List<'a> {
    out: &'a mut Events,
    is_empty: bool,
}

impl List<'_> {
    fn begin(&mut self, first_fields: Value) {
        self.out.sink.raw(if std::mem::take(&mut self.is_empty) { "" } else { "," });
        self.out.open_object(first_fields);
    }

    async fn said(&mut self, id: &str, role: &str, text: &Text) -> io::Result<()> {
        self.begin(json!({ "id": id, "role": role }));
        self.out.text_field("content", text).await?;
        self.out.sink.raw("}");
        Ok(())
    }

    async fn reply(&mut self, id: &str, run: &str, blocks: &[Block]) -> io::Result<()> {
        let (mut texts, mut calls) = (Vec::new(), Vec::new());
        for block in blocks {
            match block {
                Block::Reasoning { text: text @ Text::Parts { first, .. }, .. } => {
                    self.said(&message_id(run, *first), "reasoning", text).await?
                }
                Block::Text(text) => texts.push(text),
                Block::Call(call) => calls.push(call),
                Block::Reasoning { .. } | Block::Opaque(_) => {}
            }
        }
        if texts.is_empty() && calls.is_empty() {
            return Ok(());
        }
        self.begin(json!({ "id": id, "role": "assistant" }));
        for (index, text) in texts.iter().enumerate() {
            self.out.sink.raw(if index == 0 { r#","content":""# } else { r"\n" });
            self.out.escaped(text).await?;
        }
        self.out.sink.raw(if texts.is_empty() { "" } else { "\"" });
        for (index, call) in calls.iter().enumerate() {
            self.out.sink.raw(if index == 0 { r#","toolCalls":["# } else { "," });
            self.call(call).await?;
        }
        self.out.sink.raw(if calls.is_empty() { "}" } else { "]}" });
        Ok(())
    }

    async fn call(&mut self, call: &Call) -> io::Result<()> {
        self.out.open_object(json!({ "id": call.id, "type": "function" }));
        self.out.key("function");
        self.out.open_object(json!({ "name": call.name }));
        self.out.text_field("arguments", &call.arguments).await?;
        self.out.sink.raw("}}");
        Ok(())
    }

    async fn result(&mut self, id: &str, result: &CallResult) -> io::Result<()> {
        let content = result_content(result);
        self.begin(json!({ "id": id, "role": "tool" }));
        self.out.text_field("content", &content).await?;
        self.out.field("toolCallId", result.call.as_str());
        if result.is_error {
            self.out.text_field("error", &content).await?;
        }
        self.out.sink.raw("}");
        Ok(())
    }
}
