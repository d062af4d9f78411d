//! A web thread's runs as Iris's frames.

use std::io;

use serde_json::{Value, json};

use crate::limits::model::RETRIES_MAX;
use crate::limits::web::NOTE_CHARS_MAX;
use crate::peers::WireQuestion;
use crate::record::{Address, Call, CallResult, Millis, Reason, Text};
use crate::turn::{Conclusion, End, MessageEvent, MessageFeed, OpenQuestion};
use crate::web::http::json_writer::JsonWriter;
use crate::web::iris::files;
use crate::web::iris::observed::next_bubble;
use crate::web::iris::words::{self, CLEARED, COMPACTING, NOTHING_COMPACTED, SORRY, STOPPED};

const SILENT: &str = "[SILENT]";

pub struct Frames {
    out: JsonWriter,
    address: Address,
    origin: String,
    bubble: String,
    /// Whether the bubble shows "thinking", and so must be closed.
    is_open: bool,
    /// The model's latest message, until it is shown or turns out to lead to a call.
    unshown: bool,
    compacted: bool,
}

impl Frames {
    pub fn new(out: JsonWriter, address: Address, origin: String) -> Self {
        let bubble = next_bubble("");
        Self { out, address, origin, bubble, is_open: false, unshown: false, compacted: false }
    }

    fn send(&self, frame: Value) {
        self.out.sink.json(&frame);
        self.out.sink.raw("\n");
    }

    fn in_bubble(&self, kind: &str, text: &str) {
        self.send(json!({ "type": kind, "id": self.bubble, "text": text }));
    }

    fn note(&self, text: &str) {
        self.send(json!({ "type": "thread", "text": text }));
    }

    fn open_bubble(&mut self) {
        if !std::mem::replace(&mut self.is_open, true) {
            self.bubble = next_bubble(&self.bubble);
            self.send(json!({ "type": "thinking", "id": self.bubble }));
        }
    }

    pub fn begin_run(&mut self, feed: &MessageFeed) {
        self.out.texts = feed.texts();
        self.bubble = next_bubble(&format!("{}.{}", feed.run.id, feed.seq));
        (self.unshown, self.compacted) = (false, false);
        if feed.is_a_turn() {
            self.open_bubble();
        } else if feed.run.only_compacts {
            self.in_bubble("final", COMPACTING);
        }
    }

    /// `stopping` is the bubble that announced this run's stop.
    pub async fn write(
        &mut self,
        event: MessageEvent,
        feed: &MessageFeed,
        stopping: Option<String>,
    ) -> io::Result<()> {
        match event {
            // It came too late to join, so the answer before it stands by itself.
            MessageEvent::Prompt(_) if self.unshown => self.answer(&feed.answer).await?,
            MessageEvent::Prompt(_) => {}
            MessageEvent::Said(_) => {
                self.open_bubble();
                self.unshown = true;
            }
            MessageEvent::Reasoning(text) => {
                let start = self.start_of(&text).await?;
                self.note(&start);
            }
            MessageEvent::Started(call) => {
                self.open_bubble();
                self.unshown = false;
                self.tool(&call, None).await?;
            }
            MessageEvent::Finished { call, result, duration_ms } => {
                self.finished(&call, &result, duration_ms).await?
            }
            MessageEvent::Status(text) => {
                text.lines().for_each(|line| self.in_bubble("status", line))
            }
            MessageEvent::Retrying(number) => {
                self.open_bubble();
                self.in_bubble("final", &format!("_Retrying ({number}/{RETRIES_MAX})..._"));
            }
            MessageEvent::Compacted if feed.run.only_compacts => self.compacted = true,
            MessageEvent::Compacted => self.note("_Compacted the conversation so far_"),
            MessageEvent::Warning(warning) if warning.error.is_empty() => {}
            MessageEvent::Warning(warning) => self.note(&format!("_Warning: {}_", warning.error)),
            MessageEvent::End(end) => self.end(&end, feed, stopping).await?,
        }
        Ok(())
    }

    async fn start_of(&mut self, text: &Text) -> io::Result<String> {
        let start = self.out.texts.start_of(text, NOTE_CHARS_MAX * char::MAX_LEN_UTF8).await?;
        Ok(format!("{start:.NOTE_CHARS_MAX$}"))
    }

    async fn tool(&mut self, call: &Call, ended: Option<(&CallResult, Millis)>) -> io::Result<()> {
        self.out.open_object(json!({ "type": "tool", "phase": words::phase(ended.is_some()) }));
        self.out.tool_fields(call, ended).await?;
        self.out.sink.raw("}\n");
        Ok(())
    }

    async fn finished(
        &mut self,
        call: &Call,
        result: &CallResult,
        duration_ms: Millis,
    ) -> io::Result<()> {
        for file in &result.files {
            let url = files::url(&self.address, file);
            self.send(json!({ "type": "file", "url": url, "title": file.title }));
        }
        self.tool(call, Some((result, duration_ms))).await?;
        let mark = if result.went_well() { '✓' } else { '✗' };
        let (label, seconds) = (self.out.label(call).await?, duration_ms as f64 / 1000.0);
        let output = self.start_of(&result.output).await?.replace('\n', "\n    ");
        self.note(&format!("{mark} {label} ({seconds:.1}s)\n\n    {output}"));
        Ok(())
    }

    /// Closes the bubble with `texts`, unless there is nothing to show.
    async fn answer(&mut self, texts: &[Text]) -> io::Result<()> {
        let Some(first) = texts.first().filter(|_| self.is_open) else { return Ok(()) };
        if self.start_of(first).await?.trim_start().starts_with(SILENT) {
            self.delete_bubble();
        } else {
            self.out.open_object(json!({ "type": "final", "id": self.bubble }));
            self.out.joined_field("text", texts).await?;
            self.out.sink.raw("}\n");
        }
        (self.is_open, self.unshown) = (false, false);
        Ok(())
    }

    fn delete_bubble(&mut self) {
        if std::mem::take(&mut self.is_open) {
            self.send(json!({ "type": "delete", "id": self.bubble }));
        }
    }

    async fn end(
        &mut self,
        end: &End,
        feed: &MessageFeed,
        stopping: Option<String>,
    ) -> io::Result<()> {
        let conclusion = feed.conclusion(end);
        let is_stopped = matches!(conclusion, Conclusion::Stopped(_));
        match (end.error(), self.out.question(end.question.as_ref()).await?) {
            _ if feed.run.only_compacts => self.in_bubble("update", &self.compaction(end)),
            (None, _) if feed.is_reset => self.in_bubble("final", CLEARED),
            (Some(error), _) if feed.is_routed() || !feed.is_a_turn() => {
                self.send(json!({ "type": "error", "message": error }))
            }
            (Some(error), _) => {
                self.open_bubble();
                if matches!(conclusion, Conclusion::Cut(_)) {
                    self.answer(&feed.answer).await?;
                } else {
                    self.in_bubble("final", SORRY);
                    self.is_open = false;
                }
                self.note(&format!("_Error: {error}_"));
            }
            (None, Some(question)) => {
                self.open_bubble();
                let said = feed.answer.iter().filter(|_| self.unshown).cloned().collect();
                self.ask(said, &question).await?;
            }
            (None, None) => self.answer(&feed.answer).await?,
        }
        match stopping {
            Some(id) => self.send(json!({ "type": "update", "id": id, "text": STOPPED })),
            None if is_stopped && feed.is_a_turn() => {
                let id = next_bubble(&self.bubble);
                self.send(json!({ "type": "final", "id": id, "text": STOPPED }));
            }
            None => {}
        }
        self.delete_bubble();
        self.out.open_object(json!({ "type": "end", "id": self.bubble }));
        self.out.ending_fields(end);
        self.out.sink.raw("}\n");
        Ok(())
    }

    fn compaction(&self, end: &End) -> String {
        match (end.error(), &end.ending) {
            (Some(error), _) => format!("_Not compacted: {error}_"),
            (_, Some(ending)) if ending.reason == Reason::Stopped => {
                "_Not compacted: stopped_".into()
            }
            (_, Some(ending)) if self.compacted => {
                format!("_Compacted: {} tokens summarised_", grouped(ending.totals.context_tokens))
            }
            _ => NOTHING_COMPACTED.into(),
        }
    }

    /// For a socket that connects while a question is open.
    pub async fn ask_again(&mut self, open: Option<OpenQuestion>) -> io::Result<()> {
        match self.out.question(open.as_ref()).await? {
            Some(question) => self.ask(Vec::new(), &question).await,
            None => Ok(()),
        }
    }

    async fn ask(&mut self, mut said: Vec<Text>, question: &WireQuestion) -> io::Result<()> {
        let Self { origin, address, .. } = self;
        let place = format!(
            "Answer it in the console, at {origin}/#/chat/{}. A new message declines it.",
            address.key.session
        );
        let gap = if said.is_empty() { "" } else { "\n" };
        said.push(Text::Inline(format!("{gap}{}", question.in_words(&place))));
        self.out.open_object(json!({ "type": "final", "id": self.bubble }));
        self.out.joined_field("text", &said).await?;
        self.out.sink.raw("}\n");
        self.is_open = false;
        self.send(json!({ "type": "question", "question": question }));
        Ok(())
    }
}

fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
