//! A request's body, written from the transcript while the server reads it.

mod anthropic;
mod chat;
mod conversation;
mod ollama;
mod responses;
mod schema;
mod writer;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::oneshot;

use super::dialect::Shape;
use super::images::Images;
use super::{Request, Transcript};
use crate::config::Api;
use crate::limits::model::REQUEST_KEPT_BYTES;
use crate::net::pipe::Pipe;
use crate::record::ToolDefinition;

use writer::Writer;

/// Stands where a provider wants a user's message and the thread has none.
const CONTINUE: &str = "Continue.";
const EMPTY_PROMPT: &str = "(empty message)";
const EMPTY_RESULT: &str = "(no output)";

/// All that decides a body, beside the transcript.
#[derive(Clone)]
pub struct Plan {
    pub shape: Shape,
    pub images: Images,
    model: Arc<str>,
    system: Arc<str>,
    tools: Arc<[Arc<ToolDefinition>]>,
}

impl Plan {
    pub fn new(model: Arc<str>, request: &Request, shape: Shape) -> Self {
        Self {
            shape,
            images: Images::default(),
            model,
            system: request.system.clone(),
            tools: request.tools.clone(),
        }
    }

    async fn write(&self, out: &mut Writer) -> io::Result<()> {
        match self.shape.dialect.api {
            Api::Messages => Box::pin(anthropic::write(self, out)).await,
            Api::Chat => Box::pin(chat::write(self, out)).await,
            Api::Responses => Box::pin(responses::write(self, out)).await,
            Api::Ollama => Box::pin(ollama::write(self, out)).await,
        }
    }
}

/// A body of known length, since some servers refuse a chunked one.
pub struct Body {
    pub images_found: Images,
    pub bytes: u64,
    /// A small body is kept, which saves reading the transcript again.
    whole: Option<Bytes>,
}

impl Body {
    pub async fn measure(plan: &Plan, transcript: &dyn Transcript) -> io::Result<Self> {
        let (plan, transcript) = (plan.clone(), transcript.restart());
        let (report, reported) = oneshot::channel();
        let mut pipe = Pipe::new(|sink| async move {
            let mut out = Writer::new(sink, transcript, plan.images.clone());
            out.unread_bytes = Some(0);
            plan.write(&mut out).await?;
            _ = report.send((out.images_found, out.unread_bytes.unwrap_or(0)));
            Ok(())
        });
        let (mut bytes, mut kept) = (0, Vec::new());
        while let Some(frame) = pipe.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            bytes += chunk.len() as u64;
            if bytes <= REQUEST_KEPT_BYTES {
                kept.extend_from_slice(&chunk);
            }
            // No socket paces this pass, so it must let other turns run.
            tokio::task::coop::consume_budget().await;
        }
        let (images_found, unread_bytes) = reported.await.map_err(io::Error::other)?;
        let bytes = bytes + unread_bytes;
        Ok(Self { images_found, bytes, whole: (kept.len() as u64 == bytes).then(|| kept.into()) })
    }

    pub fn pipe(&self, plan: &Plan, transcript: &dyn Transcript) -> Pipe {
        if let Some(whole) = &self.whole {
            return Pipe::whole(whole.clone());
        }
        let (plan, transcript) = (plan.clone(), transcript.restart());
        Pipe::new(|sink| async move {
            plan.write(&mut Writer::new(sink, transcript, plan.images.clone())).await
        })
        .with_length(self.bytes)
    }
}

/// A model may have called anything, but providers refuse an illegal name in the history.
fn legal_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "unnamed".to_owned() } else { name.chars().map(legal).take(64).collect() }
}
