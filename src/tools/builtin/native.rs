//! The tools that run inside this process.

use std::io;
use std::path::Path;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::lab_folder::Place;
use super::memory::{self, Memories};
use super::{files, lab_folder, secret};
use crate::config::Parameter;
use crate::folder::NAME;
use crate::limits::tools::PATH_BYTES_MAX;
use crate::record::FileRef;
use crate::store::on_disk;
use crate::tools::arguments::{Arguments, Object};
use crate::tools::cleanup::Cleanup;
use crate::tools::documents::Documents;
use crate::tools::kind::{Action, End, Host, Kind, Offered, Outcome, Plan, Scope};
use crate::tools::readings::Readings;

#[derive(Clone, Copy)]
pub enum Native {
    BoxStatus,
    ListFiles,
    ReadFile,
    SearchFiles,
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
        if matches!(native, Native::WriteFile)
            && let Some(path) = lab_folder::named_by(arguments.text("path"))
        {
            return lab_folder::plan_write(name, path?, arguments).map(Plan::Run);
        }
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
        stop: &CancellationToken,
    ) -> Outcome {
        let Self { native, arguments, .. } = *self;
        let path = Some(arguments.text("path").to_owned()).filter(|path| !path.is_empty());
        let mut files = Vec::new();
        let working = work(native, arguments, scope, &mut files);
        // A converter may take minutes. What writes is not cut short.
        let result = match native {
            Native::ReadFile | Native::SearchFiles => stop.run_until_cancelled(working).await,
            _ => Some(working.await),
        };
        let Some(result) = result else { return End::Stopped("it was stopped".into()).into() };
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
    let memories = Memories { store: &**store, owner: &scope.memories };
    match native {
        Native::ListFiles | Native::ReadFile | Native::WriteFile | Native::Attach => {
            work_on_file(native, arguments, scope, shared).await
        }
        Native::SearchFiles => Box::pin(lab_folder::search(&arguments, scope)).await,
        Native::BoxStatus => {
            let state_dir = state_dir.clone();
            on_disk(move || Ok(json!(Readings::take(&state_dir)))).await
        }
        Native::MemoryList => memories.list(&arguments).await,
        Native::MemoryRead => memories.read(&arguments).await,
        Native::MemoryWrite => memories.write(&arguments).await,
        Native::MemoryDelete => memories.delete(&arguments).await,
        Native::RequestSecret => {
            secret::request(arguments.text("name"), scope).await.map_err(io::Error::other)
        }
    }
}

async fn work_on_file(
    native: Native,
    arguments: Arguments,
    scope: &Scope,
    shared: &mut Vec<FileRef>,
) -> io::Result<Value> {
    let Place { folder, path, shelf } = Place::of(&arguments, scope).await?;
    match native {
        Native::Attach => {
            let (store, thread) = (&*scope.host.store, &scope.folder);
            let file = files::attach(&folder, path, &arguments, store, thread).await?;
            let result = json!({"attached": true, "name": file.title, "bytes": file.bytes});
            shared.push(file);
            Ok(result)
        }
        Native::WriteFile if shelf.is_lab_folder() => {
            Err(io::Error::other(format!("to write there, begin the path with {NAME}/")))
        }
        Native::WriteFile => folder.with(move |it| files::write(it, &path, &arguments)).await,
        Native::ListFiles => {
            let is_start = !shelf.is_lab_folder()
                && path == Path::new(".")
                && arguments.text("after").is_empty();
            let mut listing = folder.with(move |it| files::list(it, &path, &arguments)).await?;
            if is_start
                && scope.host.lab_folder.has_files().await
                && let Some(files) = listing["files"].as_array_mut()
            {
                files.insert(0, json!({"name": NAME, "type": "folder"}));
            }
            Ok(listing)
        }
        _ => {
            let sniffed = path.clone();
            if !folder.with(move |it| files::is_document(it, &sniffed)).await? {
                return folder.with(move |it| files::read(it, &path, &arguments)).await;
            }
            // Small models fill in every field.
            let number = |name| arguments.get(name).and_then(Value::as_u64).filter(|it| *it > 0);
            let documents = Documents::of(&scope.host);
            Box::pin(documents.read(shelf, &path, number("page"), number("offset"))).await
        }
    }
}
