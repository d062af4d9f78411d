//! `tools/call`: a run is asked for, and followed for as long as clients wait.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::ACCEPT;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, interval, sleep_until};

use super::listing::{self, ALARMS, COLLECT, STOP, is_offered};
use super::message::{Era, Request, RpcError};
use super::open_calls::{Leaving, OpenCall, OpenCalls};
use super::outcome::{self, text_result};
use crate::access::Caller;
use crate::limits::mcp::{CALL_WAIT_MAX, PROGRESS_EVERY};
use crate::net::pipe::{Pipe, Sink};
use crate::runs::{Actor, Origin, Refusal, Tracked};
use crate::shutdown::Shutdown;
use crate::tools::PlanError;
use crate::web::api::lab::alarms;
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::Outcome;
use crate::web::http::listener::Peer;

pub async fn answer(ctx: RequestContext, caller: Caller, mut request: Request) -> Outcome {
    let deadline = Instant::now() + CALL_WAIT_MAX;
    let arguments = request.arguments.take().unwrap_or_else(|| "{}".into());
    let invalid = |cause| Ok(RpcError::invalid_params(cause).respond(&request.id, StatusCode::OK));
    let Some(name) = request.params["name"].as_str() else {
        return invalid("`name` is required".to_owned());
    };
    if name == ALARMS {
        return Ok(request.respond(text_result(&alarms::listed(&ctx.app).await.to_string(), false)));
    }
    let permit = ctx.open_stream()?;
    let (found, leaving) = match (name, request.era) {
        (COLLECT | STOP, _) => (named(&ctx, &caller, &arguments).await, Leaving::ChangesNothing),
        (_, Era::Handshake) => {
            (start(&ctx, &caller, name, arguments).await, Leaving::StopsItIfCancelled)
        }
        (_, Era::Stateless) => (start(&ctx, &caller, name, arguments).await, Leaving::StopsIt),
    };
    let (run, is_repeat) = match found {
        Ok(found) => found,
        Err(Refusal::Invalid(PlanError::UnknownTool(cause))) => return invalid(cause),
        Err(Refusal::Storage(cause)) => return Err(cause.into()),
        // As a result, so that the model reads it and can do better.
        Err(refusal) => return Ok(request.respond(text_result(&refusal.to_string(), true))),
    };
    if name == STOP {
        ctx.app.runs.stop(&run, &caller);
    }
    let call = OpenCall::new(&ctx, permit, caller, request.id.clone(), run, leaving);
    let mut accepted = ctx.request.headers().get_all(ACCEPT).iter().flat_map(|it| it.to_str());
    let is_stream = accepted.any(|types| types.to_ascii_lowercase().contains(EVENT_STREAM));
    let (console, peer, shutdown) = (ctx.via().origin, ctx.peer, ctx.app.shutdown.clone());
    let reply = Reply { request, is_stream, is_repeat, console, peer, shutdown, deadline };
    let body = Pipe::new(|sink| async move {
        reply.follow(call, &sink).await;
        Ok(())
    });
    Ok(typed(if is_stream { EVENT_STREAM } else { "application/json" }, body))
}

const EVENT_STREAM: &str = "text/event-stream";

/// A run, and whether this call only repeats the one that began it.
type Found = Result<(Arc<Tracked>, bool), Refusal>;

async fn start(ctx: &RequestContext, caller: &Caller, tool: &str, arguments: String) -> Found {
    let toolbox = ctx.app.config.fresh().await.toolbox.clone();
    let is_known = match toolbox.entry(tool) {
        Some(entry) => is_offered(tool, &entry),
        None => matches!(toolbox.unknown(tool), PlanError::ServerDown(_)),
    };
    if !is_known {
        return Err(listing::unknown(&toolbox, caller.role, tool).into());
    }
    OpenCalls::of(ctx).await_deliveries(caller).await;
    ctx.app.runs.request_once(Actor::user(caller, Origin::Mcp), tool, arguments).await
}

/// Only the token that made a call can collect or stop it here.
async fn named(ctx: &RequestContext, caller: &Caller, arguments: &str) -> Found {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Handle {
        run: String,
    }
    let bad = |cause| Refusal::from(PlanError::BadArguments(cause));
    let Handle { run } = serde_json::from_str(arguments).map_err(|it| bad(it.to_string()))?;
    let found = ctx.app.runs.find(run.trim()).await?;
    let own = found.filter(|tracked| tracked.run().actor.is_mcp_client(caller));
    let missing = || bad("this token made no such run, or it ended too long ago".into());
    Ok((own.ok_or_else(missing)?, false))
}

struct Reply {
    request: Request,
    is_stream: bool,
    is_repeat: bool,
    console: String,
    peer: Peer,
    shutdown: Shutdown,
    deadline: Instant,
}

impl Reply {
    async fn follow(&self, call: OpenCall, sink: &Sink) {
        let token = self.request.progress_token().filter(|_| self.is_stream);
        let (mut ticks, mut count) = (interval(PROGRESS_EVERY), 0);
        loop {
            tokio::select! {
                biased;
                () = call.cancelled() => return,
                () = call.run().settled.cancelled() => break,
                () = sleep_until(self.deadline) => break,
                () = self.shutdown.closing.cancelled() => break,
                _ = ticks.tick(), if token.is_some() => {}
            }
            count += 1;
            let message = outcome::progress(&call.run().run(), &self.console);
            sink.raw(self.framed(&json!({
                "jsonrpc": "2.0",
                "method": "notifications/progress",
                "params": { "progressToken": token, "progress": count, "message": message },
            })));
        }
        // A handle must still be good after a restart.
        call.run().recorded.cancelled().await;
        let result =
            outcome::of_run(&call.run().run(), call.caller(), &self.console, self.is_repeat);
        let last = self.framed(&self.request.reply(result));
        call.answer(&self.peer, last.len());
        sink.raw(last);
    }

    fn framed(&self, message: &Value) -> String {
        match self.is_stream {
            true => format!("event: message\ndata: {message}\n\n"),
            false => message.to_string(),
        }
    }
}
