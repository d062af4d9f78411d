//! Logins: a cookie's value is the account's id and a secret, whose hash is stored.

use std::io;

use serde::{Deserialize, Serialize};

use super::accounts::ID_BYTES;
use super::{Access, Account, Caller};
use crate::limits::access::{LOGIN_LIFE, LOGINS_MAX};
use crate::record::{Millis, now, random_hex, sha256_hex};

#[derive(Serialize, Deserialize)]
struct Login {
    hash: String,
    expires: Millis,
}

fn key(account: &str) -> String {
    format!("logins/{account}")
}

fn account_of(cookie: &str) -> Option<&str> {
    cookie.get(..2 * ID_BYTES).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

impl Access {
    /// Returns the cookie's value.
    pub async fn log_in(&self, account: &Account) -> io::Result<String> {
        let cookie = format!("{}{}", account.id, random_hex::<16>());
        let add = |logins: &mut Option<Vec<Login>>| {
            let logins = logins.get_or_insert_default();
            let expires = now() + LOGIN_LIFE.as_millis() as Millis;
            logins.insert(0, Login { hash: sha256_hex(&[&cookie]), expires });
            logins.truncate(LOGINS_MAX);
        };
        self.store.update(&key(&account.id), add).await?;
        Ok(cookie)
    }

    pub(super) async fn logged_in(&self, cookie: &str) -> io::Result<Option<Caller>> {
        let Some(account) = account_of(cookie) else { return Ok(None) };
        let logins: Vec<Login> = self.store.read(&key(account)).await?.unwrap_or_default();
        let hash = sha256_hex(&[cookie]);
        if !logins.iter().any(|login| login.hash == hash && login.expires > now()) {
            return Ok(None);
        }
        Ok(self.account(account).await?.map(Account::caller))
    }

    pub async fn log_out(&self, cookie: &str) -> io::Result<()> {
        let Some(account) = account_of(cookie) else { return Ok(()) };
        let hash = sha256_hex(&[cookie]);
        self.end_logins(account, |login| login.hash == hash).await
    }

    pub(super) async fn log_out_everywhere(&self, account: &str) -> io::Result<()> {
        self.end_logins(account, |_| true).await
    }

    async fn end_logins(&self, account: &str, ends: impl Fn(&Login) -> bool) -> io::Result<()> {
        let remove = |logins: &mut Option<Vec<Login>>| {
            logins.iter_mut().for_each(|logins| logins.retain(|login| !ends(login)));
            logins.take_if(|logins| logins.is_empty());
        };
        self.store.update(&key(account), remove).await?;
        self.shared.revoked.notify_waiters();
        Ok(())
    }
}
