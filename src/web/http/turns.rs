//! What every protocol needs when it asks the agent for something.

use hyper::StatusCode;

use super::failure::Failure;
use crate::app::App;
use crate::turn::{Admitted, Event, Refusal};

pub fn refused(app: &App, refusal: Refusal) -> Failure {
    let message = refusal.to_string();
    match refusal {
        Refusal::NoThread => Failure::not_found(message),
        Refusal::Busy | Refusal::HandingOver | Refusal::Draining => Failure::unavailable(message),
        Refusal::Claimed(session) => {
            let base_path = &app.web.base_path;
            Failure::new(
                StatusCode::CONFLICT,
                format!("{message}; wait for it, or POST {base_path}/sessions/{session}/stop"),
            )
        }
        Refusal::Stale => Failure::new(StatusCode::PRECONDITION_FAILED, message),
        Refusal::QueueFull => Failure::new(StatusCode::TOO_MANY_REQUESTS, message),
        Refusal::TooLongToWait => Failure::too_large(message),
        Refusal::Contrary | Refusal::Spent(_) => Failure::new(StatusCode::CONFLICT, message),
        Refusal::Viewer | Refusal::NoApprovals => Failure::forbidden(message),
        Refusal::Storage(cause) => cause.into(),
    }
}

pub fn check_agent(app: &App, name: &str) -> Result<(), Failure> {
    let is_known = app.config.current().config.agents.iter().any(|agent| agent.name == name);
    is_known
        .then_some(())
        .ok_or_else(|| Failure::bad_request(format!("Unknown agent '{name:.128}'")))
}

/// Waits for a compaction or a reset.
pub async fn ended(app: &App, admitted: Result<Admitted, Refusal>) -> Result<(), Failure> {
    let mut feed = admitted.map_err(|refusal| refused(app, refusal))?.feed;
    loop {
        if let Event::End(end) = feed.next().await {
            return end
                .error()
                .map_or(Ok(()), |error| Err(Failure::new(StatusCode::BAD_GATEWAY, error)));
        }
    }
}
