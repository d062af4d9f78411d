//! Every route, with who may use it.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;

use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;

use super::admin::{self, login, metrics, settings, status, tokens, users};
use super::appliance::{backup, config, scripts, system};
use super::call::Call;
use super::console::{assets, export, markdown};
use super::failure::{Failure, Outcome, Wording};
use super::listener::{Peer, RequestBody};
use super::{App, agui, auth, card, open, threads, vercel};
use super::{bridge, iris, secrets, sessions, socket};
use crate::access::Role::{Owner, Viewer};
use crate::access::{Caller, Role};
use Serve::{For, Open};

type Serving = Pin<Box<dyn Future<Output = Outcome> + Send>>;

enum Serve {
    Open(fn(Call) -> Serving),
    /// For this role and those above it.
    For(Role, fn(Call, Caller) -> Serving),
}

/// A method, a path and its handler. The first that matches is used.
struct Route(&'static str, &'static str, Serve);

#[rustfmt::skip]
static UNDER_BASE_PATH: &[Route] = &[
    Route("POST", "/vercel", For(Viewer, |call, caller| Box::pin(vercel::turn(call, caller)))),
    Route("GET", "/vercel/{thread}/stream", For(Viewer, |call, caller| Box::pin(vercel::resume(call, caller)))),
    Route("GET", "/vercel/sessions/{id}", For(Viewer, |call, caller| Box::pin(vercel::replay(call, caller)))),
    Route("POST", "/agui", For(Viewer, |call, caller| Box::pin(agui::turn(call, caller)))),
    Route("GET", "/agui/sessions/{id}", For(Viewer, |call, caller| Box::pin(agui::replay(call, caller)))),
    Route("GET", "/card", For(Viewer, |call, caller| Box::pin(card::get(call, caller)))),
    Route("GET", "/sessions", For(Viewer, |call, caller| Box::pin(threads::list(call, caller)))),
    Route("DELETE", "/sessions/{id}", For(Viewer, |call, caller| Box::pin(threads::delete(call, caller)))),
    Route("PATCH", "/sessions/{id}", For(Viewer, |call, caller| Box::pin(threads::rename(call, caller)))),
    Route("POST", "/sessions/{id}/stop", For(Viewer, |call, caller| Box::pin(threads::stop(call, caller)))),
    Route("POST", "/sessions/{id}/compact", For(Viewer, |call, caller| Box::pin(threads::compact(call, caller)))),
    Route("POST", "/sessions/{id}/reset", For(Viewer, |call, caller| Box::pin(threads::reset(call, caller)))),
    Route("GET", "/sessions/{id}/files/{name}", For(Viewer, |call, caller| Box::pin(threads::file(call, caller)))),
];

#[rustfmt::skip]
static AT_ROOT: &[Route] = &[
    Route("GET", "/", Open(|call| Box::pin(assets::page(call)))),
    Route("GET", "/index.html", Open(|call| Box::pin(assets::page(call)))),
    Route("GET", "/assets/{folder}/{name}", Open(|call| Box::pin(assets::asset(call)))),
    Route("GET", "/health", Open(|call| Box::pin(open::health(call)))),
    Route("GET", "/trust", Open(|call| Box::pin(open::trust_page(call)))),
    Route("GET", "/ca.crt", Open(|call| Box::pin(open::root_certificate(call)))),
    Route("POST", "/setup", Open(|call| Box::pin(login::set_up(call)))),
    Route("POST", "/login", Open(|call| Box::pin(login::log_in(call)))),
    Route("POST", "/logout", For(Viewer, |call, caller| Box::pin(login::log_out(call, caller)))),
    Route("GET", "/ws", For(Viewer, |call, caller| Box::pin(socket::open(call, caller)))),
    Route("GET", "/agents", For(Viewer, |call, caller| Box::pin(iris::agents(call, caller)))),
    Route("POST", "/upload", For(Viewer, |call, caller| Box::pin(iris::files::upload(call, caller)))),
    Route("GET", "/files/{channel}/{name}", For(Viewer, |call, caller| Box::pin(iris::files::download(call, caller)))),
    Route("POST", "/sessions", For(Viewer, |call, caller| Box::pin(sessions::create(call, caller)))),
    Route("GET", "/sessions", For(Viewer, |call, caller| Box::pin(sessions::list(call, caller)))),
    Route("POST", "/sessions/open", For(Viewer, |call, caller| Box::pin(sessions::turns::open(call, caller)))),
    Route("POST", "/sessions/email-inbound", For(Viewer, |call, caller| Box::pin(sessions::turns::email(call, caller)))),
    Route("GET", "/sessions/{id}", For(Viewer, |call, caller| Box::pin(sessions::get(call, caller)))),
    Route("PATCH", "/sessions/{id}", For(Viewer, |call, caller| Box::pin(sessions::change(call, caller)))),
    Route("DELETE", "/sessions/{id}", For(Viewer, |call, caller| Box::pin(sessions::delete(call, caller)))),
    Route("POST", "/sessions/{id}/message", For(Viewer, |call, caller| Box::pin(sessions::turns::message(call, caller)))),
    Route("POST", "/sessions/{id}/answer", For(Viewer, |call, caller| Box::pin(sessions::turns::answer(call, caller)))),
    Route("POST", "/sessions/{id}/inject-turn", For(Viewer, |call, caller| Box::pin(sessions::turns::inject(call, caller)))),
    Route("POST", "/sessions/{id}/attachments", For(Viewer, |call, caller| Box::pin(sessions::attach(call, caller)))),
    Route("POST", "/sessions/{id}/stop", For(Viewer, |call, caller| Box::pin(sessions::turns::stop(call, caller)))),
    Route("POST", "/sessions/{id}/reset", For(Viewer, |call, caller| Box::pin(sessions::turns::reset(call, caller)))),
    Route("POST", "/sessions/{id}/compact", For(Viewer, |call, caller| Box::pin(sessions::turns::compact(call, caller)))),
    Route("GET", "/sessions/{id}/history", For(Viewer, |call, caller| Box::pin(sessions::history::get(call, caller)))),
    Route("GET", "/sessions/{id}/stream", For(Viewer, |call, caller| Box::pin(sessions::stream::get(call, caller)))),
    Route("POST", "/bridge", For(Viewer, |call, caller| Box::pin(bridge::post(call, caller)))),
    Route("GET", "/bridge/jobs/{id}", For(Viewer, |call, caller| Box::pin(bridge::job(call, caller)))),
    Route("DELETE", "/bridge/jobs/{id}", For(Viewer, |call, caller| Box::pin(bridge::delete(call, caller)))),
    Route("POST", "/bridge/jobs/{id}/stop", For(Viewer, |call, caller| Box::pin(bridge::stop(call, caller)))),
    Route("GET", "/secrets", For(Owner, |call, caller| Box::pin(secrets::list(call, caller)))),
    // It asks for a credential itself, since a sub-agent's token belongs to no account.
    Route("GET", "/secrets/{name}", Open(|call| Box::pin(secrets::read(call)))),
    Route("GET", "/secret/{name}", Open(|call| Box::pin(secrets::read(call)))),
    Route("PUT", "/secrets/{name}", For(Owner, |call, caller| Box::pin(secrets::put(call, caller)))),
    Route("DELETE", "/secrets/{name}", For(Owner, |call, caller| Box::pin(secrets::remove(call, caller)))),
    Route("POST", "/secret-drops", For(Owner, |call, caller| Box::pin(secrets::drops::create(call, caller)))),
    Route("GET", "/secret-drop/{token}", Open(|call| Box::pin(secrets::drops::show(call)))),
    Route("POST", "/secret-drop/{token}", Open(|call| Box::pin(secrets::drops::fill(call)))),
    Route("GET", "/metrics", For(Viewer, |call, caller| Box::pin(metrics::get(call, caller)))),
    Route("GET", "/api/me", For(Viewer, |call, caller| Box::pin(admin::me(call, caller)))),
    Route("POST", "/api/password", For(Viewer, |call, caller| Box::pin(login::change_password(call, caller)))),
    Route("GET", "/api/tools", For(Viewer, |call, caller| Box::pin(admin::tools(call, caller)))),
    Route("POST", "/api/markdown", For(Viewer, |call, caller| Box::pin(markdown::parse(call, caller)))),
    Route("GET", "/api/export/{id}", For(Viewer, |call, caller| Box::pin(export::get(call, caller)))),
    Route("GET", "/api/box", For(Viewer, |call, caller| Box::pin(status::get(call, caller)))),
    Route("GET", "/api/tokens", For(Viewer, |call, caller| Box::pin(tokens::list(call, caller)))),
    Route("POST", "/api/tokens", For(Viewer, |call, caller| Box::pin(tokens::create(call, caller)))),
    Route("DELETE", "/api/tokens/{name}", For(Viewer, |call, caller| Box::pin(tokens::revoke(call, caller)))),
    Route("GET", "/api/users", For(Owner, |call, caller| Box::pin(users::list(call, caller)))),
    Route("POST", "/api/users", For(Owner, |call, caller| Box::pin(users::add(call, caller)))),
    Route("PATCH", "/api/users/{name}", For(Owner, |call, caller| Box::pin(users::change(call, caller)))),
    Route("DELETE", "/api/users/{name}", For(Owner, |call, caller| Box::pin(users::remove(call, caller)))),
    Route("GET", "/api/settings", For(Owner, |call, caller| Box::pin(settings::get(call, caller)))),
    Route("PATCH", "/api/settings", For(Owner, |call, caller| Box::pin(settings::change(call, caller)))),
    Route("POST", "/api/model/test", For(Owner, |call, caller| Box::pin(settings::test(call, caller)))),
    Route("GET", "/api/audit", For(Owner, |call, caller| Box::pin(admin::audit(call, caller)))),
    Route("GET", "/api/config", For(Owner, |call, caller| Box::pin(config::get(call, caller)))),
    Route("PUT", "/api/config", For(Owner, |call, caller| Box::pin(config::put(call, caller)))),
    Route("GET", "/api/scripts", For(Owner, |call, caller| Box::pin(scripts::list(call, caller)))),
    Route("GET", "/api/scripts/{name}", For(Owner, |call, caller| Box::pin(scripts::get(call, caller)))),
    Route("PUT", "/api/scripts/{name}", For(Owner, |call, caller| Box::pin(scripts::put(call, caller)))),
    Route("DELETE", "/api/scripts/{name}", For(Owner, |call, caller| Box::pin(scripts::remove(call, caller)))),
    Route("GET", "/api/devices", For(Owner, |call, caller| Box::pin(system::devices(call, caller)))),
    Route("GET", "/api/logs", For(Owner, |call, caller| Box::pin(system::logs(call, caller)))),
    Route("GET", "/api/system", For(Owner, |call, caller| Box::pin(system::get(call, caller)))),
    Route("POST", "/api/system/restart", For(Owner, |call, caller| Box::pin(system::restart(call, caller)))),
    Route("POST", "/api/system/reboot", For(Owner, |call, caller| Box::pin(system::power(call, caller, "reboot")))),
    Route("POST", "/api/system/poweroff", For(Owner, |call, caller| Box::pin(system::power(call, caller, "poweroff")))),
    Route("POST", "/api/update", For(Owner, |call, caller| Box::pin(system::update(call, caller)))),
    Route("POST", "/api/backup", For(Owner, |call, caller| Box::pin(backup::take(call, caller)))),
    Route("POST", "/api/restore", For(Owner, |call, caller| Box::pin(backup::restore(call, caller)))),
];

/// For the banner.
pub fn routes_under(base_path: &str) -> Vec<String> {
    UNDER_BASE_PATH
        .iter()
        .map(|Route(method, path, _)| format!("{method} {base_path}{path}"))
        .collect()
}

pub struct Found {
    pub wording: Wording,
    route: Result<(&'static Serve, Vec<String>), Failure>,
}

pub fn find(base_path: &str, method: &Method, path: &str) -> Found {
    let method = if method == Method::HEAD { &Method::GET } else { method };
    let below_base = path.strip_prefix(base_path).filter(|rest| rest.starts_with('/'));
    let tables =
        [(below_base, UNDER_BASE_PATH, Wording::Text), (Some(path), AT_ROOT, Wording::Json)];
    let mut allowed = Vec::new();
    for (path, table, wording) in tables {
        for Route(takes, pattern, serve) in table {
            match path.and_then(|path| match_path(pattern, path)) {
                Some(params) if method == *takes => {
                    return Found { wording, route: Ok((serve, params)) };
                }
                Some(_) => allowed.push(*takes),
                None => {}
            }
        }
    }
    let failure = match HeaderValue::from_str(&allowed.join(", ")) {
        Ok(allow) if !allowed.is_empty() => {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, "method not allowed")
                .with_header(ALLOW, allow)
        }
        _ => Failure::not_found("not found"),
    };
    Found {
        wording: if below_base.is_some() { Wording::Text } else { Wording::Json },
        route: Err(failure),
    }
}

fn match_path(pattern: &str, path: &str) -> Option<Vec<String>> {
    let (mut segments, mut params) = (path.split('/'), Vec::new());
    for wanted in pattern.split('/') {
        match segments.next()? {
            segment if wanted.starts_with('{') && !segment.is_empty() => {
                params.push(percent_decode_str(segment).decode_utf8_lossy().into_owned())
            }
            segment if segment == wanted => {}
            _ => return None,
        }
    }
    segments.next().is_none().then_some(params)
}

impl Found {
    pub async fn serve(self, app: Arc<App>, request: Request<RequestBody>, peer: Peer) -> Outcome {
        if let Ok((Open(handle), params)) = self.route {
            return handle(Call { app, request, peer, params }).await;
        }
        // Before 404, so that strangers learn nothing of the routes.
        let (caller, credential) = auth::identify(&app, &request).await?;
        peer.mark_authenticated();
        match self.route? {
            (For(role, handle), params) if caller.role >= *role => {
                let access = app.agent.access.clone();
                let response = handle(Call { app, request, peer, params }, caller).await?;
                Ok(response.map(|body| body.until(|| access.revoked(credential))))
            }
            _ => Err(Failure::forbidden(format!("a {} may not do this", caller.role))),
        }
    }
}
