//! `watch_read`. The console draws a plot for a result that has `plot`.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::{Object, text};
use crate::access::Role;
use crate::config::lab::{parse_span, parse_time};
use crate::config::suggest;
use crate::lab::clock::millis;
use crate::lab::history::What;
use crate::lab::watches::{Watcher, readings};
use crate::lab::{Lab, words};
use crate::limits::lab::EVENTS_FOR_MODEL_MAX;
use crate::net::pipe::Pipe;
use crate::record::{Millis, now};
use crate::store::save_file;
use crate::tools::{Action, Outcome, Scope};

const DAY: Millis = 86_400_000;

struct Read {
    lab: Arc<Lab>,
    given: String,
    /// None: an overview.
    watcher: Option<Arc<Watcher>>,
    range: Range<Millis>,
    wants_csv: bool,
}

pub fn plan(lab: Arc<Lab>, given: Object) -> Result<Box<dyn Action>, String> {
    let (all, zone) = (lab.watches.all(), lab.config().timezone.clone());
    let find = |name: &str| {
        let is_meant = |it: &&Arc<Watcher>| {
            [it.defined.name(), &it.watch().label].iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let names = Vec::from_iter(all.iter().map(|it| it.defined.name()));
        let found =
            all.iter().find(|it| it.defined.name() == name).or_else(|| all.iter().find(is_meant));
        found
            .cloned()
            .ok_or_else(|| format!("there is no watch `{name:.64}`; {}", suggest(name, &names)))
    };
    let watcher = text(&given, "watch")?.map(find).transpose()?;
    let to =
        text(&given, "to")?.filter(|to| *to != "now").map(|to| parse_time(to, &zone)).transpose();
    let end = to.map_err(|cause| format!("`to` {cause}"))?.unwrap_or_else(|| now() + 1);
    let last = text(&given, "last")?
        .map(parse_span)
        .transpose()
        .map_err(|cause| format!("`last` {cause}"))?;
    let wants_csv = given.get("csv").is_some_and(|it| it == true || it == "true");
    if wants_csv && watcher.is_none() {
        return Err("`csv` needs `watch`".into());
    }
    let range = end.saturating_sub(last.map_or(DAY, millis))..end;
    Ok(Box::new(Read { lab, given: Value::from(given).to_string(), watcher, range, wants_csv }))
}

impl Read {
    fn time(&self, time: Millis) -> String {
        words::time(time, &self.lab.config().timezone)
    }

    fn overview(&self) -> Value {
        let watch = |it: Arc<Watcher>| {
            let (status, watch) = (it.status(), it.watch());
            json!({
                "name": watch.head.name,
                "reads": status.latest.map(|it| words::quantity(it.value, &watch.unit)),
                "at": status.latest.map(|it| self.time(it.time)),
                "state": status.state,
                "limits": Vec::from_iter(watch.rules.iter().map(|rule| words::condition(rule, &watch.unit))),
            })
        };
        let jobs = self.lab.jobs.all().into_iter().map(|it| {
            let (progress, name) = (it.progress(), it.defined.name());
            let next = progress.upcoming(it.job(), 0).next().filter(|_| !progress.is_paused).map(|it| self.time(it));
            json!({ "name": name, "next": next, "paused": progress.is_paused, "last": progress.last.map(|it| it.state) })
        });
        let alarms = self.lab.alarms.board().alarms().to_vec().into_iter();
        let alarms = alarms.map(|it| json!({ "text": it.cause.text, "state": it.state(), "since": self.time(it.since) }));
        json!({
            "alarms": Vec::from_iter(alarms),
            "watches": Vec::from_iter(self.lab.watches.all().into_iter().map(watch)),
            "jobs": Vec::from_iter(jobs),
        })
    }

    async fn period(&self, watcher: &Watcher, scope: &Scope) -> io::Result<Outcome> {
        let (watch, range) = (watcher.watch(), self.range.clone());
        let mut summary = watcher.readings().summary(range.clone()).await?;
        summary.gaps.truncate(EVENTS_FOR_MODEL_MAX);
        let (mut events, _) =
            self.lab.alarms.history(range.clone(), Some(watch.head.name.clone())).await?;
        events.retain(|it| scope.role > Role::Viewer || !matches!(it.what, What::Run));
        // Runs give way to alarms, and then the older to the newer.
        let event_count = events.len();
        events.sort_by_key(|it| !matches!(it.what, What::Run));
        events.drain(..event_count.saturating_sub(EVENTS_FOR_MODEL_MAX));
        events.sort_by_key(|it| it.start);
        let events = events.into_iter().map(|it| {
            let mut event = json!({ "text": it.text, "from": self.time(it.start), "to": it.end.map_or("still going on".into(), |it| self.time(it)) });
            if let What::Alarm { acknowledged, .. } = it.what {
                event["acknowledged_by"] = acknowledged.map_or("nobody".into(), |it| it.by).into();
            }
            event
        });
        let result = json!({
            "label": watch.label,
            "unit": watch.unit,
            "from": self.time(range.start),
            "to": self.time(range.end),
            "readings": readings::summary_json(&summary, |time| self.time(time)),
            "events": Vec::from_iter(events),
            "event_count": event_count,
            "plot": { "watch": watch.head.name, "from": words::rfc3339(range.start), "to": words::rfc3339(range.end) },
        });
        let mut outcome = Outcome::from(Ok(result.to_string()));
        if self.wants_csv {
            let thread = scope
                .thread
                .as_ref()
                .ok_or_else(|| io::Error::other("`csv` works only in a chat"))?;
            let (export, title) =
                (watcher.readings().export(range).await?, format!("{}.csv", watch.head.name));
            let mut csv = Pipe::new(|sink| readings::write_csv(export, sink));
            outcome.files.push(save_file(&*scope.host.store, &thread.key, &title, &mut csv).await?);
        }
        Ok(outcome)
    }
}

#[async_trait]
impl Action for Read {
    fn argv(&self) -> Vec<String> {
        vec!["watch_read".into(), self.given.clone()]
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        _: Option<Sender<String>>,
        _: &CancellationToken,
    ) -> Outcome {
        let Some(watcher) = &self.watcher else { return Ok(self.overview().to_string()).into() };
        Box::pin(self.period(watcher, scope))
            .await
            .unwrap_or_else(|cause| Err(cause.to_string()).into())
    }
}
