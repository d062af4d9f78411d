//! The body of Ollama's `POST /api/chat`.

use std::io;

use super::conversation::{Conversation, write_tools};
use super::{CONTINUE, EMPTY_PROMPT, EMPTY_RESULT, Plan, Writer, chat, legal_name};
use crate::model::dialect::Thinking;
use crate::record::{Block, CallResult, FileRef, Text};

pub async fn write(plan: &Plan, out: &mut Writer) -> io::Result<()> {
    settings(plan, out);
    write_tools(plan, out, &chat::TOOL).await;
    out.raw(r#","messages":["#);
    let mut messages = Messages { out, separator: "", awaits_reply: false, calls: Vec::new() };
    if !plan.system.trim().is_empty() {
        messages.begin(r#"{"role":"system","content":"#, false);
        messages.out.json(&plan.system);
        messages.out.raw("}");
    }
    messages.write_messages().await?;
    messages.ensure_prompt();
    out.raw("]}");
    Ok(())
}

fn settings(plan: &Plan, out: &Writer) {
    let dialect = &plan.shape.dialect;
    out.raw(r#"{"model":"#);
    out.json(&plan.model);
    // Otherwise the oldest messages are dropped in silence, before the reply or during it.
    out.raw(r#","stream":true,"truncate":false,"shift":false"#);
    out.raw(format!(r#","options":{{"num_predict":{}"#, plan.shape.output_tokens()));
    out.raw(dialect.window_to_load.map_or("}".into(), |it| format!(r#","num_ctx":{it}}}"#)));
    match (dialect.thinking, dialect.effort.as_deref()) {
        (Some(Thinking::Disabled), _) | (_, Some("none")) => out.raw(r#","think":false"#),
        (_, Some(effort)) => {
            out.raw(r#","think":"#);
            out.json(effort);
        }
        (Some(_), None) => out.raw(r#","think":true"#),
        (None, None) => {}
    }
}

struct Messages<'a> {
    out: &'a mut Writer,
    separator: &'static str,
    /// The last message is the user's or a tool's.
    awaits_reply: bool,
    /// The id and the tool of each call in the latest reply, since a result names its tool.
    calls: Vec<(String, String)>,
}

impl Conversation for Messages<'_> {
    fn out(&mut self) -> &mut Writer {
        self.out
    }

    async fn user(&mut self, text: &Text, files: Vec<FileRef>) -> io::Result<()> {
        self.begin(r#"{"role":"user""#, true);
        self.content(text, files, EMPTY_PROMPT).await
    }

    async fn reply(&mut self, blocks: &[Block]) -> io::Result<()> {
        if self.out.up_to_last_output(blocks).await?.is_empty() {
            return Ok(());
        }
        self.ensure_prompt();
        self.begin(r#"{"role":"assistant","content":""#, false);
        self.out.answer(blocks).await?;
        self.calls.clear();
        if blocks.iter().any(|block| block.call().is_some()) {
            self.out.raw(r#"","thinking":""#);
            self.out.reasoning(blocks).await?;
        }
        self.out.raw("\"");
        for call in blocks.iter().filter_map(Block::call) {
            let name = legal_name(&call.name);
            self.out.raw(if self.calls.is_empty() { r#","tool_calls":["# } else { "," });
            self.out.raw(r#"{"id":"#);
            self.out.json(&call.id);
            self.out.raw(format!(r#","function":{{"name":"{name}","arguments":"#));
            let start = self.out.begin(&call.arguments).await?;
            self.out.finish_raw(start.unwrap_or_else(|| "{}".to_owned())).await?;
            self.out.raw("}}");
            self.calls.push((call.id.clone(), name));
        }
        self.out.raw(if self.calls.is_empty() { "}" } else { "]}" });
        Ok(())
    }

    async fn result(&mut self, result: CallResult) -> io::Result<()> {
        self.begin(r#"{"role":"tool","tool_call_id":"#, true);
        self.out.json(&result.call);
        if let Some((_, name)) = self.calls.iter().find(|(id, _)| *id == result.call) {
            self.out.raw(format!(r#","tool_name":"{name}""#));
        }
        self.content(&result.output, result.files, EMPTY_RESULT).await
    }
}

impl Messages<'_> {
    fn begin(&mut self, start: &str, awaits_reply: bool) {
        self.out.raw(std::mem::replace(&mut self.separator, ","));
        self.out.raw(start);
        self.awaits_reply = awaits_reply;
    }

    fn ensure_prompt(&mut self) {
        if !self.awaits_reply {
            self.begin(r#"{"role":"user","content":"#, true);
            self.out.json(CONTINUE);
            self.out.raw("}");
        }
    }

    /// Writes the rest of a message.
    async fn content(&mut self, text: &Text, files: Vec<FileRef>, empty: &str) -> io::Result<()> {
        self.out.raw(r#","content":""#);
        self.out.content(text, &files, empty).await?;
        let (mut lead, mut end) = (r#"","images":[""#, "\"}");
        for file in self.out.images_among(files) {
            let Some(blob) = self.out.transcript.file(&file).await? else { continue };
            self.out.raw(lead);
            self.out.base64(blob).await?;
            (lead, end) = (r#"",""#, "\"]}");
        }
        self.out.raw(end);
        Ok(())
    }
}
