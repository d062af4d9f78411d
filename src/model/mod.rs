//! Calls to a model, over any of four APIs. `docs/models.md` is the manual.

mod call;
mod dialect;
mod failure;
mod images;
mod known;
mod probe;
mod reply;
mod request;
mod server;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

use crate::config::{Llm, Provider};
use crate::limits::model::{CALL_TIMEOUT, LOCAL_CALL_TIMEOUT};
use crate::record::{FailureCode, FileRef, Message, Stop, Text, ToolDefinition, Usage};
use crate::store::{Blob, Spool};

use dialect::Dialect;
use known::SharedKnown;
pub use reply::Reply;
#[cfg(any(test, fuzzing))]
pub use reply::fuzz;
use server::{Endpoint, Survey};

const TOOLS_DROPPED: &str = "the model's server seems to leave out the tools, since it counts too \
    few tokens for them. The model can then check nothing, and any reading that it gives is made \
    up. Choose a model that supports tools";
const TOOLS_UNSUPPORTED: &str = "the model's server says that this model cannot use tools. It can \
    then check nothing, and any reading that it gives is made up. Choose one that supports tools";

pub struct Model {
    name: Arc<str>,
    endpoint: Arc<Endpoint>,
    context_tokens: Option<u64>,
    call_timeout: Option<Duration>,
    survey: Survey,
    known: SharedKnown,
    refused_images: images::Refused,
}

impl Model {
    /// `None` if no model is set. Nothing is contacted.
    pub fn new(llm: &Llm, spool_dir: Arc<Path>) -> Result<Option<Self>, SetupError> {
        let Some(name) = &llm.model else { return Ok(None) };
        let endpoint = Endpoint::new(llm, spool_dir)?;
        Ok(Some(Self {
            name: name.as_str().into(),
            context_tokens: llm.context_tokens,
            call_timeout: llm.budget.call_timeout,
            survey: Survey::new(),
            known: SharedKnown::new(Dialect::new(llm, endpoint.host(), endpoint.routes.api)),
            refused_images: images::Refused::default(),
            endpoint: Arc::new(endpoint),
        }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn provider(&self) -> Provider {
        self.endpoint.provider
    }

    /// The server's host and port.
    pub fn authority(&self) -> &str {
        self.endpoint.authority()
    }

    /// The most that a request may hold: the window as configured, else as the server gives it.
    /// Ask before a call, since this is also when the server is asked what it is.
    pub async fn context_tokens(&self) -> Option<u64> {
        Box::pin(self.survey.refresh(&self.endpoint, &self.name, &self.known)).await;
        let known = self.known.lock();
        let window = self.context_tokens.or(known.window);
        [window, known.dialect.input_tokens_max].into_iter().flatten().min()
    }

    /// Whether signed reasoning may go back after the system prompt or the history has changed.
    pub fn signatures_outlive_context(&self) -> bool {
        self.known.lock().dialect.signatures_outlive_context()
    }

    /// What to tell people, if the model seems not to be given its tools.
    pub fn tools_warning(&self) -> Option<&'static str> {
        let known = self.known.lock();
        match known.dropped_tools {
            Some(true) => Some(TOOLS_DROPPED),
            None if known.lacks_tools => Some(TOOLS_UNSUPPORTED),
            _ => None,
        }
    }

    /// How long the server may be silent.
    fn patience(&self) -> Duration {
        let is_local = self.known.lock().is_local;
        self.call_timeout.unwrap_or(if is_local { LOCAL_CALL_TIMEOUT } else { CALL_TIMEOUT })
    }

    /// Returns once the reply has something to hand over, so all that fails earlier is retried.
    /// Dropping the future or the reply hangs up on the server.
    pub async fn call(&self, request: Request) -> Result<Reply, ModelError> {
        self.call_noting_retries(request, None).await
    }

    /// As [`Model::call`], and sends each retry's number to `retried`.
    pub async fn call_noting_retries(
        &self,
        request: Request,
        retried: Option<Sender<u32>>,
    ) -> Result<Reply, ModelError> {
        let called = Box::pin(call::run(self, request, retried)).await;
        called.map_err(|failure| self.endpoint.report(failure))
    }
}

pub struct Request {
    pub system: Arc<str>,
    pub tools: Arc<[Arc<ToolDefinition>]>,
    pub transcript: Box<dyn Transcript>,
    /// None: what suits the server.
    pub max_output_tokens: Option<u32>,
}

/// The history, read as it is sent. It is read more than once, and must be the same each time.
#[async_trait]
pub trait Transcript: Send + Sync {
    /// A fresh reader from the start.
    fn restart(&self) -> Box<dyn Transcript>;

    /// Every call is followed by exactly one result. Messages of one role may be adjacent, and a
    /// reply may be empty.
    async fn next(&mut self) -> io::Result<Option<Message>>;

    /// Starts on `text`, whether or not the one before was read to its end.
    fn open(&mut self, text: &Text);

    /// The next piece of the open text, at most 16 KiB.
    async fn piece(&mut self) -> io::Result<Option<String>>;

    async fn file(&self, file: &FileRef) -> io::Result<Option<Blob>>;
}

pub enum Output<'a> {
    Text(&'a str),
    /// Empty only to begin a block that holds nothing but a signature.
    Reasoning(&'a str),
    /// Ends every run of text or of reasoning, before anything else comes.
    BlockEnd {
        signature: Option<String>,
    },
    /// JSON that the provider wants back as it came.
    Opaque(String),
    /// `arguments` is a whole, valid JSON object. `id` is as the model sent it, so may be empty.
    Call {
        id: String,
        name: String,
        arguments: Spool,
    },
    /// A call that must not run. The model gets `cause` as its result.
    BadCall {
        id: String,
        name: String,
        cause: String,
    },
    Done {
        stop: Stop,
        usage: Usage,
    },
}

/// Names the cause, and never holds the key.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub code: Option<FailureCode>,
    pub message: String,
}

/// Why the settings give no model.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the model's address {0}")]
    Address(String),
    /// Holds the name of the key's variable.
    #[error("the API key ({0}) holds a line break or a control character")]
    Key(&'static str),
}
