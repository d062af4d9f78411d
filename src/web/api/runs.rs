//! `/api/runs`: running tools outside any chat, and seeing, answering and stopping every run.

use std::sync::Arc;

use futures_util::future::join_all;
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::access::{Caller, Role};
use crate::app::{App, chat_runs};
use crate::limits::runs::{STOP_RECORD_WAIT_MAX, STOP_REPLY_WAIT_MAX};
use crate::record::RunState;
use crate::runs::{self, Actor, AnswerError, Origin, Refusal, Tracked};
use crate::tools::PlanError;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::turns::refused;

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let message = refusal.to_string();
        match refusal {
            Refusal::Invalid(PlanError::UnknownTool(_)) => Self::not_found(message),
            Refusal::Invalid(PlanError::BadArguments(_)) | Refusal::NeedsChat => {
                Self::bad_request(message)
            }
            Refusal::Invalid(PlanError::ServerDown(_)) | Refusal::Busy | Refusal::Draining => {
                Self::unavailable(message)
            }
            Refusal::Denied(_) => Self::forbidden(message),
            Refusal::NotApproved | Refusal::Changed => Self::new(StatusCode::CONFLICT, message),
            Refusal::KeyReused => Self::new(StatusCode::UNPROCESSABLE_ENTITY, message),
            Refusal::TooManyWaiting | Refusal::TooManyUncollected => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, message)
            }
            Refusal::Storage(cause) => cause.into(),
        }
    }
}

pub async fn create(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        tool: String,
        arguments: Option<Box<RawValue>>,
    }
    let (waits, key) = (wait_asked(&ctx)?.unwrap_or(true), ctx.idempotency_key()?.map(hex::encode));
    let Body { tool, arguments } = ctx.json_body().await?;
    let arguments = arguments.map_or("{}".into(), |json| Box::<str>::from(json).into());
    // For the settings that a command or another box has stored.
    ctx.app.config.fresh().await;
    let actor = Actor::user(&caller, Origin::Request);
    let tracked = ctx.app.runs.request(actor, &tool, arguments, key.as_deref()).await?;
    tracked.recorded.cancelled().await;
    let needs_approval = tracked.run().state == RunState::Waiting;
    if waits && !needs_approval {
        tracked.settled.cancelled().await;
    }
    let mut response = shown(&tracked, &caller)?;
    if needs_approval || !waits {
        *response.status_mut() = StatusCode::ACCEPTED;
    }
    Ok(response)
}

pub async fn list(ctx: RequestContext, caller: Caller) -> Outcome {
    Ok(json(&json!({ "runs": listed(&ctx.app, &caller) })))
}

pub fn listed(app: &App, caller: &Caller) -> Vec<Value> {
    let listed = app.runs.matching(|run| runs::is_listed_for(run, caller));
    listed.iter().map(|tracked| runs::shown_to(&tracked.run(), caller)).collect()
}

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    let tracked = find(&ctx, &caller).await?;
    if !runs::may_see_details(&tracked.run(), &caller) {
        return Err(Failure::forbidden("that run is another account's"));
    }
    if wait_asked(&ctx)? == Some(true) {
        let _permit = ctx.open_stream()?;
        ctx.app.shutdown.closing.run_until_cancelled(tracked.settled.cancelled()).await;
    }
    shown(&tracked, &caller)
}

pub async fn answer(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        approve: bool,
    }
    let Body { approve } = ctx.json_body().await?;
    let (tracked, app, envelope) = (find(&ctx, &caller).await?, ctx.app.clone(), ctx.envelope());
    // In a task, so that a hang-up cannot come between the answer and what follows from it.
    let answering = async move {
        app.runs.answer(&tracked, &caller, approve).await.map_err(|error| match error {
            AnswerError::NotTheirs(cause) => Failure::forbidden(cause.to_string()),
            AnswerError::TooLate(_) => Failure::new(StatusCode::CONFLICT, error.to_string()),
            AnswerError::Refused(refusal) => refusal.into(),
        })?;
        let followed = chat_runs::follow(&app, &tracked, envelope).await;
        followed.map_err(|refusal| refused(&app, refusal))?;
        if !approve {
            tracked.settled.cancelled().await;
        }
        shown(&tracked, &caller)
    };
    ctx.app.shutdown.tasks.spawn(answering).await.map_err(std::io::Error::from)?
}

/// A viewer may stop only what they began.
pub async fn stop(ctx: RequestContext, caller: Caller) -> Outcome {
    let found = find(&ctx, &caller).await;
    let is_own = found.as_ref().is_ok_and(|tracked| tracked.run().actor.is(&caller));
    if caller.role == Role::Viewer && !is_own {
        return Err(Failure::forbidden("a viewer may stop only their own runs"));
    }
    let tracked = found?;
    stop_each(&ctx, &caller, std::slice::from_ref(&tracked)).await;
    shown(&tracked, &caller)
}

pub async fn stop_all(ctx: RequestContext, caller: Caller) -> Outcome {
    // First, so that no job begins while the rest is stopped. A pause that cannot be stored yet still holds.
    let pausing = ctx.app.shutdown.tasks.spawn(ctx.app.lab.jobs.pause_all());
    // A poll only looks, and a gap in its readings would help nobody.
    let all =
        ctx.app.runs.matching(|run| !run.state.has_ended() && !run.is_poll() && !run.is_private);
    tokio::join!(stop_each(&ctx, &caller, &all), async {
        drop(timeout(STOP_RECORD_WAIT_MAX, pausing).await)
    });
    let stopped: Vec<_> = all.iter().map(|it| runs::shown_to(&it.run(), &caller)).collect();
    Ok(json(&json!({ "runs": stopped })))
}

/// Returns once they have ended and cleaned up.
async fn stop_each(ctx: &RequestContext, caller: &Caller, all: &[Arc<Tracked>]) {
    let mut following = Vec::new();
    for tracked in all {
        let was_waiting = tracked.run().state == RunState::Waiting;
        ctx.app.runs.stop(tracked, caller);
        if was_waiting {
            let (app, tracked, envelope) = (ctx.app.clone(), tracked.clone(), ctx.envelope());
            let follow = async move { chat_runs::follow(&app, &tracked, envelope).await };
            following.push(ctx.app.shutdown.tasks.spawn(follow));
        }
    }
    let ending = join_all(all.iter().map(|tracked| tracked.ended.cancelled()));
    let _ = timeout(STOP_REPLY_WAIT_MAX, ending).await;
    let settling = join_all(all.iter().map(|tracked| tracked.settled.cancelled()));
    let _ =
        timeout(STOP_RECORD_WAIT_MAX, async { tokio::join!(settling, join_all(following)) }).await;
}

pub async fn clear(ctx: RequestContext, caller: Caller) -> Outcome {
    let tracked = find(&ctx, &caller).await?;
    if !ctx.app.runs.clear(&tracked, &caller).await? && tracked.run().cleanup_error.is_none() {
        return Err(Failure::new(StatusCode::CONFLICT, "that run has no failed cleanup to clear"));
    }
    shown(&tracked, &caller)
}

async fn find(ctx: &RequestContext, caller: &Caller) -> Result<Arc<Tracked>, Failure> {
    let may_know = |tracked: &Arc<Tracked>| {
        let run = tracked.run();
        !run.is_private || run.actor.is(caller)
    };
    let found = ctx.app.runs.find(&ctx.params[0]).await?.filter(may_know);
    found.ok_or_else(|| Failure::not_found("there is no such run, or it ended too long ago"))
}

fn shown(tracked: &Tracked, caller: &Caller) -> Outcome {
    Ok(json(&runs::shown_to(&tracked.run(), caller)))
}

fn wait_asked(ctx: &RequestContext) -> Result<Option<bool>, Failure> {
    let wait = ctx.query("wait").next().map(|word| word.to_lowercase().parse()).transpose();
    wait.map_err(|_| Failure::bad_request("`wait` is true or false"))
}
