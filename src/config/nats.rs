//! `harness.sessions` and `nats_context`: where threads and the store are kept.

use std::path::PathBuf;

use super::syntax::fault::Fault;
use super::syntax::field::Field;
use super::{Secret, is_plain_name};
use crate::limits::nats::{REPLICAS_MAX, STREAM_NAME_BYTES_MAX};

/// The JetStream back end. At least one of `context` and `url` is set.
#[derive(Clone, Debug, PartialEq)]
pub struct Nats {
    /// A context file of the NATS command line.
    pub context: Option<PathBuf>,
    /// Servers, separated by commas. They win over the context's.
    pub url: Option<Secret>,
    pub stream: String,
    pub replicas: Option<u8>,
}

fn is_jetstream(backend: &Field) -> Result<bool, Fault> {
    Ok(backend.choice(&[("file", false), ("jetstream", true)])?.unwrap_or(false))
}

/// `None` for the file back end.
pub(super) fn read(root: &Field) -> Result<Option<Nats>, Fault> {
    let sessions = root.get("harness").get("sessions").with_keys("backend options")?;
    let options = sessions.get("options").with_keys("directory stream url replicas")?;
    let (backend, context) = (sessions.get("backend"), root.get("nats_context"));
    let [url, stream, replicas] = ["url", "stream", "replicas"].map(|key| options.get(key));
    let memory = root.get("harness").get("memory").get("backend");
    let shares_memory = is_jetstream(&memory)?;
    if !is_jetstream(&backend)? {
        // Refused, since boxes that were meant to share their memories would each keep their own.
        if shares_memory {
            return Err(memory.fault(
                "is `jetstream`, but memories are kept where threads are; set \
                 `harness.sessions.backend: jetstream` too",
            ));
        }
        for field in [context, url, stream, replicas].iter().filter(|field| field.is_set()) {
            field.warn("is ignored: `harness.sessions.backend` is not `jetstream`");
        }
        return Ok(None);
    }
    if memory.is_set() && !shares_memory {
        memory.warn("is ignored: memories are kept where threads are, on JetStream");
    }
    if !context.is_set() && !url.is_set() {
        return Err(backend.fault(
            "is `jetstream`, which needs `nats_context` or `harness.sessions.options.url`",
        ));
    }
    Ok(Some(Nats {
        context: context_file(&context)?,
        url: url.is_set().then(|| url.expanded()).transpose()?,
        stream: stream.parsed(stream_name)?.unwrap_or("BOTHY".into()),
        replicas: match replicas.count()? {
            Some(count) if count > REPLICAS_MAX => {
                return Err(replicas.fault(format!("must be from 1 to {REPLICAS_MAX}")));
            }
            count => count,
        },
    }))
}

fn stream_name(name: &str) -> Result<String, String> {
    match is_plain_name(name) && name.len() <= STREAM_NAME_BYTES_MAX {
        true => Ok(name.to_owned()),
        false => Err(format!(
            "must be 1 to {STREAM_NAME_BYTES_MAX} letters, digits, `-` and `_`, not `{name}`"
        )),
    }
}

/// A name is looked up where `nats context add` saves it. A service has no such home, so a path
/// is taken too.
fn context_file(context: &Field) -> Result<Option<PathBuf>, Fault> {
    let Some(name) = context.text()? else { return Ok(None) };
    if name.contains('/') || name.ends_with(".json") {
        return context.path();
    }
    let variable = |name| (context.reading.variable)(name).filter(|value| !value.is_empty());
    let home = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")? + "/.config"));
    let home = home.ok_or_else(|| {
        context.fault("cannot be looked up, as there is no home directory; give the file's path")
    })?;
    Ok(Some(format!("{home}/nats/context/{name}.json").into()))
}
