//! Secrets, each encrypted with a key that lies outside the store.

mod cipher;
mod drops;
mod redact;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::Provider;
use crate::limits::KIB;
use crate::limits::access::{SECRET_CHARS_MAX, SECRETS_BYTES_MAX, SECRETS_MAX};
use crate::record::{Millis, is_safe_id, now};
use crate::store::Store;
use cipher::{Cipher, unusable};
pub use drops::{NewDrop, SecretDrop};
pub use redact::{MARK as SECRET_MARK, Redacting, Redactor};

const KEY: &str = "secrets";

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Drop,
    Api,
    Cli,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub created: Millis,
    pub updated: Millis,
    pub source: Source,
    pub proxy_only: bool,
    pub agent_readable: bool,
    bytes: usize,
    sealed: String,
}

/// A flag that is absent stays as it was.
pub struct NewSecret<'a> {
    pub value: &'a str,
    pub source: Source,
    pub proxy_only: Option<bool>,
    pub agent_readable: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("{0}")]
    Refused(String),
    /// Storing it would replace this one, which was not asked for.
    #[error(
        "the secret {0} exists, and `-` and `_` count as the same; replace it under that name, or choose another"
    )]
    Taken(String),
    #[error("there is no secret {0}")]
    Missing(String),
    #[error("the secret {0} is marked as one that is never released")]
    Withheld(String),
    #[error(transparent)]
    Storage(#[from] io::Error),
}

#[derive(Clone)]
pub struct Secrets {
    store: Arc<dyn Store>,
    key_file: PathBuf,
}

impl Secrets {
    pub fn new(store: Arc<dyn Store>, state_dir: &Path) -> Self {
        Self { store, key_file: state_dir.join("secrets.key") }
    }

    /// The variable that a program finds the secret in. As in Iris, `A-B` and `A_B` are one name.
    pub fn variable(name: &str) -> String {
        name.replace('-', "_")
    }

    /// Whether it is where the key for a model's server is kept.
    pub fn is_model_key(name: &str) -> bool {
        [Provider::Anthropic, Provider::OpenAi]
            .iter()
            .any(|it| it.key_variable() == Self::variable(name))
    }

    pub fn check_name(name: &str) -> Result<(), SecretError> {
        let cause = "a secret's name is 1 to 128 letters, digits, `-` and `_`";
        is_safe_id(name).then_some(()).ok_or_else(|| SecretError::Refused(cause.into()))
    }

    pub fn check_value(value: &str) -> Result<(), SecretError> {
        let fits = (1..=SECRET_CHARS_MAX).contains(&value.chars().count()) && !value.contains('\0');
        let cause = || format!("a value is 1 to {SECRET_CHARS_MAX} characters, none of them NUL");
        fits.then_some(()).ok_or_else(|| SecretError::Refused(cause()))
    }

    pub async fn list(&self) -> io::Result<Vec<Secret>> {
        Ok(self.store.read(KEY).await?.unwrap_or_default())
    }

    /// Replaces a secret of exactly this name. The links that are open for it end.
    pub async fn put(&self, name: &str, new: NewSecret<'_>) -> Result<(), SecretError> {
        // The console's settings know a model's key by one spelling.
        let is_setting = Self::is_model_key(name) && name == Self::variable(name);
        self.write(name, new, |old| old.name == name || is_setting).await
    }

    /// As [`Secrets::put`], but replaces none.
    pub async fn add(&self, name: &str, new: NewSecret<'_>) -> Result<(), SecretError> {
        self.write(name, new, |_| false).await
    }

    async fn write(
        &self,
        name: &str,
        new: NewSecret<'_>,
        may_replace: impl Fn(&Secret) -> bool,
    ) -> Result<(), SecretError> {
        Self::check_name(name)?;
        Self::check_value(new.value)?;
        let cipher = self.cipher_beside(name).await?;
        let sealed = cipher.seal(&Self::variable(name), new.value);
        let put = |secrets: &mut Option<Vec<Secret>>| {
            let secrets = secrets.get_or_insert_default();
            let old = secrets.iter().find(|secret| secret.is_named(name)).cloned();
            if let Some(old) = old.as_ref().filter(|old| !may_replace(old)) {
                return Err(SecretError::Taken(old.name.clone()));
            }
            let others = || secrets.iter().filter(|secret| !secret.is_named(name));
            let bytes = others().map(|secret| secret.bytes).sum::<usize>() + new.value.len();
            if others().count() >= SECRETS_MAX || bytes > SECRETS_BYTES_MAX {
                return Err(SecretError::Refused(format!(
                    "the box holds at most {SECRETS_MAX} secrets, of {} KiB in all; remove one",
                    SECRETS_BYTES_MAX / KIB
                )));
            }
            secrets.retain(|secret| !secret.is_named(name));
            secrets.push(Secret {
                name: name.to_owned(),
                created: old.as_ref().map_or_else(now, |old| old.created),
                updated: now(),
                source: new.source,
                proxy_only: new.proxy_only.or(old.as_ref().map(|old| old.proxy_only)) == Some(true),
                agent_readable: new.agent_readable.or(old.map(|old| old.agent_readable))
                    != Some(false),
                bytes: new.value.len(),
                sealed: sealed.clone(),
            });
            Ok(())
        };
        self.store.update(KEY, put).await??;
        Ok(self.withdraw_drops_for(name).await?)
    }

    /// Secrets under two keys would leave each box that shares them with only some.
    async fn cipher_beside(&self, name: &str) -> io::Result<Cipher> {
        let mut others = self.list().await?;
        let cipher = Cipher::load(&self.key_file, others.is_empty()).await?;
        others.retain(|secret| !secret.is_named(name));
        if !others.is_empty() && others.iter().all(|secret| secret.open(&cipher).is_err()) {
            return Err(unusable(&self.key_file, "it opens none of the stored secrets"));
        }
        Ok(cipher)
    }

    /// Fails if a secret cannot be decrypted here, and so would not be redacted.
    pub async fn check_key(&self) -> io::Result<()> {
        let secrets = self.list().await?;
        if secrets.is_empty() {
            return Ok(());
        }
        let cipher = Cipher::load(&self.key_file, false).await?;
        secrets.iter().try_for_each(|secret| secret.open(&cipher).map(drop))
    }

    /// Says whether there was one.
    pub async fn remove(&self, name: &str) -> io::Result<bool> {
        let remove = |secrets: &mut Option<Vec<Secret>>| {
            let named = |secret: &mut Secret| secret.is_named(name);
            secrets.as_mut().is_some_and(|secrets| secrets.extract_if(.., named).count() > 0)
        };
        self.store.update(KEY, remove).await
    }

    /// For a program or a client, which the secret's flags may keep it from.
    pub async fn release(&self, name: &str) -> Result<String, SecretError> {
        match self.find(name).await? {
            None => Err(SecretError::Missing(name.to_owned())),
            Some(secret) if secret.proxy_only || !secret.agent_readable => {
                Err(SecretError::Withheld(name.to_owned()))
            }
            Some(secret) => Ok(secret.open(&Cipher::load(&self.key_file, false).await?)?),
        }
    }

    /// For bothy itself, whatever the flags say.
    pub async fn value(&self, name: &str) -> io::Result<Option<String>> {
        let Some(secret) = self.find(name).await? else { return Ok(None) };
        secret.open(&Cipher::load(&self.key_file, false).await?).map(Some)
    }

    /// The names and values of all that can be decrypted, for redacting them. One that cannot be
    /// is never released either.
    pub async fn values(&self) -> Vec<(String, String)> {
        let secrets = self.list().await.unwrap_or_default();
        if secrets.is_empty() {
            return Vec::new();
        }
        let Ok(cipher) = Cipher::load(&self.key_file, false).await else { return Vec::new() };
        secrets.iter().filter_map(|it| Some((it.name.clone(), it.open(&cipher).ok()?))).collect()
    }

    /// A secret as it is stored, for what must have it when the store cannot be reached.
    pub async fn sealed(&self, name: &str) -> Option<String> {
        Some(self.find(name).await.ok()??.sealed)
    }

    pub async fn unseal(&self, name: &str, sealed: &str) -> Option<String> {
        Cipher::load(&self.key_file, false).await.ok()?.open(&Self::variable(name), sealed)
    }

    /// How a secret that is set spells its name.
    pub async fn stored_name(&self, name: &str) -> io::Result<Option<String>> {
        Ok(self.find(name).await?.map(|secret| secret.name))
    }

    async fn find(&self, name: &str) -> io::Result<Option<Secret>> {
        Ok(self.list().await?.into_iter().find(|secret| secret.is_named(name)))
    }
}

impl Secret {
    fn is_named(&self, name: &str) -> bool {
        Secrets::variable(&self.name) == Secrets::variable(name)
    }

    fn open(&self, cipher: &Cipher) -> io::Result<String> {
        cipher.open(&Secrets::variable(&self.name), &self.sealed).ok_or_else(|| {
            io::Error::other(format!(
                "the secret {} is damaged, or was stored with another secrets.key; set it again",
                self.name
            ))
        })
    }
}
