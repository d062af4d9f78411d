//! The setup code, which lets whoever can see the box's log or screen become its first owner.

use std::io;
use std::net::IpAddr;

use super::audit::{LOGIN_FAILED, UNKNOWN};
use super::{Access, AccessError, Account, Entry, Role};
use crate::limits::access::{PASSWORD_CHARS_MIN, SETUP_CODE_BYTES_MAX};
use crate::record::{random_hex, sha256_hex};

const KEY: &str = "setup-code";
pub(super) const DONE: &str = "the box already has an owner; log in";

impl Access {
    pub async fn needs_setup(&self) -> io::Result<bool> {
        let can_log_in = |account: &Account| account.role == Role::Owner && account.has_password();
        Ok(!self.accounts().await?.iter().any(can_log_in))
    }

    /// `None` once there is an owner. It is stored, so a code noted before a restart still works.
    pub async fn setup_code(&self) -> io::Result<Option<String>> {
        let needed = self.needs_setup().await?;
        let settle = |code: &mut Option<String>| {
            *code = needed.then(|| code.take().unwrap_or_else(random_hex::<6>));
            code.clone()
        };
        self.store.update(KEY, settle).await
    }

    pub async fn choose_setup_code(&self, code: &str) -> Result<(), AccessError> {
        let is_word = code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !is_word || !(PASSWORD_CHARS_MIN..=SETUP_CODE_BYTES_MAX).contains(&code.len()) {
            return Err(AccessError::Refused(format!(
                "a setup code is {PASSWORD_CHARS_MIN} to {SETUP_CODE_BYTES_MAX} letters, digits and `-`"
            )));
        }
        Ok(self.store.update(KEY, |stored| *stored = Some(code.to_owned())).await?)
    }

    pub async fn set_up(
        &self,
        from: IpAddr,
        code: &str,
        name: &str,
        password: &str,
    ) -> Result<Account, AccessError> {
        let wanted = self.setup_code().await?.ok_or(AccessError::Wrong(DONE))?;
        let guess = self.shared.guesses.begin(from)?;
        // Hashes are compared, so that the time taken says nothing about the code.
        let digest = |code: &str| sha256_hex(&[&code.trim().to_ascii_lowercase()]);
        if digest(code) != digest(&wanted) {
            let detail = format!("from {from}, with a wrong setup code");
            self.audit.record(Entry::new(UNKNOWN, LOGIN_FAILED, &detail)).await;
            return Err(AccessError::Wrong("wrong setup code"));
        }
        guess.was_right();
        let account = self.add_account(name, Role::Owner, password, true).await?;
        self.setup_code().await?;
        Ok(account)
    }
}
