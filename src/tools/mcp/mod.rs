//! The tools of MCP servers, over stdio and streamable HTTP. `docs/mcp.md` is the manual.

mod connection;
mod farewell;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod listing;
mod message;
mod result;
mod routing;
mod server;
mod stdio;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Outcome;
use super::arguments::Object;
use super::catalog::Catalog;
use super::process::Environment;
use crate::config::Config;
use crate::limits::mcp::START_WAIT;
use crate::record::{ThreadKey, ToolDefinition};
use crate::store::Store;

pub use farewell::end_sessions;
use server::Server;

/// A tool as its server knows it.
#[derive(Clone)]
pub struct Remote {
    server: usize,
    name: String,
}

pub struct Call {
    remote: Remote,
    /// The tool's name here, and its definition's hash when the call was planned.
    name: String,
    hash: String,
    arguments: Value,
}

impl Remote {
    /// The server judges the arguments. Only what nobody need be asked about is caught here.
    pub fn call(&self, tool: &ToolDefinition, hash: &str, given: Object) -> Result<Call, String> {
        let required = tool.input_schema["required"].as_array().into_iter().flatten();
        if let Some(name) = required.filter_map(Value::as_str).find(|it| !given.contains_key(*it)) {
            return Err(format!("`{name}` is required"));
        }
        let (name, hash) = (tool.name.clone(), hash.to_owned());
        Ok(Call { remote: self.clone(), name, hash, arguments: given.into() })
    }
}

impl Call {
    /// The arguments exactly as they will be sent.
    pub fn argv(&self) -> Vec<String> {
        vec![self.name.clone(), self.arguments.to_string()]
    }
}

pub struct Servers {
    /// Each with the task that keeps it connected.
    servers: Vec<(Arc<Server>, AbortOnDropHandle<()>)>,
    tool_timeout: Option<Duration>,
}

impl Servers {
    /// Gives each server a moment to list its tools into `catalog`. None can make this fail.
    pub async fn start(config: &Config, environment: &Environment, catalog: &Arc<Catalog>) -> Self {
        let start = |index| {
            let server = Arc::new(Server::new(index, config, environment, catalog.clone()));
            (server.clone(), AbortOnDropHandle::new(tokio::spawn(server.supervise())))
        };
        let servers: Vec<_> = (0..config.mcp_clients.len()).map(start).collect();
        let deadline = Instant::now() + START_WAIT;
        for (server, _) in &servers {
            _ = timeout_at(deadline, server.tried.cancelled()).await;
        }
        Self { servers, tool_timeout: config.harness.tool_timeout }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.servers.iter().flat_map(|(server, _)| server.notes())
    }

    pub async fn run(
        &self,
        call: Call,
        store: &dyn Store,
        thread: &ThreadKey,
        stop: &CancellationToken,
    ) -> Outcome {
        let server = &self.servers[call.remote.server].0;
        match Box::pin(server.call(&call, self.tool_timeout, stop)).await {
            Ok(answer) => {
                let redactor = server.environment.redactor().await;
                Box::pin(result::outcome(&answer, &redactor, store, thread)).await
            }
            Err(cause) => Err(cause).into(),
        }
    }
}
