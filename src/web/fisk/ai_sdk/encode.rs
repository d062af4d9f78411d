//! Events as the AI SDK's chunks. Only what every client from version 6 on can parse is sent.

use std::io;

use serde_json::json;

use crate::record::{
    Asks, Call, CallResult, Channel, Millis, Prompt, Prompted, Question, Reason, RunState,
};
use crate::turn::{End, Event, OpenQuestion};
use crate::web::fisk::events::{Events, delta_opening};

/// The client's parser throws on two keys, also when their letters are escaped. Arguments that may
/// hold one go as text.
const FORBIDDEN_KEY_MARKS: [&str; 5] =
    [r#""__proto__""#, r#""prototype""#, r"\u005f", r"\u006", r"\u007"];

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Live,
    /// With the user's messages, and each block as one delta.
    Replay,
}

pub struct Encoder {
    out: Events,
    base_path: String,
    mode: Mode,
    /// Adds what the console shows and stock clients have no field for.
    detail: bool,
    blocks: u64,
    /// Of the open block.
    delta_opening: Option<String>,
    in_step: bool,
}

/// A question that is put again needs a new id, or the click lands on the old card.
fn approval_id(OpenQuestion { call, asked, .. }: &OpenQuestion) -> String {
    match asked.again {
        false => format!("approval-{}", call.id),
        true => format!("approval-{}.{}.{}", call.id, asked.question.attempt, asked.seq),
    }
}

pub fn attempt_of(approval_id: &str, call: &str) -> Option<u32> {
    match approval_id.strip_prefix("approval-")?.strip_prefix(call)? {
        "" => Some(1),
        again => again.split('.').nth(1)?.parse().ok(),
    }
}

impl Encoder {
    pub fn new(out: Events, base_path: String, mode: Mode, detail: bool) -> Self {
        Self { out, base_path, mode, detail, blocks: 0, delta_opening: None, in_step: false }
    }

    pub async fn run(mut self, message_id: String) -> io::Result<()> {
        self.out.send(json!({ "type": "start", "messageId": message_id }));
        loop {
            let event = match (self.mode, &self.delta_opening) {
                (Mode::Replay, Some(_)) => self.out.next_without_comments().await,
                _ => self.out.next().await,
            };
            match (event, &self.delta_opening) {
                // A compaction's line for stock clients is no part of the thread.
                (Event::BlockStart(..) | Event::Delta | Event::BlockEnd(_), _)
                    if self.detail && self.out.feed.only_compacts() => {}
                (Event::Delta, Some(opening)) if self.mode == Mode::Live => {
                    self.out.send_delta(opening)
                }
                (Event::Delta, _) => self.out.sink.escaped(self.out.feed.text()),
                (Event::End(end), _) => return Box::pin(self.end(*end)).await,
                (event, _) => Box::pin(self.encode(event)).await?,
            }
        }
    }

    async fn encode(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Prompt(prompt) if self.mode == Mode::Replay || self.detail => {
                self.user_message(&prompt).await?
            }
            Event::Reply => {
                self.finish_step();
                self.ensure_step();
            }
            Event::BlockStart(channel, _) => self.start_block(channel),
            Event::BlockEnd(channel) => self.end_block(channel),
            Event::Call(call) => self.input(&call).await?,
            Event::Output(call) if self.mode == Mode::Live => {
                let data = json!({ "toolCallId": call, "delta": self.out.feed.text() });
                self.out
                    .send(json!({ "type": "data-tool-output", "data": data, "transient": true }));
            }
            Event::Result { result, started, shown_as_question, .. } => {
                self.output(&result, started, shown_as_question).await?
            }
            Event::Warning(warning) => {
                self.out.send(json!({ "type": "data-warning", "data": warning }))
            }
            Event::Retry(number) if self.detail && self.mode == Mode::Live => {
                self.out.send(json!({ "type": "data-retry", "data": number, "transient": true }))
            }
            Event::Compacted => {
                self.out.send(json!({ "type": "data-compacted", "data": {}, "transient": true }))
            }
            Event::Prompt(_)
            | Event::Retry(_)
            | Event::Output(_)
            | Event::Delta
            | Event::End(_) => {}
        }
        Ok(())
    }

    fn ensure_step(&mut self) {
        if !std::mem::replace(&mut self.in_step, true) {
            self.out.send(json!({ "type": "start-step" }));
        }
    }

    fn finish_step(&mut self) {
        if std::mem::take(&mut self.in_step) {
            self.out.send(json!({ "type": "finish-step" }));
        }
    }

    fn next_id(&mut self) -> String {
        self.blocks += 1;
        self.blocks.to_string()
    }

    fn start_block(&mut self, channel: Channel) {
        let (kind, id) = (block_kind(channel), self.next_id());
        self.out.send(json!({ "type": format!("{kind}-start"), "id": id }));
        let opening = self.delta_opening.insert(delta_opening(&format!("{kind}-delta"), "id", &id));
        if self.mode == Mode::Replay {
            self.out.sink.raw(opening);
        }
    }

    fn end_block(&mut self, channel: Channel) {
        if self.mode == Mode::Replay {
            self.out.sink.raw("\"");
            self.out.end();
        }
        self.delta_opening = None;
        self.out.send(json!({ "type": format!("{}-end", block_kind(channel)), "id": self.blocks.to_string() }));
    }

    async fn user_message(&mut self, prompt: &Prompt) -> io::Result<()> {
        self.finish_step();
        let id = self.next_id();
        self.out.begin(json!({ "type": "data-user-message", "id": id }));
        self.out.sink.raw(r#","data":{"text":"#);
        self.out.quoted(&prompt.text).await?;
        // A page needs it to edit or regenerate from here.
        self.out.field("messageId", prompt.id.as_str());
        if self.detail {
            self.out.field("at", prompt.at);
            self.out.field("after", json!(self.out.feed.previous_ending()));
        }
        if !prompt.files.is_empty() {
            self.out.field(
                "files",
                prompt
                    .files
                    .iter()
                    .map(|file| self.out.describe(&self.base_path, file))
                    .collect::<Vec<_>>(),
            );
        }
        self.out.sink.raw("}");
        self.out.end();
        Ok(())
    }

    async fn input(&mut self, call: &Call) -> io::Result<()> {
        self.ensure_step();
        if let Some(question) = self.out.feed.question_about(&call.id).cloned()
            && self.detail
            && let asks @ Asks::Approval { .. } = self.out.texts.json(&question.asks).await?
        {
            self.command_line(call, &question, asks);
            return Ok(());
        }
        self.restate_input(call).await
    }

    /// A call that is put to a person is shown as its command line, in place of its arguments.
    fn command_line(&self, call: &Call, question: &Question, asks: Asks) {
        let Asks::Approval { path, tag, command, .. } = asks else { return };
        let input = json!({ "command": command, "tag": tag });
        self.out.begin(json!({ "type": "tool-input-available", "toolCallId": call.id, "toolName": path, "input": input, "dynamic": true }));
        if self.detail {
            self.out.field("approval", json!({ "tool": call.name, "far": question.far.is_some() }));
        }
        self.out.end();
    }

    async fn restate_input(&mut self, call: &Call) -> io::Result<()> {
        let mut is_plain = true;
        for mark in FORBIDDEN_KEY_MARKS.into_iter().filter(|_| !self.detail) {
            is_plain = is_plain
                && !self.out.texts.contains(&call.arguments, mark, str::to_lowercase).await?;
        }
        self.out.begin(
            json!({ "type": "tool-input-available", "toolCallId": call.id, "toolName": call.name }),
        );
        self.out.key("input");
        if is_plain {
            self.out.verbatim(&call.arguments).await?;
        } else {
            self.out.sink.raw(r#"{"json":"#);
            self.out.quoted(&call.arguments).await?;
            self.out.sink.raw("}");
        }
        self.out.field("dynamic", true);
        self.out.end();
        Ok(())
    }

    async fn output(
        &mut self,
        result: &CallResult,
        started: Option<Millis>,
        shown_as_question: bool,
    ) -> io::Result<()> {
        if result.denied && (shown_as_question || self.detail) {
            self.out.send(json!({ "type": "tool-output-denied", "toolCallId": result.call }));
            return Ok(());
        }
        for file in &result.files {
            self.out.send(json!({ "type": "data-file", "id": file.name, "data": self.out.describe(&self.base_path, file) }));
        }
        let (kind, field) = if result.is_error {
            ("tool-output-error", "errorText")
        } else {
            ("tool-output-available", "output")
        };
        self.out.begin(json!({ "type": kind, "toolCallId": result.call }));
        self.out.text_field(field, &result.output).await?;
        self.out.field("dynamic", true);
        if let Some(started) = started.filter(|_| self.detail) {
            self.out.field("durationMs", result.at.saturating_sub(started));
            if result.end.is_some_and(|end| end.state == RunState::Interrupted) {
                let printed = self.out.feed.printed();
                self.out.text_field("printed", &printed).await?;
            }
        }
        if self.detail {
            self.out.field("end", json!(result.end));
        }
        // Otherwise a page that sends tool results by itself would post again for ever.
        self.out.field("providerExecuted", true);
        self.out.end();
        Ok(())
    }

    async fn question(&mut self, question: &OpenQuestion) -> io::Result<()> {
        let OpenQuestion { call, asked, announced } = question;
        let prompted = match self.out.texts.json(&asked.question.asks).await? {
            Asks::Human(prompted) => prompted,
            asks @ Asks::Approval { .. } => {
                // In a new step, a call that the page already has would get a second card.
                if !announced {
                    self.ensure_step();
                }
                self.command_line(call, &asked.question, asks);
                self.out.send(json!({ "type": "tool-approval-request", "approvalId": approval_id(question), "toolCallId": call.id }));
                return Ok(());
            }
        };
        if !announced {
            self.input(call).await?;
        } else if asked.question.far.is_some() {
            // Otherwise the page would go on sending its answer to the sub-agent's last question.
            self.restate_input(call).await?;
        }
        let mut data = json!({ "toolUseId": call.id, "kind": asked.question.kind });
        match prompted {
            Prompted::Confirm { question } => data["question"] = question.into(),
            Prompted::Select { question, options } => {
                (data["question"], data["options"]) = (question.into(), options.into())
            }
            Prompted::Input { question, default } if default.is_empty() => {
                data["question"] = question.into()
            }
            Prompted::Input { question, default } => {
                (data["question"], data["default"]) = (question.into(), default.into())
            }
        }
        self.out.send(json!({ "type": "data-question", "id": call.id, "data": data }));
        Ok(())
    }

    async fn end(&mut self, End { ending, question, .. }: End) -> io::Result<()> {
        if let Some(question) = &question {
            self.question(question).await?;
        }
        self.finish_step();
        let reason = ending.as_ref().map(|ending| ending.reason);
        let finish_reason = match reason {
            Some(Reason::Completed) => "stop",
            Some(Reason::Asked) => "tool-calls",
            Some(Reason::Budget | Reason::MaxIterations) => "length",
            Some(Reason::Error | Reason::Interrupted) => "error",
            Some(Reason::Drained | Reason::Stopped) | None => "other",
        };
        if let Some(error) = ending.and_then(|ending| ending.error) {
            self.out.send(json!({ "type": "error", "errorText": error }));
        }
        self.out.begin(json!({ "type": "finish", "finishReason": finish_reason }));
        if self.detail {
            self.out.field("reason", json!(reason));
            self.out.field("turnReason", json!(self.out.feed.turn_ending()));
            self.out.field("revision", self.out.feed.revision());
            self.out.field("compaction", self.out.feed.only_compacts());
        }
        self.out.end();
        self.out.sink.raw("data: [DONE]\n\n");
        Ok(())
    }
}

fn block_kind(channel: Channel) -> &'static str {
    if channel == Channel::Reasoning { "reasoning" } else { "text" }
}
