//! The lab's files. They are on this box's disk whatever the back end, so that alarms need no
//! network. The folder is made at the first write. Everything here blocks.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::store::disk::{self, if_found};

const FORMAT: u32 = 1;
/// Below the state directory.
const NAME: &str = "lab";

#[derive(Clone)]
pub struct Folder(PathBuf);

pub enum Loaded<T> {
    Sound(T),
    /// It was set aside. The text says so.
    Damaged(String),
}

impl Folder {
    /// Refuses what a newer bothy wrote.
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let folder = Self::unchecked(state_dir);
        if folder.0.exists() {
            folder.make()?;
        }
        Ok(folder)
    }

    /// For [`Folder::peek`].
    pub fn unchecked(state_dir: &Path) -> Self {
        Self(state_dir.join(NAME))
    }

    /// Changes nothing. What is missing or damaged is the default.
    pub fn peek<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        let bytes = fs::read(self.0.join(name)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    fn make(&self) -> io::Result<()> {
        disk::open_versioned(&self.0, FORMAT)
    }

    pub fn history(&self) -> PathBuf {
        self.0.join("history")
    }

    /// A damaged file must not keep the box from watching what it still can.
    pub fn load<T: DeserializeOwned + Default>(&self, name: &str) -> io::Result<Loaded<T>> {
        let path = self.0.join(name);
        let Some(bytes) = if_found(fs::read(&path))? else {
            return Ok(Loaded::Sound(T::default()));
        };
        serde_json::from_slice(&bytes).map(Loaded::Sound).or_else(|cause| {
            fs::rename(&path, path.with_extension("damaged"))?;
            Ok(Loaded::Damaged(format!(
                "{NAME}/{name} is damaged ({cause}), so the box started without it. It is kept beside it, ending in .damaged."
            )))
        })
    }

    pub fn save(&self, name: &str, json: &[u8]) -> io::Result<()> {
        self.make()?;
        disk::replace(&self.0.join(name), json)
    }
}
