//! Whether each alarm's action could run. If not, people must hear of it before it is needed.

use super::alarms::{Alarms, Cause};
use super::definitions::Catalog;
use super::worker::{Readiness, Worker};

const KEY: &str = "not ready/";

/// Keeps one alarm raised for each watch with an action that would be refused.
pub async fn review(catalog: &Catalog, worker: &Worker, alarms: &Alarms) {
    let (mut refused, mut unknown) = (Vec::new(), Vec::new());
    for defined in &catalog.watches {
        let (watch, maker) = (&defined.definition, defined.maker.as_deref());
        for action in watch.rules.iter().flat_map(|rule| &rule.action) {
            let key = format!("{KEY}{}", defined.name());
            match Box::pin(worker.readiness(maker, &action.call)).await {
                Readiness::Ready => {}
                Readiness::Unknown => unknown.push(key),
                Readiness::Refused(cause) => {
                    let (label, tool) = (&watch.label, &action.call.tool);
                    let text = format!("An alarm of {label} could not run {tool} now: {cause}.");
                    refused.push(Cause::of_box(key, text).told_to(watch.notify.clone()));
                }
            }
        }
    }
    alarms.change(|board, now| {
        board.review(now, |Cause { key, telling, .. }| match key.strip_prefix(KEY) {
            Some(name) if !unknown.contains(key) && refused.iter().all(|it| it.key != *key) => {
                Err(format!("The watch {name} no longer has an action that cannot run."))
            }
            _ => Ok(telling.clone()),
        });
        refused.into_iter().for_each(|cause| _ = board.raise(cause, now));
    });
}
