//! A real nats-server for the tests that `tests/run` adds to those of `cargo test`.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use super::Streams;
use crate::config::{Nats, Secret};

pub struct Server {
    process: Child,
    folder: tempfile::TempDir,
}

impl Server {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let process = Command::new("nats-server")
            .args(["--addr", "127.0.0.1", "--port", "-1", "--jetstream"])
            .args(["--store_dir", ".", "--ports_file_dir", "."])
            .current_dir(&folder)
            .stderr(Stdio::null())
            .spawn()
            .expect("nats-server is on PATH");
        Self { process, folder }
    }

    /// A connection of its own, as another box would have.
    pub async fn connect(&self) -> Arc<Streams> {
        let ports = self.folder.path().join(format!("nats-server_{}.ports", self.process.id()));
        for _ in 0..6000 {
            let ports = serde_json::from_slice(&fs::read(&ports).unwrap_or_default());
            if let Ok(ports @ serde_json::Value::Object(_)) = ports {
                let url = Some(Secret::new(ports["nats"][0].as_str().unwrap().to_owned()));
                let nats = Nats { context: None, url, stream: "TEST".into(), replicas: None };
                return Streams::open(&nats).await.unwrap();
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("nats-server did not start");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

/// Makes `file::NAME` and `jetstream::NAME` of each `async fn NAME(Option<Server>)`.
macro_rules! on_both_back_ends {
    ($($name:ident),* $(,)?) => {
        mod file {
            $(#[tokio::test]
            async fn $name() {
                super::$name(None).await
            })*
        }
        mod jetstream {
            $(#[tokio::test]
            #[ignore = "needs nats-server; tests/run installs it and runs this"]
            async fn $name() {
                super::$name(Some($crate::store::jetstream::testing::Server::start())).await
            })*
        }
    };
}
pub(crate) use on_both_back_ends;
