//! The file tools' way into the lab folder, whose paths begin with `lab-folder/`.

use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use cap_std::fs::Dir;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::files;
use super::text::check_appendable;
use crate::folder::{FolderError, FolderPath, LabFolder, NAME};
use crate::limits::folder::AGENT_WRITE_BYTES_MAX;
use crate::limits::tools::LIST_BATCH_MAX;
use crate::limits::{COPY_CHUNK_BYTES, KIB};
use crate::record::ThreadKey;
use crate::store::{Reader, on_disk};
use crate::tools::arguments::Arguments;
use crate::tools::documents::{Documents, Shelf, is_media};
use crate::tools::folder::{Folder, thread_indexes};
use crate::tools::kind::{Action, Host, Outcome, Scope};

pub fn guidance(has_shell: bool) -> String {
    let in_shell = if has_shell { " In the shell, that folder is $BOTHY_LAB_FOLDER." } else { "" };
    format!(
        "The lab's manuals, procedures and data are in {NAME}/.{in_shell} Use search_files before \
         you answer a question that they may cover, and name the file and the page."
    )
}

/// The place in the lab folder that `path` names, if it begins with the folder's name.
pub fn named_by(path: &str) -> Option<Result<FolderPath, String>> {
    let path = path.trim_start_matches("./").trim_start_matches('/');
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    (first == NAME).then(|| FolderPath::parse(rest).map_err(|cause| cause.to_string()))
}

/// Whether the thread has anything to search.
pub async fn has_documents(host: &Host, thread: &ThreadKey) -> bool {
    let names = host.store.list(&thread.blob_prefix(), "", LIST_BATCH_MAX).await;
    let is_document = |name: &String| crate::store::is_file_name(name) && !is_media(name);
    names.is_ok_and(|names| names.len() == LIST_BATCH_MAX || names.iter().any(is_document))
}

/// Where a call's `path` leads.
pub struct Place {
    pub folder: Folder,
    /// Relative to `folder`.
    pub path: PathBuf,
    pub shelf: Shelf,
}

impl Place {
    pub async fn of(arguments: &Arguments, scope: &Scope) -> io::Result<Self> {
        let (Host { store, state_dir, lab_folder, .. }, given) =
            (&*scope.host, arguments.text("path"));
        // As a command or the shell prints it.
        let in_full = [&state_dir.join(NAME), &lab_folder.root].into_iter().find_map(|root| {
            let rest = Path::new(given).strip_prefix(root).ok()?.to_str()?;
            Some(FolderPath::parse(rest).map_err(|cause| cause.to_string()))
        });
        if let Some(path) = named_by(given).or(in_full) {
            return Box::pin(Self::in_lab(lab_folder, path.map_err(io::Error::other)?)).await;
        }
        let folder = Folder::open(state_dir, &**store, &scope.folder).await?;
        let shelf = Shelf::of_thread(folder.path.clone(), thread_indexes(state_dir, &scope.folder));
        Ok(Self { path: files::path(&folder, arguments), folder, shelf })
    }

    async fn in_lab(lab: &LabFolder, path: FolderPath) -> io::Result<Self> {
        if !lab.catch_up().await {
            return Err(io::Error::other(BEHIND));
        }
        let ((path, _), root) = (lab.find(&path).await?, lab.root.clone());
        let folder = on_disk(move || {
            let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority())?.into();
            Ok(Folder { path: root, dir })
        });
        let path = Path::new(".").join(path.as_str());
        Ok(Self { folder: folder.await?, path, shelf: Shelf::of_lab(lab) })
    }
}

const BEHIND: &str = "this box's copy of the lab folder is not up to date; try again shortly";

pub async fn search(arguments: &Arguments, scope: &Scope) -> io::Result<Value> {
    let Place { folder, path, shelf } = Place::of(arguments, scope).await?;
    let (lab, checked) = (&scope.host.lab_folder, path.clone());
    folder.with(move |folder| folder.dir.metadata(checked)).await?;
    let is_everything = !shelf.is_lab_folder() && path == Path::new(".");
    let mut shelves = vec![shelf];
    shelves.extend(is_everything.then(|| Shelf::of_lab(lab)));
    let is_behind = is_everything && !lab.catch_up().await;
    let mut found =
        Documents::of(&scope.host).search(shelves, &path, arguments.text("query")).await?;
    if is_behind {
        found["warning"] = BEHIND.into();
    }
    Ok(found)
}

pub fn plan_write(
    tool: String,
    path: FolderPath,
    arguments: Arguments,
) -> Result<Box<dyn Action>, String> {
    if path.is_top() {
        return Err(format!("name a file in {NAME}/"));
    } else if arguments.text("content").len() > AGENT_WRITE_BYTES_MAX {
        let limit = AGENT_WRITE_BYTES_MAX / KIB;
        return Err(format!("one call may write {limit} KiB to {NAME}/; `append` adds more"));
    }
    Ok(Box::new(Write { tool, path, arguments }))
}

/// `write_file`, to the lab folder. All accounts share that folder, so it needs approval.
struct Write {
    tool: String,
    path: FolderPath,
    arguments: Arguments,
}

#[async_trait]
impl Action for Write {
    fn argv(&self) -> Vec<String> {
        let mut argv = vec![self.tool.clone(), format!("{NAME}/{}", self.path)];
        argv.push(if self.arguments.flag("append") { "--append" } else { "--replace" }.into());
        argv.push(self.arguments.text("content").into());
        argv
    }

    fn is_gated(&self) -> bool {
        true
    }

    fn is_approved_singly(&self) -> bool {
        true
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        _: Option<Sender<String>>,
        _: &CancellationToken,
    ) -> Outcome {
        let written = self.write(&scope.host.lab_folder).await;
        let explain = |error| files::explain(self.arguments.text("path"), &io::Error::from(error));
        written
            .map(|bytes| json!({"written": true, "bytes": bytes}).to_string())
            .map_err(explain)
            .into()
    }
}

impl Write {
    async fn write(&self, lab: &LabFolder) -> Result<u64, FolderError> {
        let claim = lab.claim(&self.path)?;
        lab.refresh().await?;
        let (path, found) = lab.find(&self.path).await?;
        let mut before: Box<Reader> = Box::new(tokio::io::empty());
        if self.arguments.flag("append") && found.is_some_and(|found| found.is_file()) {
            let path = lab.root.join(path.as_str());
            let file = on_disk(move || {
                check_appendable(&mut std::fs::File::open(&path)?)?;
                std::fs::File::open(path)
            });
            let mut file = tokio::fs::File::from_std(file.await?);
            file.set_max_buf_size(COPY_CHUNK_BYTES);
            before = Box::new(file);
        }
        let mut content = before.chain(self.arguments.text("content").as_bytes());
        Ok(lab.save(&claim, &path, &mut content, true).await?.bytes)
    }
}
