//! The body of `POST /responses`. Nothing is stored on the server, so each holds the whole history.

use std::io;

use super::conversation::{Conversation, ToolShape, write_tools};
use super::{CONTINUE, EMPTY_PROMPT, EMPTY_RESULT, Plan, Writer, legal_name};
use crate::record::{Block, CallResult, FileRef, Text};

/// Strict, the default, would make every optional parameter a required one.
const TOOL: ToolShape = ToolShape {
    open: r#"{"type":"function","strict":false,"#,
    schema_key: "parameters",
    close: "}",
};

pub async fn write(plan: &Plan, out: &mut Writer) -> io::Result<()> {
    settings(plan, out);
    write_tools(plan, out, &TOOL).await;
    out.raw(r#","input":["#);
    let replay = plan.shape.replay_reasoning && plan.shape.dialect.encrypted_reasoning;
    let mut items = Items { out, last: None, replay };
    items.write_messages().await?;
    items.ensure_prompt();
    out.raw("]}");
    Ok(())
}

fn settings(plan: &Plan, out: &Writer) {
    let dialect = &plan.shape.dialect;
    out.raw(r#"{"model":"#);
    out.json(&plan.model);
    out.raw(r#","stream":true,"store":false"#);
    if plan.shape.send_limit {
        out.raw(format!(r#","max_output_tokens":{}"#, plan.shape.output_tokens()));
    }
    if dialect.encrypted_reasoning {
        out.raw(r#","include":["reasoning.encrypted_content"]"#);
    }
    let mut reasoning = serde_json::Map::new();
    reasoning.extend(dialect.effort.as_deref().map(|effort| ("effort".into(), effort.into())));
    reasoning.extend(dialect.reasoning_summary.then(|| ("summary".into(), "auto".into())));
    if !reasoning.is_empty() {
        out.raw(r#","reasoning":"#);
        out.json(&reasoning);
    }
    if !plan.system.trim().is_empty() {
        out.raw(r#","instructions":"#);
        out.json(&plan.system);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    /// The user, or a tool.
    Input,
    Model,
}

struct Items<'a> {
    out: &'a mut Writer,
    last: Option<Side>,
    replay: bool,
}

impl Conversation for Items<'_> {
    fn out(&mut self) -> &mut Writer {
        self.out
    }

    async fn user(&mut self, text: &Text, files: Vec<FileRef>) -> io::Result<()> {
        self.begin(Side::Input, r#"{"role":"user","content":"#);
        self.content(text, files, EMPTY_PROMPT).await
    }

    async fn reply(&mut self, blocks: &[Block]) -> io::Result<()> {
        // The API refuses reasoning that led to nothing.
        let blocks = self.out.up_to_last_output(blocks).await?;
        if !blocks.is_empty() {
            self.ensure_prompt();
        }
        let mut phase = None;
        for block in blocks {
            match block {
                Block::Text(text) => {
                    let Some(start) = self.out.begin(text).await? else { continue };
                    self.begin(Side::Model, r#"{"role":"assistant","content":""#);
                    self.out.finish(start).await?;
                    self.out.raw(phase.take().map_or("\"}".into(), |it| format!("\",{it}}}")));
                }
                Block::Call(call) => {
                    self.begin(Side::Model, r#"{"type":"function_call","call_id":"#);
                    self.out.json(&call.id);
                    self.out.raw(format!(r#","name":"{}","arguments":""#, legal_name(&call.name)));
                    let start = self.out.begin(&call.arguments).await?;
                    self.out.finish(start.unwrap_or_else(|| "{}".to_owned())).await?;
                    self.out.raw("\"}");
                }
                Block::Opaque(json) => {
                    phase = self.out.opaque(json, "phase").await?;
                    let item = self.out.opaque(json, "encrypted_content").await?;
                    if let Some(members) = item.filter(|_| self.replay) {
                        self.begin(Side::Model, r#"{"type":"reasoning","summary":[],"#);
                        self.out.raw(members + "}");
                    }
                }
                Block::Reasoning { .. } => {}
            }
        }
        Ok(())
    }

    async fn result(&mut self, result: CallResult) -> io::Result<()> {
        self.begin(Side::Input, r#"{"type":"function_call_output","call_id":"#);
        self.out.json(&result.call);
        self.out.raw(r#","output":"#);
        self.content(&result.output, result.files, EMPTY_RESULT).await
    }
}

impl Items<'_> {
    fn begin(&mut self, side: Side, start: &str) {
        self.out.raw(if self.last.replace(side).is_some() { "," } else { "" });
        self.out.raw(start);
    }

    fn ensure_prompt(&mut self) {
        if self.last != Some(Side::Input) {
            self.begin(Side::Input, r#"{"role":"user","content":"#);
            self.out.json(CONTINUE);
            self.out.raw("}");
        }
    }

    /// Writes an item's last value, and ends the item.
    async fn content(&mut self, text: &Text, files: Vec<FileRef>, empty: &str) -> io::Result<()> {
        let images = self.out.images_among(files.clone());
        let (open, close) = match images.is_empty() {
            true => ("\"", "\"}"),
            false => (r#"[{"type":"input_text","text":""#, "\"}]}"),
        };
        self.out.raw(open);
        self.out.content(text, &files, empty).await?;
        for file in images {
            let Some(blob) = self.out.transcript.file(&file).await? else { continue };
            self.out.raw(r#""},{"type":"input_image","detail":"auto","image_url":"data:"#);
            self.out.escaped(&file.media_type);
            self.out.raw(";base64,");
            self.out.base64(blob).await?;
        }
        self.out.raw(close);
        Ok(())
    }
}
