//! The model server: where it is, and how it is spoken to.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use tokio::time::timeout;

use super::ModelError;
use super::failure::Failure;
use crate::config::{Llm, Provider};
use crate::limits::model::{ERROR_BODY_BYTES_MAX, ERROR_BODY_TIMEOUT, ERROR_MESSAGE_BYTES_MAX};
use crate::net::pipe::Pipe;
use crate::net::{Client, Response, Url};

pub struct Endpoint {
    pub provider: Provider,
    /// How long the server may be silent.
    pub call_timeout: Duration,
    pub spool_dir: Arc<Path>,
    client: Client,
    base: Url,
    headers: HeaderMap,
    key: Option<String>,
}

impl Endpoint {
    pub fn new(llm: &Llm, spool_dir: Arc<Path>) -> Result<Self, String> {
        let base = Url::parse(&llm.base_url).map_err(|cause| format!("llm.base_url {cause}"))?;
        let key = llm.api_key.as_ref().map(|key| key.expose().to_owned());
        Ok(Self {
            provider: llm.provider,
            call_timeout: llm.budget.call_timeout,
            spool_dir,
            client: Client::new(llm.ca_file.clone(), llm.allow_http, llm.proxy.clone()),
            base: base.with_path(api_root(llm.provider, base.path())),
            headers: headers(llm.provider, key.as_deref())?,
            key,
        })
    }

    pub fn host(&self) -> &str {
        self.base.host()
    }

    pub fn authority(&self) -> &str {
        self.base.authority()
    }

    pub async fn post_messages(&self, body: Pipe) -> Result<Response, Failure> {
        let mut headers = self.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        self.send(Method::POST, call_route(self.provider), headers, body).await
    }

    pub async fn get_models(&self) -> Result<Response, Failure> {
        let route = match self.provider {
            Provider::Anthropic => "/models?limit=1000",
            Provider::OpenAi => "/models",
        };
        self.send(Method::GET, route, self.headers.clone(), Pipe::default()).await
    }

    async fn send(
        &self,
        method: Method,
        route: &str,
        headers: HeaderMap,
        body: Pipe,
    ) -> Result<Response, Failure> {
        let url = self.base.with_path(format!("{}{route}", self.base.path()));
        let sent = timeout(self.call_timeout, self.client.send(method, &url, headers, body)).await;
        let mut response = sent.map_err(|_| Failure::silence(self.call_timeout))??;
        if response.status.is_success() {
            return Ok(response);
        }
        let body = response.excerpt(ERROR_BODY_BYTES_MAX, ERROR_BODY_TIMEOUT).await;
        Err(Failure::refusal(&response, &body))
    }

    /// The one way out for a failure, since servers and proxies do echo the key.
    pub fn report(&self, failure: Failure) -> ModelError {
        let mut message = failure.message;
        // Local servers are given keys such as "x", which are no secret and match anywhere.
        if let Some(key) = self.key.as_ref().filter(|key| key.len() >= 6) {
            message = message.replace(key, "[key]");
        }
        if message.len() > ERROR_MESSAGE_BYTES_MAX {
            message.truncate(message.floor_char_boundary(ERROR_MESSAGE_BYTES_MAX));
            message.push('…');
        }
        if matches!(failure.status, Some(401 | 403)) && self.key.is_none() {
            message += &format!(" ({} is not set)", self.provider.key_variable());
        }
        ModelError { code: failure.code, message }
    }
}

fn call_route(provider: Provider) -> &'static str {
    match provider {
        Provider::Anthropic => "/messages",
        Provider::OpenAi => "/chat/completions",
    }
}

/// Anthropic's bases stop before `/v1` and OpenAI's include their version, but people give either,
/// or the whole route.
fn api_root(provider: Provider, path: &str) -> String {
    let path = path.trim_end_matches('/');
    match (path.strip_suffix(call_route(provider)), provider) {
        (Some(root), _) => root.to_owned(),
        (None, Provider::OpenAi) if !path.is_empty() => path.to_owned(),
        (None, _) => format!("{}/v1", path.strip_suffix("/v1").unwrap_or(path)),
    }
}

fn headers(provider: Provider, key: Option<&str>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    let (name, scheme) = match provider {
        Provider::Anthropic => {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
            (HeaderName::from_static("x-api-key"), "")
        }
        Provider::OpenAi => (AUTHORIZATION, "Bearer "),
    };
    if let Some(key) = key {
        let value = HeaderValue::try_from(format!("{scheme}{key}")).map_err(|_| {
            format!("{} holds a line break or a control character", provider.key_variable())
        })?;
        headers.insert(name, value);
    }
    Ok(headers)
}
