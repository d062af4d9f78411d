//! Checking, storing and removing the watches, jobs and channels that people define.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde_json::Value;

use super::definitions::{Defined, LabError, Listed, Maker};
use super::jobs::Progress;
use super::{InForce, Lab, words, worker};
use crate::access::{Caller, Entry};
use crate::config::Config;
use crate::config::lab::{Channel, Definition, Job, check_channels};
use crate::limits::KIB;
use crate::limits::lab::DEFINITION_BYTES_MAX;
use crate::record::now;

/// A definition that has passed every check.
pub struct Checked<T> {
    pub definition: T,
    pub json: Value,
    pub replaces: bool,
}

/// Reads a definition as it would be stored, and changes nothing.
pub fn check<T: Listed>(lab: &Lab, name: &str, json: Value) -> Result<Checked<T>, LabError> {
    let (InForce { config, catalog }, noun) = (lab.in_force.borrow().clone(), T::NOUN);
    let json = named(json, name).map_err(LabError::Refused)?;
    let definition = T::from_json(&json, &config.timezone).map_err(LabError::Refused)?;
    let earlier = T::list(&catalog).iter().find(|it| it.name().eq_ignore_ascii_case(name));
    match earlier {
        Some(earlier) if earlier.maker.is_none() => return Err(locked::<T>(earlier.name())),
        Some(earlier) if earlier.name() != name => {
            return Err(LabError::Conflict(format!(
                "there is a {noun} `{}` already",
                earlier.name()
            )));
        }
        None if T::list(&catalog).len() >= T::COUNT_MAX => {
            let limit = T::COUNT_MAX;
            return Err(LabError::Refused(format!(
                "the box has its limit of {limit}; remove a {noun} first"
            )));
        }
        _ => {}
    }
    let channels = Vec::from_iter(catalog.channels.iter().map(Defined::name));
    check_channels(&definition, &channels)
        .map_err(|cause| LabError::Refused(format!("the {noun} {cause}")))?;
    if let Some(job) = (&definition as &dyn std::any::Any).downcast_ref::<Job>()
        && Progress::of(job, None, now()).upcoming(job, 0).next().is_none()
    {
        let now = words::time(now(), &config.timezone);
        return Err(LabError::Refused(format!("the job would never run: it is {now} now")));
    }
    if let Some(channel) = (&definition as &dyn std::any::Any).downcast_ref::<Channel>()
        && !channel.is_ntfy()
        && heartbeat_names(&config, name)
    {
        return Err(LabError::Refused(
            "the heartbeat uses this channel, so it must be ntfy".into(),
        ));
    }
    for (call, must_only_read) in definition.calls() {
        worker::plan(&lab.worker.runs.toolbox(), call, must_only_read)
            .map_err(LabError::Refused)?;
    }
    Ok(Checked { definition, json, replaces: earlier.is_some() })
}

/// Stores a definition and puts it in force. A caller who leaves does not cut that short.
/// With a `revision`, it replaces only the definition that has it.
pub async fn put<T: Listed>(
    lab: &Arc<Lab>,
    name: &str,
    json: Value,
    maker: &Caller,
    revision: Option<String>,
) -> Result<(), LabError> {
    let tasks = &lab.services.shutdown.tasks;
    let (lab, name, maker) = (lab.clone(), name.to_owned(), maker.clone());
    let putting = tasks.spawn(Box::pin(async move {
        let mut beating = lab.changing.lock().await;
        let present = lab.catalog().find::<T>(&name).ok().map(Defined::revision);
        if revision.is_some() && revision != present {
            let what = if present.is_some() { "changed" } else { "removed" };
            return Err(LabError::Conflict(format!(
                "someone has {what} the {} `{name:.64}` since you opened it; open it again",
                T::NOUN
            )));
        }
        let Checked { definition, json, .. } = check::<T>(&lab, &name, json)?;
        let mut approved = BTreeMap::new();
        for (call, _) in definition.calls() {
            let fingerprint = lab.worker.fingerprint(call).await.map_err(LabError::Refused)?;
            approved.insert(call.tool.clone(), fingerprint);
        }
        let (mut stored, _) = lab.stored().await?;
        let Caller { account, name: by, role, .. } = maker.clone();
        stored.put::<T>(&name, &json, Maker { account, name: by, role, approved });
        lab.save(stored, T::NOUN, &mut beating).await?;
        // A channel's address is a secret.
        let detail = if T::NOUN == Channel::NOUN { name } else { json.to_string() };
        lab.services
            .access
            .audit
            .record(Entry::by(&maker, &format!("{}.set", T::NOUN), &detail))
            .await;
        Ok(())
    }));
    putting.await.map_err(io::Error::from)?
}

/// A watch's readings stay, for a later one of the same name.
pub async fn remove<T: Listed>(lab: &Arc<Lab>, name: &str, by: &Caller) -> Result<(), LabError> {
    let tasks = &lab.services.shutdown.tasks;
    let (lab, name, by) = (lab.clone(), name.to_owned(), by.clone());
    let removing = tasks.spawn(Box::pin(async move {
        let mut beating = lab.changing.lock().await;
        check_removal::<T>(&lab, &name)?;
        let (mut stored, _) = lab.stored().await?;
        if !stored.remove::<T>(&name) {
            return Err(LabError::Missing(T::NOUN, name));
        }
        lab.save(stored, T::NOUN, &mut beating).await?;
        if lab.watches.find(&name).is_err() {
            lab.alarms.change(|board, now| board.acknowledge_watch(&name, &by.name, now));
        }
        lab.services
            .access
            .audit
            .record(Entry::by(&by, &format!("{}.remove", T::NOUN), &name))
            .await;
        Ok(())
    }));
    removing.await.map_err(io::Error::from)?
}

pub fn check_removal<T: Listed>(lab: &Lab, name: &str) -> Result<(), LabError> {
    let catalog = lab.catalog();
    if catalog.find::<T>(name).is_ok_and(|it| it.maker.is_none()) {
        return Err(locked::<T>(name));
    }
    if T::NOUN == Channel::NOUN
        && heartbeat_names(&lab.config(), name)
        && catalog.ntfy_channel(name).is_ok()
    {
        let cause = "the heartbeat uses this channel; change that in the YAML first";
        return Err(LabError::Conflict(cause.into()));
    }
    let watches = catalog.watches.iter().map(|it| (it.name(), it.definition.channels()));
    let mut users =
        watches.chain(catalog.jobs.iter().map(|it| (it.name(), it.definition.channels())));
    match users.find(|(_, channels)| T::NOUN == Channel::NOUN && channels.contains(&name)) {
        Some((user, _)) => {
            Err(LabError::Conflict(format!("`{user}` notifies this channel; change that first")))
        }
        None => Ok(()),
    }
}

fn heartbeat_names(config: &Config, channel: &str) -> bool {
    config.lab.heartbeat.as_ref().is_some_and(|it| it.channel() == Some(channel))
}

fn locked<T: Definition>(name: &str) -> LabError {
    LabError::Conflict(format!("the {} `{name}` stands in the YAML; change it there", T::NOUN))
}

fn named(mut json: Value, name: &str) -> Result<Value, String> {
    let members = json.as_object_mut().ok_or("the definition must be a JSON object")?;
    if members.shift_insert(0, "name".into(), name.into()).is_some_and(|given| given != name) {
        return Err("`name` differs from the name in the path".into());
    }
    match json.to_string().len() > DEFINITION_BYTES_MAX {
        true => Err(format!(
            "the definition is larger than the limit of {} KiB",
            DEFINITION_BYTES_MAX / KIB
        )),
        false => Ok(json),
    }
}
