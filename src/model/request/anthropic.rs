//! The body of `POST /v1/messages`.

use std::io;

use super::conversation::{Conversation, ToolShape, write_tools};
use super::{CONTINUE, EMPTY_PROMPT, EMPTY_RESULT, Plan, Writer, legal_name};
use crate::model::dialect::Thinking;
use crate::record::{Block, CallResult, FileRef, Text};

const CACHE_MARK: &str = r#","cache_control":{"type":"ephemeral"}"#;
/// The least that the API takes.
const THINKING_TOKENS_MIN: u32 = 1024;

const TOOL: ToolShape = ToolShape { open: "{", schema_key: "input_schema", close: "}" };

pub async fn write(plan: &Plan, out: &mut Writer) -> io::Result<()> {
    let cache_mark = if plan.shape.dialect.cache_marks { CACHE_MARK } else { "" };
    settings(plan, out);
    write_tools(plan, out, &TOOL).await;
    if !plan.system.trim().is_empty() {
        out.raw(r#","system":[{"type":"text","text":"#);
        out.json(&plan.system);
        out.raw(format!("{cache_mark}}}]"));
    }
    out.raw(r#","messages":["#);
    let mut messages = Messages { out, role: None, replay: plan.shape.replay_reasoning };
    messages.write_messages().await?;
    messages.ensure_user();
    out.raw(format!("{cache_mark}}}]}}]}}"));
    Ok(())
}

fn settings(plan: &Plan, out: &Writer) {
    let output_tokens = plan.shape.output_tokens();
    out.raw(r#"{"model":"#);
    out.json(&plan.model);
    out.raw(format!(r#","stream":true,"max_tokens":{output_tokens}"#));
    let budget = (output_tokens / 2).max(THINKING_TOKENS_MIN);
    match plan.shape.thinking() {
        Some(Thinking::Adaptive) if plan.shape.dialect.reasoning_summary => {
            out.raw(r#","thinking":{"type":"adaptive","display":"summarized"}"#);
        }
        Some(Thinking::Adaptive) => out.raw(r#","thinking":{"type":"adaptive"}"#),
        Some(Thinking::Disabled) => out.raw(r#","thinking":{"type":"disabled"}"#),
        Some(Thinking::Budgeted) if budget < output_tokens => {
            out.raw(format!(r#","thinking":{{"type":"enabled","budget_tokens":{budget}}}"#));
        }
        Some(Thinking::Budgeted) | None => {}
    }
    if let Some(effort) = &plan.shape.dialect.effort {
        out.raw(r#","output_config":{"effort":"#);
        out.json(effort);
        out.raw("}");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    User,
    Assistant,
}

/// A block's closing brace is written by whatever follows, so the last can take the cache mark.
struct Messages<'a> {
    out: &'a mut Writer,
    role: Option<Role>,
    replay: bool,
}

impl Conversation for Messages<'_> {
    fn out(&mut self) -> &mut Writer {
        self.out
    }

    async fn user(&mut self, text: &Text, files: Vec<FileRef>) -> io::Result<()> {
        self.block(Role::User, r#"{"type":"text","text":""#);
        self.out.content(text, &files, EMPTY_PROMPT).await?;
        self.out.raw("\"");
        self.images(files).await
    }

    async fn reply(&mut self, blocks: &[Block]) -> io::Result<()> {
        // The API refuses a message that ends in thinking.
        let blocks = match blocks {
            [Block::Text(_)] => blocks,
            _ => self.out.up_to_last_output(blocks).await?,
        };
        let mut begun = false;
        for block in blocks {
            self.reply_block(block, &mut begun).await?;
        }
        Ok(())
    }

    async fn result(&mut self, result: CallResult) -> io::Result<()> {
        self.block(Role::User, r#"{"type":"tool_result","tool_use_id":"#);
        self.out.json(&result.call);
        self.out.raw(if result.is_error { r#","is_error":true"# } else { "" });
        let (open, close) = match result.files.is_empty() {
            true => (r#","content":""#, ""),
            false => (r#","content":[{"type":"text","text":""#, "}]"),
        };
        self.out.raw(open);
        self.out.content(&result.output, &result.files, EMPTY_RESULT).await?;
        self.out.raw("\"");
        self.images(result.files).await?;
        self.out.raw(close);
        Ok(())
    }
}

impl Messages<'_> {
    /// Begins a block, and a message too if the role changes.
    fn block(&mut self, role: Role, start: &str) {
        if self.role == Some(role) {
            self.out.raw("},");
        } else {
            self.out.raw(if self.role.is_some() { "}]}," } else { "" });
            self.out.raw(match role {
                Role::User => r#"{"role":"user","content":["#,
                Role::Assistant => r#"{"role":"assistant","content":["#,
            });
        }
        self.role = Some(role);
        self.out.raw(start);
    }

    /// Also between two replies, so that what was once sent stays a prefix of every later request.
    fn ensure_user(&mut self) {
        if self.role != Some(Role::User) {
            self.block(Role::User, r#"{"type":"text","text":"#);
            self.out.json(CONTINUE);
        }
    }

    /// Adds blocks after the open one, and leaves the last of them open.
    async fn images(&mut self, files: Vec<FileRef>) -> io::Result<()> {
        for file in self.out.images_among(files) {
            let Some(blob) = self.out.transcript.file(&file).await? else { continue };
            self.out.raw(r#"},{"type":"image","source":{"type":"base64","media_type":"#);
            self.out.json(&file.media_type);
            self.out.raw(r#","data":""#);
            self.out.base64(blob).await?;
            self.out.raw("\"}");
        }
        Ok(())
    }

    fn assistant_block(&mut self, begun: &mut bool, start: &str) {
        if !std::mem::replace(begun, true) {
            self.ensure_user();
        }
        self.block(Role::Assistant, start);
    }

    async fn reply_block(&mut self, block: &Block, begun: &mut bool) -> io::Result<()> {
        match block {
            Block::Text(text) => {
                let Some(start) = self.out.begin(text).await? else { return Ok(()) };
                self.assistant_block(begun, r#"{"type":"text","text":""#);
                self.out.finish(start).await?;
                self.out.raw("\"");
            }
            Block::Reasoning { text, signature: Some(signature) } if self.replay => {
                self.assistant_block(begun, r#"{"type":"thinking","thinking":""#);
                self.out.exact(text).await?;
                self.out.raw(r#"","signature":""#);
                self.out.exact(signature).await?;
                self.out.raw("\"");
            }
            Block::Opaque(json) if self.replay => {
                let Some(members) = self.out.opaque(json, "type").await? else { return Ok(()) };
                self.assistant_block(begun, "{");
                self.out.raw(members);
            }
            Block::Call(call) => {
                self.assistant_block(begun, r#"{"type":"tool_use","id":"#);
                self.out.json(&call.id);
                self.out.raw(format!(r#","name":"{}","input":"#, legal_name(&call.name)));
                let start = self.out.begin(&call.arguments).await?;
                self.out.finish_raw(start.unwrap_or_else(|| "{}".to_owned())).await?;
            }
            Block::Reasoning { .. } | Block::Opaque(_) => {}
        }
        Ok(())
    }
}
