//! All that is said over plain HTTP: a redirect, the trust page and the root certificate.

use std::sync::Arc;

use hyper::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, HeaderMap, LOCATION, USER_AGENT,
    X_CONTENT_TYPE_OPTIONS,
};
use hyper::http::response::Builder;
use hyper::http::uri::Authority;
use hyper::{Method, Request, Response, StatusCode};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::Handler;
use crate::net::pipe::Pipe;
use crate::tls::Certificates;

const TRUST_PAGE: &str = include_str!("trust.html");
/// As browsers name them. Android also says Linux, and an iPhone also says Mac.
const SYSTEMS: [&str; 6] = ["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"];
const TEXT: &str = "text/plain; charset=utf-8";

/// For plain HTTP that arrives on the TLS port.
pub fn redirect_only(certificates: Arc<Certificates>, own_port: u16) -> Handler {
    for_known_hosts(certificates, move |request, host, _| {
        // The port that the client used is the right one, even through a forwarded port.
        redirect(request, &origin(host, host.port_u16().unwrap_or(own_port)))
    })
}

/// For `http_listen`.
pub fn trust_site(certificates: Arc<Certificates>, tls_port: u16) -> Handler {
    for_known_hosts(certificates, move |request, host, certificates| {
        let origin = origin(host, tls_port);
        match (request.method(), request.uri().path()) {
            (&Method::GET | &Method::HEAD, "/" | "/trust") => {
                page_for(certificates, &origin, request.headers())
            }
            (&Method::GET | &Method::HEAD, "/ca.crt") => root_certificate(certificates),
            _ => redirect(request, &origin),
        }
    })
}

/// The page that explains how to trust the root, for a client that came over TLS.
pub fn trust_page(certificates: &Certificates, asked: &HeaderMap) -> Response<Pipe> {
    page_for(certificates, "", asked)
}

/// The answer to `GET /ca.crt`, which the trust page links to.
pub fn root_certificate(certificates: &Certificates) -> Response<Pipe> {
    finish(Response::builder(), "application/x-x509-ca-cert", certificates.root_pem())
}

/// `origin` comes from a known host, so it has no character that means anything in HTML.
fn page_for(certificates: &Certificates, origin: &str, asked: &HeaderMap) -> Response<Pipe> {
    let browser = asked.get(USER_AGENT).and_then(|name| name.to_str().ok()).unwrap_or_default();
    let system = SYSTEMS.into_iter().find(|system| browser.contains(system)).unwrap_or("Script");
    let steps = format!("<details id=\"{}\"", system.replace("iPad", "iPhone"));
    let page = TRUST_PAGE
        .replace(&steps, &format!("{steps} open"))
        .replace("{origin}", origin)
        .replace("{fingerprint}", &certificates.root_fingerprint());
    let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    let head = Response::builder().header(CONTENT_SECURITY_POLICY, policy);
    finish(head, "text/html; charset=utf-8", page)
}

fn for_known_hosts(
    certificates: Arc<Certificates>,
    respond: impl Fn(&Request<()>, &Authority, &Certificates) -> Response<Pipe> + Send + Sync + 'static,
) -> Handler {
    Arc::new(move |request, _| {
        let request = request.map(drop);
        let response = match host_of(&request) {
            Some(host) if certificates.knows_host(host.host()) => {
                respond(&request, &host, &certificates)
            }
            Some(_) => refuse(StatusCode::FORBIDDEN, "Unknown host: add it to tls.names.\n"),
            None => refuse(StatusCode::BAD_REQUEST, "The Host header is missing or malformed.\n"),
        };
        Box::pin(std::future::ready(response))
    })
}

fn host_of(request: &Request<()>) -> Option<Authority> {
    let host = Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok()?;
    (!host.as_str().contains('@')).then_some(host)
}

fn origin(host: &Authority, port: u16) -> String {
    match port {
        443 => format!("https://{}", host.host()),
        _ => format!("https://{}:{port}", host.host()),
    }
}

fn redirect(request: &Request<()>, origin: &str) -> Response<Pipe> {
    let target = request.uri().path_and_query().map(|target| target.as_str());
    let target = target.filter(|target| target.starts_with('/')).unwrap_or("/");
    // curl sends non-ASCII letters as they were typed, and a header takes none.
    let location = format!("{origin}{}", utf8_percent_encode(target, CONTROLS));
    // Temporary, or browsers would go on redirecting whatever runs on this port next.
    let head =
        Response::builder().status(StatusCode::TEMPORARY_REDIRECT).header(LOCATION, location);
    finish(head, TEXT, format!("bothy speaks HTTPS: use {origin}\n"))
}

fn refuse(status: StatusCode, message: &str) -> Response<Pipe> {
    finish(Response::builder().status(status), TEXT, message.into())
}

fn finish(head: Builder, content_type: &str, body: String) -> Response<Pipe> {
    head.header(CONTENT_TYPE, content_type)
        .header(CACHE_CONTROL, "no-store")
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .body(Pipe::whole(body))
        .expect("a parsed host and path make a valid header")
}
