//! The connection to NATS: requests, and how long to keep trying them.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use async_nats::{Client, ConnectErrorKind, Event, HeaderMap, StatusCode, Subscriber};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Address;
use crate::limits::nats::{
    ATTEMPT_WAIT_MAX, DISCONNECTED_MAX, MESSAGE_BYTES, PING_INTERVAL, QUEUED_MESSAGES_MAX,
    READ_BUFFER_BYTES, RECONNECT_PAUSE, RETRY_PAUSE, UNANSWERED_MAX,
};
use crate::mutex::lock;

pub struct Link {
    pub client: Client,
    pub(super) api: String,
    inbox: String,
    state: Shared,
    _replies: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Kept here because the library's own map keeps every request that got no reply.
    waiting: HashMap<u64, oneshot::Sender<Option<Bytes>>>,
    requests: u64,
    disconnected: Option<Instant>,
    /// Since when no request has succeeded, if one has failed.
    failing: Option<Instant>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    fn notice(&self, event: Event) {
        let mut state = self.lock();
        match event {
            Event::Disconnected => {
                tracing::warn!("Lost the connection to NATS");
                state.disconnected = Some(Instant::now());
                state.waiting.clear();
            }
            Event::Connected if state.disconnected.is_some() => {
                tracing::info!("Connected to NATS again");
                (state.disconnected, state.failing) = (None, None);
            }
            Event::ServerError(error) => tracing::warn!(%error, "NATS reports an error"),
            event => tracing::debug!(%event, "NATS"),
        }
    }

    async fn hand_out(self, mut replies: Subscriber) {
        while let Some(reply) = replies.next().await {
            let number = reply.subject.rsplit('.').next().and_then(|last| last.parse().ok());
            if let Some(waiter) = number.and_then(|number| self.lock().waiting.remove(&number)) {
                let is_heard = reply.status != Some(StatusCode::NO_RESPONDERS);
                let _ = waiter.send(is_heard.then_some(reply.payload));
            }
        }
    }
}

struct Waiting<'a>(&'a Shared, u64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.lock().waiting.remove(&self.1);
    }
}

/// Why a request has no answer.
pub enum Silence {
    /// It reached nobody.
    Unheard(String),
    /// It may have been acted on.
    InDoubt(String),
}

/// The error for all that may work when tried later. A client gets 503 for it.
pub fn away(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::NotConnected, format!("NATS is not available: {cause}"))
}

impl Link {
    pub async fn connect(address: Address) -> io::Result<Self> {
        let (shown, state) = (address.shown(), Shared::default());
        let noticing = state.clone();
        let options = (address.options.name("bothy"))
            .ignore_discovered_servers()
            .connection_timeout(ATTEMPT_WAIT_MAX)
            .ping_interval(PING_INTERVAL)
            .reconnect_delay_callback(|attempt| RECONNECT_PAUSE * u32::from(attempt > 1))
            .client_capacity(QUEUED_MESSAGES_MAX)
            .subscription_capacity(QUEUED_MESSAGES_MAX)
            .read_buffer_capacity(READ_BUFFER_BYTES)
            .event_callback(move |event| {
                noticing.notice(event);
                std::future::ready(())
            });
        let client = Box::pin(options.connect(address.servers)).await.map_err(|error| {
            let cause = format!("cannot connect to {shown}: {error}");
            match error.kind() {
                ConnectErrorKind::Io | ConnectErrorKind::Dns | ConnectErrorKind::TimedOut => {
                    away(cause)
                }
                _ => io::Error::other(format!("NATS: {cause}")),
            }
        })?;
        check_server(&client)?;
        let inbox = client.new_inbox();
        let replies = client.subscribe(format!("{inbox}.*")).await.map_err(away)?;
        let _replies = AbortOnDropHandle::new(tokio::spawn(state.clone().hand_out(replies)));
        Ok(Self { client, api: address.api, inbox, state, _replies })
    }

    /// Sends once, and waits for as long as the connection lasts.
    pub async fn request(
        &self,
        subject: &str,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<Bytes, Silence> {
        let (sender, reply) = oneshot::channel();
        let waiting = {
            let mut state = self.state.lock();
            if state.disconnected.is_some() {
                return Err(Silence::Unheard("no server is connected".into()));
            }
            state.requests += 1;
            let number = state.requests;
            state.waiting.insert(number, sender);
            Waiting(&self.state, number)
        };
        let inbox = format!("{}.{}", self.inbox, waiting.1);
        self.client
            .publish_with_reply_and_headers(subject.to_owned(), inbox, headers, payload)
            .await
            .map_err(|cause| Silence::Unheard(cause.to_string()))?;
        match reply.await {
            Ok(Some(payload)) => Ok(payload),
            Ok(None) => Err(Silence::Unheard("JetStream has no leader, or is not enabled".into())),
            Err(_) => Err(Silence::InDoubt("the connection was lost".into())),
        }
    }

    /// Repeats a request that is safe to repeat until `read` takes its answer. Also says whether
    /// an earlier try may have been acted on.
    pub(super) async fn insist<T>(
        &self,
        subject: &str,
        headers: HeaderMap,
        payload: Bytes,
        read: fn(&[u8]) -> Result<T, Silence>,
    ) -> io::Result<(T, bool)> {
        let (mut first_failure, mut in_doubt) = (None, false);
        loop {
            let attempt = self.request(subject, headers.clone(), payload.clone());
            let answer = timeout(ATTEMPT_WAIT_MAX, attempt)
                .await
                .unwrap_or_else(|_| Err(Silence::InDoubt("it does not answer".into())));
            let cause = match answer.and_then(|answer| read(&answer)) {
                Ok(answer) => {
                    self.state.lock().failing = None;
                    return Ok((answer, in_doubt));
                }
                Err(Silence::Unheard(cause)) => cause,
                Err(Silence::InDoubt(cause)) => {
                    in_doubt = true;
                    cause
                }
            };
            if self.is_hopeless(*first_failure.get_or_insert_with(Instant::now)) {
                return Err(away(cause));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Once one request has waited in vain, those after it are refused at their first failure.
    fn is_hopeless(&self, first_failure: Instant) -> bool {
        let mut state = self.state.lock();
        let failing = first_failure.min(*state.failing.get_or_insert(first_failure));
        failing.elapsed() > UNANSWERED_MAX
            || state.disconnected.is_some_and(|since| since.elapsed() > DISCONNECTED_MAX)
    }
}

fn check_server(client: &Client) -> io::Result<()> {
    let info = client.server_info();
    let numbers = info.version.split('.').map(|number| number.parse().unwrap_or(0));
    if numbers.lt([2u32, 10]) {
        let cause = format!("bothy needs nats-server 2.10 or later, and this is {}", info.version);
        return Err(io::Error::other(cause));
    }
    if info.max_payload < MESSAGE_BYTES {
        return Err(io::Error::other(format!(
            "the NATS server's `max_payload` is {}, and bothy needs {MESSAGE_BYTES}",
            info.max_payload
        )));
    }
    Ok(())
}
