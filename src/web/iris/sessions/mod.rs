//! Iris's session API. A session is a thread whose metadata holds the caller's own fields.

pub mod history;
pub mod stream;
pub mod turns;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::app::App;
use crate::journal::{Listing, Order};
use crate::limits::KIB;
use crate::limits::web::{LISTING_ROWS, METADATA_BYTES_MAX};
use crate::net::pipe::Pipe;
use crate::record::{Address, Metadata, Row, ThreadKey, ThreadKind, random_bytes, rfc3339};
use crate::turn::{Threads, merge};
use crate::web::http::context::{RequestContext, created, json, typed};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::turns::refused;
use crate::web::iris::files;

/// The groups of a session's metadata. Each is merged by key.
#[derive(Default)]
struct Groups {
    slack: Metadata,
    email: Metadata,
    metadata: Metadata,
}

impl From<Groups> for Metadata {
    fn from(Groups { slack, email, metadata }: Groups) -> Self {
        let groups = [("slack", slack), ("email", email), ("metadata", metadata)];
        groups.into_iter().map(|(name, group)| (name.into(), group.into())).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewSession {
    origin_channel: Option<String>,
    origin_thread_ts: Option<String>,
    working_channel: Option<String>,
    working_thread_ts: Option<String>,
    client_email: Option<String>,
    metadata: Option<Metadata>,
}

fn present<const N: usize>(fields: [(&str, Option<String>); N]) -> Metadata {
    fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
}

fn uuid() -> String {
    let mut bytes = random_bytes::<16>();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

async fn create_session(app: &App, caller: &Caller, new: NewSession) -> Result<Address, Failure> {
    let slack = present([
        ("originChannel", new.origin_channel),
        ("originThreadTs", new.origin_thread_ts),
        ("workingChannel", new.working_channel),
        ("workingThreadTs", new.working_thread_ts),
    ]);
    let email = present([("clientEmail", new.client_email)]);
    let groups = Groups { slack, email, metadata: new.metadata.unwrap_or_default() };
    let address = app.threads.address(&caller.account, ThreadKind::Api, &uuid()).await?;
    app.threads.describe(&address, groups.into()).await.map_err(|it| refused(app, it))?;
    Ok(address)
}

/// The caller's own session. Another account's is not found.
async fn session(app: &App, caller: &Caller, id: &str) -> Result<(Address, Row), Failure> {
    let address = app.threads.address(&caller.account, ThreadKind::Api, id).await?;
    Ok((address.clone(), app.threads.row(&address.key).await?.ok_or_else(not_found)?))
}

async fn show_session(app: &App, caller: &Caller, id: &str) -> Result<Value, Failure> {
    let (address, row) = session(app, caller, id).await?;
    Ok(shown(&row, app.threads.thread(&address.key, &row).metadata(&row).await?))
}

fn not_found() -> Failure {
    Failure::not_found("session not found")
}

fn shown(row: &Row, mut metadata: Metadata) -> Value {
    let mut group = |name| metadata.remove(name).unwrap_or_else(|| json!({}));
    json!({
        "sessionId": row.thread,
        "createdAt": rfc3339(row.created),
        "integrations": { "slack": group("slack"), "email": group("email") },
        "metadata": group("metadata"),
    })
}

/// An account's sessions, a page of rows at a time.
struct Sessions {
    listing: Listing,
    rows: std::vec::IntoIter<Row>,
}

impl Sessions {
    fn of(account: String, order: Order) -> Self {
        let listing =
            Listing { account, kind: ThreadKind::Api, order, after: None, limit: LISTING_ROWS };
        Self { listing, rows: Vec::new().into_iter() }
    }

    async fn next(&mut self, threads: &Threads) -> std::io::Result<Option<Value>> {
        if self.rows.len() == 0 {
            self.rows = threads.list(self.listing.clone(), None).await?.into_iter();
        }
        let Some(row) = self.rows.next() else { return Ok(None) };
        self.listing.after = Some(self.listing.order.place(&row));
        let key = ThreadKey { account: self.listing.account.clone(), session: row.session.clone() };
        // One that is damaged, or was just deleted, must not hide the others.
        let metadata = threads.thread(&key, &row).metadata(&row).await.unwrap_or_default();
        Ok(Some(shown(&row, metadata)))
    }
}

pub async fn create(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let new: NewSession = ctx.json_body().await?;
    if [&new.origin_channel, &new.origin_thread_ts]
        .iter()
        .any(|it| it.as_deref().is_none_or(str::is_empty))
    {
        return Err(Failure::bad_request("originChannel and originThreadTs are required"));
    }
    let address = create_session(&ctx.app, &caller, new).await?;
    Ok(created(&show_session(&ctx.app, &caller, &address.thread).await?))
}

pub async fn list(ctx: RequestContext, caller: Caller) -> Outcome {
    let (permit, threads) = (ctx.open_stream()?, ctx.app.threads.clone());
    let body = Pipe::new(|sink| async move {
        let (_permit, mut sessions) = (permit, Sessions::of(caller.account, Order::Oldest));
        sink.raw(r#"{"sessions":["#);
        let mut comma = "";
        while let Some(session) = sessions.next(&threads).await? {
            sink.raw(std::mem::replace(&mut comma, ","));
            sink.json(&session);
            sink.room().await;
        }
        sink.raw("]}");
        Ok(())
    });
    Ok(typed("application/json", body))
}

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    Ok(json(&show_session(&ctx.app, &caller, &ctx.params[0]).await?))
}

pub async fn change(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Change {
        metadata: Option<Metadata>,
        integrations: Option<Integrations>,
    }
    #[derive(Default, Deserialize)]
    struct Integrations {
        slack: Option<Metadata>,
        email: Option<Metadata>,
    }
    let (address, row) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    let Change { metadata, integrations } = ctx.json_body().await?;
    let Integrations { slack, email } = integrations.unwrap_or_default();
    let [slack, email, metadata] = [slack, email, metadata].map(Option::unwrap_or_default);
    let (change, threads) = (Metadata::from(Groups { slack, email, metadata }), &ctx.app.threads);
    let mut merged = threads.thread(&address.key, &row).metadata(&row).await.unwrap_or_default();
    merge(&mut merged, change.clone());
    if Value::from(merged).to_string().len() > METADATA_BYTES_MAX {
        let limit = METADATA_BYTES_MAX / KIB;
        return Err(Failure::too_large(format!(
            "a session's fields are at most {limit} KiB in all"
        )));
    }
    threads.describe(&address, change).await.map_err(|refusal| refused(&ctx.app, refusal))?;
    get(ctx, caller).await
}

pub async fn delete(ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    ctx.app.threads.delete(&address.key).await.map_err(|refusal| refused(&ctx.app, refusal))?;
    ctx.audit(&caller, "thread.delete", &address.key.session).await;
    Ok(json(&json!({ "status": "ok" })))
}

pub async fn attach(ctx: RequestContext, caller: Caller) -> Outcome {
    let (address, _) = session(&ctx.app, &caller, &ctx.params[0]).await?;
    files::receive(ctx, &address, false).await
}
