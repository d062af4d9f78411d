//! The body of `POST /chat/completions`.

use std::borrow::Cow;
use std::io;

use super::conversation::{Conversation, ToolShape, write_tools};
use super::{CONTINUE, EMPTY_PROMPT, EMPTY_RESULT, Plan, Writer, legal_name};
use crate::model::dialect::Dialect;
use crate::record::{Block, Call, CallResult, FileRef, Text, sha256_hex};

const RESULT_IMAGES: &str = "The images from the tool results above:";
/// Stands where a server wants a reply to tool results, and the model wrote none.
const NO_REPLY: &str = "(no reply)";
/// What Google documents for a call that has no signature, such as another model's.
const UNSIGNED: &str =
    r#","extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;
const SHORT_ID_CHARACTERS: usize = 9;

pub const TOOL: ToolShape =
    ToolShape { open: r#"{"type":"function","function":{"#, schema_key: "parameters", close: "}}" };

pub async fn write(plan: &Plan, out: &mut Writer) -> io::Result<()> {
    settings(plan, out);
    write_tools(plan, out, &TOOL).await;
    out.raw(r#","messages":["#);
    let mut messages = Messages {
        out,
        dialect: &plan.shape.dialect,
        last: None,
        user_parts: !plan.images.is_empty(),
        result_images: Vec::new(),
        replay: plan.shape.replay_reasoning,
    };
    if !plan.system.trim().is_empty() {
        messages.begin(Role::System, r#"{"role":"system","content":"#);
        messages.out.json(&plan.system);
    }
    messages.write_messages().await?;
    messages.show_result_images().await?;
    messages.ensure_prompt();
    messages.end();
    out.raw("]}");
    Ok(())
}

fn settings(plan: &Plan, out: &Writer) {
    let dialect = &plan.shape.dialect;
    out.raw(r#"{"model":"#);
    out.json(&plan.model);
    out.raw(r#","stream":true"#);
    if dialect.stream_options {
        out.raw(r#","stream_options":{"include_usage":true}"#);
    }
    if plan.shape.send_limit {
        out.raw(format!(r#","{}":{}"#, dialect.limit_name, plan.shape.output_tokens()));
    }
    if let Some(effort) = &dialect.effort {
        out.raw(r#","reasoning_effort":"#);
        out.json(effort);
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
    dialect: &'a Dialect,
    last: Option<Role>,
    /// Content is a list of parts only in a request with images, as not every server takes one.
    user_parts: bool,
    /// A result holds only text, so its images wait for the end of the run of results.
    result_images: Vec<FileRef>,
    replay: bool,
}

impl Conversation for Messages<'_> {
    fn out(&mut self) -> &mut Writer {
        self.out
    }

    async fn user(&mut self, text: &Text, files: Vec<FileRef>) -> io::Result<()> {
        self.show_result_images().await?;
        self.begin_user_text();
        self.out.content(text, &files, EMPTY_PROMPT).await?;
        self.end_user_text();
        let images = self.out.images_among(files);
        self.images(images).await
    }

    async fn reply(&mut self, blocks: &[Block]) -> io::Result<()> {
        self.show_result_images().await?;
        if self.out.up_to_last_output(blocks).await?.is_empty() {
            return Ok(());
        }
        self.ensure_prompt();
        self.begin(Role::Assistant, r#"{"role":"assistant","content":""#);
        self.out.answer(blocks).await?;
        self.out.raw("\"");
        let has_calls = blocks.iter().any(|block| block.call().is_some());
        self.reasoning(blocks, has_calls).await?;
        let mut is_first = true;
        for (index, block) in blocks.iter().enumerate() {
            let Block::Call(call) = block else { continue };
            self.out.raw(if is_first { r#","tool_calls":["# } else { "," });
            self.call(call, blocks[..index].last(), std::mem::take(&mut is_first)).await?;
        }
        self.out.raw(if has_calls { "]" } else { "" });
        Ok(())
    }

    async fn result(&mut self, result: CallResult) -> io::Result<()> {
        self.begin(Role::Tool, r#"{"role":"tool","tool_call_id":"#);
        self.out.json(&self.call_id(&result.call));
        self.out.raw(r#","content":""#);
        self.out.content(&result.output, &result.files, EMPTY_RESULT).await?;
        self.out.raw("\"");
        self.result_images.extend(self.out.images_among(result.files));
        Ok(())
    }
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
        if self.last == Some(Role::Tool) && self.dialect.reply_after_results {
            self.begin(Role::Assistant, r#"{"role":"assistant","content":"#);
            self.out.json(NO_REPLY);
        }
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

    async fn show_result_images(&mut self) -> io::Result<()> {
        let images = std::mem::take(&mut self.result_images);
        if !images.is_empty() {
            self.say(RESULT_IMAGES);
        }
        self.images(images).await
    }

    /// The reasoning that led to a call goes back with it, so that the model can go on from there.
    async fn reasoning(&mut self, blocks: &[Block], has_calls: bool) -> io::Result<()> {
        let is_text =
            |block: &Block| matches!(block, Block::Reasoning { text, .. } if text.bytes() > 0);
        let has_text = self.replay && blocks.iter().any(is_text);
        let is_due = self.dialect.reasoning_in_every_reply || has_calls && has_text;
        if let Some(name) = self.dialect.reasoning_name.filter(|_| is_due) {
            self.out.raw(format!(r#","{name}":""#));
            match has_text {
                true => self.out.reasoning(blocks).await?,
                // Some servers take an empty string for a missing one.
                false => self.out.raw(" "),
            }
            self.out.raw("\"");
        }
        for block in blocks {
            self.opaque_member(block, "reasoning_details").await?;
        }
        Ok(())
    }

    /// The same for a call and its result, in every request.
    fn call_id<'a>(&self, id: &'a str) -> Cow<'a, str> {
        let is_short =
            id.len() == SHORT_ID_CHARACTERS && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        match self.dialect.short_call_ids && !is_short {
            true => sha256_hex(&[id])[..SHORT_ID_CHARACTERS].to_owned().into(),
            false => id.into(),
        }
    }

    async fn call(
        &mut self,
        call: &Call,
        before: Option<&Block>,
        is_first: bool,
    ) -> io::Result<()> {
        self.out.raw(r#"{"id":"#);
        self.out.json(&self.call_id(&call.id));
        let name = legal_name(&call.name);
        self.out.raw(format!(r#","type":"function","function":{{"name":"{name}","arguments":""#));
        let start = self.out.begin(&call.arguments).await?;
        self.out.finish(start.unwrap_or_else(|| "{}".to_owned())).await?;
        self.out.raw("\"}");
        let is_signed = match before {
            Some(block) => self.opaque_member(block, "extra_content").await?,
            None => false,
        };
        // Of calls that were made together, only the first is signed.
        if self.dialect.signed_calls && is_first && !is_signed {
            self.out.raw(UNSIGNED);
        }
        self.out.raw("}");
        Ok(())
    }

    /// Writes `block` if it holds `key`, and says whether it did.
    async fn opaque_member(&mut self, block: &Block, key: &str) -> io::Result<bool> {
        if let Block::Opaque(json) = block
            && self.replay
            && let Some(member) = self.out.opaque(json, key).await?
        {
            self.out.raw(",");
            self.out.raw(member);
            return Ok(true);
        }
        Ok(false)
    }
}
