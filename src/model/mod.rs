//! Calls to a model, over Anthropic Messages or Chat Completions. `docs/models.md` is the manual.

mod call;
mod catalog;
mod endpoint;
mod failure;
mod images;
mod probe;
mod reply;
mod request;
mod shape;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

use crate::config::{Llm, Provider};
use crate::record::{FailureCode, FileRef, Message, Stop, Text, ToolDefinition, Usage};
use crate::store::{Blob, Spool};

use endpoint::Endpoint;
pub use reply::Reply;
#[cfg(any(test, fuzzing))]
pub use reply::fuzz;

pub struct Model {
    name: Arc<str>,
    endpoint: Arc<Endpoint>,
    window: catalog::Window,
    /// What this server has turned out to accept.
    shape: Mutex<shape::Shape>,
    refused_images: images::Refused,
}

impl Model {
    /// `None` if no model is set. Nothing is contacted.
    pub fn new(llm: &Llm, spool_dir: Arc<Path>) -> Result<Option<Self>, String> {
        let Some(name) = &llm.model else { return Ok(None) };
        let endpoint = Endpoint::new(llm, spool_dir)?;
        Ok(Some(Self {
            name: name.as_str().into(),
            window: catalog::Window::new(llm.context_tokens),
            shape: Mutex::new(shape::Shape::new(llm, endpoint.host())),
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

    /// The context window: as configured, else as the server lists it.
    pub async fn context_tokens(&self) -> Option<u64> {
        self.window.tokens(&self.endpoint, &self.name).await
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
    pub tools: Arc<[ToolDefinition]>,
    pub transcript: Box<dyn Transcript>,
    pub max_output_tokens: u32,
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
