//! Reading and replacing the agent's YAML.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Access, access};
use serde::Serialize;

use super::conflict;
use crate::access::{Caller, Entry};
use crate::app::{App, load_setup};
use crate::appliance::backup::{note_in_force, unapplied};
use crate::config::{Config, ConfigError};
use crate::limits::config::FILE_BYTES_MAX;
use crate::limits::file::read_whole;
use crate::record::sha256_hex;
use crate::store::disk::{self, if_found, on_disk};
use crate::tls::{self, Certificates};
use crate::turn::Setup;
use crate::web::http::context::{RequestContext, json};
use crate::web::http::failure::{Failure, Outcome};
use crate::web::http::listener::Listener;

#[derive(Serialize)]
struct Shown {
    path: PathBuf,
    text: String,
    /// Send it back as `?revision=`, and another's edit since is 409 instead of lost.
    revision: String,
    writable: bool,
    /// The keys whose new values wait for `POST /api/system/restart`.
    restart_needed: Vec<&'static str>,
    warnings: Vec<String>,
    tools: Vec<String>,
}

/// Where the file is, or where the next start would look for it.
pub fn path_of(app: &App) -> io::Result<PathBuf> {
    Config::location(app.config.current().file.path.as_deref())
}

fn read(path: &Path) -> io::Result<String> {
    let bytes = if_found(read_whole(path, FILE_BYTES_MAX))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn is_writable(path: &Path) -> bool {
    let path = path.canonicalize().unwrap_or(path.to_owned());
    let may_write = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    path.parent().is_some_and(may_write) && (!path.exists() || may_write(&path))
}

/// Blocks.
fn parse(text: &str, path: &Path, running: &Config) -> Result<Config, ConfigError> {
    Config::parse(text, Some(path), &running.overrides, &|name| std::env::var(name).ok())
}

/// Gives `new` the running values of the keys that only a start reads, and names those that differed.
fn hold_back(new: &mut Config, running: &Config) -> Vec<&'static str> {
    fn hold<T: Clone + PartialEq>(new: &mut T, running: &T) -> bool {
        std::mem::replace(new, running.clone()) != *running
    }
    let (web, tls) = (&mut new.web, &mut new.tls);
    let keys = [
        ("identity", hold(&mut new.identity, &running.identity)),
        ("expose.agent.web.listen", hold(&mut web.listen, &running.web.listen)),
        ("expose.agent.web.http_listen", hold(&mut web.http_listen, &running.web.http_listen)),
        ("expose.agent.web.base_path", hold(&mut web.base_path, &running.web.base_path)),
        ("expose.agent.web.origins", hold(&mut web.origins, &running.web.origins)),
        ("tls.names", hold(&mut tls.names, &running.tls.names)),
        ("tls.cert_file", hold(&mut tls.cert_file, &running.tls.cert_file)),
        ("tls.key_file", hold(&mut tls.key_file, &running.tls.key_file)),
        ("harness.sessions", hold(&mut new.nats, &running.nats)),
    ];
    keys.into_iter().filter_map(|(key, differed)| differed.then_some(key)).collect()
}

/// `GET /api/config`
pub async fn get(ctx: RequestContext, _: Caller) -> Outcome {
    let (path, setup) = (path_of(&ctx.app)?, ctx.app.config.fresh().await);
    let shown = on_disk(move || {
        let text = read(&path)?;
        let mut warnings = [setup.config.warnings.clone(), setup.toolbox.warnings()].concat();
        warnings.extend(unapplied(&setup.state_dir, &path));
        let parsed = parse(&text, &path, &setup.file);
        let parsed = parsed.inspect_err(|fault| warnings.push(fault.to_string()));
        Ok(Shown {
            revision: sha256_hex(&[&text]),
            writable: is_writable(&path),
            restart_needed: parsed.map_or(Vec::new(), |mut new| hold_back(&mut new, &setup.file)),
            tools: setup.toolbox.definitions().iter().map(|tool| tool.name.clone()).collect(),
            warnings,
            text,
            path,
        })
    });
    Ok(json(&shown.await?))
}

/// `PUT /api/config[?revision=]`, with the YAML as the body. Answers as `GET` does, or 400 with the
/// line and cause, having changed nothing.
pub async fn put(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let mut body = ctx.spool_body(FILE_BYTES_MAX as u64).await?;
    let text = body.read_with(|reader| io::read_to_string(reader)).await?;
    let text = text.map_err(|_| Failure::bad_request("it is not UTF-8 text; save it as UTF-8"))?;
    let (app, revision) = (ctx.app.clone(), ctx.query("revision").next());
    // Its own task, so that a client who leaves cannot part the file from what is running.
    let replacing = tokio::spawn(Box::pin(async move {
        replace(&app, text, revision).await?;
        app.access.audit.record(Entry::by(&caller, "config", "")).await;
        Ok::<_, Failure>(caller)
    }));
    get(ctx, replacing.await.map_err(io::Error::from)??).await
}

async fn replace(app: &App, text: String, revision: Option<String>) -> Result<(), Failure> {
    let _alone = app.maintenance.editing.lock().await;
    let (path, text, running) = (path_of(app)?, Arc::<str>::from(text), app.config.current());
    let checked = on_disk({
        let (path, text) = (path.clone(), text.clone());
        move || Ok(check(&path, &text, revision, &running))
    });
    let setup = load(app, checked.await??).await.map_err(Failure::bad_request)?;
    let state_dir = app.state_dir.clone();
    on_disk(move || save(&path, &text).map(|()| note_in_force(&state_dir, &path))).await?;
    app.config.adopt_file(setup).await;
    Ok(())
}

async fn load(app: &App, file: Config) -> Result<Setup, String> {
    load_setup(file, app.state_dir.clone(), app.store.clone(), &app.instruments, app.folder.clone())
        .await
}

/// Loads the tools again, if a warning about them names `script`.
pub async fn recheck_tools(app: &App, script: &str) {
    let _alone = app.maintenance.editing.lock().await;
    let running = app.config.current();
    if running.toolbox.warnings().iter().any(|warning| warning.contains(script))
        && let Ok(setup) = Box::pin(load(app, Config::clone(&running.file))).await
    {
        app.config.adopt_file(setup).await;
    }
}

/// Blocks.
fn check(
    path: &Path,
    text: &str,
    revision: Option<String>,
    running: &Setup,
) -> Result<Config, Failure> {
    if !is_writable(path) {
        return Err(conflict(format!("bothy may not write {}; edit it there", path.display())));
    }
    let stored = sha256_hex(&[&read(path)?]);
    if revision.is_some_and(|revision| revision != stored) {
        return Err(conflict("the file has changed since you opened it; open it again"));
    }
    let mut new = parse(text, path, &running.file).map_err(|fault| {
        let file = fault.file.as_ref().and_then(|file| file.file_name()).map(PathBuf::from);
        Failure::bad_request(ConfigError { file, ..fault }.to_string())
    })?;
    try_start(&new, running).map_err(Failure::bad_request)?;
    crate::lab::check_heartbeat(&new, &running.state_dir).map_err(Failure::bad_request)?;
    hold_back(&mut new, &running.file);
    Ok(new)
}

/// Tries what only a start would: a box that fails there has no console left to mend it in.
fn try_start(new: &Config, running: &Setup) -> Result<(), String> {
    let web = &running.file.web;
    if new
        .web
        .http_listen
        .is_some_and(|plain| plain.port() != 0 && plain.port() == new.web.listen.port())
    {
        return Err("`listen` and `http_listen` need a port each".into());
    }
    for address in [Some(new.web.listen), new.web.http_listen].into_iter().flatten() {
        let mut ours = [Some(web.listen), web.http_listen].into_iter().flatten();
        let is_held = ours.any(|held| held.port() == address.port());
        Listener::bind((address.ip(), if is_held { 0 } else { address.port() }).into())
            .map_err(|cause| format!("cannot listen on {address}: {cause}"))?;
    }
    if new.tls.cert_file.is_some() {
        let scratch =
            tempfile::tempdir_in(&running.state_dir).map_err(|cause| cause.to_string())?;
        let crate::config::Tls { names, cert_file, key_file } = new.tls.clone();
        let state_dir = scratch.path().to_owned();
        Certificates::open(tls::Settings { state_dir, names, cert_file, key_file })
            .map_err(|cause| cause.to_string())?;
    }
    Ok(())
}

/// A link stays a link, and the file keeps its mode.
fn save(path: &Path, text: &str) -> io::Result<()> {
    let path = if_found(path.canonicalize())?.unwrap_or(path.to_owned());
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    if let Some(old) = if_found(path.metadata())? {
        file.as_file().set_permissions(old.permissions())?;
    }
    disk::publish(file, &path)
}
