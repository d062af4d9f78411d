//! `watch_set`, `job_set` and `lab_remove`. What a person approves is a plain sentence.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::{Object, text};
use crate::access::Caller;
use crate::config::lab::{Definition, Job, Schedule, Watch};
use crate::lab::clock::millis;
use crate::lab::jobs::Progress;
use crate::lab::{Lab, LabError, edit, words};
use crate::record::now;
use crate::tools::{Action, Outcome, Scope};

struct Define {
    lab: Arc<Lab>,
    name: String,
    change: Change,
    sentence: String,
}

enum Change {
    Watch(Box<Watch>, Value),
    Job(Value),
    RemoveWatch,
    RemoveJob,
}

/// A model may well call it "Freezer 2".
fn name_and_label(given: &mut Object) -> Result<(String, String), String> {
    let label = text(given, "name")?.ok_or("`name` is required")?.trim().to_owned();
    given.shift_remove("name");
    let words = label
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')
        .filter(|it| !it.is_empty());
    Ok((Vec::from_iter(words).join("-"), label))
}

pub fn plan_watch(lab: Arc<Lab>, mut given: Object) -> Result<Box<dyn Action>, String> {
    let ((name, label), catalog) = (name_and_label(&mut given)?, lab.catalog());
    let earlier = catalog.watches.iter().find(|it| it.name().eq_ignore_ascii_case(&name));
    let name = earlier.map_or(name, |it| it.name().to_owned());
    // What the call does not mention stays as it is.
    let mut watch: Object = match earlier {
        Some(earlier) => serde_json::from_str(&earlier.definition.head.source).unwrap_or_default(),
        None if !given.contains_key("tool") => {
            return Err("`tool` is required for a new watch".into());
        }
        None => Object::from_iter([("label".into(), label.into()), ("every".into(), "10s".into())]),
    };
    let (delay, mut alarms) =
        (given.shift_remove("for"), watch.shift_remove("alarms").unwrap_or_default());
    let limits = ["above", "below"].map(|side| given.shift_remove(side).map(|limit| (side, limit)));
    if delay.is_some() && limits == [None, None] {
        return Err("`for` needs `above` or `below`".into());
    }
    let mut alarms = alarms.as_array_mut().map(std::mem::take).unwrap_or_default();
    for (side, limit) in limits.into_iter().flatten() {
        let at = alarms.iter().position(|alarm| !alarm[side].is_null()).unwrap_or(alarms.len());
        alarms.resize(alarms.len().max(at + 1), json!({}));
        (alarms[at][side], alarms[at]["clear"]) = (limit, Value::Null);
        delay.iter().for_each(|delay| alarms[at]["for"] = delay.clone());
    }
    if given.contains_key("pattern") {
        watch.shift_remove("pointer");
    }
    watch.extend(given.into_iter().chain([("alarms".into(), alarms.into())]));
    let checked =
        edit::check::<Watch>(&lab, &name, watch.into()).map_err(|cause| cause.to_string())?;
    let channels = checked.definition.notify.clone();
    let channels =
        channels.unwrap_or_else(|| catalog.channels.iter().map(|it| it.name().into()).collect());
    let telling = match channels.is_empty() {
        true => "Alarms show only in the console, as no channel is set up for them.".into(),
        false => format!("Alarms go to {}.", channels.join(", ")),
    };
    let sentence = format!(
        "{} {telling}{}",
        words::watch(&checked.definition),
        replacing::<Watch>(checked.replaces, &name)
    );
    Ok(Box::new(Define {
        lab,
        name,
        change: Change::Watch(checked.definition.into(), checked.json),
        sentence,
    }))
}

pub fn plan_job(lab: Arc<Lab>, mut given: Object) -> Result<Box<dyn Action>, String> {
    let (name, _) = name_and_label(&mut given)?;
    let checked =
        edit::check::<Job>(&lab, &name, given.into()).map_err(|cause| cause.to_string())?;
    let job = &checked.definition;
    // Times that move while the person reads would void their approval.
    let next = match &job.schedule {
        Schedule::At(_) => String::new(),
        Schedule::Every(every) => {
            let spans = [1, 2, 3].map(|count| words::span(count * millis(*every)));
            format!(" Next: {} after you approve.", spans.join(", "))
        }
        Schedule::Cron(_) => {
            let progress = Progress::of(job, None, now());
            let times = progress.upcoming(job, 0).take(3).map(|time| words::time(time, &job.zone));
            format!(" Next: {}.", Vec::from_iter(times).join("; "))
        }
    };
    let sentence = format!(
        "{} Nobody is asked again.{next}{}",
        words::job(job),
        replacing::<Job>(checked.replaces, &name)
    );
    Ok(Box::new(Define { lab, name, change: Change::Job(checked.json), sentence }))
}

fn replacing<T: Definition>(replaces: bool, name: &str) -> String {
    if replaces { format!(" This replaces the {} {name}.", T::NOUN) } else { String::new() }
}

pub fn plan_removal(lab: Arc<Lab>, given: Object) -> Result<Box<dyn Action>, String> {
    let catalog = lab.catalog();
    let planned = match (text(&given, "watch")?, text(&given, "job")?) {
        (Some(name), None) => {
            edit::check_removal::<Watch>(&lab, name).and(catalog.find::<Watch>(name)).map(|watch| {
                let sentence = format!(
                    "Stop watching “{}”. Its alarms end, and its readings are kept.",
                    watch.definition.label
                );
                (name, Change::RemoveWatch, sentence)
            })
        }
        (None, Some(name)) => {
            edit::check_removal::<Job>(&lab, name).and(catalog.find::<Job>(name)).map(|job| {
                (
                    name,
                    Change::RemoveJob,
                    format!("Remove the job {name}. It was: {}", words::job(&job.definition)),
                )
            })
        }
        _ => return Err("give either `watch` or `job`".into()),
    };
    let (name, change, sentence) = planned.map_err(|cause| cause.to_string())?;
    Ok(Box::new(Define { lab, name: name.to_owned(), change, sentence }))
}

impl Define {
    async fn carry_out(self, scope: &Scope) -> Result<String, LabError> {
        let Self { lab, name, change, sentence } = self;
        let account = lab.services.access.account(&scope.folder.account).await?;
        let caller =
            account.ok_or_else(|| LabError::Refused("the user's account is gone".into()))?.caller();
        let caller = Caller { role: scope.role, ..caller };
        match change {
            Change::Watch(watch, json) => {
                let mut said = format!("Done. {sentence}");
                if let Some(poll) = &watch.poll {
                    let unread = |cause| {
                        LabError::Refused(format!(
                            "nothing was set up, since a trial reading failed: {cause}"
                        ))
                    };
                    let value = lab.worker.read(&name, poll).await.map_err(unread)?;
                    said += &format!(" It reads {} now.", words::quantity(value, &watch.unit));
                }
                edit::put::<Watch>(&lab, &name, json, &caller, None).await.map(|()| said)
            }
            Change::Job(json) => edit::put::<Job>(&lab, &name, json, &caller, None)
                .await
                .map(|()| format!("Done. {sentence}")),
            Change::RemoveWatch => {
                edit::remove::<Watch>(&lab, &name, &caller).await.map(|()| "Removed.".into())
            }
            Change::RemoveJob => {
                edit::remove::<Job>(&lab, &name, &caller).await.map(|()| "Removed.".into())
            }
        }
    }
}

#[async_trait]
impl Action for Define {
    fn argv(&self) -> Vec<String> {
        let definition = match &self.change {
            Change::Watch(_, json) | Change::Job(json) => json.to_string(),
            Change::RemoveWatch | Change::RemoveJob => self.sentence.clone(),
        };
        vec![self.name.clone(), definition]
    }

    fn command(&self) -> String {
        self.sentence.clone()
    }

    fn is_approved_singly(&self) -> bool {
        true
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        _: Option<Sender<String>>,
        _: &CancellationToken,
    ) -> Outcome {
        Box::pin(self.carry_out(scope)).await.map_err(|cause| cause.to_string()).into()
    }
}
