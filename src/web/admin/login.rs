//! Setting the box up, logging in and out, and changing one's own password.

use std::time::Duration;

use hyper::header::SET_COOKIE;
use serde::Deserialize;

use crate::access::{AccessError, Account, Caller};
use crate::limits::access::LOGIN_LIFE;
use crate::web::auth;
use crate::web::call::{Call, ok};
use crate::web::failure::{Failure, Outcome};

pub async fn set_up(mut call: Call) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        code: String,
        user: String,
        password: String,
    }
    let Form { code, user, password } = call.json_body().await?;
    let (access, from) = (&call.app.agent.access, call.peer.remote().ip());
    let account = access.set_up(from, &code, &user, &password).await.map_err(not_a_login)?;
    welcome(&call, &account, "setup").await
}

pub async fn log_in(mut call: Call) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        user: Option<String>,
        password: Option<String>,
    }
    let Form { user, password } =
        call.json_body().await.map_err(|failure| failure.worded("invalid JSON"))?;
    // Iris's page first tries without one, which is no guess.
    let password = password.ok_or(AccessError::Wrong("wrong password"))?;
    let user = user.filter(|user| !user.trim().is_empty());
    let (access, from) = (&call.app.agent.access, call.peer.remote().ip());
    let account = access.check_password(from, user.as_deref(), &password).await?;
    welcome(&call, &account, "login").await
}

pub async fn log_out(call: Call, caller: Caller) -> Outcome {
    if let Some(cookie) = auth::cookie(call.request.headers()) {
        call.app.agent.access.log_out(cookie).await?;
        call.audit(&caller, "logout", "").await;
    }
    with_cookie("", Duration::ZERO)
}

/// Logs the caller's other devices out.
pub async fn change_password(mut call: Call, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    struct Form {
        current: String,
        password: String,
    }
    let Form { current, password } = call.json_body().await?;
    let (access, from) = (&call.app.agent.access, call.peer.remote().ip());
    let checked = access.check_password(from, Some(&caller.name), &current).await;
    let account = checked.map_err(not_a_login)?;
    access.set_password(&account, &password).await?;
    welcome(&call, &account, "user.password").await
}

/// A 401 would tell a page that its login has ended.
fn not_a_login(error: AccessError) -> Failure {
    match error {
        AccessError::Wrong(cause) => Failure::forbidden(cause),
        error => error.into(),
    }
}

async fn welcome(call: &Call, account: &Account, action: &str) -> Outcome {
    let access = &call.app.agent.access;
    let cookie = access.log_in(account).await?;
    access.audit(&account.name, action, &format!("from {}", call.peer.remote().ip())).await;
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
