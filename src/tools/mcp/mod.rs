//! The tools of MCP servers, over stdio and streamable HTTP. `docs/mcp.md` is the manual.

mod arguments;
mod connection;
mod farewell;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod listing;
mod message;
pub mod protocol;
mod remote;
mod result;
mod routing;
mod server;
mod stdio;

use std::sync::{Arc, Weak};

use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::catalog::Catalog;
use super::kind::Kind;
use super::process::Environment;
use crate::config::Config;
use crate::limits::mcp::START_WAIT;

pub use farewell::end_sessions;
use remote::Remote;
use server::Server;

pub struct Servers {
    /// Each with the task that keeps it connected.
    servers: Vec<(Arc<Server>, AbortOnDropHandle<()>)>,
}

impl Servers {
    /// Gives each server a moment to list its tools into `catalog`. None can make this fail.
    pub async fn start(config: &Config, environment: &Environment, catalog: &Arc<Catalog>) -> Self {
        let start = |index| {
            let timeout = config.harness.tool_timeout;
            let server = Arc::new_cyclic(|server: &Weak<Server>| {
                let server = server.clone();
                let kind_of = move |name: &str| -> Box<dyn Kind> {
                    Box::new(Remote { server: server.clone(), name: name.to_owned(), timeout })
                };
                Server::new(index, config, environment, catalog.clone(), Box::new(kind_of))
            });
            (server.clone(), AbortOnDropHandle::new(tokio::spawn(server.supervise())))
        };
        let servers: Vec<_> = (0..config.mcp_clients.len()).map(start).collect();
        let deadline = Instant::now() + START_WAIT;
        for (server, _) in &servers {
            _ = timeout_at(deadline, server.tried.cancelled()).await;
        }
        Self { servers }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.servers.iter().flat_map(|(server, _)| server.notes())
    }

    /// Why the server that `tool` would belong to offers nothing, if it is down.
    pub fn outage_of(&self, tool: &str) -> Option<String> {
        self.servers.iter().find_map(|(server, _)| server.outage_of(tool))
    }

    pub fn outage_at(&self, index: usize) -> Option<String> {
        self.servers[index].0.outage()
    }
}
