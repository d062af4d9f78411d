//! The accounts, kept as one value so that a change to them is one step.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Access, AccessError, Caller, Role};
use crate::record::random_hex;

const KEY: &str = "accounts";

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub role: Role,
}

impl Access {
    /// Oldest first. The first owner is minted at first use, so that tokens and threads can
    /// exist before anyone has chosen a password.
    pub async fn accounts(&self) -> io::Result<Vec<Account>> {
        let first =
            || vec![Account { id: random_hex::<8>(), name: "owner".into(), role: Role::Owner }];
        self.store.update(KEY, |accounts| accounts.get_or_insert_with(first).clone()).await
    }

    /// Without a name, the first owner.
    pub async fn account_named(&self, name: Option<&str>) -> Result<Account, AccessError> {
        let is_meant = |account: &Account| {
            name.map_or(account.role == Role::Owner, |name| account.name.eq_ignore_ascii_case(name))
        };
        let account = self.accounts().await?.into_iter().find(is_meant);
        account.ok_or_else(|| {
            AccessError::Refused(format!("there is no user {:?}", name.unwrap_or("owner")))
        })
    }

    /// What is left of the caller's rights; `None` if the account has gone.
    pub async fn role_now(&self, caller: &Caller) -> io::Result<Option<Role>> {
        let account =
            self.accounts().await?.into_iter().find(|account| account.id == caller.account);
        Ok(account.map(|account| account.role.min(caller.role)))
    }
}
