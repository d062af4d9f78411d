//! `bothy token`

use std::io::{self, Write};

use crate::access::{Access, Role};
use crate::cli::{Outcome, Places, WHO};
use crate::record::rfc3339;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print a new token. It is shown only this once
    Create {
        /// What the token is for
        name: String,
        /// Whom it acts for [default: the first owner]
        #[arg(long)]
        user: Option<String>,
        /// Its rights, at most the user's [default: the user's]
        #[arg(long, ignore_case = true)]
        role: Option<Role>,
        /// For another agent: it can ask for runs, and answers and approves nothing
        #[arg(long)]
        no_approvals: bool,
    },
    /// List the tokens: name, user, role, when each was made, and whether it has no approvals
    List,
    /// End a token
    Revoke {
        name: String,
        /// Whose, if several users have a token of that name
        #[arg(long)]
        user: Option<String>,
    },
}

pub async fn run(action: Action, places: &Places) -> Outcome {
    let access = Access::new(places.store().await?);
    match action {
        Action::Create { name, user, role, no_approvals } => {
            let account = access.account_named(user.as_deref()).await?;
            let token = access.create_token(&name, &account, role, no_approvals).await?;
            access.audit(WHO, "token.create", &format!("{name} for {}", account.name)).await;
            writeln!(io::stdout(), "{token}")?;
        }
        Action::List => {
            let accounts = access.accounts().await?;
            for token in access.tokens().await? {
                let user = accounts
                    .iter()
                    .find(|account| account.id == token.account)
                    .map_or("", |account| &account.name);
                writeln!(
                    io::stdout(),
                    "{}\t{user}\t{}\t{}{}",
                    token.name,
                    token.role,
                    rfc3339(token.created),
                    if token.no_approvals { "\tno approvals" } else { "" }
                )?;
            }
        }
        Action::Revoke { name, user } => {
            let account = match user {
                Some(user) => Some(access.account_named(Some(&user)).await?.id),
                None => None,
            };
            access.revoke_token(&name, account.as_deref()).await?;
            access.audit(WHO, "token.revoke", &name).await;
        }
    }
    Ok(())
}
