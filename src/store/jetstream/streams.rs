//! bothy's two streams: made when they are missing, and checked when they are not.

use std::io;
use std::sync::Arc;

use serde_json::{Value, json};

use super::link::Link;
use super::stream::{NO_STREAM, Stream};
use super::{Address, FORMAT};
use crate::config::Nats;
use crate::limits::nats::MESSAGE_BYTES;
use crate::store::disk::refuse_newer;

const FORMAT_KEY: &str = "bothy_format";

pub struct Streams {
    /// Keeps every message: `log.>` and `blob.>`.
    pub logs: Stream,
    /// Keeps each subject's latest: `thread.>` and `value.>`.
    pub values: Stream,
    prefix: String,
}

impl Streams {
    pub async fn open(nats: &Nats) -> io::Result<Arc<Self>> {
        let link = Arc::new(Link::connect(Address::of(nats)?).await?);
        let name = name_beside_fisk(&link, &nats.stream).await?;
        let is_cluster = link.client.server_info().cluster.is_some();
        let replicas = nats.replicas.unwrap_or(if is_cluster { 3 } else { 1 });
        let streams = Self {
            values: Stream::new(link.clone(), format!("{name}_values")),
            prefix: format!("bothy.{name}"),
            logs: Stream::new(link, name),
        };
        for (stream, kinds, kept) in
            [(&streams.logs, ["log", "blob"], -1), (&streams.values, ["thread", "value"], 1)]
        {
            let wanted = json!({
                "name": stream.name,
                "subjects": kinds.map(|kind| streams.subject(kind, ">")),
                "max_msgs_per_subject": kept,
                "storage": "file",
                "retention": "limits",
                "discard": "new",
                "num_replicas": replicas,
                "metadata": { FORMAT_KEY: FORMAT.to_string() },
            });
            ensure(stream, wanted).await?;
        }
        Ok(Arc::new(streams))
    }

    pub fn link(&self) -> &Link {
        &self.logs.link
    }

    pub fn subject(&self, kind: &str, rest: &str) -> String {
        format!("{}.{kind}.{rest}", self.prefix)
    }
}

async fn settings(stream: &Stream) -> io::Result<Option<Value>> {
    let answer = stream.call("INFO", json!({})).await?;
    if answer.is(NO_STREAM) { Ok(None) } else { Ok(Some(stream.accept(answer)?.config)) }
}

/// A Fisk agent's file names Fisk's stream. bothy leaves that alone and keeps its own beside it,
/// also after Fisk's is deleted.
async fn name_beside_fisk(link: &Arc<Link>, name: &str) -> io::Result<String> {
    let [named, beside] =
        [name.to_owned(), format!("{name}_bothy")].map(|name| Stream::new(link.clone(), name));
    let is_fisks = |found: Value| {
        found["discard_new_per_subject"] == true && found["metadata"][FORMAT_KEY].is_null()
    };
    if settings(&beside).await?.is_none() && !settings(&named).await?.is_some_and(is_fisks) {
        return Ok(named.name);
    }
    tracing::info!(fisk = name, stream = beside.name, "Keeping to a stream beside Fisk's");
    Ok(beside.name)
}

async fn ensure(stream: &Stream, wanted: Value) -> io::Result<()> {
    let name = &stream.name;
    let found = match settings(stream).await? {
        Some(found) => found,
        None => match stream.call("CREATE", wanted.clone()).await?.error {
            None => return Ok(()),
            // Another box may have made it meanwhile.
            Some(refusal) => settings(stream).await?.ok_or_else(|| {
                io::Error::other(format!(
                    "the NATS stream {name} cannot be made with `options.replicas` at {}: {}",
                    wanted["num_replicas"], refusal.description
                ))
            })?,
        },
    };
    let format = found["metadata"][FORMAT_KEY].as_str().and_then(|format| format.parse().ok());
    refuse_newer(&format!("the NATS stream {name}"), format.unwrap_or(FORMAT), FORMAT)?;
    match faults(&found, &wanted).join("; ") {
        faults if faults.is_empty() => Ok(()),
        faults => Err(io::Error::other(format!(
            "the NATS stream {name} is unfit, and was left as it is: {faults}. Change it, or name \
             another in `harness.sessions.options.stream`"
        ))),
    }
}

/// The settings that would lose records, or keep bothy from writing or deleting them.
fn faults(found: &Value, wanted: &Value) -> Vec<String> {
    let mut faults = Vec::new();
    let mut require = |key: &str, is_fit: bool, fit: &dyn std::fmt::Display| {
        faults.extend((!is_fit).then(|| format!("`{key}` is {} and must be {fit}", found[key])));
    };
    let has = |subject| found["subjects"].as_array().is_some_and(|all| all.contains(subject));
    let has_all = wanted["subjects"].as_array().is_some_and(|all| all.iter().all(has));
    require("subjects", has_all, &wanted["subjects"]);
    for key in ["storage", "retention", "max_msgs_per_subject"] {
        require(key, found[key] == wanted[key], &wanted[key]);
    }
    let number = |key: &str| found[key].as_i64().filter(|number| *number > 0);
    require("max_age", number("max_age").is_none(), &"0");
    let is_capped = number("max_bytes").or(number("max_msgs")).is_some();
    require("discard", !is_capped || found["discard"] == "new", &"\"new\" where there is a cap");
    let takes_all = number("max_msg_size").is_none_or(|bytes| bytes >= MESSAGE_BYTES as i64);
    require("max_msg_size", takes_all, &format_args!("at least {MESSAGE_BYTES}"));
    for key in ["discard_new_per_subject", "deny_purge", "sealed", "no_ack"] {
        require(key, found[key] != true, &false);
    }
    for key in ["mirror", "sources", "subject_transform"] {
        require(key, found[key].is_null(), &"unset");
    }
    faults
}
