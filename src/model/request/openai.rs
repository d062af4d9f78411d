//! The body of `POST /chat/completions`.

use std::io;

use super::schema::plain_object;
use super::{CONTINUE, EMPTY_PROMPT, EMPTY_RESULT, Plan, Writer, legal_name};
use crate::record::{Block, Call, CallResult, FileRef, Message, Text};

const RESULT_IMAGES: &str = "The images from the tool results above:";

pub async fn write(plan: &Plan, out: &mut Writer) -> io::Result<()> {
    settings(plan, out);
    tools(plan, out).await;
    out.raw(r#","messages":["#);
    let mut messages = Messages {
        out,
        last: None,
        user_parts: !plan.images.is_empty(),
        result_images: Vec::new(),
        replay: plan.shape.replay_reasoning,
    };
    if !plan.system.trim().is_empty() {
        messages.begin(Role::System, r#"{"role":"system","content":"#);
        messages.out.json(&plan.system);
    }
    while let Some(message) = messages.out.transcript.next().await? {
        if !matches!(message, Message::Result(_)) {
            messages.show_result_images().await?;
        }
        match message {
            Message::User(prompt) => messages.user(&prompt.text, prompt.files).await?,
            Message::Note(text) => messages.user(&text, Vec::new()).await?,
            Message::Reply(blocks) => messages.reply(&blocks).await?,
            Message::Result(result) => messages.result(result).await?,
        }
        messages.out.room().await;
    }
    messages.show_result_images().await?;
    messages.ensure_prompt();
    messages.end();
    out.raw("]}");
    Ok(())
}

fn settings(plan: &Plan, out: &Writer) {
    out.raw(r#"{"model":"#);
    out.json(&plan.model);
    out.raw(r#","stream":true"#);
    if plan.shape.stream_options {
        out.raw(r#","stream_options":{"include_usage":true}"#);
    }
    if plan.shape.send_limit {
        out.raw(format!(r#","{}":{}"#, plan.shape.limit_name, plan.output_tokens));
    }
    if let Some(effort) = &plan.shape.effort {
        out.raw(r#","reasoning_effort":"#);
        out.json(effort);
    }
}

async fn tools(plan: &Plan, out: &Writer) {
    for (index, tool) in plan.tools.iter().enumerate() {
        out.raw(if index == 0 { r#","tools":["# } else { "," });
        out.raw(r#"{"type":"function","function":{"name":"#);
        out.json(&tool.name);
        out.raw(r#","description":"#);
        out.json(&tool.description);
        out.raw(r#","parameters":"#);
        out.json(&plain_object(&tool.input_schema));
        out.raw(if index + 1 == plan.tools.len() { "}}]" } else { "}}" });
        out.room().await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// A message is closed by whatever follows. So adjacent ones of the user become one, which the
/// chat templates of many local models insist on.
struct Messages<'a> {
    out: &'a mut Writer,
    last: Option<Role>,
    /// Content is a list of parts only in a request with images, as not every server takes one.
    user_parts: bool,
    /// A result holds only text, so its images wait for the end of the run of results.
    result_images: Vec<FileRef>,
    replay: bool,
}

impl Messages<'_> {
    fn begin(&mut self, role: Role, start: &str) {
        self.end();
        self.out.raw(if self.last.is_some() { "," } else { "" });
        self.out.raw(start);
        self.last = Some(role);
    }

    fn end(&self) {
        self.out.raw(match self.last {
            None => "",
            Some(Role::User) if self.user_parts => "]}",
            Some(Role::User) => "\"}",
            Some(_) => "}",
        });
    }

    fn begin_user_text(&mut self) {
        match (self.last == Some(Role::User), self.user_parts) {
            (true, true) => self.out.raw(r#",{"type":"text","text":""#),
            (true, false) => self.out.escaped("\n\n"),
            (false, true) => {
                self.begin(Role::User, r#"{"role":"user","content":[{"type":"text","text":""#);
            }
            (false, false) => self.begin(Role::User, r#"{"role":"user","content":""#),
        }
    }

    fn end_user_text(&self) {
        self.out.raw(if self.user_parts { "\"}" } else { "" });
    }

    fn say(&mut self, words: &str) {
        self.begin_user_text();
        self.out.escaped(words);
        self.end_user_text();
    }

    /// A reply must answer something: a user or a tool.
    fn ensure_prompt(&mut self) {
        if !matches!(self.last, Some(Role::User | Role::Tool)) {
            self.say(CONTINUE);
        }
    }

    async fn user(&mut self, text: &Text, files: Vec<FileRef>) -> io::Result<()> {
        self.begin_user_text();
        self.out.content(text, &files, EMPTY_PROMPT).await?;
        self.end_user_text();
        let images = self.out.images_among(files);
        self.images(images).await
    }

    async fn images(&mut self, images: Vec<FileRef>) -> io::Result<()> {
        for file in images {
            let Some(blob) = self.out.transcript.file(&file).await? else { continue };
            self.out.raw(r#",{"type":"image_url","image_url":{"url":"data:"#);
            self.out.escaped(&file.media_type);
            self.out.raw(";base64,");
            self.out.base64(blob).await?;
            self.out.raw("\"}}");
        }
        Ok(())
    }

    async fn result(&mut self, result: CallResult) -> io::Result<()> {
        self.begin(Role::Tool, r#"{"role":"tool","tool_call_id":"#);
        self.out.json(&result.call);
        self.out.raw(r#","content":""#);
        self.out.content(&result.output, &result.files, EMPTY_RESULT).await?;
        self.out.raw("\"");
        self.result_images.extend(self.out.images_among(result.files));
        Ok(())
    }

    async fn show_result_images(&mut self) -> io::Result<()> {
        let images = std::mem::take(&mut self.result_images);
        if !images.is_empty() {
            self.say(RESULT_IMAGES);
        }
        self.images(images).await
    }

    async fn reply(&mut self, blocks: &[Block]) -> io::Result<()> {
        let has_text = self.reply_text(blocks).await?;
        if !blocks.iter().any(|block| matches!(block, Block::Call(_))) {
            return Ok(());
        }
        if !has_text {
            self.begin_reply("\"\"");
        }
        if self.replay {
            self.reasoning(blocks).await?;
        }
        let mut lead = r#","tool_calls":["#;
        for (index, block) in blocks.iter().enumerate() {
            if let Block::Call(call) = block {
                self.out.raw(std::mem::replace(&mut lead, ","));
                self.call(call, blocks[..index].last()).await?;
            }
        }
        self.out.raw("]");
        Ok(())
    }

    fn begin_reply(&mut self, content_start: &str) {
        self.ensure_prompt();
        self.begin(Role::Assistant, r#"{"role":"assistant","content":"#);
        self.out.raw(content_start);
    }

    /// Begins the message if the reply has any text, and says whether it has.
    async fn reply_text(&mut self, blocks: &[Block]) -> io::Result<bool> {
        let mut begun = false;
        for block in blocks {
            let Block::Text(text) = block else { continue };
            let Some(start) = self.out.begin(text).await? else { continue };
            if !std::mem::replace(&mut begun, true) {
                self.begin_reply("\"");
            }
            self.out.finish(start).await?;
        }
        self.out.raw(if begun { "\"" } else { "" });
        Ok(begun)
    }

    /// DeepSeek and OpenRouter want the reasoning that led to a call back with it.
    async fn reasoning(&mut self, blocks: &[Block]) -> io::Result<()> {
        let mut begun = false;
        for block in blocks {
            let Block::Reasoning { text, .. } = block else { continue };
            if !std::mem::replace(&mut begun, true) {
                self.out.raw(r#","reasoning_content":""#);
            }
            self.out.exact(text).await?;
        }
        self.out.raw(if begun { "\"" } else { "" });
        for block in blocks {
            self.opaque_member(block, "reasoning_details").await?;
        }
        Ok(())
    }

    async fn call(&mut self, call: &Call, before: Option<&Block>) -> io::Result<()> {
        self.out.raw(r#"{"id":"#);
        self.out.json(&call.id);
        let name = legal_name(&call.name);
        self.out.raw(format!(r#","type":"function","function":{{"name":"{name}","arguments":""#));
        let start = self.out.begin(&call.arguments).await?;
        self.out.finish(start.unwrap_or_else(|| "{}".to_owned())).await?;
        self.out.raw("\"}");
        if let Some(block) = before.filter(|_| self.replay) {
            self.opaque_member(block, "extra_content").await?;
        }
        self.out.raw("}");
        Ok(())
    }

    async fn opaque_member(&mut self, block: &Block, key: &str) -> io::Result<()> {
        if let Block::Opaque(json) = block
            && let Some(member) = self.out.opaque(json, key).await?
        {
            self.out.raw(",");
            self.out.raw(member);
        }
        Ok(())
    }
}
