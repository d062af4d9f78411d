//! Keeps the lab folder's copy, its index and the consoles up to date.

use std::sync::Arc;

use tokio::time::sleep;

use super::App;
use crate::limits::folder::{INDEX_PAUSE, MIRROR_INTERVAL};

pub async fn keep_current(app: Arc<App>) {
    let all = async { tokio::join!(announce(&app), index(&app), mirror(&app)) };
    app.shutdown.draining.run_until_cancelled(all).await;
}

async fn announce(app: &App) {
    let mut changes = app.folder.subscribe();
    while changes.changed().await.is_ok() {
        app.changes.announce("folder", None);
    }
}

async fn index(app: &App) {
    let mut changes = app.folder.subscribe();
    if app.folder.has_files().await {
        changes.mark_changed();
    }
    while changes.changed().await.is_ok() {
        sleep(INDEX_PAUSE).await;
        changes.mark_unchanged();
        let toolbox = app.config.current().toolbox.clone();
        let indexing = toolbox.documents().index();
        // Otherwise a long pass would keep the MCP servers of a replaced configuration running.
        drop(toolbox);
        match Box::pin(indexing).await {
            Ok(true) => {}
            Ok(false) => changes.mark_changed(),
            Err(error) => tracing::warn!(%error, "Could not index the lab folder"),
        }
        app.changes.announce("folder", None);
    }
}

async fn mirror(app: &App) {
    let mut has_failed = false;
    while app.folder.is_shared() {
        let failure = app.folder.refresh().await.err();
        if let Some(error) = failure.as_ref().filter(|_| !has_failed) {
            tracing::warn!(%error, "This box's copy of the lab folder is behind");
        }
        has_failed = failure.is_some();
        sleep(MIRROR_INTERVAL).await;
    }
}
