//! One-time links through which a person hands in a secret. Only their hashes are stored.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NewSecret, SecretError, Secrets, Source};
use crate::limits::access::DROPS_MAX;
use crate::record::{Address, Millis, now, random_hex, sha256_hex};

const KEY: &str = "drops";

#[derive(Clone, Serialize, Deserialize)]
pub struct SecretDrop {
    pub name: String,
    pub expires: Millis,
    pub proxy_only: Option<bool>,
    /// The thread that is told when the secret has come.
    pub notify: Option<Address>,
    hash: String,
}

impl SecretDrop {
    pub fn path(token: &str) -> String {
        format!("/secret-drop/{token}")
    }

    fn opens_for(&self, token: &str) -> bool {
        self.hash == sha256_hex(&[token]) && now() < self.expires
    }
}

impl Secrets {
    /// Returns the link's token, and when it expires.
    pub async fn open_drop(
        &self,
        name: &str,
        life: Duration,
        proxy_only: Option<bool>,
        notify: Option<Address>,
    ) -> Result<(String, Millis), SecretError> {
        Self::check_name(name)?;
        let (token, expires) = (random_hex::<24>(), now() + life.as_millis() as Millis);
        let (name, hash) = (name.to_owned(), sha256_hex(&[&token]));
        self.add_drop(&SecretDrop { name, expires, proxy_only, notify, hash }).await?;
        Ok((token, expires))
    }

    async fn add_drop(&self, new: &SecretDrop) -> Result<(), SecretError> {
        let add = |drops: &mut Option<Vec<SecretDrop>>| {
            let drops = drops.get_or_insert_default();
            drops.retain(|open| now() < open.expires);
            if drops.len() >= DROPS_MAX {
                let cause = format!(
                    "the box has its limit of {DROPS_MAX} open links; wait for one to expire"
                );
                return Err(SecretError::Refused(cause));
            }
            drops.push(new.clone());
            Ok(())
        };
        self.store.update(KEY, add).await?
    }

    pub async fn find_drop(&self, token: &str) -> io::Result<Option<SecretDrop>> {
        let drops: Vec<SecretDrop> = self.store.read(KEY).await?.unwrap_or_default();
        Ok(drops.into_iter().find(|open| open.opens_for(token)))
    }

    /// Spends the link and stores the value. `None` if the link is unknown, expired or spent.
    pub async fn fill_drop(
        &self,
        token: &str,
        value: &str,
        proxy_only: Option<bool>,
    ) -> Result<Option<SecretDrop>, SecretError> {
        Self::check_value(value)?;
        let take = |drops: &mut Option<Vec<SecretDrop>>| {
            drops.as_mut()?.extract_if(.., |open| open.opens_for(token)).next()
        };
        let Some(spent) = self.store.update(KEY, take).await? else { return Ok(None) };
        // Either side may ask that it is never released. Whoever has the link cannot undo that.
        let proxy_only = proxy_only.filter(|asked| *asked).or(spent.proxy_only);
        let new = NewSecret { value, source: Source::Drop, proxy_only, agent_readable: None };
        if let Err(cause) = self.put(&spent.name, new).await {
            self.add_drop(&spent).await?;
            return Err(cause);
        }
        Ok(Some(spent))
    }
}
