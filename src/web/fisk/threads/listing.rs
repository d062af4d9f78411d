//! `GET /sessions`

use std::io;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::app::App;
use crate::journal::{Listing, Order};
use crate::limits::web::{
    LISTING_IDS_MAX, LISTING_ROWS, LISTING_ROWS_MAX, SEARCH_PHRASE_BYTES_MAX,
};
use crate::record::{Millis, Reason, Row, ThreadKey, ThreadKind, rfc3339};
use crate::turn::Search;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::{Failure, Outcome};

pub async fn list(ctx: RequestContext, caller: Caller) -> Outcome {
    let kind = match ctx.query("kind").next().as_deref() {
        None | Some("web") => ThreadKind::Web,
        Some("api") => ThreadKind::Api,
        Some(_) => return Err(Failure::bad_request("`kind` must be web or api")),
    };
    let ids: Vec<String> = ctx.query("id").collect();
    if !ids.is_empty() {
        return list_named(&ctx, &caller, kind, &ids).await;
    }
    let given = |name| ctx.query(name).next().filter(|value| !value.is_empty());
    let limit = given("limit")
        .map_or(Some(LISTING_ROWS), |limit| limit.parse().ok())
        .filter(|limit| (1..=LISTING_ROWS_MAX).contains(limit));
    let limit = limit
        .ok_or_else(|| Failure::bad_request(format!("`limit` must be 1 to {LISTING_ROWS_MAX}")))?;
    let order = match given("order").as_deref() {
        None | Some("oldest") => Order::Oldest,
        Some("newest") => Order::Newest,
        Some("recent") => Order::Recent,
        Some(_) => return Err(Failure::bad_request("`order` must be oldest, newest or recent")),
    };
    let after = given("cursor").map(|cursor| {
        read_cursor(&cursor)
            .ok_or_else(|| Failure::bad_request("`cursor` is not one of this box's"))
    });
    let phrase = given("q");
    if phrase.as_ref().is_some_and(|phrase| phrase.len() > SEARCH_PHRASE_BYTES_MAX) {
        return Err(Failure::bad_request(format!(
            "`q` is longer than the limit of {SEARCH_PHRASE_BYTES_MAX} bytes"
        )));
    }
    let mut search = phrase.map(|phrase| Search::new(phrase.trim()));
    let listing =
        Listing { account: caller.account, kind, order, after: after.transpose()?, limit };
    let rows = ctx.app.threads.list(listing, search.as_mut()).await?;

    let mut page = json!({ "sessions": rows.iter().map(shown).collect::<Value>() });
    if let Some(last) = rows.get(limit - 1) {
        page["cursor"] = write_cursor(&order.place(last)).into();
    }
    if search.is_some_and(|search| search.is_partial()) {
        page["partial"] = true.into();
    }
    Ok(json(&page))
}

pub fn write_cursor((at, session): &(Millis, String)) -> String {
    URL_SAFE_NO_PAD.encode(format!("{at}|{session}"))
}

pub fn read_cursor(cursor: &str) -> Option<(Millis, String)> {
    let text = String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()?;
    let (at, session) = text.split_once('|')?;
    Some((at.parse().ok()?, session.to_owned()))
}

async fn list_named(
    ctx: &RequestContext,
    caller: &Caller,
    kind: ThreadKind,
    ids: &[String],
) -> Outcome {
    if ids.len() > LISTING_IDS_MAX
        || ["limit", "cursor", "q"].iter().any(|name| ctx.query(name).next().is_some())
    {
        return Err(Failure::bad_request(format!(
            "`id` may be given {LISTING_IDS_MAX} times at most, and not with `limit`, `cursor` or `q`"
        )));
    }
    let mut rows = Vec::new();
    for (index, id) in ids.iter().enumerate() {
        if let Some(key) =
            ThreadKey::of_session(&caller.account, kind, id).filter(|_| !ids[..index].contains(id))
            && let Some(row) = ctx.app.threads.row(&key).await?
        {
            rows.push(match ctx.query("detail").next() {
                // One that cannot be read must still be listed, so that it can be deleted.
                Some(_) => detailed(&ctx.app, &key, &row).await.unwrap_or_else(|_| shown(&row)),
                None => shown(&row),
            });
        }
    }
    Ok(json(&json!({ "sessions": rows })))
}

/// With the tools that run unasked.
async fn detailed(app: &App, key: &ThreadKey, row: &Row) -> io::Result<Value> {
    let (thread, mut shown) = (app.threads.thread(key, row), shown(row));
    let (state, toolbox) = (thread.state().await?, app.config.current().toolbox.clone());
    let is_allowed =
        |name: &&str| state.carried.allowed.iter().any(|hash| toolbox.is_approved_by(name, hash));
    let tools = toolbox.definitions();
    shown["always"] = tools.iter().map(|tool| &*tool.name).filter(is_allowed).collect();
    Ok(shown)
}

pub fn shown(row: &Row) -> Value {
    let mut shown = json!({ "id": row.session, "title": row.title, "created": rfc3339(row.created), "updated": rfc3339(row.updated) });
    if let Some(model) = &row.model {
        shown["model"] = json!(model);
    }
    if let Some(agent) = &row.agent {
        shown["agent"] = json!(agent);
    }
    if let Some(from) = &row.from {
        shown["from"] = json!(from);
    }
    if let Some(reason) = row.ended {
        shown["terminal"] = reason.terminal().into();
    }
    if let Some(totals) = row.totals {
        shown["summary"] = json!({ "turns": totals.turns, "context_tokens": totals.context_tokens, "tool_calls": totals.tool_calls });
    }
    (shown["thread_id"], shown["running"]) = (json!(row.thread), row.running.into());
    let is_waiting = row.ended == Some(Reason::Asked);
    (shown["revision"], shown["waiting"]) = (row.head.into(), is_waiting.into());
    shown
}
