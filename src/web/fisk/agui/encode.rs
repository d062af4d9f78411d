//! Events as AG-UI's. Only what clients of both 0.x and 1.x take without a warning is sent.

use std::io;

use serde_json::{Value, json};

use super::interrupt::interrupt;
use super::snapshot::{self, file_event, result_content};
use crate::record::{Call, CallResult, Channel, Ending, Reason, Seq};
use crate::turn::{End, Event};
use crate::web::fisk::events::{Events, delta_opening};

pub struct Ids {
    pub thread: String,
    pub run: String,
}

pub struct Encoder {
    out: Events,
    ids: Ids,
    base_path: String,
    /// Of the open block.
    message_id: String,
    delta_opening: String,
    /// The calls that came in the snapshot, and must not come again.
    known_calls: Vec<String>,
}

impl Encoder {
    pub fn new(out: Events, ids: Ids, base_path: String) -> Self {
        Self {
            out,
            ids,
            base_path,
            message_id: String::new(),
            delta_opening: String::new(),
            known_calls: Vec::new(),
        }
    }

    pub async fn run(mut self, with_snapshot: bool) -> io::Result<()> {
        self.out.send(self.about_run("RUN_STARTED"));
        self.custom(
            "fisk.capabilities",
            json!({ "humanInTheLoop": { "interrupts": true, "approveWithEdits": false } }),
        );
        if with_snapshot {
            let sent = Box::pin(snapshot::send(&mut self.out, &self.base_path)).await?;
            self.out.feed.skip_through(sent.through);
            self.known_calls = sent.open_calls;
        }
        loop {
            match self.out.next().await {
                Event::Delta => self.out.send_delta(&self.delta_opening),
                Event::End(end) => return Box::pin(self.end(*end)).await,
                event => Box::pin(self.encode(event)).await?,
            }
        }
    }

    fn about_run(&self, kind: &str) -> Value {
        json!({ "type": kind, "threadId": self.ids.thread, "runId": self.ids.run })
    }

    fn custom(&self, name: &str, value: Value) {
        self.out.send(json!({ "type": "CUSTOM", "name": name, "value": value }));
    }

    fn about_message(&self, kind: &str) -> Value {
        json!({ "type": kind, "messageId": self.message_id })
    }

    async fn encode(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::BlockStart(channel, seq) => self.start_block(channel, seq),
            Event::BlockEnd(Channel::Reasoning) => {
                self.out.send(self.about_message("REASONING_MESSAGE_END"));
                self.out.send(self.about_message("REASONING_END"));
            }
            Event::BlockEnd(_) => self.out.send(self.about_message("TEXT_MESSAGE_END")),
            Event::Call(call) => self.call(&call).await?,
            Event::Output(call) => self.custom(
                "bothy.tool_output",
                json!({ "toolCallId": call, "delta": self.out.feed.text() }),
            ),
            Event::Result { seq, result, .. } => self.result(seq, &result).await?,
            Event::Warning(warning) => self.custom("fisk.warning", json!(warning)),
            Event::Compacted => self.custom("bothy.compacted", json!({})),
            Event::Prompt(_) | Event::Retry(_) | Event::Reply | Event::Delta | Event::End(_) => {}
        }
        Ok(())
    }

    /// A reply's text and calls share its id. Each block of reasoning has its own.
    fn start_block(&mut self, channel: Channel, seq: Seq) {
        let (kind, role) = if channel == Channel::Reasoning {
            self.message_id = self.out.feed.message_id(seq);
            self.out.send(self.about_message("REASONING_START"));
            ("REASONING_MESSAGE", "reasoning")
        } else {
            self.message_id = self.out.feed.reply_id().to_owned();
            ("TEXT_MESSAGE", "assistant")
        };
        self.out.send(
            json!({ "type": format!("{kind}_START"), "messageId": self.message_id, "role": role }),
        );
        self.delta_opening =
            delta_opening(&format!("{kind}_CONTENT"), "messageId", &self.message_id);
    }

    async fn call(&mut self, call: &Call) -> io::Result<()> {
        if self.known_calls.contains(&call.id) {
            return Ok(());
        }
        let parent = self.out.feed.reply_id();
        self.out.send(json!({ "type": "TOOL_CALL_START", "toolCallId": call.id, "toolCallName": call.name, "parentMessageId": parent }));
        self.out.begin(json!({ "type": "TOOL_CALL_ARGS", "toolCallId": call.id }));
        self.out.text_field("delta", &call.arguments).await?;
        self.out.end();
        self.out.send(json!({ "type": "TOOL_CALL_END", "toolCallId": call.id }));
        Ok(())
    }

    async fn result(&mut self, seq: Seq, result: &CallResult) -> io::Result<()> {
        let id = self.out.feed.message_id(seq);
        for file in &result.files {
            self.out.send(file_event(&self.out, &self.base_path, &id, file));
        }
        self.out.begin(
            json!({ "type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": result.call }),
        );
        self.out.text_field("content", &result_content(result)).await?;
        self.out.field("role", "tool");
        self.out.end();
        // The protocol's result has no flag for these.
        if result.is_error || result.denied {
            self.custom(
                if result.denied { "bothy.tool_denied" } else { "bothy.tool_error" },
                json!({ "toolCallId": result.call }),
            );
        }
        Ok(())
    }

    async fn end(&mut self, End { ending, question, prompt_not_taken }: End) -> io::Result<()> {
        let mut last = self.about_run("RUN_FINISHED");
        if let Some(open) = question {
            if !open.announced {
                self.call(&open.call).await?;
            }
            let asks = self.out.texts.json(&open.asked.question.asks).await?;
            last["outcome"] = json!({ "type": "interrupt", "interrupts": [interrupt(&open.asked.question, &asks)] });
        } else if let Some(Ending { error: Some(message), code, .. }) = ending {
            if prompt_not_taken {
                self.custom("fisk.prompt_not_taken", json!({ "message": message }));
            }
            last = json!({ "type": "RUN_ERROR", "message": message });
            code.iter().for_each(|code| last["code"] = json!(code));
        } else {
            last["result"] = match ending.map(|ending| ending.reason) {
                Some(Reason::Stopped) => json!({ "reason": "stopped" }),
                Some(reason) => json!({ "reason": reason.terminal() }),
                None => json!({}),
            };
            last["outcome"] = json!({ "type": "success" });
        }
        self.out.send(last);
        Ok(())
    }
}
