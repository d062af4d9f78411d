//! What sending over any kind of channel takes: its words, its secret and its requests.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method};
use jiff::tz::TimeZone;
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::access::Secrets;
use crate::config::Config;
use crate::config::lab::Channel;
use crate::lab::alarms::{Event, Message};
use crate::lab::words;
use crate::limits::lab::{CAUSE_BYTES_MAX, DELIVERY_TIME_MAX};
use crate::net::pipe::Pipe;
use crate::net::{Client, Response, Url};

pub struct Sender {
    pub channel: Arc<Channel>,
    /// What the box is called.
    pub origin: String,
    zone: TimeZone,
    client: Client,
    secrets: Secrets,
    /// As it was last read, for while the store cannot be reached.
    secret: Mutex<Option<String>>,
}

impl Sender {
    pub fn new(channel: Arc<Channel>, config: &Config, secrets: Secrets) -> Self {
        let client =
            Client::new(channel.ca_file.clone(), channel.allow_http, config.llm.proxy.clone());
        let origin =
            config.display_name.as_ref().unwrap_or(&config.identity).replace(char::is_control, " ");
        Self {
            channel,
            origin,
            zone: config.timezone.clone(),
            client,
            secrets,
            secret: Mutex::default(),
        }
    }

    pub async fn call_webhook(&self, url: &str, message: &Message) -> Result<(), String> {
        let Message { id, event, text, time, watch, label, value, alarm, token: _ } = message;
        let mut body = json!({
            "event": event, "text": text, "time": words::rfc3339(*time), "watch": watch,
            "label": label, "value": value, "alarm": alarm, "id": id, "box": self.origin,
        });
        body.as_object_mut().expect("an object").retain(|_, value| !value.is_null());
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        self.request(Method::POST, url, headers, body.to_string()).await.map(Response::release)
    }

    pub fn title(&self, message: &Message) -> String {
        let what = match message.event {
            Event::Raised => "Alarm",
            Event::Repeat => "Alarm, still unacknowledged",
            Event::Cleared => "All clear",
            Event::Job => "Job",
            Event::Question => "Waiting for an answer",
            Event::Test => "Test",
        };
        match &message.label {
            Some(label) => format!("{what}: {label} ({})", self.origin),
            None => format!("{what} ({})", self.origin),
        }
    }

    /// It says when it happened, since it may arrive hours later.
    pub fn text(&self, message: &Message) -> String {
        format!("{}\n\n{}", message.text, words::time(message.time, &self.zone))
    }

    pub async fn secret(&self) -> Result<Option<String>, String> {
        let Some(name) = &self.channel.secret else { return Ok(None) };
        let mut known = self.secret.lock().await;
        match self.secrets.value(name).await {
            Ok(value) => *known = value.map(|it| it.trim().to_owned()),
            Err(_) if known.is_some() => {}
            Err(cause) => return Err(cause.to_string()),
        }
        known.clone().map(Some).ok_or_else(|| format!("there is no secret {name}"))
    }

    /// With the channel's credentials.
    pub async fn request(
        &self,
        method: Method,
        url: &str,
        mut headers: HeaderMap,
        body: String,
    ) -> Result<Response, String> {
        if let Some(secret) = self.secret().await? {
            let value = match &self.channel.user {
                Some(user) => {
                    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{secret}")))
                }
                None => format!("Bearer {secret}"),
            };
            headers
                .insert(AUTHORIZATION, value.try_into().map_err(|_| "the secret is not one line")?);
        }
        request(&self.client, method, url, headers, body).await
    }
}

/// Any status but success is an error. The server's words are left out: they may repeat the
/// address, which is a secret, and alarms go to everyone.
pub async fn request(
    client: &Client,
    method: Method,
    url: &str,
    headers: HeaderMap,
    body: String,
) -> Result<Response, String> {
    let url = Url::parse(url)?;
    let response = client.send(method, &url, headers, Pipe::whole(body)).await;
    match response.map_err(|cause| cause.to_string())? {
        response if response.status.is_success() => Ok(response),
        response => Err(format!("{} answered {}", url.authority(), response.status)),
    }
}

pub async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| format!("no answer in {} s", DELIVERY_TIME_MAX.as_secs());
    timeout(DELIVERY_TIME_MAX, work)
        .await
        .map_err(late)?
        .map_err(|it| words::cut(&it, CAUSE_BYTES_MAX))
}
