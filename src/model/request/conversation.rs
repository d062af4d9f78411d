//! What the body of every API has: a list of tools, and a list of messages.

use std::io;

use super::schema::plain_object;
use super::{Plan, Writer};
use crate::record::{Block, CallResult, FileRef, Message, Text};

/// The JSON around one tool's name, description and schema.
pub struct ToolShape {
    /// Up to the first of the three members.
    pub open: &'static str,
    pub schema_key: &'static str,
    pub close: &'static str,
}

/// Writes the `tools` member, unless there are none.
pub async fn write_tools(plan: &Plan, out: &Writer, shape: &ToolShape) {
    for (index, tool) in plan.tools.iter().enumerate() {
        out.raw(if index == 0 { r#","tools":["# } else { "," });
        out.raw(shape.open);
        out.raw(r#""name":"#);
        out.json(&tool.name);
        out.raw(r#","description":"#);
        out.json(&tool.description);
        out.raw(",");
        out.json(shape.schema_key);
        out.raw(":");
        out.json(&plain_object(&tool.input_schema));
        out.raw(shape.close);
        out.raw(if index + 1 == plan.tools.len() { "]" } else { "" });
        out.room().await;
    }
}

/// How one API writes each kind of message.
pub trait Conversation {
    fn out(&mut self) -> &mut Writer;

    async fn user(&mut self, text: &Text, files: Vec<FileRef>) -> io::Result<()>;

    async fn reply(&mut self, blocks: &[Block]) -> io::Result<()>;

    async fn result(&mut self, result: CallResult) -> io::Result<()>;

    /// Writes all of the transcript's messages, at the pace of whoever reads the body.
    async fn write_messages(&mut self) -> io::Result<()> {
        while let Some(message) = self.out().transcript.next().await? {
            match message {
                Message::User(prompt) => self.user(&prompt.text, prompt.files).await?,
                Message::Note(text) => self.user(&text, Vec::new()).await?,
                Message::Reply(blocks) => self.reply(&blocks).await?,
                Message::Result(result) => self.result(result).await?,
            }
            self.out().room().await;
        }
        Ok(())
    }
}
