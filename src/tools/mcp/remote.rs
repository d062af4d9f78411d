//! A server's tool, and a call of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::result;
use super::server::{Server, ToolRequest};
use crate::tools::arguments::{self, Object};
use crate::tools::kind::{Action, End, Kind, Offered, Outcome, Plan, Scope};

pub struct Remote {
    /// Weak, since the server holds the catalog that holds this.
    pub server: Weak<Server>,
    /// As the server knows it.
    pub name: String,
    pub timeout: Option<Duration>,
}

impl Kind for Remote {
    /// The server judges the arguments. Only what nobody need be asked about is caught here.
    fn plan(&self, tool: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        let required = tool.definition.input_schema["required"].as_array().into_iter().flatten();
        if let Some(name) = required.filter_map(Value::as_str).find(|it| !given.contains_key(*it)) {
            return Err(format!("`{name}` is required"));
        }
        let server = self.server.upgrade().ok_or("its MCP server is no longer configured")?;
        let digest = arguments::digest(&given);
        let request = ToolRequest {
            remote_name: self.name.clone(),
            name: tool.definition.name.clone(),
            hash: tool.hash.to_owned(),
            arguments: given.into(),
        };
        Ok(Plan::Run(Box::new(RemoteAction { server, request, digest, timeout: self.timeout })))
    }
}

struct RemoteAction {
    server: Arc<Server>,
    request: ToolRequest,
    digest: u64,
    timeout: Option<Duration>,
}

#[async_trait]
impl Action for RemoteAction {
    /// The arguments exactly as they will be sent.
    fn argv(&self) -> Vec<String> {
        vec![self.request.name.clone(), self.request.arguments.to_string()]
    }

    fn digest(&self) -> u64 {
        self.digest
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        _: Option<Sender<String>>,
        stop: &CancellationToken,
    ) -> Outcome {
        match self.server.call(&self.request, self.timeout, stop).await {
            Ok(answer) => {
                let redactor = self.server.environment.redactor().await;
                let thread = scope.thread.as_ref().map(|thread| &thread.key);
                result::outcome(&answer, &redactor, &*scope.host.store, thread).await
            }
            Err(cause) if stop.is_cancelled() => End::Stopped(cause).into(),
            Err(cause) => End::Failed(cause).into(),
        }
    }
}
