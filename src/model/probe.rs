//! Trying a model out, for the owner who is setting it up.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use super::{Model, ModelError, Output, Request, Transcript, catalog};
use crate::config::Provider;
use crate::limits::model::{PROBE_OUTPUT_TOKENS, PROBE_TIMEOUT, REACH_TIMEOUT};
use crate::record::{Behavior, FileRef, Message, Text, ToolDefinition};
use crate::store::Blob;

const TOOL: &str = "report_ready";
const OLLAMA_PORT: &str = ":11434";
const OLLAMA_LISTENS: &str = "Ollama listens only on its own machine until you set \
    OLLAMA_HOST=0.0.0.0 there and restart it.";
const OLLAMA_TRUNCATES: &str = "Ollama cuts long conversations short without saying so: set \
    OLLAMA_CONTEXT_LENGTH on its machine, to 16384 or more, and enter the same number here.";

#[derive(Default, Serialize)]
pub struct Trial {
    pub models: Vec<String>,
    pub steps: Vec<Step>,
    pub context_tokens: Option<u64>,
}

#[derive(Serialize)]
pub struct Step {
    name: &'static str,
    ok: bool,
    detail: String,
}

impl Trial {
    fn note(&mut self, name: &'static str, outcome: Result<String, String>) {
        let ok = outcome.is_ok();
        self.steps.push(Step { name, ok, detail: outcome.unwrap_or_else(|cause| cause) });
    }
}

impl Model {
    /// Whether the server answers and takes the key. It spends no tokens.
    pub async fn reach(&self) -> Result<(), String> {
        match timeout(REACH_TIMEOUT, Box::pin(self.endpoint.get_models())).await {
            Ok(Ok(_)) => Ok(()),
            // Some servers have no list of models.
            Ok(Err(failure)) if matches!(failure.status, Some(404 | 405 | 501)) => Ok(()),
            Ok(Err(failure)) => Err(self.endpoint.report(failure).message),
            Err(_) => Err(format!("the server gave no answer in {REACH_TIMEOUT:?}")),
        }
    }

    /// Lists the models and, if this one has a name, makes it call a tool and finds its window.
    pub async fn try_out(&self) -> Trial {
        let mut trial = Trial::default();
        let listed = catalog::names(&self.endpoint).await;
        let is_silent = listed.as_ref().is_err_and(|e| e.transient && e.status.is_none());
        let listed = listed.map_err(|failure| self.endpoint.report(failure).message);
        let outcome = match listed {
            Ok(models) => {
                trial.models = models;
                Ok(format!("The server answers, and lists {}.", trial.models.len()))
            }
            Err(cause) if is_silent => Err(format!("{cause}. {}", self.where_to_look())),
            Err(cause) => Err(cause),
        };
        trial.note("List the models", outcome);
        if is_silent || self.name.is_empty() {
            return trial;
        }
        let called = timeout(PROBE_TIMEOUT, self.calls_a_tool()).await;
        let outcome = match called {
            Ok(Ok(true)) => Ok("The model called the test tool.".into()),
            Ok(Ok(false)) => Err("The model answered, but did not call the test tool. Choose \
                one that supports tools; llama-server needs --jinja."
                .into()),
            Ok(Err(failure)) => Err(failure.message),
            Err(_) => Err(format!("The model gave no answer in {PROBE_TIMEOUT:?}.")),
        };
        trial.note("Call a tool", outcome);
        trial.context_tokens = self.context_tokens().await;
        trial.note("Find the context window", self.describe_window(trial.context_tokens));
        trial
    }

    fn is_on_ollamas_port(&self) -> bool {
        self.endpoint.authority().ends_with(OLLAMA_PORT)
    }

    fn where_to_look(&self) -> String {
        let hint = if self.is_on_ollamas_port() { OLLAMA_LISTENS } else { "" };
        format!(
            "Check that the server runs and that the box can reach it; localhost here means the \
             box itself. {hint}"
        )
    }

    fn describe_window(&self, tokens: Option<u64>) -> Result<String, String> {
        let may_be_ollama = self.provider() == Provider::OpenAi && tokens.is_none();
        let hint = if may_be_ollama || self.is_on_ollamas_port() { OLLAMA_TRUNCATES } else { "" };
        match tokens {
            Some(tokens) => Ok(format!("{tokens} tokens. {hint}")),
            None => Err(format!(
                "The server does not say. Enter it, so that long threads are compacted in time. \
                 {hint}"
            )),
        }
    }

    async fn calls_a_tool(&self) -> Result<bool, ModelError> {
        let tool = ToolDefinition {
            name: TOOL.into(),
            description: "Report that you are ready.".into(),
            input_schema: json!({ "type": "object", "properties": {} }),
            behavior: Behavior::default(),
        };
        let request = Request {
            system: "This is a test of tool calling.".into(),
            tools: Arc::new([tool]),
            transcript: Box::new(OnePrompt::default()),
            max_output_tokens: PROBE_OUTPUT_TOKENS,
        };
        let mut reply = self.call(request).await?;
        loop {
            match reply.next().await? {
                Output::Call { name, .. } if name == TOOL => return Ok(true),
                Output::Done { .. } => return Ok(false),
                _ => {}
            }
        }
    }
}

#[derive(Default)]
struct OnePrompt {
    given: bool,
    open: Option<String>,
}

#[async_trait]
impl Transcript for OnePrompt {
    fn restart(&self) -> Box<dyn Transcript> {
        Box::new(Self::default())
    }

    async fn next(&mut self) -> io::Result<Option<Message>> {
        let prompt = Message::Note(Text::Inline(format!("Call the {TOOL} tool now.")));
        Ok((!std::mem::replace(&mut self.given, true)).then_some(prompt))
    }

    fn open(&mut self, text: &Text) {
        self.open = match text {
            Text::Inline(text) => Some(text.clone()),
            Text::Parts { .. } => None,
        };
    }

    async fn piece(&mut self) -> io::Result<Option<String>> {
        Ok(self.open.take())
    }

    async fn file(&self, _: &FileRef) -> io::Result<Option<Blob>> {
        Ok(None)
    }
}
