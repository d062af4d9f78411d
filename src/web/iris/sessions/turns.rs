//! The session routes that say something in a session, or stop it.

use hyper::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::history::timestamp;
use super::{NewSession, Sessions, create_session, not_found, session};
use crate::access::Caller;
use crate::journal::Order;
use crate::limits::ID_BYTES_MAX;
use crate::limits::web::SUBJECT_CHARS_MAX;
use crate::net::pipe::Pipe;
use crate::record::{Address, EndUser, Metadata, Text, ThreadKind, WhenBusy, escaped_bytes, now};
use crate::store::Spool;
use crate::turn::{Conclusion, Envelope, Input, MessageEvent, Refusal, Request};
use crate::web::http::context::{RequestContext, created, json, typed};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::json_writer::JsonWriter;
use crate::web::http::listener::StreamPermit;
use crate::web::http::turns::ended;
use crate::web::http::turns::refused;
use crate::web::iris::files::{Attachment, attached};
use crate::web::iris::message::{Sent, message_body, required, send, send_answer};
use crate::web::iris::observed::where_to_answer;

const BAD_JSON: &str = "invalid JSON body";

fn failed(cause: impl ToString) -> Failure {
    let failure = Failure::new(StatusCode::GATEWAY_TIMEOUT, cause.to_string());
    failure.in_words(StatusCode::GATEWAY_TIMEOUT, "session message failed")
}

/// A name that a program gives to whoever speaks.
pub fn short(name: Option<String>, field: &str) -> Result<Option<String>, Failure> {
    match name.filter(|name| !name.is_empty()) {
        Some(name) if escaped_bytes(&name) > 2 * ID_BYTES_MAX => {
            Err(Failure::bad_request(format!("{field} is longer than {} bytes", 2 * ID_BYTES_MAX)))
        }
        name => Ok(name),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sender {
    user: Option<String>,
    user_id: Option<String>,
    user_name: Option<String>,
    role: Option<String>,
    attachments: Option<Vec<Attachment>>,
}

impl Sender {
    /// `role` is a label of the caller's. It gives no rights here.
    fn end_user(&self) -> Result<Option<EndUser>, Failure> {
        let Some(id) = &self.user_id else {
            return match self.user_name.is_some() || self.role.is_some() {
                true => Err(Failure::bad_request("userName and role need a userId")),
                false => Ok(None),
            };
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._@+-".contains(&byte);
        if !(1..=128).contains(&id.len()) || id.starts_with('.') || !id.bytes().all(is_plain) {
            let cause = "userId is 1 to 128 letters, digits and . _ @ + -, with no dot first";
            return Err(Failure::bad_request(cause));
        }
        let is_over = |text: &Option<String>, limit| {
            text.as_ref().is_some_and(|it| it.chars().count() > limit)
        };
        if is_over(&self.user_name, 128) || is_over(&self.role, 64) {
            return Err(Failure::bad_request("userName is at most 128 characters, and role 64"));
        }
        Ok(Some(EndUser { id: id.clone(), name: self.user_name.clone() }))
    }
}

pub async fn message(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    let fields = ["user", "userId", "userName", "role", "attachments"];
    let (text, sender): (_, Sender) = message_body(&mut ctx, fields, BAD_JSON).await?;
    let text = required(text)?;
    let envelope = Envelope {
        end_user: sender.end_user()?,
        author: short(sender.user, "user")?.or(Some("api".into())),
        files: attached(&ctx.app, &address, &sender.attachments.unwrap_or_default()).await?,
        ..ctx.envelope()
    };
    converse(&ctx, caller, address, (text, envelope), "text").await
}

pub async fn email(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Email {
        from: Option<String>,
        subject: Option<String>,
    }
    let (text, Email { from, subject }) =
        message_body(&mut ctx, ["from", "subject"], BAD_JSON).await?;
    let (from, text) = (short(from, "from")?.zip(text))
        .ok_or_else(|| Failure::bad_request("from and text are required"))?;
    let mut sessions = Sessions::of(caller.account.clone(), Order::Newest);
    let id = loop {
        let session = sessions.next(&ctx.app.threads).await?.ok_or_else(not_found)?;
        let client = session["integrations"]["email"]["clientEmail"].as_str();
        if client.is_some_and(|client| client.trim().eq_ignore_ascii_case(from.trim())) {
            break session["sessionId"].as_str().unwrap_or_default().to_owned();
        }
    };
    let (address, _) = session(&ctx.app, &caller, &id).await?;
    let subject = subject.map(|it| format!("Subject: {it:.SUBJECT_CHARS_MAX$}\n\n"));
    let text = text.after(&subject.unwrap_or_default()).await?;
    let envelope = Envelope { author: Some(from), ..ctx.envelope() };
    converse(&ctx, caller, address, (text, envelope), "response").await
}

async fn converse(
    ctx: &RequestContext,
    caller: Caller,
    address: Address,
    (text, envelope): (Spool, Envelope),
    field: &'static str,
) -> Outcome {
    let permit = ctx.open_stream()?;
    let sent = send(&ctx.app, caller, address.clone(), text, envelope).await;
    let sent = sent.map_err(|refusal| match refusal {
        Refusal::QueueFull | Refusal::Spent(_) => failed(refusal.to_string()),
        _ => refused(&ctx.app, refusal),
    })?;
    reply(sent, address, field, permit).await
}

pub async fn answer(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    let (answer, permit) = (ctx.json_body().await?, ctx.open_stream()?);
    let sent = send_answer(&ctx.app, caller, address.clone(), answer, ctx.envelope()).await?;
    reply(sent, address, "text", permit).await
}

/// Waits for the run's end, and gives all that the model said in it.
async fn reply(sent: Sent, address: Address, field: &'static str, permit: StreamPermit) -> Outcome {
    let (mut feed, mut said) = (sent.run().await.map_err(failed)?, Vec::new());
    let mut declined = Vec::new();
    let end = loop {
        match feed.next().await {
            MessageEvent::Said(texts) => said.extend(texts),
            MessageEvent::Finished { call, result, .. } if result.denied => {
                declined.push(call.name)
            }
            MessageEvent::End(end) => break end,
            _ => {}
        }
    };
    let error = match feed.conclusion(&end) {
        Conclusion::Failed(error) | Conclusion::BrokenOff(error) => return Err(failed(error)),
        conclusion => conclusion.error().map(str::to_owned),
    };
    let body = Pipe::new(|sink| async move {
        let (_permit, mut out) = (permit, JsonWriter { sink, texts: feed.texts() });
        let mut said = if said.is_empty() { feed.answer } else { said };
        let question = out.question(end.question.as_ref()).await?;
        said.extend(
            question.iter().map(|it| Text::Inline(it.in_words(&where_to_answer(&address)))),
        );
        out.open_object(json!({ "sessionId": address.thread }));
        out.joined_field(field, &said).await?;
        if let Some(question) = question {
            out.field("question", json!(question));
        }
        if !declined.is_empty() {
            out.field("declined", declined);
        }
        if let Some(error) = error {
            out.field("error", error);
        }
        out.sink.raw("}");
        Ok(())
    });
    Ok(typed("application/json", body))
}

async fn note(
    ctx: &RequestContext,
    caller: Caller,
    address: Address,
    text: Spool,
    envelope: Envelope,
) -> Result<(), Failure> {
    let request = Request { envelope, ..Request::new(caller, address, Input::message(text).0) };
    ctx.app.agent.send(request, WhenBusy::Note).await.map_err(|refusal| refused(&ctx.app, refusal))
}

pub async fn inject(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    let (text, IgnoredAny) = message_body(&mut ctx, [], BAD_JSON).await?;
    let text = required(text)?.after("[team]: ").await?;
    let team = EndUser { id: "human-agent".into(), name: Some("team".into()) };
    let envelope =
        Envelope { author: Some(team.id.clone()), end_user: Some(team), ..ctx.envelope() };
    note(&ctx, caller, address, text, envelope).await?;
    Ok(json(&json!({ "status": "ok" })))
}

/// There is no Slack to post to, so the text becomes the session's first entry.
pub async fn open(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Opening {
        channel: Option<String>,
        working_channel: Option<String>,
        client_email: Option<String>,
        metadata: Option<Metadata>,
    }
    let fields = ["channel", "workingChannel", "clientEmail", "metadata"];
    let (text, opening): (_, Opening) = message_body(&mut ctx, fields, BAD_JSON).await?;
    let Opening { channel, working_channel, client_email, metadata } = opening;
    let (channel, text) = (channel.filter(|it| !it.is_empty()).zip(text))
        .ok_or_else(|| Failure::bad_request("channel and text are required"))?;
    let thread_ts = timestamp(now());
    let new = NewSession {
        origin_channel: Some(channel),
        origin_thread_ts: Some(thread_ts.clone()),
        working_channel,
        working_thread_ts: None,
        client_email,
        metadata,
    };
    let address = create_session(&ctx.app, &caller, new).await?;
    let envelope = Envelope { author: Some("api".into()), ..ctx.envelope() };
    if let Err(failure) = note(&ctx, caller, address.clone(), text, envelope).await {
        let _ = ctx.app.threads.delete(&address.key).await;
        return Err(failure);
    }
    Ok(created(
        &json!({ "sessionId": address.thread, "threadTs": thread_ts, "message": "Session opened" }),
    ))
}

pub async fn stop(ctx: RequestContext, caller: Caller) -> Outcome {
    let interrupted = ctx.app.threads.interrupt(&caller.account, ThreadKind::Api, &ctx.params[0]);
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    let was_running = ctx.app.threads.stop(&address.key).await? || interrupted;
    Ok(json(&json!({ "status": "ok", "wasRunning": was_running })))
}

pub async fn reset(ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    ended(&ctx.app, ctx.app.agent.reset(&caller, &address).await).await?;
    Ok(json(&json!({ "status": "ok", "message": "Context cleared" })))
}

pub async fn compact(ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    ended(&ctx.app, ctx.app.agent.admit(Request::new(caller, address, Input::Compact)).await)
        .await?;
    Ok(json(&json!({ "status": "ok" })))
}
