//! Who a request speaks for.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, StatusCode};

use crate::access::{Caller, Credential};
use crate::app::App;
use crate::web::http::failure::Failure;
use crate::web::http::guard;

/// Iris's name, which its clients may look for.
pub const COOKIE: &str = "iris_webui_session";

/// The account that a page was drawn for. Tabs share a cookie, which may be another user's by now.
const ACCOUNT: &str = "bothy-account";

pub async fn identify<B>(app: &App, request: &Request<B>) -> Result<(Caller, Credential), Failure> {
    let access = &app.access;
    if let Some(credential) = credential(request.headers())
        && let Some(caller) = match is_stop(request.method(), request.uri().path()) {
            true => access.identify_at_once(&credential).await?,
            false => access.identify(&credential).await?,
        }
        && request.headers().get(ACCOUNT).is_none_or(|meant| *meant == caller.account)
    {
        if matches!(credential, Credential::Login(_)) && is_for_another_page(request) {
            return Err(Failure::forbidden(
                "a login works only for the box's own pages; send a bearer token",
            ));
        }
        return Ok((caller, credential));
    }
    let failure = unauthorized();
    Err(match request.uri().path() == "/api/me" && access.needs_setup().await? {
        true => failure.with_header(
            HeaderName::from_static("x-bothy-setup"),
            HeaderValue::from_static("needed"),
        ),
        false => failure,
    })
}

/// A stop is served whatever state the box is in.
pub fn is_stop(method: &Method, path: &str) -> bool {
    method == Method::POST && path.ends_with("/stop")
}

pub fn unauthorized() -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, "unauthorized")
        .with_header(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
}

pub fn credential(headers: &HeaderMap) -> Option<Credential> {
    let token = bearer(headers).map(|token| Credential::Token(token.to_owned()));
    token.or_else(|| cookie(headers).map(|cookie| Credential::Login(cookie.to_owned())))
}

/// A browser's WebSocket can send no header but its subprotocols, so there it is `bearer, TOKEN`.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let pair = |name, separator| headers.get(name)?.to_str().ok()?.split_once(separator);
    let (scheme, token) =
        pair(header::AUTHORIZATION, ' ').or_else(|| pair(header::SEC_WEBSOCKET_PROTOCOL, ','))?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub fn cookie(headers: &HeaderMap) -> Option<&str> {
    // Another program on this host may have set cookies that are not text.
    let lines = headers.get_all(header::COOKIE).into_iter();
    let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='))
        .find_map(|(name, value)| (name == COOKIE).then_some(value))
}

/// A browser sends the cookie for any page of this site, whatever its port. Programs name no origin.
fn is_for_another_page<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    match headers.contains_key(header::ORIGIN) {
        true => !guard::is_own_origin(request),
        false => {
            !request.method().is_safe()
                && headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin")
        }
    }
}
