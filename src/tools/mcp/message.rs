//! JSON-RPC, as far as a client of tools needs it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use crate::limits::MIB;
use crate::limits::mcp::MESSAGE_BYTES_MAX;

/// Why a request has no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// The connection is no good, and the server did not take the request.
    #[error("{0}")]
    NotTaken(String),
    /// The connection failed after the request may have arrived.
    #[error("{0}")]
    Lost(String),
    #[error("{0}")]
    Refused(String),
    #[error("its answer is longer than the limit of {} MiB", MESSAGE_BYTES_MAX / MIB)]
    TooLong,
}

/// The text of a whole response. It is read in place, since it may be large.
pub struct Answer(pub Vec<u8>);

impl Answer {
    pub fn result<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Fault> {
        #[derive(Deserialize)]
        struct Response<T> {
            result: Option<T>,
            error: Option<Value>,
        }
        match serde_json::from_slice(&self.0) {
            Ok(Response { error: Some(error), .. }) => Err(Fault::Refused(describe(&error))),
            Ok(Response { result: Some(result), .. }) => Ok(result),
            Ok(_) => Err(Fault::Refused("its answer holds no result".into())),
            Err(cause) => Err(Fault::Refused(format!("its answer is not valid MCP: {cause}"))),
        }
    }
}

fn describe(error: &Value) -> String {
    match error["message"].as_str() {
        Some(message) => format!("{message} (error {})", error["code"]),
        None => error.to_string(),
    }
}

pub enum Incoming {
    Answer {
        id: u64,
    },
    /// A request of the server's own, and what to send back.
    Request {
        reply: String,
    },
    /// A notification, or a line that a careless server printed.
    Other,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
}

/// Sorts a message, and tells `doubt` if it says that the tools have changed.
pub fn sort(message: &[u8], doubt: &Notify) -> Incoming {
    let Ok(Envelope { id, method }) = serde_json::from_slice(message) else {
        return Incoming::Other;
    };
    // An id is a string or a number. Any other could carry a line break into the reply.
    let id = id.filter(|id| !id.get().starts_with(['[', '{']));
    match (id, method.as_deref()) {
        (Some(id), None) => {
            id.get().trim_matches('"').parse().map_or(Incoming::Other, |id| Incoming::Answer { id })
        }
        (Some(id), Some(method)) => {
            let outcome = match method {
                "ping" => r#""result":{}"#,
                _ => r#""error":{"code":-32601,"message":"bothy only calls tools"}"#,
            };
            Incoming::Request { reply: format!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#) }
        }
        (None, Some("notifications/tools/list_changed")) => {
            doubt.notify_one();
            Incoming::Other
        }
        (None, _) => Incoming::Other,
    }
}

/// A message on its way to a server.
pub struct Outgoing {
    pub id: Option<u64>,
    pub text: String,
    /// What the stateless revision repeats in HTTP headers.
    pub routing: Vec<(String, String)>,
}

impl Outgoing {
    pub fn new(
        id: Option<u64>,
        method: &str,
        params: &Value,
        arguments: Option<&RawValue>,
    ) -> Self {
        #[derive(Serialize)]
        struct Message<'a> {
            jsonrpc: &'a str,
            method: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<u64>,
            params: Params<'a>,
        }
        #[derive(Serialize)]
        struct Params<'a> {
            #[serde(flatten)]
            others: &'a Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            arguments: Option<&'a RawValue>,
        }
        let message =
            Message { jsonrpc: "2.0", method, id, params: Params { others: params, arguments } };
        let text = serde_json::to_string(&message).expect("the parameters are an object");
        Self { id, text, routing: Vec::new() }
    }

    pub fn reply(text: String) -> Self {
        Self { id: None, text, routing: Vec::new() }
    }
}
