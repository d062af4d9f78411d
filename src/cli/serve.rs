//! `bothy serve`

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::time::timeout;

use super::banner::Banner;
use super::storage::Storage;
use super::{Outcome, Places, logging, resident, signals};
use crate::access::Secrets;
use crate::app::{App, load_setup, setup_with};
use crate::appliance::{backup, mdns, systemd};
use crate::config::{Config, Overrides, Provider, Settings};
use crate::folder::LabFolder;
use crate::instruments::Instruments;
use crate::journal::local::lock_state_dir;
use crate::limits::READERS_DRAIN_WAIT_MAX;
use crate::limits::nats::{START_WAIT_MAX, SWEEP_INTERVAL};
use crate::runs::{self, Recovered};
use crate::store::LocalStore;
use crate::tls::Certificates;
use crate::web::{self, Listener};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on [default: 127.0.0.1:8443]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// anthropic, or openai for any compatible server
    #[arg(long)]
    provider: Option<Provider>,
    /// The model server's address
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model's name. Without one, tools are run directly
    #[arg(long)]
    model: Option<String>,
    /// Do not announce the box's name over mDNS
    #[arg(long)]
    no_mdns: bool,
    /// Log more
    #[arg(long)]
    verbose: bool,
}

pub async fn run(
    Args { listen, provider, base_url, model, no_mdns, verbose }: Args,
    places: &Places,
) -> Outcome {
    let code = resident::Code::find();
    code.map_in_pieces();
    code.release();
    logging::start(verbose);
    let state_dir: Arc<Path> = places.state_dir()?.into();
    let yaml = Config::location(places.config.as_deref())?;
    // Whatever else is wrong, the equipment is made safe first.
    let restored = backup::finish_restore(&state_dir, &yaml);
    let config =
        Config::load(places.config.as_deref(), Overrides { listen, provider, base_url, model });
    let recovered = Box::pin(make_safe(places, &state_dir, config.as_ref().ok())).await;
    restored?;
    let (mut config, recovered) = (config?, recovered?);
    config.was_in_force = backup::was_in_force(&state_dir, &yaml);
    // Each stage of the start runs other code, which would add up to the peak of the whole run.
    code.release();
    let mut storage = places.storage(config.nats.as_ref())?;
    let is_ready = timeout(START_WAIT_MAX, storage.ready()).await.ok().transpose()?.is_some();
    if let Err(error) = backup::note_served_file(&state_dir, &yaml) {
        tracing::warn!(%error, "Could not note where the YAML is, so give `backup` a --config");
    }
    let certificates = Certificates::open(places.tls_settings(&config)?)?;
    code.release();
    let listener = bind(config.web.listen)?;
    let plain = config.web.http_listen.map(bind).transpose()?;
    let app = start(config, recovered, &state_dir, &storage, is_ready, &certificates).await?;
    backup::note_in_force(&state_dir, &yaml);

    signals::drain_on_them(app.clone())?;
    if !is_ready {
        tracing::warn!("Watching the lab without NATS; nothing is served until it answers");
        let caught_up = Box::pin(catch_up(&app, &mut storage));
        match app.shutdown.draining.run_until_cancelled(caught_up).await {
            Some(Ok(())) => {}
            ended => {
                app.shutdown.draining.cancel();
                close_lab(&app).await;
                return ended.unwrap_or(Ok(()));
            }
        }
    }
    app.runs.log_recovered();
    tokio::spawn(certificates.clone().keep_fresh());
    let (listen, http_listen) = (listener.local_addr(), plain.as_ref().map(Listener::local_addr));
    if let Some(plain) = plain {
        tokio::spawn(plain.serve_plain(
            certificates.clone(),
            listen.port(),
            app.shutdown.draining.clone(),
        ));
    }
    tokio::spawn(app.health.clone().keep_sampling());
    let setup_code = app.access.setup_code().await?;
    Banner {
        setup_code,
        setup: &app.config.current(),
        state_dir: &state_dir,
        sessions: &storage.place,
        listen,
        http_listen,
        fingerprint: certificates.root_fingerprint(),
    }
    .show();
    if !no_mdns {
        tokio::spawn(mdns::announce(listen, certificates.clone(), app.shutdown.draining.clone()));
    }
    if systemd::is_supervising() {
        tokio::spawn(systemd::report(listen, app.access.clone(), app.shutdown.clone()));
    }
    // The tasks above begin now, so that their first steps count as a part of the start.
    tokio::task::yield_now().await;
    code.release();
    let handler = web::handler(app.clone());
    let serving = tokio::spawn(listener.serve(certificates, handler, app.shutdown.closing.clone()));

    app.shutdown.draining.cancelled().await;
    close_lab(&app).await;
    // A reader that is behind loses nothing by being cut off: the journal has the rest.
    let _ = timeout(READERS_DRAIN_WAIT_MAX, serving).await;
    crate::tools::mcp::end_sessions().await;
    storage.journal.close().await?;
    Ok(app.maintenance.restart.finish()?)
}

/// Fails if another server has this state: what it owes is its own to see to.
async fn make_safe(
    places: &Places,
    state_dir: &Path,
    config: Option<&Config>,
) -> io::Result<Recovered> {
    let _lock = lock_state_dir(state_dir).map_err(|cause| places.unusable(state_dir, &cause))?;
    let secrets = Secrets::new(Arc::new(LocalStore::unchecked(state_dir)), state_dir);
    let inherited = config.map_or(&[][..], |config| &config.harness.env);
    let instruments = Arc::new(Instruments::default());
    instruments.hold_pins(config.map_or(&[], |config| &config.instruments)).await;
    Ok(runs::recover(state_dir, &secrets, instruments, inherited).await)
}

fn bind(address: SocketAddr) -> io::Result<Listener> {
    Listener::bind(address)
        .map_err(|cause| io::Error::other(format!("cannot listen on {address}: {cause}")))
}

async fn start(
    config: Config,
    recovered: Recovered,
    state_dir: &Arc<Path>,
    Storage { journal, store, .. }: &Storage,
    is_ready: bool,
    certificates: &Arc<Certificates>,
) -> Result<Arc<App>, Box<dyn Error>> {
    let folder = LabFolder::new(store.clone(), state_dir);
    if let Err(error) = folder.make() {
        tracing::warn!(%error, "Could not open the lab folder");
    }
    let (state_dir, instruments) = (state_dir.clone(), &recovered.instruments);
    let setup = match is_ready {
        true => load_setup(config, state_dir, store.clone(), instruments, folder).await?,
        false => {
            setup_with(config, Settings::default(), state_dir, store.clone(), instruments, folder)
                .await?
        }
    };
    for warning in setup.config.warnings.iter().chain(&setup.toolbox.warnings()) {
        tracing::warn!("{warning}");
    }
    let is_shared = setup.config.nats.is_some();
    let app = App::new(setup, recovered, journal.clone(), store.clone(), certificates.clone())?;
    app.instruments.adopt(&app.config.current().file.instruments, &app.secrets).await;
    match is_shared {
        true => drop(tokio::spawn(keep_recovering(app.clone()))),
        false => app.threads.recover_all().await?,
    }
    Box::pin(app.lab.start()).await?;
    tokio::spawn(crate::app::folder::keep_current(app.clone()));
    Ok(app)
}

/// Waits for NATS, and takes in the settings and secrets that the box started without.
async fn catch_up(app: &App, storage: &mut Storage) -> Outcome {
    storage.ready().await?;
    let file = Config::clone(&app.config.current().file);
    let setup = load_setup(
        file,
        app.state_dir.clone(),
        app.store.clone(),
        &app.instruments,
        app.folder.clone(),
    )
    .await?;
    app.config.adopt_file(setup).await;
    Ok(())
}

async fn close_lab(app: &App) {
    app.shutdown.drained().await;
    app.instruments.hold_pins(&[]).await;
    Box::pin(app.lab.close()).await;
}

/// Where boxes share a journal, another may die at any time.
async fn keep_recovering(app: Arc<App>) {
    while !app.shutdown.draining.is_cancelled() {
        if let Err(cause) = app.threads.recover_all().await {
            tracing::debug!(error = %cause, "Could not look for interrupted turns");
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
