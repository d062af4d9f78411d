//! Reading and searching documents, outside the server's process.
//!
//! The server gives an [`Order`] to a child, the [`worker`], and passes on its short reply. The
//! worker keeps an [`index`] on disk for each file, and has a confined child of its own
//! [`convert`] those that are not text. Of all this, the server runs only this file and [`shelf`].

mod convert;
mod index;
mod shelf;
mod words;
mod worker;

use std::io;
use std::path::{Component, Path};
use std::process::Stdio;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::kind::Host;
use super::process::{Session, View};
use crate::folder::LabFolder;
use crate::limits::folder::{
    QUERY_BYTES_MAX, WORKER_QUEUE_WAIT_MAX, WORKER_REPLY_BYTES_MAX, WORKER_WAIT_MAX, WORKERS_MAX,
};

pub use convert::convert_input;
pub use shelf::{DocumentKind, Shelf, Status, is_media};
pub use worker::work;

#[derive(Serialize, Deserialize)]
struct Order {
    cache: std::path::PathBuf,
    /// What a converter is confined to, where the system offers that.
    view: Option<Arc<View>>,
    task: Task,
}

/// Paths are relative to their shelves.
#[derive(Serialize, Deserialize)]
enum Task {
    Index(Shelf),
    Read { shelf: Shelf, path: String, page: Option<u64>, offset: Option<u64> },
    Search { shelves: Vec<Shelf>, within: String, query: String },
}

/// The error says why, for the user.
type Reply = Result<Value, String>;

pub struct Documents {
    lab_folder: Arc<LabFolder>,
    view: Option<Arc<View>>,
}

impl Documents {
    pub fn of(host: &Host) -> Self {
        let view = host.environment.clone().confining(Some(true)).view();
        Self { lab_folder: host.lab_folder.clone(), view }
    }

    /// Indexes the lab folder for a while, and says whether that is done.
    pub async fn index(self) -> io::Result<bool> {
        Ok(self.order(Task::Index(Shelf::of_lab(&self.lab_folder))).await? == true)
    }

    pub async fn read(
        &self,
        shelf: Shelf,
        path: &Path,
        page: Option<u64>,
        offset: Option<u64>,
    ) -> io::Result<Value> {
        self.order_in_turn(Task::Read { shelf, path: plain(path), page, offset }).await
    }

    pub async fn search(
        &self,
        shelves: Vec<Shelf>,
        within: &Path,
        query: &str,
    ) -> io::Result<Value> {
        if query.len() > QUERY_BYTES_MAX || !query.contains(char::is_alphanumeric) {
            let cause =
                format!("a search needs some words, of up to {QUERY_BYTES_MAX} bytes in all");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        self.order_in_turn(Task::Search { shelves, within: plain(within), query: query.into() })
            .await
    }

    async fn order_in_turn(&self, task: Task) -> io::Result<Value> {
        static WORKERS: Semaphore = Semaphore::const_new(WORKERS_MAX);
        let _turn = timeout(WORKER_QUEUE_WAIT_MAX, WORKERS.acquire()).await.map_err(|_| {
            let cause = "the box is busy reading other documents; try again shortly";
            io::Error::new(io::ErrorKind::ResourceBusy, cause)
        })?;
        self.order(task).await
    }

    /// Dropping this ends the worker and its converter.
    async fn order(&self, task: Task) -> io::Result<Value> {
        let order = Order { cache: self.lab_folder.cache.clone(), view: self.view.clone(), task };
        let mut command = own_command(["documents", &serde_json::to_string(&order)?])?;
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut session = Session::start(command)?;
        let (output, mut reply) = (session.leader.stdout.take().expect("it is piped"), Vec::new());
        let mut output = output.take(WORKER_REPLY_BYTES_MAX);
        let read = timeout(WORKER_WAIT_MAX, output.read_to_end(&mut reply)).await;
        session.kill().await;
        read.map_err(|_| io::Error::other("reading the documents took too long"))??;
        let reply: Reply = serde_json::from_slice(&reply).map_err(|_| {
            io::Error::other(
                "the process that reads documents died; the box may be short of memory",
            )
        })?;
        reply.map_err(io::Error::other)
    }
}

/// This binary again, with none of the server's secrets.
fn own_command(arguments: [&str; 2]) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    Ok(command)
}

/// Without `./` or a slash at the end.
fn plain(path: &Path) -> String {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.collect::<std::path::PathBuf>().to_string_lossy().into_owned()
}
