//! AES-256-GCM under the key in `secrets.key`.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::record::{random_bytes, random_hex};
use crate::store::{disk, on_disk};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct KeyFile {
    format: u32,
    #[serde(default)]
    key: String,
}

pub fn unusable(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "the secrets' key {} cannot be used: {cause}. Copy it from a backup or from the box that \
         stored them, or remove every secret and set them again",
        path.display()
    ))
}

pub struct Cipher(Box<LessSafeKey>);

impl Cipher {
    /// `may_create` is false while secrets exist, which a new key would leave unreadable in silence.
    pub async fn load(path: &Path, may_create: bool) -> io::Result<Self> {
        let path = path.to_owned();
        on_disk(move || {
            let folder = File::open(path.parent().unwrap_or(Path::new(".")))?;
            if may_create && folder.lock().map(|()| !path.exists())? {
                let new = KeyFile { format: FORMAT, key: random_hex::<32>() };
                disk::replace(&path, &serde_json::to_vec(&new)?)?;
            }
            Self::read(&path).map_err(|cause| unusable(&path, cause))
        })
        .await
    }

    fn read(path: &Path) -> io::Result<Self> {
        let file: KeyFile = serde_json::from_slice(&fs::read(path)?)?;
        disk::refuse_newer("it", file.format, FORMAT)?;
        let key = hex::decode(file.key).map_err(io::Error::other)?;
        let key = UnboundKey::new(&AES_256_GCM, &key).map_err(|_| io::ErrorKind::InvalidData)?;
        Ok(Self(Box::new(LessSafeKey::new(key))))
    }

    /// The name is authenticated too, so that one secret cannot be passed off as another.
    pub fn seal(&self, name: &str, value: &str) -> String {
        let (nonce, mut sealed) = (random_bytes::<NONCE_LEN>(), value.as_bytes().to_vec());
        self.0
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(name),
                &mut sealed,
            )
            .expect("a secret is far below the cipher's limit");
        BASE64_STANDARD.encode([&nonce[..], &sealed].concat())
    }

    pub fn open(&self, name: &str, sealed: &str) -> Option<String> {
        let mut sealed = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, rest) = sealed.split_first_chunk_mut()?;
        let value =
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), rest);
        String::from_utf8(value.ok()?.to_vec()).ok()
    }
}
