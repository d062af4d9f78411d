//! `bothy secret`

use std::io::{self, IsTerminal, Read, Write};

use crate::access::{Access, NewSecret, SecretError, Secrets, Source};
use crate::cli::{Outcome, Places, WHO, ask};
use crate::limits::access::{REDACTED_BYTES_MIN, SECRETS_BYTES_MAX};
use crate::record::rfc3339;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Store a secret. Asks for the value, or reads it from a pipe, less its last line break
    Set {
        name: String,
        /// Store it, but release it to no command and no client
        #[arg(long)]
        proxy_only: bool,
    },
    /// List the secrets' names, and when each was set
    List,
    /// Remove a secret
    Remove { name: String },
}

pub async fn run(action: Action, places: &Places) -> Outcome {
    let store = places.store().await?;
    let (secrets, access) = (Secrets::new(store.clone(), &places.state_dir()?), Access::new(store));
    match action {
        Action::Set { name, proxy_only } => {
            Secrets::check_name(&name)?;
            let value = &read_value()?;
            let proxy_only = proxy_only.then_some(true);
            let new = NewSecret { value, source: Source::Cli, proxy_only, agent_readable: None };
            secrets.put(&name, new).await?;
            access.audit(WHO, "secret.set", &name).await;
            if value.len() < REDACTED_BYTES_MIN {
                eprintln!(
                    "note: a value under {REDACTED_BYTES_MIN} bytes is redacted only in what comes \
                     from the tools that are given it"
                );
            }
        }
        Action::List => {
            for secret in secrets.list().await? {
                let withheld = secret.proxy_only || !secret.agent_readable;
                let note = if withheld { "\tnever released" } else { "" };
                writeln!(io::stdout(), "{}\t{}{note}", secret.name, rfc3339(secret.updated))?;
            }
        }
        Action::Remove { name } => {
            if !secrets.remove(&name).await? {
                return Err(SecretError::Missing(name).into());
            }
            access.audit(WHO, "secret.remove", &name).await;
        }
    }
    Ok(())
}

fn read_value() -> io::Result<String> {
    if io::stdin().is_terminal() {
        return ask::hidden("Value");
    }
    let text = io::read_to_string(io::stdin().take(SECRETS_BYTES_MAX as u64 + 1))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}
