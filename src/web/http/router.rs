//! Finding a request's route in a table, and letting only the right roles reach it.

use std::future::Future;
use std::pin::Pin;

use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::auth;
use super::context::RequestContext;
use super::failure::{Failure, Outcome, Wording};
use crate::access::{Caller, NO_APPROVALS, Role};
use Serve::{For, Open};

type Serving = Pin<Box<dyn Future<Output = Outcome> + Send>>;

pub enum Serve {
    Open(fn(RequestContext) -> Serving),
    /// For this role and those above it.
    For(Role, fn(RequestContext, Caller) -> Serving),
}

/// A method, a path and its handler. The first that matches is used.
pub struct Route(pub &'static str, pub &'static str, pub Serve);

impl Route {
    /// Whatever a member changes counts as a person's decision, such as defining a job, which
    /// approves its runs, or pushing a reading, which can set off an alarm's action. So does making
    /// or revoking a token, in any role. The exceptions only look, or make things safe.
    fn takes_a_decision(&self) -> bool {
        const EXCEPTIONS: [&str; 4] = ["/trial", "/preview", "/stop", "/pause"];
        let Self(method, pattern, serve) = self;
        let is_for_members = matches!(serve, For(role, _) if *role > Role::Viewer);
        (is_for_members || pattern.starts_with("/api/tokens"))
            && *method != "GET"
            && !EXCEPTIONS.iter().any(|end| pattern.ends_with(end))
    }
}

pub struct Found {
    pub wording: Wording,
    route: Result<(&'static Route, Vec<String>), Failure>,
}

/// Each table comes with the path to look for in it. The first one words a refusal.
pub fn find<'a>(
    method: &Method,
    tables: impl Iterator<Item = (&'a str, &'static [Route], Wording)>,
) -> Found {
    let method = if method == Method::HEAD { &Method::GET } else { method };
    let (mut allowed, mut first) = (Vec::new(), None);
    for (path, table, wording) in tables {
        first.get_or_insert(wording);
        for route @ Route(takes, pattern, _) in table {
            match match_path(pattern, path) {
                Some(params) if method == *takes => {
                    return Found { wording, route: Ok((route, params)) };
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
    Found { wording: first.unwrap_or(Wording::Json), route: Err(failure) }
}

fn match_path(pattern: &str, path: &str) -> Option<Vec<String>> {
    let (mut segments, mut params) = (path.split('/'), Vec::new());
    for wanted in pattern.split('/') {
        match segments.next()? {
            // It takes all the rest.
            first if wanted.ends_with("...}") => {
                let rest =
                    [first].into_iter().chain(segments.by_ref()).collect::<Vec<_>>().join("/");
                params.push(percent_decode_str(&rest).decode_utf8_lossy().into_owned())
            }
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
    pub async fn serve(self, ctx: RequestContext) -> Outcome {
        if let Ok((Route(_, _, Open(handle)), params)) = self.route {
            return handle(RequestContext { params, ..ctx }).await;
        }
        // Before 404, so that strangers learn nothing of the routes.
        let (caller, credential) = auth::identify(&ctx.app, &ctx.request).await?;
        ctx.peer.mark_authenticated();
        match self.route? {
            (route, _) if caller.no_approvals && route.takes_a_decision() => {
                Err(Failure::forbidden(NO_APPROVALS))
            }
            (Route(_, _, For(role, handle)), params) if caller.role >= *role => {
                let access = ctx.app.access.clone();
                let administers = *role == Role::Owner && !ctx.request.method().is_safe();
                let changes = ctx.app.changes.clone();
                let response = handle(RequestContext { params, ..ctx }, caller).await?;
                if administers {
                    changes.announce("settings", None);
                }
                Ok(response.map(|body| body.until(|| access.revoked(credential))))
            }
            _ => Err(Failure::forbidden(format!("a {} may not do this", caller.role))),
        }
    }
}
