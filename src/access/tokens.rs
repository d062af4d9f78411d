//! Bearer tokens. Only their hashes are stored.

use std::io;

use serde::{Deserialize, Serialize};

use super::accounts::Account;
use super::{Access, AccessError, Caller, Role};
use crate::limits::access::{NAME_CHARS_MAX, TOKENS_MAX};
use crate::record::{Millis, now, random_hex, sha256_hex};

const KEY: &str = "tokens";

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub account: String,
    /// A ceiling: the token never has more rights than its account has at the time.
    pub role: Role,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_approvals: bool,
    pub created: Millis,
    hash: String,
}

/// A token with no approvals is never an owner's, since an owner can remove the gates.
pub fn highest_token_role(no_approvals: bool) -> Role {
    if no_approvals { Role::Member } else { Role::Owner }
}

impl Access {
    pub async fn tokens(&self) -> io::Result<Vec<Token>> {
        Ok(self.store.read(KEY).await?.unwrap_or_default())
    }

    /// Returns the secret, which cannot be had again.
    pub async fn create_token(
        &self,
        name: &str,
        account: &Account,
        role: Option<Role>,
        no_approvals: bool,
    ) -> Result<String, AccessError> {
        if name.trim().is_empty()
            || name.chars().count() > NAME_CHARS_MAX
            || name.contains(char::is_control)
        {
            return Err(AccessError::Refused(format!(
                "a token's name is 1 to {NAME_CHARS_MAX} characters on one line"
            )));
        }
        let highest = highest_token_role(no_approvals);
        let role = role.unwrap_or(account.role.min(highest));
        if role > highest {
            let cause =
                "a token with no approvals cannot be an owner's, which could remove the gates";
            return Err(AccessError::Refused(cause.into()));
        } else if role > account.role {
            return Err(AccessError::Refused(format!(
                "{} is a {}, so no token of theirs can be a {role}",
                account.name, account.role
            )));
        }
        let secret = format!("bothy_{}", random_hex::<24>());
        let token = Token {
            name: name.to_owned(),
            account: account.id.clone(),
            role,
            no_approvals,
            created: now(),
            hash: sha256_hex(&[&secret]),
        };
        let add = |tokens: &mut Option<Vec<Token>>| {
            let tokens = tokens.get_or_insert_default();
            if tokens.iter().any(|other| other.name == token.name && other.account == token.account)
            {
                return Err(format!(
                    "a token named {name:?} exists; revoke it, or choose another name"
                ));
            }
            if tokens.len() >= TOKENS_MAX {
                return Err(format!("the box has its limit of {TOKENS_MAX} tokens; revoke one"));
            }
            tokens.push(token.clone());
            Ok(())
        };
        self.store.update(KEY, add).await?.map_err(AccessError::Refused)?;
        Ok(secret)
    }

    /// `account` is needed only where several have a token of that name.
    pub async fn revoke_token(&self, name: &str, account: Option<&str>) -> Result<(), AccessError> {
        let named = |token: &Token| {
            token.name == name && account.is_none_or(|account| token.account == account)
        };
        let remove = |tokens: &mut Option<Vec<Token>>| {
            let tokens = tokens.get_or_insert_default();
            match tokens.iter().filter(|token| named(token)).count() {
                0 => return Err(AccessError::Missing(format!("there is no token named {name:?}"))),
                1 => tokens.retain(|token| !named(token)),
                _ => {
                    let cause = format!("several users have a token named {name:?}; use --user");
                    return Err(AccessError::Refused(cause));
                }
            }
            Ok(())
        };
        self.store.update(KEY, remove).await??;
        self.shared.revoked.notify_waiters();
        Ok(())
    }

    pub(super) async fn revoke_tokens_of(&self, account: &str) -> io::Result<()> {
        let remove = |tokens: &mut Option<Vec<Token>>| {
            tokens.iter_mut().for_each(|tokens| tokens.retain(|token| token.account != account));
        };
        self.store.update(KEY, remove).await
    }

    pub(super) async fn bearer(&self, secret: &str) -> io::Result<Option<Caller>> {
        let hash = sha256_hex(&[secret]);
        let Some(token) = self.tokens().await?.into_iter().find(|token| token.hash == hash) else {
            return Ok(None);
        };
        let account = self.account(&token.account).await?;
        Ok(account.map(|account| Caller {
            role: account.role.min(token.role),
            token: Some(token.name),
            no_approvals: token.no_approvals,
            ..account.caller()
        }))
    }
}
