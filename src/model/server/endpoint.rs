//! The model server: where it is, and how it is spoken to.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use serde_json::Value;
use tokio::time::timeout;

use super::routes::Routes;
use crate::config::{Api, Llm, Provider};
use crate::limits::model::{
    CALL_TIMEOUT, ERROR_BODY_BYTES_MAX, ERROR_BODY_TIMEOUT, ERROR_MESSAGE_BYTES_MAX,
};
use crate::model::dialect::is_azure;
use crate::model::failure::Failure;
use crate::model::{ModelError, SetupError};
use crate::net::pipe::Pipe;
use crate::net::{Client, Response, Url};

pub struct Endpoint {
    pub provider: Provider,
    pub routes: Routes,
    pub spool_dir: Arc<Path>,
    client: Client,
    base: Url,
    headers: HeaderMap,
    key: Option<String>,
}

impl Endpoint {
    pub fn new(llm: &Llm, spool_dir: Arc<Path>) -> Result<Self, SetupError> {
        let (address, query) = llm.base_url.split_once('?').unzip();
        let base = Url::parse(address.unwrap_or(&llm.base_url)).map_err(SetupError::Address)?;
        let key = llm.api_key.as_ref().map(|key| key.expose().to_owned());
        let is_azure = is_azure(base.host(), &llm.base_url);
        Ok(Self {
            provider: llm.provider,
            routes: Routes::new(llm.provider, is_azure, base.path(), query),
            spool_dir,
            client: Client::new(llm.ca_file.clone(), llm.allow_http, llm.proxy.clone()),
            base,
            headers: headers(llm.provider, is_azure, key.as_deref())?,
            key,
        })
    }

    pub fn host(&self) -> &str {
        self.base.host()
    }

    pub fn authority(&self) -> &str {
        self.base.authority()
    }

    pub async fn is_local(&self) -> bool {
        self.base.is_local().await
    }

    /// `patience` is how long the server may be silent.
    pub async fn post_call(
        &self,
        api: Api,
        body: Pipe,
        patience: Duration,
    ) -> Result<Response, Failure> {
        self.send(self.routes.call(api), Some(body), patience).await
    }

    pub async fn get_models(&self) -> Result<Response, Failure> {
        self.send(self.routes.models(self.provider), None, CALL_TIMEOUT).await
    }

    /// One of the server's own routes. With a body it is a POST.
    pub async fn ask_server(&self, route: &str, body: Option<Value>) -> Result<Response, Failure> {
        let body = body.map(|body| Pipe::whole(body.to_string()));
        self.send(self.routes.beside_version(route), body, CALL_TIMEOUT).await
    }

    async fn send(
        &self,
        target: String,
        body: Option<Pipe>,
        patience: Duration,
    ) -> Result<Response, Failure> {
        let (url, mut headers) = (self.base.with_path(target), self.headers.clone());
        let method = if body.is_some() { Method::POST } else { Method::GET };
        if body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        }
        let sending = Box::pin(self.client.send(method, &url, headers, body.unwrap_or_default()));
        let sent = timeout(patience, sending).await;
        let mut response = sent.map_err(|_| Failure::silence(patience))??;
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
            let variable = self.provider.key_variable();
            message += &format!(" (no API key is set, in the console or as {variable})");
        }
        ModelError { code: failure.code, message }
    }
}

fn headers(provider: Provider, is_azure: bool, key: Option<&str>) -> Result<HeaderMap, SetupError> {
    let mut headers = HeaderMap::new();
    let (name, scheme) = match provider {
        Provider::Anthropic => {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
            (HeaderName::from_static("x-api-key"), "")
        }
        Provider::OpenAi if is_azure => (HeaderName::from_static("api-key"), ""),
        Provider::OpenAi => (AUTHORIZATION, "Bearer "),
    };
    if let Some(key) = key {
        let value = HeaderValue::try_from(format!("{scheme}{key}"));
        headers.insert(name, value.map_err(|_| SetupError::Key(provider.key_variable()))?);
    }
    Ok(headers)
}
