//! Iris's WebSocket. Frames come from a follower of the journal, so a socket that stalls holds one
//! chunk, and every socket on a thread gets the same.

mod client;
mod fragments;
mod frames;
mod outbound;
mod wire;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode, Version};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::{Audience, check_thread_id};
use crate::access::Caller;
use crate::net::pipe::Pipe;
use crate::record::{ThreadKind, is_safe_id, random_hex};
use crate::web::http::auth;
use crate::web::http::context::RequestContext;
use crate::web::http::failure::{Failure, Outcome};

use client::Client;

/// What RFC 6455 appends to a client's key.
const KEY_SUFFIX: &[u8] = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

pub async fn open(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let (thread, agent) = (ctx.query("thread").next(), safe_query(&ctx, "agent")?);
    thread.as_ref().map_or(Ok(()), |id| check_thread_id("thread", id))?;
    let response = accept(&ctx)?;
    let thread = thread.unwrap_or_else(random_hex::<16>);
    let (kind, id) = match thread.strip_prefix(ThreadKind::Api.channel_prefix()) {
        Some(id) => (ThreadKind::Api, id),
        None => (ThreadKind::Web, thread.as_str()),
    };
    let (app, permit) = (ctx.app.clone(), ctx.open_stream()?);
    let address = app.threads.address(&caller.account, kind, id).await?;
    let credential = auth::credential(ctx.request.headers()).ok_or_else(auth::unauthorized)?;
    let client = Client {
        app: app.clone(),
        audience: Audience::of(&ctx),
        caller,
        address,
        agent,
        via: ctx.via(),
    };
    // Before the 101, so that a client misses nothing that follows it.
    let frames = outbound::frames(client.clone()).await?;
    let upgrade = hyper::upgrade::on(&mut ctx.request);
    tokio::spawn(async move {
        let (_permit, revoked) = (permit, app.access.clone().revoked(credential));
        let Ok(upgraded) = upgrade.await else { return };
        tokio::select! {
            () = Box::pin(wire::converse(upgraded, frames, &client)) => {}
            () = revoked => {}
        }
    });
    Ok(response)
}

fn safe_query(ctx: &RequestContext, name: &str) -> Result<Option<String>, Failure> {
    match ctx.query(name).next() {
        Some(id) if !is_safe_id(&id) => Err(Failure::bad_request(format!(
            "invalid {name}: it is 1 to 128 letters, digits, `-` and `_`"
        ))),
        id => Ok(id),
    }
}

fn accept(ctx: &RequestContext) -> Result<Response<Pipe>, Failure> {
    let headers = ctx.request.headers();
    let is = |name, wanted: &str| {
        headers.get(name).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(wanted.as_bytes()))
    };
    let is_upgrade = ctx.request.version() == Version::HTTP_11
        && is(header::UPGRADE, "websocket")
        && is(header::SEC_WEBSOCKET_VERSION, "13");
    let key = headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| is_upgrade).ok_or_else(|| {
        Failure::new(StatusCode::UPGRADE_REQUIRED, "this is a WebSocket (version 13, on HTTP/1.1)")
            .with_header(header::SEC_WEBSOCKET_VERSION, 13.into())
    })?;
    let proof = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[key.as_bytes(), KEY_SUFFIX].concat());
    let mut response = Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header(header::UPGRADE, "websocket")
        .header(header::CONNECTION, "Upgrade")
        .header(header::SEC_WEBSOCKET_ACCEPT, STANDARD.encode(proof));
    if headers
        .get(header::SEC_WEBSOCKET_PROTOCOL)
        .is_some_and(|it| it.as_bytes().starts_with(b"bearer,"))
    {
        response =
            response.header(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static("bearer"));
    }
    Ok(response.body(Pipe::default()).expect("the headers are fixed text and base64"))
}
