//! The bridge's client: it hands a task to a sub-agent and waits for what comes of it.

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod question;

use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::access::Redactor;
use crate::config::Agent;
use crate::limits::peers::{
    ERRAND_MAX, JOB_POLL_PAUSE, LOST_AFTER, MESSAGE_BYTES_MAX, REFUSAL_BYTES_MAX, SILENCE_MAX,
    STATUS_CHARS_MAX, STOP_WAIT_MAX,
};
use crate::limits::{ERROR_BYTES_MAX, ID_BYTES_MAX, MIB};
use crate::net::pipe::Pipe;
use crate::net::{Client, Response, Url};
use crate::record::{Answer, Asks, FarQuestion};

pub use question::{WireAnswer, WireQuestion};

pub const NDJSON: &str = "application/x-ndjson";
const NO_BRIDGE: &str = "sent a reply that is not a bridge's";
const UNSURE: &str = "the task may or may not have taken effect";

pub struct Errand {
    pub conversation: String,
    pub user: String,
    pub hops: u8,
    pub say: Say,
}

pub enum Say {
    Task(String),
    Answer(FarQuestion, Answer),
}

pub enum Returned {
    Said(String),
    Asks(FarQuestion, Asks),
}

/// The error completes a sentence that begins with the agent's name.
type Outcome = Result<Returned, String>;

/// A line of the stream, an event of a job, or a plain reply.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    text: Option<String>,
    error: Option<String>,
    cause: Option<String>,
    code: Option<String>,
    question: Option<WireQuestion>,
}

impl Line {
    /// What it says went wrong.
    fn complaint(&self) -> Option<&str> {
        let said = self.cause.as_deref().or(self.error.as_deref()).filter(|it| !it.is_empty());
        let code = self.code.as_deref().unwrap_or("it gave no cause");
        said.or((self.r#type == "error").then_some(code))
    }
}

#[derive(Deserialize)]
struct Job {
    /// One that is no [`Line`] is skipped, as in a stream.
    events: Vec<Value>,
}

struct Peer<'a> {
    agent: &'a Agent,
    client: Client,
    conversation: String,
    status: Sender<String>,
    redactor: &'a Redactor,
}

/// Sends the far side's progress to `status`. A task is never sent twice.
pub async fn send(
    agent: &Agent,
    Errand { conversation, user, hops, say }: Errand,
    status: Sender<String>,
    redactor: &Redactor,
    stop: &CancellationToken,
) -> Outcome {
    let mut body = json!({ "user": user, "requestId": conversation, "hops": hops });
    match say {
        Say::Task(text) => body["text"] = text.into(),
        Say::Answer(question, answer) => body["answer"] = json!(WireAnswer::new(question, answer)),
    }
    let client = Client::new(agent.ca_file.clone(), false, agent.proxy.clone());
    let peer = Peer { agent, client, conversation, status, redactor };
    let asking = timeout(ERRAND_MAX, peer.ask(body.to_string()));
    let cause = match stop.run_until_cancelled(asking).await {
        Some(Ok(outcome)) => return outcome.map_err(|cause| redactor.redact(&cause).into_owned()),
        Some(Err(_)) => format!("did not finish within {ERRAND_MAX:?}"),
        None => "was stopped".to_owned(),
    };
    let path = format!("/jobs/{}/stop", peer.conversation);
    match timeout(STOP_WAIT_MAX, peer.request(Method::POST, &path, String::new())).await {
        Ok(Ok(response)) if response.status.is_success() => Err(format!("{cause}; {UNSURE}")),
        _ => Err(format!("{cause} here, but did not confirm it and may still be working")),
    }
}

impl Peer<'_> {
    async fn request(&self, method: Method, path: &str, body: String) -> Result<Response, String> {
        let url = Url::parse(&format!("{}/bridge{path}", self.agent.bridge_url))?;
        let mut headers = HeaderMap::from_iter([
            (ACCEPT, HeaderValue::from_static(NDJSON)),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        if let Some(token) = &self.agent.token {
            let value = format!("Bearer {}", token.expose().trim()).try_into();
            headers.insert(AUTHORIZATION, value.map_err(|_| "its token is not one line of text")?);
        }
        let sent = self.client.send(method, &url, headers, Pipe::whole(body)).await;
        sent.map_err(|cause| cause.to_string())
    }

    async fn ask(&self, body: String) -> Outcome {
        let sent = self.request(Method::POST, "", body).await;
        let mut response = sent.map_err(|cause| format!("did not answer: {cause}"))?;
        if !response.status.is_success() {
            return Err(self.refusal(response).await);
        }
        if !response.header(CONTENT_TYPE).is_some_and(|given| given.starts_with(NDJSON)) {
            let body = response.whole(MESSAGE_BYTES_MAX).await;
            let body = body.map_err(|cause| format!("was cut off ({cause}); {UNSURE}"))?;
            let reply = serde_json::from_slice(&body);
            let reply = reply.map_err(|_| NO_BRIDGE)?;
            return returned(reply, &self.agent.name, self.redactor);
        }
        match self.follow(response).await {
            Some(outcome) => outcome,
            None => self.poll().await,
        }
    }

    async fn refusal(&self, mut response: Response) -> String {
        let body = response.excerpt(REFUSAL_BYTES_MAX, STOP_WAIT_MAX).await;
        let line: Line = serde_json::from_str(&body).unwrap_or_default();
        let cause = quoted(line.complaint().unwrap_or(&body), self.redactor);
        match response.status {
            StatusCode::SERVICE_UNAVAILABLE => {
                format!("is busy, and did not take the task: {cause}")
            }
            StatusCode::UNAUTHORIZED => {
                "refused this box's token; check it under `agents`".to_owned()
            }
            status => format!("answered {}: {cause}", status.as_u16()),
        }
    }

    /// `None` if the stream broke, or fell silent.
    async fn follow(&self, mut response: Response) -> Option<Outcome> {
        let mut line = Vec::new();
        while let Ok(Ok(Some(chunk))) = timeout(SILENCE_MAX, response.chunk()).await {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if line.len() > MESSAGE_BYTES_MAX {
                    let limit = MESSAGE_BYTES_MAX / MIB;
                    return Some(Err(format!("sent a reply longer than the limit of {limit} MiB")));
                }
                if piece.ends_with(b"\n")
                    && let Some(outcome) = self.take(&std::mem::take(&mut line)).await
                {
                    return Some(outcome);
                }
            }
        }
        self.take(&line).await
    }

    /// Unknown and broken lines are skipped, as Iris's own client skips them.
    async fn take(&self, line: &[u8]) -> Option<Outcome> {
        let line: Line = serde_json::from_slice(line).ok()?;
        if let ("status", Some(text)) = (line.r#type.as_str(), &line.text) {
            let text = self.redactor.redact(text).replace('\n', " ");
            let _ = self.status.send(format!("{text:.STATUS_CHARS_MAX$}\n")).await;
        }
        self.ending(line)
    }

    fn ending(&self, line: Line) -> Option<Outcome> {
        matches!(line.r#type.as_str(), "final" | "error")
            .then(|| returned(line, &self.agent.name, self.redactor))
    }

    /// The far turn may have outlived the connection, or its box may be starting again.
    async fn poll(&self) -> Outcome {
        let mut heard = Instant::now();
        loop {
            match timeout(LOST_AFTER, self.job()).await.unwrap_or(Err("it is silent".into())) {
                Ok(Job { events }) => {
                    heard = Instant::now();
                    let mut lines = events.into_iter().flat_map(serde_json::from_value);
                    if let Some(outcome) = lines.find_map(|line| self.ending(line)) {
                        return outcome;
                    }
                }
                Err(cause) if heard.elapsed() >= LOST_AFTER => {
                    return Err(format!("was lost in mid-turn ({cause}); {UNSURE}"));
                }
                Err(_) => {}
            }
            sleep(JOB_POLL_PAUSE).await;
        }
    }

    async fn job(&self) -> Result<Job, String> {
        let path = format!("/jobs/{}?since=0", self.conversation);
        let mut response = self.request(Method::GET, &path, String::new()).await?;
        if !response.status.is_success() {
            return Err(format!("it {}", self.refusal(response).await));
        }
        let body = response.whole(MESSAGE_BYTES_MAX).await.map_err(|cause| cause.to_string())?;
        serde_json::from_slice(&body).map_err(|cause| format!("its job is not a bridge's: {cause}"))
    }
}

/// Redacted before it is cut, which could leave the start of a secret.
fn quoted(complaint: &str, redactor: &Redactor) -> String {
    format!("{:.ERROR_BYTES_MAX$}", redactor.redact(complaint))
}

fn returned(line: Line, agent: &str, redactor: &Redactor) -> Outcome {
    if let Some(complaint) = line.complaint() {
        return Err(format!("failed: {}", quoted(complaint, redactor)));
    }
    let Some(question) = line.question else {
        let text = line.text.ok_or(NO_BRIDGE)?;
        return Ok(Returned::Said(redactor.redact(&text).into_owned()));
    };
    if question.id.len() > ID_BYTES_MAX {
        return Err(format!("asked a question whose id is longer than {ID_BYTES_MAX} bytes"));
    }
    let (far, asks) = question.asked_by(agent, redactor);
    Ok(Returned::Asks(far, asks))
}
