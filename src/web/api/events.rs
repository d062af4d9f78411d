//! `GET /api/events`: what has changed for the caller. To add a kind, announce it on `app.changes`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::Arc;

use tokio::time::{Instant, sleep, sleep_until};

use crate::access::{Caller, Role};
use crate::app::App;
use crate::changes::{Change, Subscription};
use crate::limits::HEARTBEAT;
use crate::limits::web::{EVENTS_PAUSE, OUTSIDE_CHANGES_CHECK};
use crate::net::pipe::Sink;
use crate::web::http::context::RequestContext;
use crate::web::http::failure::Outcome;
use crate::web::http::stream::event_stream;

pub async fn get(ctx: RequestContext, caller: Caller) -> Outcome {
    let (permit, app) = (ctx.open_stream()?, ctx.app.clone());
    let subscription = app.changes.subscribe(&caller.account);
    let mut runs = app.runs.subscribe();
    let mut outside = Outside { account: caller.account, seen: None, journal_place: None };
    // Before the first event, so that nothing falls between it and what the client then reads.
    let _ = outside.check(&app, &subscription).await;
    subscription.add("all", None);
    Ok(event_stream(&ctx, permit, |sink| async move {
        let relay_runs = async {
            while runs.changed().await.is_ok() {
                subscription.add("runs", None);
            }
        };
        let checking = keep_checking(&app, &subscription, outside);
        let all = async { tokio::join!(relay_runs, checking, send(&subscription, sink)) };
        app.shutdown.closing.run_until_cancelled(all).await;
        Ok(())
    }))
}

async fn send(subscription: &Subscription, sink: Sink) {
    let mut beat_at = Instant::now() + HEARTBEAT;
    loop {
        let changes = tokio::select! {
            changes = subscription.next() => changes,
            // The box's own readings always change, so they serve as the heartbeat.
            () = sleep_until(beat_at) => {
                beat_at = Instant::now() + HEARTBEAT;
                vec![Change { kind: "box", id: None }]
            }
        };
        for change in changes {
            sink.raw("data: ");
            sink.json(&change);
            sink.raw("\n\n");
        }
        sink.room().await;
        sleep(EVENTS_PAUSE).await;
    }
}

/// What a `bothy` command or another box may change without telling this process.
struct Outside {
    account: String,
    /// The account's role, and a hash of what the settings pages show.
    seen: Option<(Option<Role>, u64)>,
    journal_place: Option<u64>,
}

async fn keep_checking(app: &Arc<App>, subscription: &Arc<Subscription>, mut outside: Outside) {
    loop {
        sleep(OUTSIDE_CHANGES_CHECK).await;
        // In a task, as a stalled reader stops polling this, and must not do so inside a lock.
        let (app, subscription) = (app.clone(), subscription.clone());
        let checking = tokio::spawn(async move {
            // After a failure, the next check finds the same changes.
            let _ = outside.check(&app, &subscription).await;
            outside
        });
        let Ok(checked) = checking.await else { return };
        outside = checked;
    }
}

impl Outside {
    async fn check(&mut self, app: &App, subscription: &Subscription) -> io::Result<()> {
        let (accounts, mut hash) = (app.access.accounts().await?, DefaultHasher::new());
        let role = accounts.iter().find(|it| it.id == self.account).map(|it| it.role);
        accounts.iter().for_each(|it| (&it.id, it.role as u8).hash(&mut hash));
        app.access.tokens().await?.iter().for_each(|it| (&it.name, it.created).hash(&mut hash));
        app.secrets.list().await?.iter().for_each(|it| (&it.name, it.updated).hash(&mut hash));
        app.secrets.drops().await?.iter().for_each(|it| it.id().hash(&mut hash));
        let setup = app.config.current();
        (Arc::as_ptr(&setup), setup.toolbox.definitions().as_ptr()).hash(&mut hash);
        let settings = hash.finish();
        match self.seen.replace((role, settings)) {
            Some((before, _)) if before != role => subscription.add("me", None),
            Some((_, before)) if before != settings => subscription.add("settings", None),
            _ => {}
        }
        let threads = app.threads.changed_on_any_box(&mut self.journal_place).await?;
        for key in threads.iter().filter(|key| key.account == self.account) {
            subscription.add("thread", Some(&key.session));
        }
        Ok(())
    }
}
