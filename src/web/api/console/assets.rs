//! The page's files. `build.rs` embeds all of `src/console`, both plain and compressed.

use std::ops::Range;

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderValue};

use crate::net::pipe::Pipe;
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::{Failure, Outcome};

/// Trusted types with no policy: no text can become markup, even by a mistake in our own script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Kept apart, so that browsers never bring the plain files into memory.
static PLAIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/console.plain"));
static BROTLI: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/console.br"));
/// Each file's path, and its place in those two.
static FILES: &[(&str, Range<usize>, Range<usize>)] =
    include!(concat!(env!("OUT_DIR"), "/console.rs"));

pub async fn page(ctx: RequestContext) -> Outcome {
    let mut response = serve(&ctx, "index.html")?;
    let policy = HeaderValue::from_static(POLICY);
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    Ok(response)
}

pub async fn asset(ctx: RequestContext) -> Outcome {
    serve(&ctx, &ctx.params.join("/"))
}

/// A browser asks again at each visit, so that after an update it never mixes two versions.
fn serve(ctx: &RequestContext, path: &str) -> Outcome {
    let file = FILES.iter().find(|(name, ..)| *name == path);
    let (_, plain, brotli) = file.ok_or_else(|| Failure::not_found("not found"))?;
    let is_compressed = accepts_brotli(ctx.request.headers());
    let content = if is_compressed { &BROTLI[brotli.clone()] } else { &PLAIN[plain.clone()] };
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let tag = format!("\"{:x}-{:x}\"", content.len(), crc32fast::hash(content));
    let tag = HeaderValue::try_from(tag).expect("it is made of hex");
    let mut response = typed(media_type, Pipe::whole(content));
    if ctx.request.headers().get(header::IF_NONE_MATCH) == Some(&tag) {
        (*response.status_mut(), *response.body_mut()) =
            (StatusCode::NOT_MODIFIED, Pipe::default());
    }
    let headers = response.headers_mut();
    headers.insert(header::ETAG, tag);
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    if is_compressed {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("br"));
    }
    Ok(response)
}

fn accepts_brotli(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::ACCEPT_ENCODING).into_iter();
    lines.flat_map(|line| line.to_str().unwrap_or_default().split(',')).any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, "q=1"));
        name.trim() == "br" && weight.contains(|digit| matches!(digit, '1'..='9'))
    })
}
