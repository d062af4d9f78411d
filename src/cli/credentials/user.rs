//! `bothy user`

use std::io::{self, Write};

use crate::access::{Access, Role};
use crate::cli::{Outcome, Places, WHO, ask};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Add a user. Asks for the password, or reads BOTHY_PASSWORD
    Add {
        name: String,
        #[arg(long, ignore_case = true)]
        role: Role,
    },
    /// List the users and their roles
    List,
    /// Set a password, and log that user out. Asks for it, or reads BOTHY_PASSWORD
    Passwd {
        /// [default: the first owner]
        name: Option<String>,
    },
    /// Change what a user may do
    Role {
        name: String,
        #[arg(ignore_case = true)]
        role: Role,
    },
    /// Remove a user, with their logins and tokens
    Remove { name: String },
    /// Print the setup code, or choose it, while the box has no owner
    SetupCode { code: Option<String> },
}

pub async fn run(action: Action, places: &Places) -> Outcome {
    let access = Access::new(places.store().await?);
    let password = || ask::new_secret("BOTHY_PASSWORD", "Password");
    match action {
        Action::Add { name, role } => {
            let account = access.add_user(&name, role, &password()?).await?;
            access.audit(WHO, "user.add", &format!("{} as {role}", account.name)).await;
        }
        Action::List => {
            for account in access.accounts().await? {
                let note = if account.has_password() { "" } else { "\tno password yet" };
                writeln!(io::stdout(), "{}\t{}{note}", account.name, account.role)?;
            }
        }
        Action::Passwd { name } => {
            let account = access.account_named(name.as_deref()).await?;
            access.set_password(&account, &password()?).await?;
            access.audit(WHO, "user.password", &account.name).await;
        }
        Action::Role { name, role } => {
            let account = access.account_named(Some(&name)).await?;
            access.set_role(&account, role).await?;
            access.audit(WHO, "user.role", &format!("{} as {role}", account.name)).await;
        }
        Action::Remove { name } => {
            let account = access.account_named(Some(&name)).await?;
            access.remove_user(&account).await?;
            access.audit(WHO, "user.remove", &account.name).await;
        }
        Action::SetupCode { code } => {
            if let Some(code) = code {
                access.choose_setup_code(&code).await?;
            }
            let code = access.setup_code().await?.ok_or("the box already has an owner")?;
            writeln!(io::stdout(), "{code}")?;
        }
    }
    Ok(())
}
