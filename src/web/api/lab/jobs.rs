//! `/api/jobs`

use hyper::StatusCode;
use serde_json::{Value, json};

use super::{heading, merged, source};
use crate::access::{Caller, Role};
use crate::config::lab::Job;
use crate::lab::edit;
use crate::lab::jobs::{Progress, Runner};
use crate::lab::words::{self, rfc3339};
use crate::record::now;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::Outcome;

fn times(job: &Job, progress: &Progress) -> Value {
    let upcoming = Vec::from_iter(progress.upcoming(job, now()).take(3));
    json!({
        "schedule": words::schedule(job),
        "next": upcoming.first().filter(|_| !progress.is_paused).map(|time| rfc3339(*time)),
        "upcoming": Vec::from_iter(upcoming.iter().map(|time| words::time(*time, &job.zone))),
    })
}

fn shown(runner: &Runner, caller: &Caller) -> Value {
    let progress = runner.progress();
    let last = progress
        .last
        .as_ref()
        .map(|last| json!({ "time": rfc3339(last.time), "state": last.state }));
    let details = (caller.role > Role::Viewer).then(
        || json!({ "about": words::job(runner.job()), "definition": source(&runner.defined), "revision": runner.defined.revision() }),
    );
    let parts =
        [times(runner.job(), &progress), json!({ "paused": progress.is_paused, "last": last })];
    parts.into_iter().chain(details).fold(heading(&runner.defined), merged)
}

pub async fn list(ctx: RequestContext, caller: Caller) -> Outcome {
    let runners = ctx.app.lab.jobs.all();
    if ctx.app.lab.config().nats.is_some() {
        for runner in &runners {
            runner.refresh().await?;
        }
    }
    Ok(json(&json!({ "jobs": Vec::from_iter(runners.iter().map(|it| shown(it, &caller))) })))
}

/// When the definition in the body would run. It stores nothing.
pub async fn preview(mut ctx: RequestContext, _: Caller) -> Outcome {
    let definition = ctx.json_body().await?;
    let job = edit::check::<Job>(&ctx.app.lab, &ctx.params[0], definition)?.definition;
    let stored = ctx.app.lab.jobs.find(&ctx.params[0]).ok().map(|runner| runner.progress());
    Ok(json(&merged(
        times(&job, &Progress::of(&job, stored, now())),
        json!({ "about": words::job(&job) }),
    )))
}

pub async fn pause(ctx: RequestContext, caller: Caller) -> Outcome {
    let runner = ctx.app.lab.jobs.find(&ctx.params[0])?;
    runner.pause().await?;
    ctx.audit(&caller, "job.pause", &ctx.params[0]).await;
    Ok(json(&shown(&runner, &caller)))
}

pub async fn resume(ctx: RequestContext, caller: Caller) -> Outcome {
    let runner = ctx.app.lab.jobs.find(&ctx.params[0])?;
    runner.resume().await?;
    ctx.audit(&caller, "job.resume", &ctx.params[0]).await;
    Ok(json(&shown(&runner, &caller)))
}

pub async fn run(ctx: RequestContext, caller: Caller) -> Outcome {
    let runner = ctx.app.lab.jobs.find(&ctx.params[0])?;
    runner.run_now()?;
    ctx.audit(&caller, "job.run", &ctx.params[0]).await;
    let mut response = json(&shown(&runner, &caller));
    *response.status_mut() = StatusCode::ACCEPTED;
    Ok(response)
}
