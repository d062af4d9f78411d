//! Drop links: an owner or the model makes one, and anybody who has it can store one secret.

use std::time::Duration;

use hyper::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use serde::Deserialize;
use serde_json::json;

use crate::access::{Caller, NewDrop, Role, SecretDrop, SecretError};
use crate::limits::access::{DROP_LIFE, DROP_LIFE_MAX, DROP_LIFE_MIN};
use crate::limits::web::SECRET_BODY_BYTES_MAX;
use crate::net::pipe::Pipe;
use crate::record::{Address, WhenBusy, rfc3339};
use crate::store::Spool;
use crate::turn::{Envelope, Input, Refusal, Request};
use crate::web::http::context::{RequestContext, json, ok, typed};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::iris::files::channel_address;

const FORM: &str = "application/x-www-form-urlencoded";

pub async fn create(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wanted {
        name: String,
        channel_id: Option<String>,
        ttl_seconds: Option<f64>,
        proxy_only: Option<bool>,
    }
    let Wanted { name, channel_id, ttl_seconds, proxy_only } = ctx.json_body().await?;
    let notify = match channel_id {
        Some(channel) => Some(channel_address(&ctx, &caller, &channel).await?),
        None => None,
    };
    let life = ttl_seconds.map_or(DROP_LIFE, |seconds| Duration::from_secs(seconds as u64));
    let life = life.clamp(DROP_LIFE_MIN, DROP_LIFE_MAX);
    let (account, role) = (&caller.account, caller.role);
    let new = NewDrop { name: &name, account, role, life, proxy_only, notify };
    let (token, link) = ctx.app.secrets.open_drop(new).await?;
    ctx.audit(&caller, "secret.link", &name).await;
    let path = SecretDrop::path(&token);
    let url = format!("{}{path}", ctx.via().origin);
    let (id, expires) = (link.id(), rfc3339(link.expires));
    Ok(json(&json!({ "id": id, "token": token, "path": path, "url": url, "expiresAt": expires })))
}

pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let (links, accounts) = (ctx.app.secrets.drops().await?, ctx.app.access.accounts().await?);
    let shown = links.iter().map(|link| {
        let maker = accounts.iter().find(|account| link.account() == Some(&account.id));
        json!({
            "id": link.id(),
            "name": link.name,
            "by": maker.map(|maker| &maker.name),
            "expiresAt": rfc3339(link.expires),
        })
    });
    Ok(json(&json!({ "drops": shown.collect::<Vec<_>>() })))
}

pub async fn withdraw(ctx: RequestContext, caller: Caller) -> Outcome {
    let link = ctx.app.secrets.withdraw_drop(&ctx.params[0]).await?;
    let link = link.ok_or_else(|| Failure::not_found("there is no such open link"))?;
    ctx.audit(&caller, "secret.withdraw", &link.name).await;
    Ok(ok())
}

/// `content` holds only our own words and a secret's name, in which no character is markup.
fn page(status: StatusCode, content: &str) -> Response<Pipe> {
    let html = include_str!("drop.html").replace("{content}", content);
    let mut response = typed("text/html; charset=utf-8", Pipe::whole(html));
    let policy =
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(policy));
    *response.status_mut() = status;
    response
}

/// The same for a link that is unknown, expired, withdrawn or spent.
fn no_such_link() -> Outcome {
    Ok(page(StatusCode::NOT_FOUND, "<h1>This link does not work</h1><p>Ask for a new one.</p>"))
}

fn form(status: StatusCode, name: &str, complaint: &str) -> Outcome {
    let content = format!(
        r#"<h1>Store the secret {name}</h1>
<p>It is kept encrypted on this box, and is not shown to the model. This link works once.</p>
<form method="post"><p><label for="value">Value</label>
<textarea id="value" name="value" rows="4" required autocomplete="off" autocapitalize="off" spellcheck="false"></textarea></p>
<p role="alert">{complaint}</p><button>Store it</button></form>"#
    );
    Ok(page(status, &content))
}

pub async fn show(ctx: RequestContext) -> Outcome {
    match ctx.app.secrets.find_drop(&ctx.params[0]).await? {
        Some(open) => form(StatusCode::OK, &open.name, ""),
        None => no_such_link(),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filled {
    value: String,
    proxy_only: Option<bool>,
}

impl Filled {
    /// A browser sends each line break as CRLF, and what is pasted often ends in one.
    fn of_form(body: &str) -> Self {
        let value = form_urlencoded::parse(body.as_bytes()).find(|(name, _)| name == "value");
        let value = value.unwrap_or_default().1.replace("\r\n", "\n");
        let is_one_line = !value.trim().contains('\n');
        Self { value: if is_one_line { value.trim().into() } else { value }, proxy_only: None }
    }
}

pub async fn fill(mut ctx: RequestContext) -> Outcome {
    let secrets = ctx.app.secrets.clone();
    let Some(open) = secrets.find_drop(&ctx.params[0]).await? else { return no_such_link() };
    let body = ctx.text_body(SECRET_BODY_BYTES_MAX).await?;
    // curl calls JSON a form, unless it is told otherwise.
    let is_form = ctx.request.headers().get(CONTENT_TYPE).is_some_and(|given| given == FORM)
        && body.starts_with("value=");
    let Filled { value, proxy_only } = match is_form {
        true => Filled::of_form(&body),
        false => serde_json::from_str(&body)
            .map_err(|_| Failure::bad_request("the body is JSON with a string `value`"))?,
    };
    let spent = match secrets.fill_drop(&ctx.params[0], &value, proxy_only).await {
        Ok(Some(spent)) => spent,
        Ok(None) => return no_such_link(),
        Err(SecretError::Refused(cause)) if is_form => {
            return form(StatusCode::BAD_REQUEST, &open.name, &cause);
        }
        Err(SecretError::Storage(cause)) => {
            tracing::error!(error = %cause, "Could not store a secret");
            return Err(Failure::new(StatusCode::BAD_GATEWAY, "the secret could not be stored"));
        }
        Err(refusal) => return Err(refusal.into()),
    };
    ctx.app.access.audit("(drop link)", "secret.set", &spent.name).await;
    if let Some(thread) = spent.notify
        && let Err(cause) = tell(&ctx, thread, &spent.name).await
    {
        tracing::warn!(error = %cause, "Could not tell a thread that its secret has come");
    }
    let done = "<h1>Stored</h1><p>You can close this page.</p>";
    Ok(if is_form { page(StatusCode::OK, done) } else { ok() })
}

/// Starts a turn that names the secret. With no slot free, the model reads of it at the next one.
async fn tell(ctx: &RequestContext, thread: Address, name: &str) -> Result<(), Refusal> {
    let app = &ctx.app;
    let account = app.access.account(&thread.key.account).await?.ok_or(Refusal::NoThread)?;
    let caller = Caller { role: account.role.min(Role::Member), ..account.caller() };
    let request = || {
        let mut text = Spool::new(ctx.app.state_dir.clone());
        text.push(format!("The secret {name} has been stored through its link.").as_bytes());
        let envelope = Envelope { author: Some("bothy".into()), ..ctx.envelope() };
        Request { envelope, ..Request::new(caller.clone(), thread.clone(), Input::message(text).0) }
    };
    match app.agent.send(request(), WhenBusy::Notice).await {
        Err(Refusal::Busy) => app.agent.send(request(), WhenBusy::Note).await,
        sent => sent,
    }
}
