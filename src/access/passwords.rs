//! Hashing and checking passwords, one at a time and off the runtime's thread.

use std::io;
use std::net::IpAddr;

use tokio::sync::OwnedMutexGuard;

use super::audit::{LOGIN_FAILED, UNKNOWN};
use super::{Access, AccessError, Account, Entry};
use crate::limits::access::{
    PASSWORD_BYTES_MAX, PASSWORD_CHARS_MIN, PASSWORD_COST, PASSWORD_WAIT_MAX,
};
use crate::record::sha256_hex;

impl Access {
    pub(super) async fn hash(&self, password: &str) -> Result<String, AccessError> {
        if password.chars().count() < PASSWORD_CHARS_MIN || password.len() > PASSWORD_BYTES_MAX {
            return Err(AccessError::Refused(format!(
                "a password has at least {PASSWORD_CHARS_MIN} characters, and at most \
                 {PASSWORD_BYTES_MAX} bytes"
            )));
        }
        let turn = self.turn_to_hash().await?;
        with_digest(turn, password, |digest| bcrypt::hash(digest, PASSWORD_COST)).await
    }

    /// Without a name it tries the first owner. An unknown name takes as long as a known one.
    pub async fn check_password(
        &self,
        from: IpAddr,
        name: Option<&str>,
        password: &str,
    ) -> Result<Account, AccessError> {
        let account = match self.account_named(name).await {
            Err(AccessError::Missing(_)) => None,
            found => Some(found?),
        };
        let hash = account.as_ref().and_then(|account| account.password_hash.clone());
        let check = |digest| match hash {
            Some(hash) => bcrypt::verify(digest, &hash),
            None => bcrypt::hash(digest, PASSWORD_COST).map(|_| false),
        };
        // Counted only when it is checked, so that a queue of right passwords does not hit the
        // limit.
        let turn = self.turn_to_hash().await?;
        let guess = self.shared.guesses.begin(from)?;
        match (with_digest(turn, password, check).await?, account) {
            (true, Some(account)) => {
                guess.was_right();
                Ok(account)
            }
            (_, account) => {
                // Never the name as typed, which may be a password.
                let who = account.as_ref().map_or(UNKNOWN, |account| &account.name);
                self.audit.record(Entry::new(who, LOGIN_FAILED, &format!("from {from}"))).await;
                Err(AccessError::Wrong("wrong password"))
            }
        }
    }

    async fn turn_to_hash(&self) -> Result<OwnedMutexGuard<()>, AccessError> {
        let waiting = self.shared.hashing.clone().lock_owned();
        let turn = tokio::time::timeout(PASSWORD_WAIT_MAX, waiting).await;
        turn.map_err(|_| AccessError::TooSoon(PASSWORD_WAIT_MAX))
    }
}

/// bcrypt reads only 72 bytes, so it gets the password's digest.
async fn with_digest<T: Send + 'static>(
    turn: OwnedMutexGuard<()>,
    password: &str,
    work: impl FnOnce(String) -> bcrypt::BcryptResult<T> + Send + 'static,
) -> Result<T, AccessError> {
    let digest = sha256_hex(&["bothy password", password]);
    // The lock goes with the work, so that callers who hang up cannot fill the disk threads.
    let working = tokio::task::spawn_blocking(move || (work(digest), turn).0);
    Ok(working.await.map_err(io::Error::from)?.map_err(io::Error::other)?)
}
