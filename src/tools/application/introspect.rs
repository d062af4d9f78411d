//! What `--fisk-introspect` prints, and getting it.

use std::io;
use std::path::Path;
use std::process::Stdio;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::limits::tools::{
    EXCERPT_CHARS_MAX, INTROSPECTION_BYTES_MAX, INTROSPECTION_TIMEOUT, READ_CHUNK_BYTES,
};
use crate::store::Spool;
use crate::tools::process::{Kept, Session};

/// The application, a group of commands, or a command.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub name: String,
    pub help: String,
    pub help_long: String,
    pub hidden: bool,
    #[serde(deserialize_with = "list")]
    pub tags: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub flags: Vec<Input>,
    #[serde(deserialize_with = "list")]
    pub args: Vec<Input>,
    #[serde(deserialize_with = "list")]
    pub commands: Vec<Node>,
    /// Left as text, which is far smaller, until the command is known to be wanted.
    pub restricted_schema: Option<Box<RawValue>>,
}

/// A flag or a positional argument.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Input {
    pub name: String,
    #[serde(skip_serializing)]
    pub help: String,
    #[serde(deserialize_with = "list")]
    pub default: Vec<String>,
    pub required: bool,
    pub hidden: bool,
    pub boolean: bool,
    pub negatable: bool,
    pub cumulative: bool,
}

/// Go writes an empty list as `null`.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(json: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(json).map(Option::unwrap_or_default)
}

pub async fn introspect(mut command: Command, state_dir: &Path) -> Result<Node, String> {
    command.arg("--fisk-introspect").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut session = Session::start(command).map_err(|error| format!("cannot be run: {error}"))?;
    let mut json = Spool::new(state_dir.into());
    let leader = &mut session.leader;
    let (stdout, stderr) = leader.stdout.take().zip(leader.stderr.take()).expect("both are piped");
    let work = async { tokio::try_join!(spool(stdout, &mut json), keep(stderr), leader.wait()) };
    let finished = tokio::time::timeout(INTROSPECTION_TIMEOUT, work).await;
    session.kill().await;
    let ((), complaint, status) = finished
        .map_err(|_| format!("did not finish within {INTROSPECTION_TIMEOUT:?}"))?
        .map_err(|error| error.to_string())?;
    if !status.success() {
        let complaint = complaint.into_text();
        return Err(format!(
            "failed ({status}): {:.EXCERPT_CHARS_MAX$}; a program that is not built with Fisk \
             belongs under `commands`",
            complaint.trim()
        ));
    }
    let parsed = json.read_with(|json| serde_json::from_reader(json)).await;
    parsed
        .map_err(|error| error.to_string())?
        .map_err(|error| format!("did not print a description in JSON: {error}"))
}

async fn spool(mut output: impl AsyncRead + Unpin, spool: &mut Spool) -> io::Result<()> {
    let mut chunk = vec![0; READ_CHUNK_BYTES];
    while let count @ 1.. = output.read(&mut chunk).await? {
        spool.write(&chunk[..count]).await?;
        if spool.bytes() > INTROSPECTION_BYTES_MAX {
            return Err(io::Error::other(format!("printed over {INTROSPECTION_BYTES_MAX} bytes")));
        }
    }
    Ok(())
}

async fn keep(mut output: impl AsyncRead + Unpin) -> io::Result<Kept> {
    let (mut chunk, mut kept) = (vec![0; READ_CHUNK_BYTES], Kept::default());
    while let count @ 1.. = output.read(&mut chunk).await? {
        kept.push(&chunk[..count]);
    }
    Ok(kept)
}
