//! `/api/alarms` and `/api/history`

use serde::Deserialize;
use serde_json::{Value, json};

use super::{merged, range};
use crate::access::{Caller, Role};
use crate::app::App;
use crate::config::lab::parse_span;
use crate::lab::alarms::{Acknowledgement, Alarm, Board};
use crate::lab::clock::{Moment, millis};
use crate::lab::history::{Entry, What};
use crate::lab::words::rfc3339;
use crate::limits::lab::MUTE_MAX;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::{Failure, Outcome};

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().expect("an object").retain(|_, value| !value.is_null());
    object
}

fn acknowledgement(it: Option<&Acknowledgement>) -> Value {
    json!({ "acknowledged_by": it.map(|it| &it.by), "acknowledged_at": it.map(|it| rfc3339(it.time)) })
}

fn shown(alarm: &Alarm, board: &Board, now: Moment) -> Value {
    let muted_until =
        board.muted_until(alarm).map(|until| now.wall + until.saturating_sub(now.steady));
    let shown = json!({
        "id": alarm.id,
        "watch": alarm.cause.watch,
        "label": alarm.cause.label,
        "kind": alarm.cause.kind,
        "state": alarm.state(),
        "text": alarm.cause.text,
        "value": alarm.cause.value,
        "since": rfc3339(alarm.since),
        "ended": alarm.ended.map(rfc3339),
        "count": alarm.count,
        "muted_until": muted_until.map(rfc3339),
    });
    without_nulls(merged(shown, acknowledgement(alarm.acknowledged.as_ref())))
}

pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    Ok(json(&listed(&ctx.app).await))
}

pub async fn listed(app: &App) -> Value {
    let alarms = &app.lab.alarms;
    let list = |board: &mut Board, now| {
        Vec::from_iter(board.alarms().iter().map(|it| shown(it, board, now)))
    };
    let listed = alarms.change(list);
    // So that what is shown here is not lost by a crash.
    alarms.settle().await;
    json!({ "alarms": listed })
}

pub async fn acknowledge(ctx: RequestContext, caller: Caller) -> Outcome {
    change(&ctx, &caller, "alarm.acknowledge", |board, id, now| {
        board.acknowledge(id, &caller.name, now)
    })
    .await
}

pub async fn mute(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        r#for: String,
    }
    let body: Body = ctx.json_body().await?;
    let span =
        parse_span(&body.r#for).map_err(|cause| Failure::bad_request(format!("`for` {cause}")))?;
    if span > MUTE_MAX {
        return Err(Failure::bad_request(format!(
            "`for` is at most {}d",
            MUTE_MAX.as_secs() / 86_400
        )));
    }
    change(&ctx, &caller, "alarm.mute", |board, id, now| {
        board.mute(id, millis(span), &caller.name, now)
    })
    .await
}

async fn change(
    ctx: &RequestContext,
    caller: &Caller,
    action: &str,
    change: impl FnOnce(&mut Board, &str, Moment) -> Option<Alarm>,
) -> Outcome {
    let alarms = &ctx.app.lab.alarms;
    let changed = alarms.change(|board, now| {
        change(board, &ctx.params[0], now)
            .map(|alarm| (shown(&alarm, board, now), alarm.cause.text))
    });
    let (shown, text) =
        changed.ok_or_else(|| Failure::not_found("there is no such alarm, or it is over"))?;
    tokio::join!(ctx.audit(caller, action, &text), alarms.save()).1?;
    Ok(json(&shown))
}

/// The alarms, runs and notes of a period. As in `/api/runs`, a viewer sees no runs.
pub async fn history(ctx: RequestContext, caller: Caller) -> Outcome {
    let watch = ctx.query("watch").next();
    let (mut entries, is_partial) = ctx.app.lab.alarms.history(range(&ctx)?, watch).await?;
    entries.retain(|entry| caller.role > Role::Viewer || !matches!(entry.what, What::Run));
    let shown = entries.into_iter().map(|Entry { what, watch, text, start, end }| {
        let own = match what {
            What::Alarm { id, kind, acknowledged } => merged(
                json!({ "type": "alarm", "id": id, "kind": kind }),
                acknowledgement(acknowledged.as_ref()),
            ),
            What::Run => json!({ "type": "run" }),
            What::Note => json!({ "type": "note" }),
        };
        without_nulls(merged(
            own,
            json!({ "watch": watch, "text": text, "from": rfc3339(start), "to": end.map(rfc3339) }),
        ))
    });
    Ok(json(&json!({ "events": Vec::from_iter(shown), "partial": is_partial })))
}
