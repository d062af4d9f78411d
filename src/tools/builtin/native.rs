//! The tools that run inside this process.

use std::io;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::memory::{self, Memories};
use super::{files, secret};
use crate::config::Parameter;
use crate::limits::tools::PATH_BYTES_MAX;
use crate::record::FileRef;
use crate::store::on_disk;
use crate::tools::arguments::{Arguments, Object};
use crate::tools::cleanup::Cleanup;
use crate::tools::folder::Folder;
use crate::tools::kind::{Action, Host, Kind, Offered, Outcome, Plan, Scope};
use crate::tools::readings::Readings;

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
    RequestSecret,
}

pub struct NativeTool(pub Native, pub Vec<Parameter>);

impl Kind for NativeTool {
    fn belongs_to_chats(&self) -> bool {
        !matches!(self.0, Native::BoxStatus)
    }

    fn plan(&self, tool: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        let Self(native, parameters) = self;
        let arguments = Arguments::check(parameters, given)?;
        if arguments.text("path").len() > PATH_BYTES_MAX {
            return Err(format!("`path` is longer than {PATH_BYTES_MAX} bytes"));
        } else if matches!(native, Native::MemoryRead | Native::MemoryWrite | Native::MemoryDelete)
        {
            memory::check(&arguments)?;
        }
        let name = tool.definition.name.clone();
        Ok(Plan::Run(Box::new(NativeAction { native: *native, name, arguments })))
    }
}

struct NativeAction {
    native: Native,
    name: String,
    arguments: Arguments,
}

#[async_trait]
impl Action for NativeAction {
    fn argv(&self) -> Vec<String> {
        match self.native {
            Native::BoxStatus => vec![self.name.clone()],
            Native::RequestSecret => vec![self.name.clone(), self.arguments.text("name").into()],
            _ => self.arguments.argv(&self.name),
        }
    }

    fn digest(&self) -> u64 {
        self.arguments.digest()
    }

    fn is_private(&self) -> bool {
        !matches!(self.native, Native::BoxStatus | Native::RequestSecret)
    }

    async fn prepare(&mut self, scope: &Scope) -> Result<Option<Cleanup>, String> {
        match (self.native, &scope.thread) {
            (Native::Attach | Native::RequestSecret, None) => Err("it works only in a chat".into()),
            _ => Ok(None),
        }
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        _: Option<Sender<String>>,
        _: &CancellationToken,
    ) -> Outcome {
        let Self { native, arguments, .. } = *self;
        let path = arguments.get("path").map(|_| arguments.text("path").to_owned());
        let mut files = Vec::new();
        let result = work(native, arguments, scope, &mut files).await;
        let result = result.map(|value| value.to_string()).map_err(|error| match &path {
            Some(path) => files::explain(path, &error),
            None => error.to_string(),
        });
        Outcome { files, ..result.into() }
    }
}

async fn work(
    native: Native,
    arguments: Arguments,
    scope: &Scope,
    shared: &mut Vec<FileRef>,
) -> io::Result<Value> {
    let Host { store, state_dir, .. } = &*scope.host;
    let (store, thread) = (&**store, &scope.folder);
    let memories = Memories { store, owner: &scope.memories };
    let folder = || Folder::open(state_dir, store, thread);
    let in_folder = match native {
        Native::ListFiles => files::list,
        Native::ReadFile => files::read,
        Native::WriteFile => files::write,
        Native::Attach => {
            let file = files::attach(&folder().await?, &arguments, store, thread).await?;
            let result = json!({"attached": true, "name": file.title, "bytes": file.bytes});
            shared.push(file);
            return Ok(result);
        }
        Native::BoxStatus => {
            let state_dir = state_dir.clone();
            return on_disk(move || Ok(json!(Readings::take(&state_dir)))).await;
        }
        Native::MemoryList => return memories.list(&arguments).await,
        Native::MemoryRead => return memories.read(&arguments).await,
        Native::MemoryWrite => return memories.write(&arguments).await,
        Native::MemoryDelete => return memories.delete(&arguments).await,
        Native::RequestSecret => {
            return secret::request(arguments.text("name"), scope).await.map_err(io::Error::other);
        }
    };
    folder().await?.with(move |folder| in_folder(folder, &arguments)).await
}
