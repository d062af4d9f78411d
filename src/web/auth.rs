//! Who a request speaks for.

use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};

use super::App;
use super::failure::Failure;
use crate::access::Caller;

pub async fn identify(app: &App, headers: &HeaderMap) -> Result<Caller, Failure> {
    let credential =
        headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let caller = match credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        Some((_, token)) => app.agent.access.bearer(token.trim()).await?,
        None => None,
    };
    caller.ok_or_else(|| {
        Failure::new(StatusCode::UNAUTHORIZED, "unauthorized")
            .with_header(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
    })
}
