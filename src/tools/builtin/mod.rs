//! The tools that bothy brings with it.

mod catalog;
pub mod files;
pub mod human;
pub mod memory;
pub mod secret;

use std::io;
use std::path::Path;

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::folder::Folder;
use super::readings::Readings;
use super::{Outcome, Scope};
use crate::record::FileRef;
use crate::store::{Store, on_disk};

pub use catalog::tools;
use memory::Memories;

/// A tool that runs inside this process.
#[derive(Clone, Copy)]
pub enum Native {
    BoxStatus,
    ListFiles,
    ReadFile,
    WriteFile,
    Attach,
    MemoryList,
    MemoryRead,
    MemoryWrite,
    MemoryDelete,
}

impl Native {
    /// What its parameters cannot say.
    pub fn check(self, arguments: &Arguments) -> Result<(), String> {
        match self {
            Self::MemoryRead | Self::MemoryWrite | Self::MemoryDelete => memory::check(arguments),
            _ => Ok(()),
        }
    }

    pub async fn run(
        self,
        arguments: Arguments,
        state_dir: &Path,
        store: &(dyn Store + 'static),
        scope: &Scope<'_>,
    ) -> Outcome {
        let path = arguments.get("path").map(|_| arguments.text("path").to_owned());
        let mut files = Vec::new();
        let result = self.work(arguments, state_dir, store, scope, &mut files).await;
        let result = result.map(|value| value.to_string()).map_err(|error| match &path {
            Some(path) => files::explain(path, &error),
            None => error.to_string(),
        });
        Outcome { files, ..result.into() }
    }

    async fn work(
        self,
        arguments: Arguments,
        state_dir: &Path,
        store: &(dyn Store + 'static),
        scope: &Scope<'_>,
        shared: &mut Vec<FileRef>,
    ) -> io::Result<Value> {
        let (memories, thread) = (Memories { store, owner: scope.memories }, &scope.thread.key);
        let folder = || Folder::open(state_dir, store, thread);
        let in_folder = match self {
            Self::ListFiles => files::list,
            Self::ReadFile => files::read,
            Self::WriteFile => files::write,
            Self::Attach => {
                let file = files::attach(&folder().await?, &arguments, store, thread).await?;
                let result = json!({"attached": true, "name": file.title, "bytes": file.bytes});
                shared.push(file);
                return Ok(result);
            }
            Self::BoxStatus => {
                let state_dir = state_dir.to_owned();
                return on_disk(move || Ok(json!(Readings::take(&state_dir)))).await;
            }
            Self::MemoryList => return memories.list(&arguments).await,
            Self::MemoryRead => return memories.read(&arguments).await,
            Self::MemoryWrite => return memories.write(&arguments).await,
            Self::MemoryDelete => return memories.delete(&arguments).await,
        };
        folder().await?.with(move |folder| in_folder(folder, &arguments)).await
    }
}
