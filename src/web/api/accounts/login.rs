//! Setting the box up, logging in and out, and changing one's own password.

use std::time::Duration;

use hyper::header::SET_COOKIE;
use serde::Deserialize;

use crate::access::{AccessError, Account, Caller, Entry};
use crate::limits::access::LOGIN_LIFE;
use crate::web::http::auth;
use crate::web::http::context::{RequestContext, ok};
use crate::web::http::failure::{Failure, Outcome};

pub async fn set_up(mut ctx: RequestContext) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        code: String,
        user: String,
        password: String,
    }
    let Form { code, user, password } = ctx.json_body().await?;
    let (access, from) = (&ctx.app.access, ctx.peer.remote().ip());
    let account = access.set_up(from, &code, &user, &password).await.map_err(not_a_login)?;
    welcome(&ctx, &account, "setup", None).await
}

pub async fn log_in(mut ctx: RequestContext) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        user: Option<String>,
        password: Option<String>,
    }
    let Form { user, password } =
        ctx.json_body().await.map_err(|failure| failure.worded("invalid JSON"))?;
    // Iris's page first tries without one, which is no guess.
    let password = password.ok_or(AccessError::Wrong("wrong password"))?;
    let user = user.filter(|user| !user.trim().is_empty());
    let (access, from) = (&ctx.app.access, ctx.peer.remote().ip());
    let account = access.check_password(from, user.as_deref(), &password).await?;
    welcome(&ctx, &account, "login", None).await
}

pub async fn log_out(ctx: RequestContext, caller: Caller) -> Outcome {
    if let Some(cookie) = auth::cookie(ctx.request.headers()) {
        ctx.app.access.log_out(cookie).await?;
        ctx.audit(&caller, "logout", "").await;
    }
    with_cookie("", Duration::ZERO)
}

/// Logs the caller's other devices out.
pub async fn change_password(mut ctx: RequestContext, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        current: String,
        password: String,
    }
    let Form { current, password } = ctx.json_body().await?;
    let (access, from) = (&ctx.app.access, ctx.peer.remote().ip());
    let checked = access.check_password(from, Some(&caller.name), &current).await;
    let account = checked.map_err(not_a_login)?;
    access.set_password(&account, &password).await?;
    welcome(&ctx, &account, "user.password", caller.token).await
}

/// A 401 would tell a page that its login has ended.
fn not_a_login(error: AccessError) -> Failure {
    match error {
        AccessError::Wrong(cause) => Failure::forbidden(cause),
        error => error.into(),
    }
}

async fn welcome(
    ctx: &RequestContext,
    account: &Account,
    action: &str,
    token: Option<String>,
) -> Outcome {
    let access = &ctx.app.access;
    let cookie = access.log_in(account).await?;
    let detail = format!("from {}", ctx.peer.remote().ip());
    access.audit.record(Entry { token, ..Entry::new(&account.name, action, &detail) }).await;
    with_cookie(&cookie, LOGIN_LIFE)
}

fn with_cookie(value: &str, life: Duration) -> Outcome {
    let cookie = format!(
        "{}={value}; HttpOnly; Secure; SameSite=Strict; Path=/; Max-Age={}",
        auth::COOKIE,
        life.as_secs()
    );
    let mut response = ok();
    response.headers_mut().insert(SET_COOKIE, cookie.try_into().expect("it is made of hex"));
    Ok(response)
}
