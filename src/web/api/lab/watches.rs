//! `/api/watches`

use serde_json::{Value, json};

use super::{heading, merged, source};
use crate::access::{Caller, Role};
use crate::config::lab::Watch;
use crate::lab::clock::millis;
use crate::lab::edit;
use crate::lab::watches::{Watcher, number};
use crate::lab::words::{self, rfc3339};
use crate::limits::lab::CAUSE_BYTES_MAX;
use crate::net::pipe::Pipe;
use crate::record::now;
use crate::web::http::context::{RequestContext, json, typed};
use crate::web::http::failure::{Failure, Outcome};

fn shown(watcher: &Watcher) -> Value {
    let (watch, status) = (watcher.watch(), watcher.status());
    let limits = watch.rules.iter().map(|rule| json!({ rule.side.word(): rule.limit }));
    let live = json!({
        "label": watch.label,
        "unit": watch.unit,
        "value": status.latest.map(|it| it.value),
        "time": status.latest.map(|it| rfc3339(it.time)),
        "state": status.state,
        "alarm": status.is_past_limit,
        "error": status.error,
        "limits": Vec::from_iter(limits),
        "every_ms": watch.poll.as_ref().map(|poll| millis(poll.every)),
        "stale_after_ms": watch.stale_after.map(millis),
    });
    merged(heading(&watcher.defined), live)
}

pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let lab = ctx.app.lab.clone();
    lab.alarms.settle().await;
    let body = Pipe::new(|sink| async move {
        sink.raw(r#"{"watches":["#);
        for (index, watcher) in lab.watches.all().iter().enumerate() {
            sink.raw(if index > 0 { "," } else { "" });
            sink.json(&shown(watcher));
            sink.room().await;
        }
        sink.raw(format!(r#"],"time":"{}"}}"#, rfc3339(now())));
        Ok(())
    });
    Ok(typed("application/json", body))
}

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    let watcher = ctx.app.lab.watches.find(&ctx.params[0])?;
    let details = (caller.role > Role::Viewer)
        .then(|| json!({ "about": words::watch(watcher.watch()), "definition": source(&watcher.defined), "revision": watcher.defined.revision() }));
    Ok(json(&merged(shown(&watcher), details.unwrap_or_default())))
}

/// Takes one reading as the definition in the body would, and stores nothing.
pub async fn trial(mut ctx: RequestContext, _: Caller) -> Outcome {
    let (definition, lab) = (ctx.json_body().await?, ctx.app.lab.clone());
    let watch = edit::check::<Watch>(&lab, &ctx.params[0], definition)?.definition;
    let poll = watch
        .poll
        .as_ref()
        .ok_or_else(|| Failure::bad_request("a pushed watch has nothing to try"))?;
    let _permit = ctx.open_stream()?;
    let output = lab.worker.poll(&watch.head.name, poll).await;
    let value = output.clone().and_then(|output| number::read(&output, &poll.pick));
    let output = output.ok().map(|output| words::cut(&output, CAUSE_BYTES_MAX));
    Ok(json(
        &json!({ "value": value.as_ref().ok(), "error": value.as_ref().err(), "output": output }),
    ))
}
