//! Whether each alarm's action could run. If not, people must hear of it before it is needed.

use std::collections::BTreeMap;

use super::alarms::{Alarms, Cause};
use super::definitions::Catalog;
use super::worker::{Obstacle, Worker};
use crate::limits::lab::OUTAGE_ROUNDS_MAX;

const KEY: &str = "not ready/";

#[derive(Default)]
pub struct Readiness {
    /// For each alarm's key, how many rounds in a row have met an outage.
    outages: BTreeMap<String, u32>,
}

impl Readiness {
    /// Keeps one alarm raised for each watch with an action that would fail.
    pub async fn review(&mut self, catalog: &Catalog, worker: &Worker, alarms: &Alarms) {
        let mut found = Vec::new();
        for defined in &catalog.watches {
            let (watch, maker) = (&defined.definition, defined.maker.as_deref());
            for action in watch.rules.iter().flat_map(|rule| &rule.action) {
                let obstacle = Box::pin(worker.obstacle(maker, &action.call)).await;
                let Some(Obstacle { cause, is_outage }) = obstacle else { continue };
                let (label, tool) = (&watch.label, &action.call.tool);
                let text = format!("An alarm of {label} could not run {tool} now: {cause}.");
                let cause = Cause::of_box(format!("{KEY}{}", defined.name()), text);
                found.push((cause.told_to(watch.notify.clone()), is_outage));
            }
        }
        self.report(found, alarms);
    }

    /// Each cause comes with whether it is an outage.
    fn report(&mut self, found: Vec<(Cause, bool)>, alarms: &Alarms) {
        let earlier = std::mem::take(&mut self.outages);
        for (Cause { key, .. }, _) in found.iter().filter(|(_, is_outage)| *is_outage) {
            self.outages.insert(key.clone(), earlier.get(key).map_or(1, |rounds| rounds + 1));
        }
        alarms.change(|board, now| {
            board.review(now, |Cause { key, telling, .. }| match key.strip_prefix(KEY) {
                Some(name) if found.iter().all(|(it, _)| it.key != *key) => {
                    Err(format!("The watch {name} no longer has an action that cannot run."))
                }
                _ => Ok(telling.clone()),
            });
            for (cause, is_outage) in found {
                if !is_outage || self.outages[&cause.key] > OUTAGE_ROUNDS_MAX {
                    board.raise(cause, now);
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::folder::Folder;

    #[tokio::test]
    async fn only_an_outage_that_goes_on_is_an_alarm_and_a_restart_does_not_end_it() {
        let folder = tempfile::tempdir().unwrap();
        let (alarms, _) = Alarms::load(Folder::open(folder.path()).unwrap()).unwrap();
        let key = format!("{KEY}w");
        let is_raised_after = |readiness: &mut Readiness, is_away: bool| {
            let outage = is_away.then(|| (Cause::of_box(&key, "away".into()), true));
            readiness.report(Vec::from_iter(outage), &alarms);
            alarms.board().is_raised(&key)
        };
        let mut readiness = Readiness::default();
        let tolerated = [true; OUTAGE_ROUNDS_MAX as usize];
        for is_away in [&tolerated[..], &[false], &tolerated].concat() {
            assert!(!is_raised_after(&mut readiness, is_away));
        }
        assert!(is_raised_after(&mut readiness, true));
        let mut restarted = Readiness::default();
        assert!(is_raised_after(&mut restarted, true));
        assert!(!is_raised_after(&mut restarted, false));
    }
}
