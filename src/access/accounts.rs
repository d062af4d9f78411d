//! The accounts, kept as one value so that a change to them is one step.

use std::io;

use serde::{Deserialize, Serialize};

use super::{Access, AccessError, Caller, Role, names};
use crate::limits::access::{REMOVED_USERS_MAX, USERS_MAX};
use crate::record::{Millis, now, random_hex};
use crate::store::Store;

const KEY: &str = "accounts";
const REMOVED: &str = "removed-users";
pub(super) const ID_BYTES: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    pub name: String,
    pub role: Role,
    /// Absent only for the first owner, until someone sets the box up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) password_hash: Option<String>,
}

/// A removed account's name, kept so that its threads can still be told apart.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemovedUser {
    pub id: String,
    pub name: String,
    pub at: Millis,
}

impl Account {
    pub fn is_id(text: &str) -> bool {
        text.len() == 2 * ID_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    pub fn has_password(&self) -> bool {
        self.password_hash.is_some()
    }

    pub fn caller(self) -> Caller {
        Caller {
            account: self.id,
            name: self.name,
            role: self.role,
            token: None,
            no_approvals: false,
        }
    }

    fn new(name: &str, role: Role, password_hash: Option<String>) -> Self {
        Self { id: random_hex::<ID_BYTES>(), name: name.to_owned(), role, password_hash }
    }

    fn is_named(&self, name: &str) -> bool {
        names::are_same(&self.name, name)
    }
}

/// Reads them as stored: it does not create the first owner.
pub(super) async fn stored(store: &(dyn Store + 'static)) -> io::Result<Vec<Account>> {
    Ok(store.read(KEY).await?.unwrap_or_default())
}

impl Access {
    /// Oldest first.
    pub async fn accounts(&self) -> io::Result<Vec<Account>> {
        self.change_accounts(|accounts| accounts.clone()).await
    }

    /// The first owner is created at first use, so that tokens and threads can exist before anyone
    /// has chosen a password.
    async fn change_accounts<R>(
        &self,
        mut change: impl FnMut(&mut Vec<Account>) -> R,
    ) -> io::Result<R> {
        let first = || vec![Account::new("owner", Role::Owner, None)];
        self.store.update(KEY, |accounts| change(accounts.get_or_insert_with(first))).await
    }

    /// Without a name, the first owner.
    pub async fn account_named(&self, name: Option<&str>) -> Result<Account, AccessError> {
        let is_meant = |account: &Account| {
            name.map_or(account.role == Role::Owner, |name| account.is_named(name))
        };
        // Format 1 told apart some names that now count as one.
        let is_otherwise_spelt = |account: &Account| {
            name.is_some_and(|name| account.name.to_lowercase() != name.trim().to_lowercase())
        };
        let meant = self.accounts().await?.into_iter().filter(is_meant);
        let account = meant.min_by_key(is_otherwise_spelt);
        account.ok_or_else(|| no_user(name.unwrap_or("owner")))
    }

    pub async fn account(&self, id: &str) -> io::Result<Option<Account>> {
        Ok(self.accounts().await?.into_iter().find(|account| account.id == id))
    }

    /// What is left of the caller's rights; `None` if the account has gone.
    pub async fn role_now(&self, caller: &Caller) -> io::Result<Option<Role>> {
        Ok(self.account(&caller.account).await?.map(|account| account.role.min(caller.role)))
    }

    pub async fn add_user(
        &self,
        name: &str,
        role: Role,
        password: &str,
    ) -> Result<Account, AccessError> {
        self.add_account(name, role, password, false).await
    }

    /// The first owner to get a password takes over the account that was created without one, with
    /// its threads and tokens.
    pub(super) async fn add_account(
        &self,
        name: &str,
        role: Role,
        password: &str,
        only_as_first_owner: bool,
    ) -> Result<Account, AccessError> {
        let new = Account::new(names::checked(name)?, role, Some(self.hash(password).await?));
        let add = |accounts: &mut Vec<Account>| {
            let minted = accounts.iter().position(|other| !other.has_password());
            let minted = minted.filter(|_| role == Role::Owner);
            let taken = accounts.iter().position(|other| other.is_named(&new.name));
            match minted {
                None if only_as_first_owner => Err(super::setup::DONE.to_owned()),
                _ if taken.is_some() && taken != minted => {
                    Err(format!("a user named {:?} exists", new.name))
                }
                Some(at) => {
                    accounts[at] = Account { id: accounts[at].id.clone(), ..new.clone() };
                    Ok(accounts[at].clone())
                }
                None if accounts.len() >= USERS_MAX => {
                    Err(format!("the box has its limit of {USERS_MAX} users; remove one"))
                }
                None => {
                    accounts.push(new.clone());
                    Ok(new.clone())
                }
            }
        };
        self.change_accounts(add).await?.map_err(AccessError::Refused)
    }

    /// Logs the user out everywhere. Tokens stay.
    pub async fn set_password(&self, account: &Account, password: &str) -> Result<(), AccessError> {
        let hash = self.hash(password).await?;
        self.change_account(account, |accounts, at| {
            accounts[at].password_hash = Some(hash.clone())
        })
        .await?;
        Ok(self.log_out_everywhere(&account.id).await?)
    }

    pub async fn set_role(&self, account: &Account, role: Role) -> Result<(), AccessError> {
        self.change_account(account, |accounts, at| accounts[at].role = role).await
    }

    /// The account's id is never given out again, so nobody inherits what it leaves.
    pub async fn remove_user(&self, account: &Account) -> Result<(), AccessError> {
        self.change_account(account, |accounts, at| drop(accounts.remove(at))).await?;
        self.revoke_tokens_of(&account.id).await?;
        self.log_out_everywhere(&account.id).await?;
        let gone = RemovedUser { id: account.id.clone(), name: account.name.clone(), at: now() };
        let note = |removed: &mut Option<Vec<RemovedUser>>| {
            let removed = removed.get_or_insert_default();
            removed.insert(0, gone.clone());
            removed.truncate(REMOVED_USERS_MAX);
        };
        Ok(self.store.update(REMOVED, note).await?)
    }

    /// The latest first.
    pub async fn removed_users(&self) -> io::Result<Vec<RemovedUser>> {
        Ok(self.store.read(REMOVED).await?.unwrap_or_default())
    }

    pub async fn forget_removed_user(&self, id: &str) -> io::Result<()> {
        let forget = |removed: &mut Option<Vec<RemovedUser>>| {
            removed.iter_mut().for_each(|removed| removed.retain(|user| user.id != id));
        };
        self.store.update(REMOVED, forget).await
    }

    async fn change_account(
        &self,
        account: &Account,
        change: impl Fn(&mut Vec<Account>, usize),
    ) -> Result<(), AccessError> {
        let guarded = |accounts: &mut Vec<Account>| {
            let at = accounts.iter().position(|other| other.id == account.id);
            let mut changed = accounts.clone();
            change(&mut changed, at.ok_or_else(|| no_user(&account.name))?);
            if !changed.iter().any(|other| other.role == Role::Owner) {
                let cause = format!("{} is the only owner; make another first", account.name);
                return Err(AccessError::Refused(cause));
            }
            *accounts = changed;
            Ok(())
        };
        self.change_accounts(guarded).await?
    }
}

fn no_user(name: &str) -> AccessError {
    AccessError::Missing(format!("there is no user {name:?}"))
}
