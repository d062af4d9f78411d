//! A server's tool, and a call of it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::arguments::Arguments;
use super::result;
use super::server::{Server, ToolRequest};
use crate::limits::tools::SHOWN_ARGUMENTS_BYTES_MAX;
use crate::record::sha256_hex;
use crate::tools::arguments::Object;
use crate::tools::kind::{Action, End, Kind, Offered, Outcome, Plan, Scope};

pub struct Remote {
    /// Weak, since the server holds the catalog that holds this.
    pub server: Weak<Server>,
    /// As the server knows it.
    pub name: String,
    pub timeout: Option<Duration>,
}

impl Kind for Remote {
    fn plan(&self, tool: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        self.plan_text(tool, &Value::from(given).to_string())
    }

    /// The server judges the arguments. Only what nobody need be asked about is caught here.
    fn plan_text(&self, tool: Offered<'_>, json: &str) -> Result<Plan<Box<dyn Action>>, String> {
        let required = tool.definition.input_schema["required"].as_array().into_iter().flatten();
        let Arguments { json, digest } = Arguments::read(json, required.filter_map(Value::as_str))?;
        let server = self.server.upgrade().ok_or("its MCP server is no longer configured")?;
        let request = ToolRequest {
            remote_name: self.name.clone(),
            name: tool.definition.name.clone(),
            hash: tool.hash.to_owned(),
            arguments: json,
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
    /// The arguments exactly as they will be sent, unless they are too long to ask about.
    fn argv(&self) -> Vec<String> {
        let shown = match self.request.arguments.get() {
            json if json.len() <= SHOWN_ARGUMENTS_BYTES_MAX => json.to_owned(),
            json => format!("[{} bytes of arguments, SHA-256 {}]", json.len(), sha256_hex(&[json])),
        };
        vec![self.request.name.clone(), shown]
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
                let redactor = self.server.redactor().await;
                let thread = scope.thread.as_ref().map(|thread| &thread.key);
                result::outcome(
                    &answer,
                    &redactor,
                    &*scope.host.store,
                    thread,
                    scope.whole_output(),
                )
                .await
            }
            Err(cause) if stop.is_cancelled() => End::Stopped(cause).into(),
            Err(cause) => End::Failed(cause).into(),
        }
    }
}
