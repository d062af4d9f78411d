//! One-time links through which a person hands in a secret. Only their hashes are stored.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NewSecret, SecretError, Secrets, Source};
use crate::access::{Account, Role, accounts};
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
    /// Absent in a link that was stored in format 1.
    #[serde(default)]
    maker: Option<Maker>,
    hash: String,
}

/// A link works only while its maker still has the role in which they made it.
#[derive(Clone, Serialize, Deserialize)]
struct Maker {
    account: String,
    role: Role,
}

pub struct NewDrop<'a> {
    pub name: &'a str,
    pub account: &'a str,
    pub role: Role,
    pub life: Duration,
    pub proxy_only: Option<bool>,
    pub notify: Option<Address>,
}

impl SecretDrop {
    pub fn path(token: &str) -> String {
        format!("/secret-drop/{token}")
    }

    /// Names the link, and does not open it.
    pub fn id(&self) -> &str {
        self.hash.get(..16).unwrap_or_default()
    }

    /// The id of its maker's account.
    pub fn account(&self) -> Option<&str> {
        let asker = self.notify.as_ref().map(|thread| &*thread.key.account);
        self.maker.as_ref().map(|maker| &*maker.account).or(asker)
    }

    fn is_open(&self, accounts: &[Account]) -> bool {
        let role = self.maker.as_ref().map_or(Role::Viewer, |maker| maker.role);
        let has_role = |id| accounts.iter().any(|account| account.id == id && account.role >= role);
        now() < self.expires && self.account().is_none_or(has_role)
    }

    fn is_for(&self, name: &str) -> bool {
        Secrets::variable(&self.name) == Secrets::variable(name)
    }
}

impl Secrets {
    /// Returns the link's token too.
    pub async fn open_drop(&self, new: NewDrop<'_>) -> Result<(String, SecretDrop), SecretError> {
        let NewDrop { name, account, role, life, proxy_only, notify } = new;
        Self::check_name(name)?;
        if let Some(stored) = self.stored_name(name).await?.filter(|stored| stored != name) {
            return Err(SecretError::Taken(stored));
        }
        let token = random_hex::<24>();
        let link = SecretDrop {
            name: name.to_owned(),
            expires: now() + life.as_millis() as Millis,
            proxy_only,
            notify,
            maker: Some(Maker { account: account.to_owned(), role }),
            hash: sha256_hex(&[&token]),
        };
        let add = |drops: &mut Vec<SecretDrop>| {
            if drops.len() >= DROPS_MAX {
                let cause =
                    format!("the box has its limit of {DROPS_MAX} open links; withdraw one");
                return Err(SecretError::Refused(cause));
            }
            drops.push(link.clone());
            Ok(())
        };
        self.change_drops(add).await??;
        Ok((token, link))
    }

    /// The links that still work, oldest first.
    pub async fn drops(&self) -> io::Result<Vec<SecretDrop>> {
        let mut drops: Vec<SecretDrop> = self.store.read(KEY).await?.unwrap_or_default();
        let accounts = accounts::stored(&*self.store).await?;
        drops.retain(|link| link.is_open(&accounts));
        Ok(drops)
    }

    /// `change` sees only the links that still work.
    async fn change_drops<R>(
        &self,
        mut change: impl FnMut(&mut Vec<SecretDrop>) -> R,
    ) -> io::Result<R> {
        let accounts = accounts::stored(&*self.store).await?;
        let tidied = |stored: &mut Option<Vec<SecretDrop>>| {
            let mut drops = stored.take().unwrap_or_default();
            drops.retain(|link| link.is_open(&accounts));
            let outcome = change(&mut drops);
            *stored = Some(drops).filter(|drops| !drops.is_empty());
            outcome
        };
        self.store.update(KEY, tidied).await
    }

    pub async fn find_drop(&self, token: &str) -> io::Result<Option<SecretDrop>> {
        let hash = sha256_hex(&[token]);
        Ok(self.drops().await?.into_iter().find(|link| link.hash == hash))
    }

    pub async fn withdraw_drop(&self, id: &str) -> io::Result<Option<SecretDrop>> {
        self.change_drops(|drops| drops.extract_if(.., |link| link.id() == id).next()).await
    }

    /// Whoever has one was asked for a value that is no longer wanted.
    pub(super) async fn withdraw_drops_for(&self, name: &str) -> io::Result<()> {
        self.change_drops(|drops| drops.retain(|link| !link.is_for(name))).await
    }

    /// Spends the link and stores the value. `None` if the link does not work.
    pub async fn fill_drop(
        &self,
        token: &str,
        value: &str,
        proxy_only: Option<bool>,
    ) -> Result<Option<SecretDrop>, SecretError> {
        Self::check_value(value)?;
        let hash = sha256_hex(&[token]);
        // All the links for the name go in one step, so that of two used at once only one counts.
        let take = |drops: &mut Vec<SecretDrop>| {
            let spent = drops.iter().find(|link| link.hash == hash)?.clone();
            let taken: Vec<_> = drops.extract_if(.., |link| link.is_for(&spent.name)).collect();
            Some((spent, taken))
        };
        let Some((spent, taken)) = self.change_drops(take).await? else { return Ok(None) };
        // Either side may ask that it is never released. Whoever has the link cannot undo that.
        let proxy_only = proxy_only.filter(|asked| *asked).or(spent.proxy_only);
        let new = NewSecret { value, source: Source::Drop, proxy_only, agent_readable: None };
        if let Err(cause) = self.put(&spent.name, new).await {
            self.change_drops(|drops| drops.extend(taken.clone())).await?;
            return Err(cause);
        }
        Ok(Some(spent))
    }
}
