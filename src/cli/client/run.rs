//! `bothy run`: one tool on a running box, as if it were a local command.

use std::io::{self, Write};
use std::process::ExitCode;

use futures_util::future::select_all;
use hyper::StatusCode;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::{BoxClient, ClientError};
use crate::cli::signals::ending_signals;
use crate::limits::runs::{RECONNECT_PAUSE, RECONNECT_WAIT_MAX};

/// For a run that gave no exit code of its own. `env` and `timeout` use it likewise.
const NO_EXIT_CODE: u8 = 125;

#[derive(clap::Args)]
pub struct Args {
    /// The tool's name
    tool: String,
    /// Its arguments. A list or an object is written as JSON
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<String>,
    /// Print the whole run as JSON, instead of its output
    #[arg(long)]
    json: bool,
    /// Approve the run, instead of waiting for you to do so in the console
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    client: super::Args,
}

pub async fn run(args: Args) -> ExitCode {
    let as_json = args.json;
    let run = match follow(args).await {
        Ok(run) => run,
        Err(cause) => {
            eprintln!("bothy: {cause}");
            return NO_EXIT_CODE.into();
        }
    };
    let printed = if as_json { format!("{run}\n") } else { text(&run, "output").to_owned() };
    // A reader that has seen enough, such as `head`, is no fault of the run.
    let _ = io::stdout().write_all(printed.as_bytes()).and_then(|()| io::stdout().flush());
    let truncated = (run["truncated"] == true).then_some("the middle of the output is left out");
    let cleanup = match text(&run, "cleanup") {
        "done" => Some("its cleanup ran"),
        "failed" => run["cleanup_error"].as_str(),
        _ => None,
    };
    for remark in [truncated, run["error"].as_str(), cleanup].into_iter().flatten() {
        eprintln!("bothy: {remark}");
    }
    match run["exit_code"].as_u64() {
        Some(code) => (code as u8).into(),
        None if run["state"] == "done" => ExitCode::SUCCESS,
        None => NO_EXIT_CODE.into(),
    }
}

fn text<'a>(run: &'a Value, field: &str) -> &'a str {
    run[field].as_str().unwrap_or_default()
}

/// The run, once it has ended. Ctrl-C stops it.
async fn follow(args: Args) -> Result<Value, Box<dyn std::error::Error>> {
    let client = BoxClient::new(args.client)?;
    let tools = client.get("/api/tools").await?;
    let mut offered = tools["tools"].as_array().into_iter().flatten();
    let schema = offered.find(|tool| tool["name"] == args.tool).map(|tool| &tool["schema"]);
    let arguments = typed(&args.arguments, schema.unwrap_or(&Value::Null))?;
    // From here on a signal waits its turn, so that no run is begun and then left.
    let mut signals = ending_signals()?;
    let request = json!({"tool": args.tool, "arguments": arguments}).to_string();
    let mut run = client.post("/api/runs?wait=false", request).await?;
    let path = format!("/api/runs/{}", text(&run, "id"));
    if args.yes && run["state"] == "waiting" {
        run = client.post(&format!("{path}/answer"), json!({"approve": true}).to_string()).await?;
    }
    if run["state"] == "waiting" {
        let who = if args.yes { "a second member's approval" } else { "approval" };
        eprintln!("bothy: waiting for {who} in the console: {}", text(&run, "command"));
    } else if let Some(holder) = run.get("holder") {
        eprintln!("bothy: waiting for {}, run by {}", text(holder, "tool"), text(holder, "by"));
    }
    tokio::select! {
        ended = ending(&client, &path) => Ok(ended.map_err(|cause| format!("{cause}; the run may be going on"))?),
        _ = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
            eprintln!("bothy: stopping it");
            Ok(client.post(&format!("{path}/stop"), String::new()).await?)
        }
    }
}

/// It waits through a restart of the box.
async fn ending(client: &BoxClient, path: &str) -> Result<Value, ClientError> {
    let mut lost_since = None;
    loop {
        let asked = Instant::now();
        match client.get(&format!("{path}?wait=true")).await {
            Ok(run) if run.get("ended").is_some() => return Ok(run),
            Ok(_) => lost_since = None,
            Err(
                passing @ (ClientError::Unreachable(_)
                | ClientError::Refused { status: StatusCode::SERVICE_UNAVAILABLE, .. }),
            ) => {
                lost_since.take_if(|_| asked.elapsed() > RECONNECT_WAIT_MAX);
                if lost_since.get_or_insert_with(Instant::now).elapsed() > RECONNECT_WAIT_MAX {
                    return Err(passing);
                }
            }
            Err(refusal) => return Err(refusal),
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

/// A value stays text, as `007` must, unless the tool's schema wants something else.
fn typed(words: &[String], schema: &Value) -> Result<Map<String, Value>, String> {
    let mut arguments = Map::new();
    for word in words {
        let (name, value) = word
            .split_once('=')
            .ok_or_else(|| format!("`{word}` is not of the form NAME=VALUE"))?;
        let kind = &schema["properties"][name]["type"];
        let takes_text =
            kind == "string" || kind.as_array().is_some_and(|it| it.contains(&"string".into()));
        let parsed = value.parse().ok().filter(|_| !kind.is_null() && !takes_text);
        if arguments.insert(name.to_owned(), parsed.unwrap_or_else(|| value.into())).is_some() {
            return Err(format!("`{name}` is given twice"));
        }
    }
    Ok(arguments)
}
