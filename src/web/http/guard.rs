//! Origin, Host and CORS: what keeps other sites' pages away from the box.

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};

use crate::app::App;
use crate::config::Web;
use crate::net::pipe::Pipe;
use crate::web::http::failure::{Cause, Failure};

/// The request's origin, if the configuration lists it.
pub fn listed_origin<B>(web: &Web, request: &Request<B>) -> Option<HeaderValue> {
    let origin = request.headers().get(header::ORIGIN)?;
    web.origins.iter().any(|listed| listed == origin).then(|| origin.clone())
}

pub fn authority<B>(request: &Request<B>) -> Option<Authority> {
    let from_header = || Authority::try_from(request.headers().get(header::HOST)?.as_bytes()).ok();
    request
        .uri()
        .authority()
        .cloned()
        .or_else(from_header)
        .filter(|host| !host.as_str().contains('@'))
}

/// Whether a page that the box itself served sent this.
pub fn is_own_origin<B>(request: &Request<B>) -> bool {
    let origin = request
        .headers()
        .get(header::ORIGIN)
        .and_then(|origin| origin.to_str().ok()?.strip_prefix("https://"));
    origin.zip(authority(request)).is_some_and(|(origin, host)| {
        host.as_str().trim_end_matches(":443").eq_ignore_ascii_case(origin)
    })
}

/// Refuses a stranger, and answers a preflight.
pub fn check<B>(app: &App, request: &Request<B>) -> Result<Option<Response<Pipe>>, Failure> {
    let origin = request.headers().get(header::ORIGIN);
    if let Some(origin) =
        origin.filter(|_| !is_own_origin(request) && listed_origin(&app.web, request).is_none())
    {
        return Err(Failure::forbidden(format!(
            "the origin {origin:?} is not allowed; list it in expose.agent.web.origins"
        ))
        .because(Cause { origin: origin.to_str().ok().map(Into::into), ..Cause::default() }));
    }
    let host = authority(request);
    let name = host.as_ref().map_or("", Authority::host);
    if !app.certificates.knows_host(name) {
        return Err(Failure::forbidden(format!(
            "the host {name:?} is not a name of this box; add it to tls.names"
        ))
        .because(Cause { host: Some(name.into()), ..Cause::default() }));
    }
    let is_preflight = request.method() == Method::OPTIONS
        && origin.is_some()
        && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    Ok(is_preflight.then(|| preflight(request.headers())))
}

fn preflight(asked: &HeaderMap) -> Response<Pipe> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    let allowed = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    response.headers_mut().extend([
        (
            header::ACCESS_CONTROL_ALLOW_METHODS,
            HeaderValue::from_static("GET, POST, PUT, PATCH, DELETE, OPTIONS"),
        ),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600")),
        (
            header::ACCESS_CONTROL_ALLOW_HEADERS,
            allowed.unwrap_or(HeaderValue::from_static("Content-Type")),
        ),
    ]);
    response
}

/// Adds what every response carries, unless its route chose otherwise.
pub fn add_headers(headers: &mut HeaderMap, shared_with: Option<HeaderValue>) {
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    if let Some(origin) = shared_with {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.append(header::VARY, HeaderValue::from_static("Origin"));
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    }
}
