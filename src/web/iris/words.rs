//! A call and a question, in the fields that all of Iris's surfaces give them.

use std::io;

use serde::Deserialize;
use serde_json::json;

use crate::limits::PROMPT_START_BYTES;
use crate::limits::peers::STATUS_CHARS_MAX;
use crate::peers::WireQuestion;
use crate::record::{Call, CallResult, Millis, Reason};
use crate::turn::{End, OpenQuestion};
use crate::web::http::json_writer::JsonWriter;

pub const SORRY: &str = "_Sorry, something went wrong_";
pub const STOPPED: &str = "_Stopped_";
pub const CLEARED: &str = "_Context cleared — starting fresh_";
pub const COMPACTING: &str = "_Compacting context..._";
pub const NOTHING_COMPACTED: &str = "_Compaction complete_";

impl JsonWriter {
    /// The call's `label` argument, else its tool's name.
    pub async fn label(&mut self, call: &Call) -> io::Result<String> {
        #[derive(Deserialize)]
        struct Labelled {
            label: String,
        }
        let start = self.texts.start_of(&call.arguments, PROMPT_START_BYTES).await?;
        let label = serde_json::from_str(&start).map_or(call.name.clone(), |it: Labelled| it.label);
        Ok(format!("{label:.STATUS_CHARS_MAX$}"))
    }

    /// Follows `phase` in an open object. `ended` is the call's result and duration.
    pub async fn tool_fields(
        &mut self,
        call: &Call,
        ended: Option<(&CallResult, Millis)>,
    ) -> io::Result<()> {
        let label = self.label(call).await?;
        self.field("id", call.id.as_str());
        self.field("toolName", call.name.as_str());
        self.field("label", label);
        self.key("args");
        self.verbatim(&call.arguments).await?;
        if let Some((result, duration_ms)) = ended {
            self.text_field("result", &result.output).await?;
            self.field("isError", !result.went_well());
            self.field("durationMs", duration_ms);
        }
        Ok(())
    }

    pub async fn question(
        &mut self,
        open: Option<&OpenQuestion>,
    ) -> io::Result<Option<WireQuestion>> {
        let Some(question) = open.map(|open| &open.asked.question) else { return Ok(None) };
        Ok(Some(WireQuestion::new(question, self.texts.json(&question.asks).await?)))
    }

    /// Why a run ended, in an open object.
    pub fn ending_fields(&self, end: &End) {
        self.field("reason", json!(end.reason().unwrap_or(Reason::Interrupted)));
        if let Some(error) = end.error() {
            self.field("error", error);
        }
    }
}

pub fn phase(ended: bool) -> &'static str {
    if ended { "end" } else { "start" }
}
