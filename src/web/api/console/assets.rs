//! The page's files, served from the binary as they stand in `src/console`.

use hyper::StatusCode;
use hyper::header::{self, HeaderValue};

use crate::net::pipe::Pipe;
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::{Failure, Outcome};

/// Trusted types with no policy: no text can become markup, even by a mistake in our own script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($path:literal)*) => {
        &[$(($path, include_str!(concat!("../../../console/", $path)))),*]
    };
}

static FILES: &[(&str, &str)] = embed![
    "app/api.js"
    "app/dom.js"
    "app/format.js"
    "app/forms.js"
    "app/icons.js"
    "app/main.js"
    "app/overlays.js"
    "app/shell.js"
    "app/thread-list.js"
    "app/threads.js"
    "chat/agents.js"
    "chat/cards.js"
    "chat/composer.js"
    "chat/conversation.js"
    "chat/draft.js"
    "chat/markdown.js"
    "chat/page.js"
    "chat/photo.js"
    "chat/tool-form.js"
    "chat/transcript.js"
    "chat/turn.js"
    "chat/view.js"
    "index.html"
    "pages/accounts.js"
    "pages/agent.js"
    "pages/audit.js"
    "pages/box.js"
    "pages/commands.js"
    "pages/entrance.js"
    "pages/model.js"
    "pages/panel.js"
    "pages/secrets.js"
    "pages/sessions.js"
    "pages/settings.js"
    "pages/system.js"
    "style/base.css"
    "style/chat.css"
    "style/icon.svg"
    "style/shell.css"
];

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
    let file = FILES.iter().find(|(name, _)| *name == path);
    let (_, content) = file.ok_or_else(|| Failure::not_found("not found"))?;
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let tag = format!("\"{:x}-{:x}\"", content.len(), crc32fast::hash(content.as_bytes()));
    let tag = HeaderValue::try_from(tag).expect("it is made of hex");
    let mut response = typed(media_type, Pipe::whole(*content));
    if ctx.request.headers().get(header::IF_NONE_MATCH) == Some(&tag) {
        (*response.status_mut(), *response.body_mut()) =
            (StatusCode::NOT_MODIFIED, Pipe::default());
    }
    let ask_again = HeaderValue::from_static("no-cache");
    response.headers_mut().extend([(header::ETAG, tag), (header::CACHE_CONTROL, ask_again)]);
    Ok(response)
}
