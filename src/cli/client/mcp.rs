//! `bothy mcp`: a running box's MCP server on standard input and output, for desktop clients.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;

use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{BoxClient, ClientError};
use crate::cli::Outcome;
use crate::limits::mcp::{MESSAGE_BYTES_MAX, RELAY_WAIT_MAX, RELAYED_MAX};
use crate::net::pipe::Pipe;
use crate::net::sse::Parser;
use crate::tools::mcp::protocol::{
    METHOD_HEADER, NAME_HEADER, VERSION_HEADER, VERSION_KEY, header_for,
};

const MAY_HAVE_STARTED: &str =
    "The call may have started. Make the same call again for its result: it will not run twice.";

/// Ends when its input does, and the calls under way are answered.
pub async fn run(args: super::Args) -> Outcome {
    let client = Arc::new(BoxClient::new(args)?);
    let (sender, mut lines) = mpsc::channel(1);
    std::thread::spawn(move || read_lines(&sender));
    let mut relays = JoinSet::new();
    while let Some(line) = lines.recv().await {
        let line = line?;
        while relays.try_join_next().is_some() {}
        let head = Head::of(&line);
        if head.id.is_null() {
            relay(client.clone(), head, line).await;
        } else if relays.len() < RELAYED_MAX {
            relays.spawn(relay(client.clone(), head, line));
        } else {
            head.fail(&format!("{RELAYED_MAX} calls are under way, which is the limit"));
        }
    }
    relays.join_all().await;
    Ok(())
}

fn read_lines(lines: &mpsc::Sender<io::Result<String>>) {
    let mut input = io::stdin().lock();
    loop {
        let mut line = String::new();
        let line = match input.by_ref().take(MESSAGE_BYTES_MAX as u64).read_line(&mut line) {
            Ok(0) => return,
            Ok(MESSAGE_BYTES_MAX) => Err(io::Error::other("a line is longer than 1 MiB")),
            Ok(_) if line.trim().is_empty() => continue,
            read => read.map(|_| line.trim_start_matches('\u{feff}').into()),
        };
        if lines.blocking_send(line).is_err() {
            return;
        }
    }
}

/// What is needed of a message to pass it on. The box says what is wrong with a bad one.
struct Head {
    id: Value,
    is_call: bool,
    headers: HeaderMap,
}

impl Head {
    fn of(line: &str) -> Self {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let (method, params) = (&message["method"], &message["params"]);
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        let mut headers = HeaderMap::from_iter([(ACCEPT, accepted)]);
        let repeated = [
            (VERSION_HEADER, &params["_meta"][VERSION_KEY]),
            (METHOD_HEADER, method),
            (NAME_HEADER, &params["name"]),
        ];
        headers.extend(repeated.into_iter().filter_map(|(name, value)| {
            Some((HeaderName::from_static(name), header_for(value.as_str()?).try_into().ok()?))
        }));
        Self { id: message["id"].clone(), is_call: method == "tools/call", headers }
    }

    /// On standard error too, since that is what a desktop client's log shows.
    fn fail(&self, cause: &str) {
        eprintln!("bothy: {cause}");
        if !self.id.is_null() {
            let error = json!({ "code": -32603, "message": cause });
            print(
                json!({ "jsonrpc": "2.0", "id": self.id, "error": error }).to_string().as_bytes(),
            );
        }
    }
}

async fn relay(client: Arc<BoxClient>, head: Head, line: String) {
    let (cause, was_taken) = match timeout(RELAY_WAIT_MAX, exchange(&client, &head, line)).await {
        Ok(Ok(())) => return,
        Ok(Err(ClientError::Unreachable(cause))) if cause.may_have_arrived() => {
            (cause.to_string(), true)
        }
        Ok(Err(refusal)) => (refusal.to_string(), false),
        Err(_) => ("the box stopped answering".into(), true),
    };
    match was_taken && head.is_call {
        true => head.fail(&format!("{cause}. {MAY_HAVE_STARTED}")),
        false => head.fail(&cause),
    }
}

async fn exchange(client: &BoxClient, head: &Head, line: String) -> Result<(), ClientError> {
    let mut response =
        client.open(Method::POST, "/mcp", head.headers.clone(), Pipe::whole(line)).await?;
    if response.header(CONTENT_TYPE) == Some("text/event-stream") {
        let (mut parser, status) = (Parser::new(MESSAGE_BYTES_MAX), response.status);
        let too_long =
            |_| ClientError::Refused { status, message: "its answer is too long".into() };
        while let Some(chunk) = response.chunk().await? {
            let mut rest = &chunk[..];
            while let Some(event) = parser.next(&mut rest).map_err(too_long)? {
                print(event.data);
            }
        }
        return Ok(());
    }
    let body = response.whole(MESSAGE_BYTES_MAX).await?;
    match body.starts_with(br#"{"jsonrpc""#) {
        true => print(&body),
        false if response.status.is_success() => {}
        false => return Err(ClientError::refusal(response.status, &body)),
    }
    Ok(())
}

fn print(message: &[u8]) {
    // A client that has gone closes the input too, which ends this.
    let _ = io::stdout().write_all(&[message, b"\n"].concat());
}
