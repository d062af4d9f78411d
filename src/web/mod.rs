//! The HTTP server: a folder for each family of routes, over what they share in `http`.

mod api;
mod fisk;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod iris;
mod mcp;
mod routes;

use std::sync::Arc;

use hyper::{Request, Response};

use crate::app::App;
use crate::net::pipe::Pipe;
use http::body::Bodies;
use http::context::RequestContext;
use http::failure::{Failure, Wording};
use http::guard;
use http::listener::{Handler, Peer, RequestBody};

pub use http::listener::Listener;
pub use routes::routes_under;

struct Server {
    app: Arc<App>,
    bodies: Arc<Bodies>,
    audience: Arc<iris::Audience>,
    mcp_calls: Arc<mcp::OpenCalls>,
}

pub fn handler(app: Arc<App>) -> Handler {
    let bodies = Arc::new(Bodies::new(app.shutdown.draining.clone()));
    let server =
        Arc::new(Server { app, bodies, audience: Arc::default(), mcp_calls: Arc::default() });
    Arc::new(move |request, peer| Box::pin(server.clone().answer(request, peer)))
}

impl Server {
    async fn answer(
        self: Arc<Self>,
        mut request: Request<RequestBody>,
        peer: Peer,
    ) -> Response<Pipe> {
        let (app, remote) = (self.app.clone(), peer.remote());
        if app.shutdown.draining.is_cancelled()
            && !routes::is_served_while_draining(request.method(), request.uri().path())
        {
            return Failure::shutting_down().respond(Wording::Text, remote);
        }
        let found = routes::find(&app.web.base_path, request.method(), request.uri().path());
        let wording = found.wording;
        let shared_with = guard::listed_origin(&app.web, &request);
        let outcome = match guard::check(&app, &request) {
            Ok(Some(preflight)) => Ok(preflight),
            Ok(None) => {
                request.extensions_mut().insert(self.audience.clone());
                request.extensions_mut().insert(self.mcp_calls.clone());
                let (bodies, params) = (self.bodies.clone(), Vec::new());
                found.serve(RequestContext { app, bodies, request, peer, params }).await
            }
            Err(refusal) => Err(refusal),
        };
        let mut response = outcome.unwrap_or_else(|failure| failure.respond(wording, remote));
        guard::add_headers(response.headers_mut(), shared_with);
        response
    }
}
