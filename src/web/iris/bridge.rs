//! The bridge's server: another box hands this one a task. A job is its conversation's latest
//! run, read from the journal, so it outlasts a restart.

use std::io;

use hyper::StatusCode;
use hyper::header::ACCEPT;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::limits::peers::HOPS_MAX;
use crate::net::pipe::{Pipe, Sink};
use crate::peers::{NDJSON, WireAnswer};
use crate::record::{Address, Text, ThreadKind, random_hex};
use crate::turn::{Conclusion, End, Envelope, MessageEvent, MessageFeed, Refusal};
use crate::web::http::context::{RequestContext, json, typed};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::json_writer::JsonWriter;
use crate::web::http::stream::Heartbeat;
use crate::web::http::turns::refused;
use crate::web::iris::message::{Sent, message_body, required, send, send_answer};
use crate::web::iris::sessions::turns::short;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    user: Option<String>,
    request_id: Option<String>,
    hops: Option<u64>,
    answer: Option<WireAnswer>,
}

fn failed(cause: impl ToString) -> Failure {
    let failure = Failure::new(StatusCode::GATEWAY_TIMEOUT, cause.to_string());
    failure.in_words(StatusCode::GATEWAY_TIMEOUT, "Bridge request failed.")
}

async fn conversation(ctx: &RequestContext, caller: &Caller, id: &str) -> Result<Address, Failure> {
    super::check_thread_id("requestId", id)?;
    Ok(ctx.app.threads.address(&caller.account, ThreadKind::Bridge, id).await?)
}

pub async fn post(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let fields = ["user", "requestId", "hops", "answer"];
    let (text, task): (_, Task) = message_body(&mut ctx, fields, "invalid JSON").await?;
    let id = task.request_id.filter(|id| !id.is_empty()).unwrap_or_else(random_hex::<8>);
    let (address, permit) = (conversation(&ctx, &caller, &id).await?, ctx.open_stream()?);
    let author = short(task.user, "user")?.or(Some("iris".into()));
    let mut envelope = Envelope { author, ..ctx.envelope() };
    envelope.via.hops = match task.hops.unwrap_or(1) {
        hops if hops <= u64::from(HOPS_MAX) => hops as u8,
        _ => {
            let cause = format!("the task has passed the limit of {HOPS_MAX} hops between boxes");
            return Err(Failure::new(StatusCode::LOOP_DETECTED, cause));
        }
    };
    let app = &ctx.app;
    let sent = match task.answer {
        Some(answer) => send_answer(app, caller, address, answer, envelope).await?,
        None => {
            send(app, caller, address, required(text)?, envelope).await.map_err(|it| match it {
                Refusal::QueueFull | Refusal::Spent(_) => failed(it.to_string()),
                _ => refused(app, it),
            })?
        }
    };
    let accept = ctx.request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
    if accept.is_some_and(|accept| accept.contains(NDJSON)) {
        let lines = Pipe::new(|sink| async move {
            let _permit = permit;
            Box::pin(stream(sent, id, sink)).await
        });
        return Ok(typed(NDJSON, lines));
    }
    let mut feed = sent.run().await.map_err(failed)?;
    let end = loop {
        if let MessageEvent::End(end) = feed.next().await {
            break end;
        }
    };
    if let Some(cause) = broken_off(&feed, &end) {
        return Err(failed(cause));
    }
    let reply = Pipe::new(|sink| async move {
        let (_permit, mut job) = (permit, Job::new(feed, id, sink));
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
        Ok(feed) => Job::new(feed, id, sink.clone()),
        Err(cause) => {
            line(error_event(&cause.to_string(), &id));
            return Ok(());
        }
    };
    loop {
        let event = heartbeat.during(job.feed.next()).await;
        let is_end = matches!(event, MessageEvent::End(_));
        if job.count(&event) {
            job.write(event).await?;
            sink.raw("\n");
        }
        if is_end {
            return Ok(());
        }
    }
}

pub async fn job(ctx: RequestContext, caller: Caller) -> Outcome {
    let (id, since) = (ctx.params[0].clone(), ctx.query_number("since")?.unwrap_or(0));
    let address = conversation(&ctx, &caller, &id).await?;
    let feed = ctx.app.threads.latest_run(&address.key).await?.ok_or_else(unknown_job)?;
    let permit = ctx.open_stream()?;
    let body = Pipe::new(|sink| async move {
        let (_permit, mut job, mut comma) = (permit, Job::new(feed, id, sink), "");
        job.out.open_object(json!({ "requestId": job.id }));
        job.out.sink.raw(r#","events":["#);
        loop {
            job.out.sink.room().await;
            let event = job.feed.next().await;
            let (is_end, is_event) = (matches!(event, MessageEvent::End(_)), job.count(&event));
            if is_event && job.seq > since {
                job.out.sink.raw(std::mem::replace(&mut comma, ","));
                job.write(event).await?;
            }
            if is_end {
                job.out.sink.raw(format!(r#"],"done":{is_event}}}"#));
                return Ok(());
            }
        }
    });
    Ok(typed("application/json", body))
}

pub async fn stop(ctx: RequestContext, caller: Caller) -> Outcome {
    let interrupted =
        ctx.app.threads.interrupt(&caller.account, ThreadKind::Bridge, &ctx.params[0]);
    let (address, threads) = (conversation(&ctx, &caller, &ctx.params[0]).await?, &ctx.app.threads);
    let was_running = threads.stop(&address.key).await? || interrupted;
    threads.row(&address.key).await?.ok_or_else(unknown_job)?;
    Ok(json(&json!({ "status": "ok", "wasRunning": was_running })))
}

pub async fn delete(ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, threads) = (conversation(&ctx, &caller, &ctx.params[0]).await?, &ctx.app.threads);
    threads.row(&address.key).await?.ok_or_else(unknown_job)?;
    threads.delete(&address.key).await.map_err(|refusal| refused(&ctx.app, refusal))?;
    ctx.audit(&caller, "thread.delete", &address.key.session).await;
    Ok(json(&json!({ "status": "ok" })))
}

fn unknown_job() -> Failure {
    Failure::not_found("unknown job")
}

fn error_event(cause: &str, id: &str) -> Value {
    json!({ "type": "error", "error": cause, "code": "failed", "requestId": id })
}

/// Why the run has no outcome, as opposed to one that is a failure.
fn broken_off<'a>(feed: &'a MessageFeed, end: &'a End) -> Option<&'a str> {
    match feed.conclusion(end) {
        Conclusion::Stopped(cause) | Conclusion::BrokenOff(cause) => Some(cause),
        _ => None,
    }
}

/// A run's events, numbered alike for its stream and for whoever asks later.
struct Job {
    feed: MessageFeed,
    id: String,
    out: JsonWriter,
    seq: u64,
}

impl Job {
    fn new(feed: MessageFeed, id: String, sink: Sink) -> Self {
        Self { out: JsonWriter { sink, texts: feed.texts() }, feed, id, seq: 0 }
    }

    /// Says whether the bridge reports `event`, and if so numbers it.
    fn count(&mut self, event: &MessageEvent) -> bool {
        let is_event = match event {
            MessageEvent::Started(_) | MessageEvent::Retrying(_) => true,
            MessageEvent::End(end) => end.ending.is_some(),
            _ => false,
        };
        self.seq += u64::from(is_event);
        is_event
    }

    async fn write(&mut self, event: MessageEvent) -> io::Result<()> {
        let status = |text: String| json!({ "type": "status", "text": text });
        let mut event = match &event {
            MessageEvent::Started(call) => {
                status(format!("→ {:.190}...", self.out.label(call).await?))
            }
            MessageEvent::End(end) => match broken_off(&self.feed, end) {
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

    /// Ends an open object. `question` and `error` are for another bothy; Iris reads `text`.
    async fn reply_fields(&mut self, end: &End) -> io::Result<()> {
        let (conclusion, mut said) = (self.feed.conclusion(end), self.feed.answer.clone());
        if let Some(question) = self.out.question(end.question.as_ref()).await? {
            let place = "Answer with POST /bridge, giving this requestId and an `answer`.";
            said.push(Text::Inline(question.in_words(place)));
            self.out.field("question", json!(question));
        } else if let Conclusion::ToolFailed(error) = conclusion {
            self.out.field("error", error);
        } else if let Some(error) = conclusion.error() {
            said.retain(|_| matches!(conclusion, Conclusion::Cut(_)));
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
