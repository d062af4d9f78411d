//! Whether a model is there, for the Box page, and a trial of it, for the owner who sets it up.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use super::failure::Failure;
use super::server::catalog;
use super::{Model, ModelError, Output, Request, Transcript};
use crate::config::Api;
use crate::limits::model::{MODEL_LIST_TIMEOUT, MODELS_MAX, PROBE_OUTPUT_TOKENS, REACH_TIMEOUT};
use crate::net::pipe::Pipe;
use crate::record::{Behavior, FileRef, Message, Text, ToolDefinition};
use crate::store::Blob;

const TOOL: &str = "report_ready";
const OLLAMA_PORT: &str = ":11434";
const OLLAMA_LISTENS: &str = "Ollama listens only on its own machine until you set \
    OLLAMA_HOST=0.0.0.0 there and restart it.";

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
    /// Whether the server answers, takes the key and has the model. It spends no tokens.
    pub async fn reach(&self) -> Result<(), ModelError> {
        let late =
            |_| Failure::permanent(format!("the server gave no answer in {REACH_TIMEOUT:?}"));
        let found = timeout(REACH_TIMEOUT, Box::pin(self.look_for_model())).await.map_err(late);
        found.flatten().map_err(|failure| self.endpoint.report(failure))?;
        self.context_tokens().await;
        Ok(())
    }

    async fn look_for_model(&self) -> Result<(), Failure> {
        let (api, is_settled, may_be_unlisted) = {
            let known = self.known.lock();
            // A hosted service's list is long and seldom changes, so it is read only once.
            let is_settled = known.was_listed && !known.is_local;
            let is_alias = known.has_answered && !known.was_listed;
            (known.dialect.api, is_settled, is_alias || !known.dialect.lists_every_model)
        };
        if is_settled {
            return self.endpoint.get_models().await.map(drop);
        }
        match catalog::list(&self.endpoint).await {
            Ok(listed) if catalog::find(&listed, &self.name).is_some() => {
                self.known.lock().was_listed = true;
                Ok(())
            }
            Ok(_) if may_be_unlisted => Ok(()),
            Ok(_) => {
                Err(Failure::permanent(format!("the server does not list the model {}", self.name)))
            }
            Err(failure) if matches!(failure.status, Some(404 | 405 | 501)) => {
                self.look_for_route(api).await
            }
            Err(failure) => Err(failure),
        }
    }

    /// For a server with no list of models. Only one that has the route finds an empty call bad.
    async fn look_for_route(&self, api: Api) -> Result<(), Failure> {
        match self.endpoint.post_call(api, Pipe::whole("{}"), REACH_TIMEOUT).await {
            Err(failure) if matches!(failure.status, Some(400 | 422)) => Ok(()),
            Err(failure) => Err(failure),
            Ok(_) => Err(Failure::permanent("no model server answers there; check the address")),
        }
    }

    async fn model_names(&self) -> Result<Vec<String>, Failure> {
        let late =
            |_| Failure::permanent(format!("no list of models came in {MODEL_LIST_TIMEOUT:?}"));
        let listing = timeout(MODEL_LIST_TIMEOUT, Box::pin(catalog::list(&self.endpoint)));
        let names = listing.await.map_err(late)??.into_iter().map(|model| model.id);
        Ok(names.filter(|id| !id.is_empty()).take(MODELS_MAX).collect())
    }

    /// Lists the models and, if this one has a name, makes it call a tool and finds its window.
    pub async fn try_out(&self) -> Trial {
        let mut trial = Trial::default();
        let listed = self.model_names().await;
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
        self.context_tokens().await;
        let patience = self.patience();
        let called = timeout(patience, self.calls_a_tool()).await;
        let outcome = match called {
            Ok(Ok(true)) => Ok("The model called the test tool.".into()),
            Ok(Ok(false)) => Err("The model answered, but did not call the test tool. Choose \
                one that supports tools; llama-server needs --jinja."
                .into()),
            Ok(Err(failure)) => Err(failure.message),
            Err(_) => Err(format!("The model gave no answer in {patience:?}.")),
        };
        trial.note("Call a tool", outcome);
        trial.context_tokens = self.context_tokens().await;
        trial.note("Find the context window", describe_window(trial.context_tokens));
        trial
    }

    fn where_to_look(&self) -> String {
        let hint = if self.authority().ends_with(OLLAMA_PORT) { OLLAMA_LISTENS } else { "" };
        format!(
            "Check that the server runs and that the box can reach it; localhost here means the \
             box itself. {hint}"
        )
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
            tools: Arc::new([tool.into()]),
            transcript: Box::new(OnePrompt::default()),
            max_output_tokens: Some(PROBE_OUTPUT_TOKENS),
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

fn describe_window(tokens: Option<u64>) -> Result<String, String> {
    let unknown = "The server does not say. Enter it, so that long threads are compacted in time.";
    tokens.map(|tokens| format!("{tokens} tokens.")).ok_or_else(|| unknown.to_owned())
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
