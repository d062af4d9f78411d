//! A client of a running box, and the subcommands that work over its routes.

pub mod mcp;
pub mod run;

use std::path::PathBuf;

use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use serde_json::Value;

use crate::config::Proxy;
use crate::limits::TEXT_BYTES_MAX;
use crate::net::pipe::Pipe;
use crate::net::{Client, NetError, Response, Url};

const TOKEN: &str = "BOTHY_TOKEN";

#[derive(clap::Args)]
#[group(id = "client")]
pub struct Args {
    /// The box's address. Its token is read from BOTHY_TOKEN
    #[arg(long, env = "BOTHY_URL", default_value = "https://127.0.0.1:8443")]
    url: String,
    /// The file of the box's root certificate, such as ca/root.crt in its state directory
    #[arg(long, env = "BOTHY_ROOT", value_name = "FILE")]
    root: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    Setting(String),
    /// The client's messages name the configuration's key for a root.
    #[error("{}", .0.to_string().replace("ca_file", "BOTHY_ROOT"))]
    Unreachable(#[from] NetError),
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
}

impl ClientError {
    pub fn refusal(status: StatusCode, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match json["error"].as_str() {
            _ if status == StatusCode::UNAUTHORIZED => {
                format!("the box does not take this {TOKEN}")
            }
            Some(cause) => cause.into(),
            None => format!("{status}: {:.200}", String::from_utf8_lossy(body).trim()),
        };
        Self::Refused { status, message }
    }
}

pub struct BoxClient {
    client: Client,
    url: Url,
    headers: HeaderMap,
}

impl BoxClient {
    pub fn new(Args { url, root }: Args) -> Result<Self, ClientError> {
        let url = Url::parse(url.trim())
            .ok()
            .filter(|_| url.trim().starts_with("https://"))
            .ok_or_else(|| {
                ClientError::Setting(
                    "BOTHY_URL must be an address such as https://bothy.local".into(),
                )
            })?;
        let token = std::env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
        let bearer = token.and_then(|token| format!("Bearer {}", token.trim()).try_into().ok());
        let bearer = bearer.ok_or_else(|| {
            ClientError::Setting(format!("set {TOKEN} to a token from `bothy token create NAME`"))
        })?;
        let json = HeaderValue::from_static("application/json");
        let headers = HeaderMap::from_iter([(AUTHORIZATION, bearer), (CONTENT_TYPE, json)]);
        Ok(Self { client: Client::new(root, false, Proxy::default()), url, headers })
    }

    pub async fn get(&self, path: &str) -> Result<Value, ClientError> {
        self.send(Method::GET, path, Pipe::default()).await
    }

    pub async fn post(&self, path: &str, json: String) -> Result<Value, ClientError> {
        self.send(Method::POST, path, Pipe::whole(json)).await
    }

    /// The response as it comes, whatever its status.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        body: Pipe,
    ) -> Result<Response, NetError> {
        headers.extend(self.headers.clone());
        self.client.send(method, &self.url.with_path(path), headers, body).await
    }

    async fn send(&self, method: Method, path: &str, body: Pipe) -> Result<Value, ClientError> {
        let mut response = self.open(method, path, HeaderMap::new(), body).await?;
        let (status, body) = (response.status, response.whole(TEXT_BYTES_MAX).await?);
        let json = serde_json::from_slice(&body).ok().filter(|_| status.is_success());
        json.ok_or_else(|| ClientError::refusal(status, &body))
    }
}
