//! An open conversation with a server, over either transport.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::http::Http;
use super::message::{Answer, Fault, Outgoing};
use super::protocol::{CAPABILITIES_KEY, HANDSHAKE_VERSION, STATELESS_VERSION, VERSION_KEY};
use super::routing;
use super::stdio::Child;
use crate::limits::MIB;
use crate::limits::mcp::MESSAGE_BYTES_MAX;

pub enum Transport {
    Stdio(Child),
    Http(Box<Http>),
}

pub struct Connection {
    transport: Transport,
    stateless: bool,
    last_id: AtomicU64,
}

fn client_info() -> Value {
    json!({"name": "bothy", "version": env!("CARGO_PKG_VERSION")})
}

impl Connection {
    pub async fn open(transport: Transport) -> Result<Self, Fault> {
        let mut connection = Self { transport, stateless: false, last_id: AtomicU64::new(0) };
        match connection.shake_hands().await {
            Err(Fault::Refused(cause)) => {
                connection.stateless = true;
                connection.set_version(STATELESS_VERSION);
                let found = connection.ask("server/discover", json!({})).await;
                found.map_err(|_| Fault::Refused(cause))?;
            }
            outcome => outcome?,
        }
        Ok(connection)
    }

    async fn shake_hands(&mut self) -> Result<(), Fault> {
        let offer = json!({
            "protocolVersion": HANDSHAKE_VERSION,
            "capabilities": {},
            "clientInfo": client_info(),
        });
        let accepted = self.ask("initialize", offer).await?;
        self.set_version(accepted["protocolVersion"].as_str().unwrap_or(HANDSHAKE_VERSION));
        self.notify("notifications/initialized", json!({})).await
    }

    fn set_version(&mut self, version: &str) {
        if let Transport::Http(http) = &mut self.transport {
            http.set_version(version);
        }
    }

    /// Why a child server is gone, if it is.
    pub fn ended(&self) -> Option<String> {
        match &self.transport {
            Transport::Stdio(child) => child.ended(),
            Transport::Http(_) => None,
        }
    }

    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    async fn ask(&self, method: &str, params: Value) -> Result<Value, Fault> {
        self.request(self.next_id(), method, params, None).await?.result()
    }

    /// A tool's `arguments` come with its schema.
    pub async fn request(
        &self,
        id: u64,
        method: &str,
        params: Value,
        arguments: Option<(&RawValue, &Value)>,
    ) -> Result<Answer, Fault> {
        let message = self.message(Some(id), method, params, arguments);
        if message.text.len() > MESSAGE_BYTES_MAX {
            let limit = MESSAGE_BYTES_MAX / MIB;
            return Err(Fault::Refused(format!(
                "the call is longer than the limit of {limit} MiB"
            )));
        }
        match &self.transport {
            Transport::Stdio(child) => child.request(id, message).await,
            Transport::Http(http) => Box::pin(http.request(id, message)).await,
        }
    }

    pub async fn notify(&self, method: &str, params: Value) -> Result<(), Fault> {
        let message = self.message(None, method, params, None);
        match &self.transport {
            Transport::Stdio(child) => child.send(message).await,
            Transport::Http(http) => Box::pin(http.send(message)).await,
        }
    }

    fn message(
        &self,
        id: Option<u64>,
        method: &str,
        mut params: Value,
        arguments: Option<(&RawValue, &Value)>,
    ) -> Outgoing {
        let mut routing = Vec::new();
        if self.stateless {
            routing = routing::headers(method, &params, arguments);
            params["_meta"] = json!({
                VERSION_KEY: STATELESS_VERSION,
                CAPABILITIES_KEY: {},
                "io.modelcontextprotocol/clientInfo": client_info(),
            });
        }
        Outgoing { routing, ..Outgoing::new(id, method, &params, arguments.map(|(json, _)| json)) }
    }
}
