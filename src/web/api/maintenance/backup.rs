//! Backup and restore, each by a child process, so that the server's memory stays as it is.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::CONTENT_DISPOSITION;
use percent_encoding::percent_decode;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::OwnedMutexGuard;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

use super::{begin_heavy_work, relay};
use crate::access::Caller;
use crate::appliance::backup::{self, check_passphrase};
use crate::limits::appliance::{REPLY_BYTES_MAX, STEP_WAIT_MAX};
use crate::net::pipe::Pipe;
use crate::record::{now, rfc3339};
use crate::store::on_disk;
use crate::web::http::context::{RequestContext, json, typed};
use crate::web::http::failure::{Failure, Outcome};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    passphrase: String,
}

fn start(ctx: &RequestContext, arguments: &[&str], passphrase: &str) -> io::Result<Child> {
    check_passphrase(passphrase)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments).arg("--state-dir").arg(&*ctx.app.state_dir);
    if let Some(yaml) = &ctx.app.config.current().file.path {
        command.arg("--config").arg(yaml);
    }
    command.env("BOTHY_PASSPHRASE", passphrase).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
}

/// What the child said: its warnings, or why it failed.
async fn finish(mut child: Child) -> io::Result<Result<String, String>> {
    let (mut said, stderr) = (String::new(), child.stderr.take().expect("it is piped"));
    let ended = async {
        stderr.take(REPLY_BYTES_MAX).read_to_string(&mut said).await?;
        child.wait().await
    };
    let status = timeout(STEP_WAIT_MAX, ended).await??;
    Ok(match said.trim().trim_start_matches("bothy: ") {
        said if status.success() => Ok(said.to_owned()),
        "" => Err(format!("it ended with {status}")),
        said => Err(said.to_owned()),
    })
}

/// `POST /api/backup {passphrase}`: the archive, as a download.
pub async fn take(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let Input { passphrase } = ctx.json_body().await?;
    let alone = begin_heavy_work(&ctx.app)?;
    let mut child = start(&ctx, &["backup", "-"], &passphrase)?;
    let mut archive = BufReader::new(child.stdout.take().expect("it is piped"));
    if timeout(STEP_WAIT_MAX, archive.fill_buf()).await.map_err(io::Error::from)??.is_empty() {
        let (Ok(cause) | Err(cause)) = finish(child).await?;
        return Err(Failure::new(StatusCode::INTERNAL_SERVER_ERROR, cause));
    }
    ctx.audit(&caller, "backup", "").await;
    let body = Pipe::new(|sink| async move {
        let _alone = alone;
        relay(archive, &sink).await?;
        let outcome =
            finish(child).await?.inspect_err(|error| tracing::error!(error, "A backup failed"));
        outcome.map(drop).map_err(io::Error::other)
    });
    let name =
        format!("{}-{:.10}.backup", ctx.app.config.current().config.identity, rfc3339(now()));
    let attachment = format!("attachment; filename=\"{name}\"");
    let mut response = typed("application/octet-stream", body);
    response.headers_mut().insert(CONTENT_DISPOSITION, attachment.try_into().expect("it is plain"));
    Ok(response)
}

/// Frees the room that a restore took, unless it was confirmed.
struct Staging {
    state_dir: Arc<Path>,
    alone: Option<OwnedMutexGuard<()>>,
}

impl Staging {
    fn discard(&mut self) -> JoinHandle<()> {
        let (state_dir, alone) = (self.state_dir.clone(), self.alone.take());
        spawn_blocking(move || {
            backup::discard_unconfirmed(&state_dir);
            drop(alone);
        })
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.alone.is_some() {
            self.discard();
        }
    }
}

/// `POST /api/restore`, with the archive as the body and the passphrase, percent-encoded, in the
/// header `Bothy-Passphrase`: `{warnings: [text]}`. bothy then restarts, with the backup's
/// accounts and CA. Nothing changes after a 400, or if the client leaves before all is checked.
pub async fn restore(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let header = ctx.request.headers().get("bothy-passphrase");
    let passphrase = header
        .map(|header| percent_decode(header.as_bytes()).decode_utf8_lossy().into_owned())
        .ok_or_else(|| Failure::bad_request("the header Bothy-Passphrase is missing"))?;
    let (state_dir, alone) = (ctx.app.state_dir.clone(), begin_heavy_work(&ctx.app)?);
    let mut staging = Staging { state_dir: state_dir.clone(), alone: Some(alone) };
    let by = format!("--by={}", caller.name);
    let mut child = start(&ctx, &["restore", "-", "--stage-only", &by], &passphrase)?;
    let mut input = child.stdin.take().expect("it is piped");
    while let Some(chunk) = ctx.next_chunk().await?
        && let Ok(Ok(())) = timeout(STEP_WAIT_MAX, input.write_all(&chunk)).await
    {}
    drop(input);
    let said = match finish(child).await? {
        Ok(said) => said,
        Err(cause) => {
            staging.discard().await.map_err(io::Error::from)?;
            return Err(Failure::bad_request(cause));
        }
    };
    // Its own task: were the client to leave now, a confirmed backup would wait for a later start.
    let finishing = tokio::spawn(async move {
        on_disk(move || backup::confirm(&state_dir)).await?;
        // Never released, or a second restore could discard this one while the server drains.
        std::mem::forget(staging);
        ctx.audit(&caller, "restore", "").await;
        ctx.app.maintenance.restart.begin(&ctx.app.shutdown);
        Ok(json(&json!({ "warnings": said.lines().collect::<Vec<_>>() })))
    });
    finishing.await.map_err(io::Error::from)?
}
