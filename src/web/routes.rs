//! Every route, with who may use it.

use hyper::Method;

use super::api::accounts::{login, removed, tokens, users};
use super::api::console::{assets, export, markdown};
use super::api::lab::{self, alarms, channels, jobs, readings, watches};
use super::api::maintenance::{backup, config, scripts, system};
use super::api::{self, events, folder, metrics, public, runs, settings, status, tools};
use super::fisk::{agui, ai_sdk, card, threads};
use super::http::auth;
use super::http::failure::Wording;
use super::http::router::Serve::{For, Open};
use super::http::router::{self, Found, Route};
use super::iris::{self, bridge, secrets, sessions, socket};
use super::mcp;
use crate::access::Role::{Member, Owner, Viewer};
use crate::config::lab::{Channel, Job, Watch};

#[rustfmt::skip]
static UNDER_BASE_PATH: &[Route] = &[
    Route("POST", "/vercel", For(Viewer, |ctx, caller| Box::pin(ai_sdk::turn(ctx, caller)))),
    Route("GET", "/vercel/{thread}/stream", For(Viewer, |ctx, caller| Box::pin(ai_sdk::resume(ctx, caller)))),
    Route("GET", "/vercel/sessions/{id}", For(Viewer, |ctx, caller| Box::pin(ai_sdk::replay(ctx, caller)))),
    Route("POST", "/agui", For(Viewer, |ctx, caller| Box::pin(agui::turn(ctx, caller)))),
    Route("GET", "/agui/sessions/{id}", For(Viewer, |ctx, caller| Box::pin(agui::replay(ctx, caller)))),
    Route("GET", "/card", For(Viewer, |ctx, caller| Box::pin(card::get(ctx, caller)))),
    Route("GET", "/sessions", For(Viewer, |ctx, caller| Box::pin(threads::list(ctx, caller)))),
    Route("DELETE", "/sessions/{id}", For(Viewer, |ctx, caller| Box::pin(threads::delete(ctx, caller)))),
    Route("PATCH", "/sessions/{id}", For(Viewer, |ctx, caller| Box::pin(threads::rename(ctx, caller)))),
    Route("POST", "/sessions/{id}/stop", For(Viewer, |ctx, caller| Box::pin(threads::stop(ctx, caller)))),
    Route("POST", "/sessions/{id}/compact", For(Viewer, |ctx, caller| Box::pin(threads::compact(ctx, caller)))),
    Route("POST", "/sessions/{id}/reset", For(Viewer, |ctx, caller| Box::pin(threads::reset(ctx, caller)))),
    Route("POST", "/sessions/{id}/handover", For(Member, |ctx, caller| Box::pin(threads::handover::post(ctx, caller)))),
    Route("DELETE", "/sessions/{id}/always", For(Viewer, |ctx, caller| Box::pin(threads::withdraw_always(ctx, caller)))),
    Route("GET", "/sessions/{id}/files/{name}", For(Viewer, |ctx, caller| Box::pin(threads::file(ctx, caller)))),
];

#[rustfmt::skip]
static AT_ROOT: &[Route] = &[
    Route("GET", "/", Open(|ctx| Box::pin(assets::page(ctx)))),
    Route("GET", "/index.html", Open(|ctx| Box::pin(assets::page(ctx)))),
    Route("GET", "/assets/{folder}/{name}", Open(|ctx| Box::pin(assets::asset(ctx)))),
    Route("GET", "/health", Open(|ctx| Box::pin(public::health(ctx)))),
    Route("GET", "/trust", Open(|ctx| Box::pin(public::trust_page(ctx)))),
    Route("GET", "/ca.crt", Open(|ctx| Box::pin(public::root_certificate(ctx)))),
    Route("POST", "/setup", Open(|ctx| Box::pin(login::set_up(ctx)))),
    Route("POST", "/login", Open(|ctx| Box::pin(login::log_in(ctx)))),
    Route("POST", "/logout", For(Viewer, |ctx, caller| Box::pin(login::log_out(ctx, caller)))),
    Route("GET", "/ws", For(Viewer, |ctx, caller| Box::pin(socket::open(ctx, caller)))),
    Route("GET", "/agents", For(Viewer, |ctx, caller| Box::pin(iris::agents(ctx, caller)))),
    Route("POST", "/upload", For(Viewer, |ctx, caller| Box::pin(iris::files::upload(ctx, caller)))),
    Route("GET", "/files/{channel}/{name}", For(Viewer, |ctx, caller| Box::pin(iris::files::download(ctx, caller)))),
    Route("POST", "/sessions", For(Viewer, |ctx, caller| Box::pin(sessions::create(ctx, caller)))),
    Route("GET", "/sessions", For(Viewer, |ctx, caller| Box::pin(sessions::list(ctx, caller)))),
    Route("POST", "/sessions/open", For(Viewer, |ctx, caller| Box::pin(sessions::turns::open(ctx, caller)))),
    Route("POST", "/sessions/email-inbound", For(Viewer, |ctx, caller| Box::pin(sessions::turns::email(ctx, caller)))),
    Route("GET", "/sessions/{id}", For(Viewer, |ctx, caller| Box::pin(sessions::get(ctx, caller)))),
    Route("PATCH", "/sessions/{id}", For(Viewer, |ctx, caller| Box::pin(sessions::change(ctx, caller)))),
    Route("DELETE", "/sessions/{id}", For(Viewer, |ctx, caller| Box::pin(sessions::delete(ctx, caller)))),
    Route("POST", "/sessions/{id}/message", For(Viewer, |ctx, caller| Box::pin(sessions::turns::message(ctx, caller)))),
    Route("POST", "/sessions/{id}/answer", For(Viewer, |ctx, caller| Box::pin(sessions::turns::answer(ctx, caller)))),
    Route("POST", "/sessions/{id}/inject-turn", For(Viewer, |ctx, caller| Box::pin(sessions::turns::inject(ctx, caller)))),
    Route("POST", "/sessions/{id}/attachments", For(Viewer, |ctx, caller| Box::pin(sessions::attach(ctx, caller)))),
    Route("POST", "/sessions/{id}/stop", For(Viewer, |ctx, caller| Box::pin(sessions::turns::stop(ctx, caller)))),
    Route("POST", "/sessions/{id}/reset", For(Viewer, |ctx, caller| Box::pin(sessions::turns::reset(ctx, caller)))),
    Route("POST", "/sessions/{id}/compact", For(Viewer, |ctx, caller| Box::pin(sessions::turns::compact(ctx, caller)))),
    Route("GET", "/sessions/{id}/history", For(Viewer, |ctx, caller| Box::pin(sessions::history::get(ctx, caller)))),
    Route("GET", "/sessions/{id}/stream", For(Viewer, |ctx, caller| Box::pin(sessions::stream::get(ctx, caller)))),
    Route("POST", "/bridge", For(Viewer, |ctx, caller| Box::pin(bridge::post(ctx, caller)))),
    Route("GET", "/bridge/jobs/{id}", For(Viewer, |ctx, caller| Box::pin(bridge::job(ctx, caller)))),
    Route("DELETE", "/bridge/jobs/{id}", For(Viewer, |ctx, caller| Box::pin(bridge::delete(ctx, caller)))),
    Route("POST", "/bridge/jobs/{id}/stop", For(Viewer, |ctx, caller| Box::pin(bridge::stop(ctx, caller)))),
    Route("GET", "/secrets", For(Owner, |ctx, caller| Box::pin(secrets::list(ctx, caller)))),
    // It asks for a credential itself, since a sub-agent's token belongs to no account.
    Route("GET", "/secrets/{name}", Open(|ctx| Box::pin(secrets::read(ctx)))),
    Route("GET", "/secret/{name}", Open(|ctx| Box::pin(secrets::read(ctx)))),
    Route("PUT", "/secrets/{name}", For(Owner, |ctx, caller| Box::pin(secrets::put(ctx, caller)))),
    Route("DELETE", "/secrets/{name}", For(Owner, |ctx, caller| Box::pin(secrets::remove(ctx, caller)))),
    Route("GET", "/secret-drops", For(Owner, |ctx, caller| Box::pin(secrets::drops::list(ctx, caller)))),
    Route("DELETE", "/secret-drops/{id}", For(Owner, |ctx, caller| Box::pin(secrets::drops::withdraw(ctx, caller)))),
    Route("POST", "/secret-drops", For(Owner, |ctx, caller| Box::pin(secrets::drops::create(ctx, caller)))),
    Route("GET", "/secret-drop/{token}", Open(|ctx| Box::pin(secrets::drops::show(ctx)))),
    Route("POST", "/secret-drop/{token}", Open(|ctx| Box::pin(secrets::drops::fill(ctx)))),
    Route("POST", "/mcp", For(Viewer, |ctx, caller| Box::pin(mcp::post(ctx, caller)))),
    Route("GET", "/metrics", For(Viewer, |ctx, caller| Box::pin(metrics::get(ctx, caller)))),
    Route("GET", "/api/me", For(Viewer, |ctx, caller| Box::pin(api::me(ctx, caller)))),
    Route("POST", "/api/password", For(Viewer, |ctx, caller| Box::pin(login::change_password(ctx, caller)))),
    Route("GET", "/api/tools", For(Viewer, |ctx, caller| Box::pin(tools::list(ctx, caller)))),
    Route("POST", "/api/tools/check", For(Viewer, |ctx, caller| Box::pin(tools::check(ctx, caller)))),
    Route("GET", "/api/events", For(Viewer, |ctx, caller| Box::pin(events::get(ctx, caller)))),
    Route("POST", "/api/runs", For(Viewer, |ctx, caller| Box::pin(runs::create(ctx, caller)))),
    Route("GET", "/api/runs", For(Member, |ctx, caller| Box::pin(runs::list(ctx, caller)))),
    Route("POST", "/api/runs/stop", For(Member, |ctx, caller| Box::pin(runs::stop_all(ctx, caller)))),
    Route("GET", "/api/runs/{id}", For(Viewer, |ctx, caller| Box::pin(runs::get(ctx, caller)))),
    Route("POST", "/api/runs/{id}/answer", For(Member, |ctx, caller| Box::pin(runs::answer(ctx, caller)))),
    Route("POST", "/api/runs/{id}/stop", For(Viewer, |ctx, caller| Box::pin(runs::stop(ctx, caller)))),
    Route("POST", "/api/runs/{id}/clear", For(Member, |ctx, caller| Box::pin(runs::clear(ctx, caller)))),
    Route("POST", "/api/markdown", For(Viewer, |ctx, caller| Box::pin(markdown::parse(ctx, caller)))),
    Route("GET", "/api/export/{id}", For(Viewer, |ctx, caller| Box::pin(export::get(ctx, caller)))),
    Route("GET", "/api/box", For(Viewer, |ctx, caller| Box::pin(status::get(ctx, caller)))),
    Route("GET", "/api/box/readings/{name}", For(Viewer, |ctx, caller| Box::pin(readings::of_box(ctx, caller)))),
    Route("GET", "/api/watches", For(Viewer, |ctx, caller| Box::pin(watches::list(ctx, caller)))),
    Route("GET", "/api/watches/{name}", For(Viewer, |ctx, caller| Box::pin(watches::get(ctx, caller)))),
    Route("PUT", "/api/watches/{name}", For(Member, |ctx, caller| Box::pin(lab::put::<Watch>(ctx, caller)))),
    Route("DELETE", "/api/watches/{name}", For(Member, |ctx, caller| Box::pin(lab::remove::<Watch>(ctx, caller)))),
    Route("POST", "/api/watches/{name}/trial", For(Member, |ctx, caller| Box::pin(watches::trial(ctx, caller)))),
    Route("POST", "/api/watches/{name}/readings", For(Member, |ctx, caller| Box::pin(readings::push(ctx, caller)))),
    Route("GET", "/api/watches/{name}/readings", For(Viewer, |ctx, caller| Box::pin(readings::buckets(ctx, caller)))),
    Route("GET", "/api/watches/{name}/readings.csv", For(Viewer, |ctx, caller| Box::pin(readings::csv(ctx, caller)))),
    Route("GET", "/api/watches/{name}/summary", For(Viewer, |ctx, caller| Box::pin(readings::summary(ctx, caller)))),
    Route("GET", "/api/alarms", For(Viewer, |ctx, caller| Box::pin(alarms::list(ctx, caller)))),
    Route("POST", "/api/alarms/{id}/ack", For(Member, |ctx, caller| Box::pin(alarms::acknowledge(ctx, caller)))),
    Route("POST", "/api/alarms/{id}/mute", For(Member, |ctx, caller| Box::pin(alarms::mute(ctx, caller)))),
    Route("GET", "/api/history", For(Viewer, |ctx, caller| Box::pin(alarms::history(ctx, caller)))),
    Route("GET", "/api/jobs", For(Viewer, |ctx, caller| Box::pin(jobs::list(ctx, caller)))),
    Route("PUT", "/api/jobs/{name}", For(Member, |ctx, caller| Box::pin(lab::put::<Job>(ctx, caller)))),
    Route("DELETE", "/api/jobs/{name}", For(Member, |ctx, caller| Box::pin(lab::remove::<Job>(ctx, caller)))),
    Route("POST", "/api/jobs/{name}/preview", For(Member, |ctx, caller| Box::pin(jobs::preview(ctx, caller)))),
    Route("POST", "/api/jobs/{name}/pause", For(Member, |ctx, caller| Box::pin(jobs::pause(ctx, caller)))),
    Route("POST", "/api/jobs/{name}/resume", For(Member, |ctx, caller| Box::pin(jobs::resume(ctx, caller)))),
    Route("POST", "/api/jobs/{name}/run", For(Member, |ctx, caller| Box::pin(jobs::run(ctx, caller)))),
    Route("GET", "/api/notify", For(Viewer, |ctx, caller| Box::pin(channels::list(ctx, caller)))),
    Route("PUT", "/api/notify/{name}", For(Owner, |ctx, caller| Box::pin(lab::put::<Channel>(ctx, caller)))),
    Route("DELETE", "/api/notify/{name}", For(Owner, |ctx, caller| Box::pin(lab::remove::<Channel>(ctx, caller)))),
    Route("POST", "/api/notify/{name}/test", For(Owner, |ctx, caller| Box::pin(channels::test(ctx, caller)))),
    Route("GET", "/api/folder", For(Viewer, |ctx, caller| Box::pin(folder::list(ctx, caller)))),
    Route("GET", "/api/folder/search", For(Viewer, |ctx, caller| Box::pin(folder::search(ctx, caller)))),
    Route("GET", "/api/folder/files/{path...}", For(Viewer, |ctx, caller| Box::pin(folder::get(ctx, caller)))),
    Route("PUT", "/api/folder/files/{path...}", For(Member, |ctx, caller| Box::pin(folder::put(ctx, caller)))),
    Route("DELETE", "/api/folder/files/{path...}", For(Member, |ctx, caller| Box::pin(folder::remove(ctx, caller)))),
    Route("GET", "/api/tokens", For(Viewer, |ctx, caller| Box::pin(tokens::list(ctx, caller)))),
    Route("POST", "/api/tokens", For(Viewer, |ctx, caller| Box::pin(tokens::create(ctx, caller)))),
    Route("DELETE", "/api/tokens", For(Viewer, |ctx, caller| Box::pin(tokens::revoke(ctx, caller)))),
    Route("DELETE", "/api/tokens/{name}", For(Viewer, |ctx, caller| Box::pin(tokens::revoke(ctx, caller)))),
    Route("GET", "/api/colleagues", For(Member, |ctx, caller| Box::pin(users::colleagues(ctx, caller)))),
    Route("GET", "/api/users", For(Owner, |ctx, caller| Box::pin(users::list(ctx, caller)))),
    Route("POST", "/api/users", For(Owner, |ctx, caller| Box::pin(users::add(ctx, caller)))),
    Route("PATCH", "/api/users/{name}", For(Owner, |ctx, caller| Box::pin(users::change(ctx, caller)))),
    Route("DELETE", "/api/users/{name}", For(Owner, |ctx, caller| Box::pin(users::remove(ctx, caller)))),
    Route("GET", "/api/removed-users", For(Owner, |ctx, caller| Box::pin(removed::list(ctx, caller)))),
    Route("DELETE", "/api/removed-users/{id}", For(Owner, |ctx, caller| Box::pin(removed::delete(ctx, caller)))),
    Route("GET", "/api/settings", For(Owner, |ctx, caller| Box::pin(settings::get(ctx, caller)))),
    Route("PATCH", "/api/settings", For(Owner, |ctx, caller| Box::pin(settings::change(ctx, caller)))),
    Route("POST", "/api/model/test", For(Owner, |ctx, caller| Box::pin(settings::test(ctx, caller)))),
    Route("GET", "/api/audit", For(Owner, |ctx, caller| Box::pin(api::audit::list(ctx, caller)))),
    Route("GET", "/api/audit.csv", For(Owner, |ctx, caller| Box::pin(api::audit::export(ctx, caller)))),
    Route("GET", "/api/config", For(Owner, |ctx, caller| Box::pin(config::get(ctx, caller)))),
    Route("PUT", "/api/config", For(Owner, |ctx, caller| Box::pin(config::put(ctx, caller)))),
    Route("GET", "/api/scripts", For(Owner, |ctx, caller| Box::pin(scripts::list(ctx, caller)))),
    Route("GET", "/api/scripts/{name}", For(Owner, |ctx, caller| Box::pin(scripts::get(ctx, caller)))),
    Route("PUT", "/api/scripts/{name}", For(Owner, |ctx, caller| Box::pin(scripts::put(ctx, caller)))),
    Route("DELETE", "/api/scripts/{name}", For(Owner, |ctx, caller| Box::pin(scripts::remove(ctx, caller)))),
    Route("GET", "/api/devices", For(Owner, |ctx, caller| Box::pin(system::devices(ctx, caller)))),
    Route("GET", "/api/instruments", For(Viewer, |ctx, caller| Box::pin(api::instruments::list(ctx, caller)))),
    Route("POST", "/api/instruments/try", For(Owner, |ctx, caller| Box::pin(api::instruments::try_out(ctx, caller)))),
    Route("GET", "/api/logs", For(Owner, |ctx, caller| Box::pin(system::logs(ctx, caller)))),
    Route("GET", "/api/system", For(Owner, |ctx, caller| Box::pin(system::get(ctx, caller)))),
    Route("POST", "/api/system/restart", For(Owner, |ctx, caller| Box::pin(system::restart(ctx, caller)))),
    Route("POST", "/api/system/reboot", For(Owner, |ctx, caller| Box::pin(system::power(ctx, caller, "reboot")))),
    Route("POST", "/api/system/poweroff", For(Owner, |ctx, caller| Box::pin(system::power(ctx, caller, "poweroff")))),
    Route("POST", "/api/update", For(Owner, |ctx, caller| Box::pin(system::update(ctx, caller)))),
    Route("POST", "/api/backup", For(Owner, |ctx, caller| Box::pin(backup::take(ctx, caller)))),
    Route("POST", "/api/restore", For(Owner, |ctx, caller| Box::pin(backup::restore(ctx, caller)))),
];

/// For the banner.
pub fn routes_under(base_path: &str) -> Vec<String> {
    UNDER_BASE_PATH
        .iter()
        .map(|Route(method, path, _)| format!("{method} {base_path}{path}"))
        .collect()
}

/// While the box waits for its runs to end, people must be able to see them and to stop them.
pub fn is_served_while_draining(method: &Method, path: &str) -> bool {
    let shows_runs = ["/", "/api/me", "/api/events", "/agents"].contains(&path)
        || path.ends_with("/card")
        || ["/api/runs", "/assets/"].iter().any(|start| path.starts_with(start));
    auth::is_stop(method, path) || method == Method::GET && shows_runs || path == "/login"
}

pub fn find(base_path: &str, method: &Method, path: &str) -> Found {
    let below_base = path.strip_prefix(base_path).filter(|rest| rest.starts_with('/'));
    let fisk = below_base.map(|path| (path, UNDER_BASE_PATH, Wording::Text));
    router::find(method, fisk.into_iter().chain([(path, AT_ROOT, Wording::Json)]))
}
