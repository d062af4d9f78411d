//! The bridge's server: another box hands this one a task. A job is its conversation's latest
//! run, read from the journal, so it outlasts a restart.

use std::io;

use hyper::StatusCode;
use hyper::header::ACCEPT;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, json, typed};
use super::events::Heartbeat;
use super::failure::{Failure, Outcome};
use super::iris::message::{Sent, required};
use super::pieces::Pieces;
use super::sessions::turns::short;
use crate::access::Caller;
use crate::limits::peers::HOPS_MAX;
use crate::net::pipe::{Pipe, Sink};
use crate::peers::{NDJSON, WireAnswer};
use crate::record::{Address, Reason, Text, ThreadKind, is_safe_id, random_hex};
use crate::turn::{Beat, Beats, End, Envelope, Refusal};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    user: Option<String>,
    request_id: Option<String>,
    hops: Option<u64>,
    answer: Option<WireAnswer>,
}

fn failed(cause: impl Into<String>) -> Failure {
    let failure = Failure::new(StatusCode::GATEWAY_TIMEOUT, cause);
    failure.in_words(StatusCode::GATEWAY_TIMEOUT, "Bridge request failed.")
}

async fn conversation(call: &Call, caller: &Caller, id: &str) -> Result<Address, Failure> {
    if !is_safe_id(id) {
        return Err(Failure::bad_request("requestId is 1 to 128 letters, digits, `-` and `_`"));
    }
    Ok(call.app.agent.address(&caller.account, ThreadKind::Bridge, id).await?)
}

pub async fn post(mut call: Call, caller: Caller) -> Outcome {
    let fields = ["user", "requestId", "hops", "answer"];
    let (text, task): (_, Task) = call.message_body(fields, "invalid JSON").await?;
    let id = task.request_id.filter(|id| !id.is_empty()).unwrap_or_else(random_hex::<8>);
    let (address, permit) = (conversation(&call, &caller, &id).await?, call.open_stream()?);
    let author = short(task.user, "user")?.or(Some("iris".into()));
    let mut envelope = Envelope { author, ..call.envelope() };
    envelope.via.hops = match task.hops.unwrap_or(1) {
        hops if hops <= u64::from(HOPS_MAX) => hops as u8,
        _ => {
            let cause = format!("the task has passed the limit of {HOPS_MAX} hops between boxes");
            return Err(Failure::new(StatusCode::LOOP_DETECTED, cause));
        }
    };
    let app = &call.app;
    let sent = match task.answer {
        Some(answer) => app.send_answer(caller, address, answer, envelope).await?,
        None => {
            app.send(caller, address, required(text)?, envelope).await.map_err(|it| match it {
                Refusal::QueueFull | Refusal::Spent(_) => failed(it.to_string()),
                _ => app.refuse(it),
            })?
        }
    };
    let accept = call.request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
    if accept.is_some_and(|accept| accept.contains(NDJSON)) {
        let lines = Pipe::new(|sink| async move {
            let _permit = permit;
            Box::pin(stream(sent, id, sink)).await
        });
        return Ok(typed(NDJSON, lines));
    }
    let mut beats = sent.run().await.map_err(failed)?;
    let end = loop {
        if let Beat::End(end) = beats.next().await {
            break end;
        }
    };
    if let Some(cause) = broken_off(&end) {
        return Err(failed(cause));
    }
    let reply = Pipe::new(|sink| async move {
        let (_permit, mut job) = (permit, Job::new(beats, id, sink));
        job.out.open_object(json!({ "requestId": job.id }));
        job.reply_fields(&end).await
    });
    Ok(typed("application/json", reply))
}

async fn stream(sent: Sent, id: String, sink: Sink) -> io::Result<()> {
    let line = |event: Value| sink.raw(format!("{event}\n"));
    line(json!({ "type": "accepted", "requestId": id, "protocol": 1 }));
    let mut heartbeat = Heartbeat::new(sink.clone(), "{\"type\":\"heartbeat\"}\n");
    let mut job = match heartbeat.during(sent.run()).await {
        Ok(beats) => Job::new(beats, id, sink.clone()),
        Err(cause) => {
            line(error_event(&cause, &id));
            return Ok(());
        }
    };
    loop {
        let beat = heartbeat.during(job.beats.next()).await;
        let is_end = matches!(beat, Beat::End(_));
        if job.count(&beat) {
            job.write(beat).await?;
            sink.raw("\n");
        }
        if is_end {
            return Ok(());
        }
    }
}

pub async fn job(call: Call, caller: Caller) -> Outcome {
    let (id, since) = (call.params[0].clone(), call.query_number("since")?.unwrap_or(0));
    let address = conversation(&call, &caller, &id).await?;
    let beats = call.app.agent.latest_run(&address.key).await?.ok_or_else(unknown_job)?;
    let permit = call.open_stream()?;
    let body = Pipe::new(|sink| async move {
        let (_permit, mut job, mut comma) = (permit, Job::new(beats, id, sink), "");
        job.out.open_object(json!({ "requestId": job.id }));
        job.out.sink.raw(r#","events":["#);
        loop {
            job.out.sink.room().await;
            let beat = job.beats.next().await;
            let (is_end, is_event) = (matches!(beat, Beat::End(_)), job.count(&beat));
            if is_event && job.seq > since {
                job.out.sink.raw(std::mem::replace(&mut comma, ","));
                job.write(beat).await?;
            }
            if is_end {
                job.out.sink.raw(format!(r#"],"done":{is_event}}}"#));
                return Ok(());
            }
        }
    });
    Ok(typed("application/json", body))
}

pub async fn stop(call: Call, caller: Caller) -> Outcome {
    let (address, agent) = (conversation(&call, &caller, &call.params[0]).await?, &call.app.agent);
    let was_running = agent.stop(&address.key).await?;
    agent.row(&address.key).await?.ok_or_else(unknown_job)?;
    Ok(json(&json!({ "status": "ok", "wasRunning": was_running })))
}

pub async fn delete(call: Call, caller: Caller) -> Outcome {
    let (address, agent) = (conversation(&call, &caller, &call.params[0]).await?, &call.app.agent);
    agent.row(&address.key).await?.ok_or_else(unknown_job)?;
    agent.delete(&address.key).await.map_err(|refusal| call.app.refuse(refusal))?;
    Ok(json(&json!({ "status": "ok" })))
}

fn unknown_job() -> Failure {
    Failure::not_found("unknown job")
}

fn error_event(cause: &str, id: &str) -> Value {
    json!({ "type": "error", "error": cause, "code": "failed", "requestId": id })
}

/// Why the run has no outcome, as opposed to one that is a failure.
fn broken_off(end: &End) -> Option<&str> {
    match end.reason()? {
        Reason::Interrupted => end.error(),
        Reason::Drained => Some("the box shut down before the turn ended"),
        Reason::Stopped => Some("the turn was stopped"),
        _ => None,
    }
}

/// A run's events, numbered alike for its stream and for whoever asks later.
struct Job {
    beats: Beats,
    id: String,
    out: Pieces,
    seq: u64,
}

impl Job {
    fn new(beats: Beats, id: String, sink: Sink) -> Self {
        Self { out: Pieces { sink, texts: beats.texts() }, beats, id, seq: 0 }
    }

    /// Says whether `beat` is an event, and if so numbers it.
    fn count(&mut self, beat: &Beat) -> bool {
        let is_event = match beat {
            Beat::Started(_) | Beat::Retrying(_) => true,
            Beat::End(end) => end.ending.is_some(),
            _ => false,
        };
        self.seq += u64::from(is_event);
        is_event
    }

    async fn write(&mut self, beat: Beat) -> io::Result<()> {
        let status = |text: String| json!({ "type": "status", "text": text });
        let mut event = match &beat {
            Beat::Started(call) => status(format!("→ {:.190}...", self.out.label(call).await?)),
            Beat::End(end) => match broken_off(end) {
                Some(cause) => error_event(cause, &self.id),
                None => {
                    let (id, seq) = (&self.id, self.seq);
                    self.out.open_object(json!({ "type": "final", "requestId": id, "seq": seq }));
                    return self.reply_fields(end).await;
                }
            },
            _ => status("retrying the model...".into()),
        };
        event["seq"] = self.seq.into();
        self.out.sink.json(&event);
        Ok(())
    }

    /// Ends an open object. `question` and `error` are for a bothy; `text` says the same.
    async fn reply_fields(&mut self, end: &End) -> io::Result<()> {
        let is_cut = self.beats.has_cut_answer();
        let mut said = std::mem::take(&mut self.beats.answer);
        if let Some(question) = self.out.question(end.question.as_ref()).await? {
            let place = "Answer with POST /bridge, giving this requestId and an `answer`.";
            said.push(Text::Inline(question.in_words(place)));
            self.out.field("question", json!(question));
        } else if let Some(error) = end.error() {
            said.retain(|_| is_cut);
            said.push(Text::Inline(format!("(run failed: {error})")));
            self.out.field("error", error);
        } else if said.is_empty() {
            said.push(Text::Inline("(no response)".into()));
        }
        self.out.joined_field("text", &said).await?;
        self.out.sink.raw("}");
        Ok(())
    }
}
