//! The owner's list of users.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::access::{Account, Caller, Role};
use crate::web::call::{Call, created, json, no_content};
use crate::web::failure::Outcome;

fn shown(account: &Account) -> Value {
    json!({ "name": account.name, "role": account.role })
}

pub async fn list(call: Call, _: Caller) -> Outcome {
    let accounts = call.app.agent.access.accounts().await?;
    Ok(json(&json!({ "users": accounts.iter().map(shown).collect::<Vec<_>>() })))
}

pub async fn add(mut call: Call, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        name: String,
        role: Role,
        password: String,
    }
    let Form { name, role, password } = call.json_body().await?;
    let account = call.app.agent.access.add_user(&name, role, &password).await?;
    call.audit(&caller, "user.add", &format!("{} as {role}", account.name)).await;
    Ok(created(&shown(&account)))
}

pub async fn change(mut call: Call, caller: Caller) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Form {
        role: Option<Role>,
        password: Option<String>,
    }
    let Form { role, password } = call.json_body().await?;
    let access = &call.app.agent.access;
    let mut account = access.account_named(Some(&call.params[0])).await?;
    if let Some(password) = password {
        access.set_password(&account, &password).await?;
        call.audit(&caller, "user.password", &account.name).await;
    }
    if let Some(role) = role {
        access.set_role(&account, role).await?;
        call.audit(&caller, "user.role", &format!("{} as {role}", account.name)).await;
        account.role = role;
    }
    Ok(json(&shown(&account)))
}

/// Also stops the user's turns. Their threads stay on the disk, where no account reaches them.
pub async fn remove(call: Call, caller: Caller) -> Outcome {
    let agent = &call.app.agent;
    let account = agent.access.account_named(Some(&call.params[0])).await?;
    agent.access.remove_user(&account).await?;
    call.audit(&caller, "user.remove", &account.name).await;
    for key in agent.running().iter().filter(|key| key.account == account.id) {
        agent.stop(key).await?;
    }
    Ok(no_content())
}
