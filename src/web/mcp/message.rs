//! JSON-RPC as a server of tools needs it, in both eras of the protocol.

use hyper::{HeaderMap, Response, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::limits::ID_BYTES_MAX;
use crate::net::pipe::Pipe;
use crate::record::json::check_value_count;
use crate::tools::mcp::protocol::{
    CAPABILITIES_KEY, HANDSHAKE_VERSION, METHOD_HEADER, NAME_HEADER, STATELESS_VERSION,
    VERSION_HEADER, VERSION_KEY, is_header_for,
};
use crate::web::http::context::json;

/// Tools are listed and called alike in all those with a handshake.
pub const VERSIONS: [&str; 5] =
    [STATELESS_VERSION, HANDSHAKE_VERSION, "2025-06-18", "2025-03-26", "2024-11-05"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// Up to 2025-11-25. A stream that is dropped cancels nothing.
    Handshake,
    /// Each request names its version, and closing its stream cancels it.
    Stateless,
}

pub enum Message {
    Request(Request),
    /// Of the request with this id.
    Cancellation(Value),
    /// Any other notification, or a response.
    Other,
}

pub struct Request {
    pub id: Value,
    pub method: String,
    pub era: Era,
    pub params: Value,
    /// A tool's, as they were written: a tree would round long numbers.
    pub arguments: Option<String>,
}

#[derive(Debug)]
pub struct RpcError {
    code: i32,
    message: String,
    data: Option<Box<Value>>,
}

impl RpcError {
    fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(-32600, message)
    }

    pub fn unknown_method(method: &str) -> Self {
        Self::new(-32601, format!("there is no method `{method:.64}`; bothy serves only tools"))
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(-32602, message)
    }

    fn mismatch(header: &str) -> Self {
        Self::new(-32020, format!("the header {header} is missing, or differs from the body"))
    }

    fn unknown_version(requested: &str) -> Self {
        let data = Some(Box::new(json!({ "supported": VERSIONS, "requested": requested })));
        Self { data, ..Self::new(-32022, "that version of the protocol is not supported") }
    }

    pub fn respond(self, id: &Value, status: StatusCode) -> Response<Pipe> {
        let mut error = json!({ "code": self.code, "message": self.message });
        self.data.into_iter().for_each(|data| error["data"] = *data);
        let mut response = json(&json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        *response.status_mut() = status;
        response
    }
}

impl Message {
    /// An error comes with the request's id, if it has one.
    pub fn read(body: &str, headers: &HeaderMap) -> Result<Self, (Value, RpcError)> {
        let mut message = parse(body).map_err(|error| (Value::Null, error))?;
        let (id, mut params) = (message.get("id").cloned(), message["params"].take());
        let (id, method) = match (id, message["method"].as_str()) {
            (None, Some("notifications/cancelled")) => {
                return Ok(Self::Cancellation(params["requestId"].clone()));
            }
            (None, Some(_)) => return Ok(Self::Other),
            (Some(id), Some(method)) if is_id(&id) => (id, method.to_owned()),
            (Some(_), None) if message.get("result").or(message.get("error")).is_some() => {
                return Ok(Self::Other);
            }
            _ => {
                let cause = "a request has a `method`, and a number or a short text as its `id`";
                return Err((Value::Null, RpcError::invalid_request(cause)));
            }
        };
        let era = era_of(&method, &params, headers).map_err(|error| (id.clone(), error))?;
        let arguments = params.get_mut("arguments").map(Value::take).and_then(|_| arguments(body));
        Ok(Self::Request(Request { id, method, era, params, arguments }))
    }
}

impl Request {
    pub fn reply(&self, mut result: Value) -> Value {
        if self.era == Era::Stateless {
            result["resultType"] = "complete".into();
            result["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": server_info() });
        }
        let mut reply = json!({ "jsonrpc": "2.0", "id": self.id });
        reply["result"] = result;
        reply
    }

    pub fn respond(&self, result: Value) -> Response<Pipe> {
        json(&self.reply(result))
    }

    pub fn progress_token(&self) -> Option<&Value> {
        Some(&self.params["_meta"]["progressToken"]).filter(|token| is_id(token))
    }
}

pub fn server_info() -> Value {
    json!({ "name": "bothy", "version": env!("CARGO_PKG_VERSION") })
}

/// The version that `initialize` answers with.
pub fn negotiate(offered: &Value) -> &'static str {
    VERSIONS[1..].iter().copied().find(|version| offered == version).unwrap_or(HANDSHAKE_VERSION)
}

fn is_id(id: &Value) -> bool {
    id.is_number() || id.as_str().is_some_and(|text| text.len() <= ID_BYTES_MAX)
}

fn parse(body: &str) -> Result<Value, RpcError> {
    check_value_count(body)
        .map_err(|excess| RpcError::invalid_request(format!("the message has {excess}")))?;
    let message: Value = serde_json::from_str(body)
        .map_err(|cause| RpcError::new(-32700, format!("the message is not JSON: {cause}")))?;
    match message["jsonrpc"] == "2.0" {
        true => Ok(message),
        false => Err(RpcError::invalid_request("send one JSON-RPC 2.0 message, and no batch")),
    }
}

fn arguments(body: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Call<'a> {
        #[serde(borrow)]
        params: Params<'a>,
    }
    #[derive(Deserialize)]
    struct Params<'a> {
        #[serde(borrow)]
        arguments: Option<&'a RawValue>,
    }
    // A message that names them twice must not pass for a call with none.
    let Ok(Call { params }) = serde_json::from_str(body) else { return Some("[]".into()) };
    params.arguments.map(|json| json.get().to_owned())
}

fn era_of(method: &str, params: &Value, headers: &HeaderMap) -> Result<Era, RpcError> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default().trim());
    let (meta, stated) = (&params["_meta"], header(VERSION_HEADER));
    let version = match (meta[VERSION_KEY].as_str(), stated) {
        (Some(version), _) if stated != Some(version) => {
            return Err(RpcError::mismatch(VERSION_HEADER));
        }
        (_, None) => return Ok(Era::Handshake),
        (_, Some(version)) => version,
    };
    let name = params["name"].as_str().filter(|_| method == "tools/call");
    if version != STATELESS_VERSION {
        // `initialize` negotiates in its body.
        let is_known = VERSIONS.contains(&version) || method == "initialize";
        is_known.then_some(Era::Handshake).ok_or_else(|| RpcError::unknown_version(version))
    } else if !meta[VERSION_KEY].is_string() || !meta[CAPABILITIES_KEY].is_object() {
        Err(RpcError::invalid_params(format!("`_meta` needs {VERSION_KEY} and {CAPABILITIES_KEY}")))
    } else if header(METHOD_HEADER) != Some(method) {
        Err(RpcError::mismatch(METHOD_HEADER))
    } else if name
        .is_some_and(|name| !header(NAME_HEADER).is_some_and(|it| is_header_for(it, name)))
    {
        Err(RpcError::mismatch(NAME_HEADER))
    } else {
        Ok(Era::Stateless)
    }
}
