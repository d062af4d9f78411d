//! The HTTP server: listener, guard, router and a folder per protocol.

mod admin;
mod agui;
mod answer;
mod appliance;
mod auth;
mod body;
mod bridge;
mod call;
mod card;
#[cfg(any(test, fuzzing))]
pub mod checks;
mod console;
mod events;
mod failure;
mod guard;
mod iris;
mod listener;
mod open;
mod pieces;
mod prompt;
mod routes;
mod scan;
mod secrets;
mod sessions;
mod socket;
mod threads;
mod turns;
mod vercel;

use std::path::Path;
use std::sync::Arc;

use hyper::{Request, Response};
use tokio::sync::Semaphore;

use crate::config;
use crate::limits::web::{BODIES_MAX, PARSES_MAX};
use crate::net::pipe::Pipe;
use crate::tls::Certificates;
use crate::turn::Agent;
use failure::{Failure, Wording};
use listener::{Handler, Peer, RequestBody};

pub use listener::Listener;
pub use routes::routes_under;

/// What every request shares.
pub struct App {
    pub care: appliance::Care,
    agent: Arc<Agent>,
    certificates: Arc<Certificates>,
    web: config::Web,
    spool_dir: Arc<Path>,
    bodies: Semaphore,
    parses: Semaphore,
    notices: socket::Notices,
    session_streams: sessions::stream::Streams,
    watch: admin::status::Watch,
}

impl App {
    pub fn new(
        agent: Arc<Agent>,
        certificates: Arc<Certificates>,
        spool_dir: Arc<Path>,
    ) -> Arc<Self> {
        let web = agent.setup().config.web.clone();
        Arc::new(Self {
            care: appliance::Care::default(),
            agent,
            certificates,
            web,
            spool_dir,
            bodies: Semaphore::new(BODIES_MAX),
            parses: Semaphore::new(PARSES_MAX),
            notices: socket::Notices::default(),
            session_streams: sessions::stream::Streams::default(),
            watch: admin::status::Watch::default(),
        })
    }

    pub fn handler(self: Arc<Self>) -> Handler {
        Arc::new(move |request, peer| Box::pin(self.clone().answer(request, peer)))
    }

    async fn answer(self: Arc<Self>, request: Request<RequestBody>, peer: Peer) -> Response<Pipe> {
        let remote = peer.remote();
        if self.agent.draining.is_cancelled() {
            return Failure::unavailable("the box is shutting down").respond(Wording::Text, remote);
        }
        let found = routes::find(&self.web.base_path, request.method(), request.uri().path());
        let wording = found.wording;
        let shared_with = guard::listed_origin(&self.web, &request);
        let outcome = match guard::check(&self, &request) {
            Ok(Some(preflight)) => Ok(preflight),
            Ok(None) => found.serve(self, request, peer).await,
            Err(refusal) => Err(refusal),
        };
        let mut response = outcome.unwrap_or_else(|failure| failure.respond(wording, remote));
        guard::add_headers(response.headers_mut(), shared_with);
        response
    }
}
