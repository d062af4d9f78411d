//! `GET /api/box`

use serde::Serialize;

use crate::access::{Caller, Role};
use crate::app::health::{Sample, Status};
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::Outcome;

/// A running turn, by the id that its stop route takes. Nothing of what it says is shown.
#[derive(Serialize)]
struct Running {
    session: String,
    user: String,
}

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Serialize)]
    struct Page {
        #[serde(flatten)]
        status: Status,
        running: Vec<Running>,
        history: Vec<Sample>,
    }
    let app = &ctx.app;
    let (mut status, accounts) = (app.health.status().await?, app.access.accounts().await?);
    if let Err(cause) = app.secrets.check_key().await {
        status.warnings.push(format!("the stored secrets cannot be used: {cause}"));
    }
    let running = app.threads.running().into_iter().filter_map(|key| {
        let user = accounts.iter().find(|account| account.id == key.account)?.name.clone();
        (caller.role == Role::Owner || key.account == caller.account)
            .then_some(Running { session: key.session, user })
    });
    let history = app.health.history(&status.readings).await;
    Ok(json(&Page { status, running: running.collect(), history }))
}
