//! The owner's routes for looking after the box. `docs/api.md` lists them.

pub mod backup;
pub mod config;
pub mod scripts;
pub mod system;

use std::io;
use std::pin::pin;

use hyper::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::OwnedMutexGuard;

use crate::app::App;
use crate::limits::BODY_CHUNK_BYTES;
use crate::limits::appliance::STEP_WAIT_MAX;
use crate::net::pipe::Sink;
use crate::web::http::failure::Failure;

fn begin_heavy_work(app: &App) -> Result<OwnedMutexGuard<()>, Failure> {
    let busy = |_| conflict("a backup, a restore or an update is under way");
    app.maintenance.heavy_work.clone().try_lock_owned().map_err(busy)
}

fn conflict(message: impl Into<String>) -> Failure {
    Failure::new(StatusCode::CONFLICT, message)
}

async fn relay(from: impl AsyncRead, sink: &Sink) -> io::Result<()> {
    let (mut from, mut chunk) = (pin!(from), Vec::with_capacity(BODY_CHUNK_BYTES));
    while tokio::time::timeout(STEP_WAIT_MAX, from.read_buf(&mut chunk)).await?? > 0 {
        sink.raw(&chunk);
        chunk.clear();
        sink.room().await;
    }
    Ok(())
}
