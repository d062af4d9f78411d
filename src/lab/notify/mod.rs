//! Delivers the outbox. Each channel gets its messages in order, and one that is down holds up no
//! other. A message may arrive twice, if its receipt is lost.

pub mod heartbeat;
mod mail;
mod ntfy;
mod sender;

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::alarms::{Alarms, Cause, Event, Message, channel_key};
use super::definitions::Catalog;
use crate::access::{Access, Secrets};
use crate::changes::Changes;
use crate::config::Config;
use crate::config::lab::Transport;
use crate::limits::lab::{CHANNEL_DOWN_AFTER, DELIVERY_PAUSE_MAX, DELIVERY_PAUSE_MIN};
use crate::mutex::lock;
use crate::record::now;
use sender::{Sender, in_time};

pub struct Notifier {
    alarms: Arc<Alarms>,
    access: Access,
    secrets: Secrets,
    changes: Changes,
    couriers: Mutex<Vec<Arc<Courier>>>,
}

/// Serves one channel until its definition changes.
struct Courier {
    sender: Sender,
    alarms: Arc<Alarms>,
    changes: Changes,
    /// Why the last delivery failed.
    error: Mutex<Option<String>>,
    /// Shared with the courier that this one replaces, whose delivery may be under way.
    delivering: Arc<tokio::sync::Mutex<()>>,
    stop: CancellationToken,
}

impl Notifier {
    pub fn new(alarms: Arc<Alarms>, access: Access, secrets: Secrets, changes: Changes) -> Self {
        Self { alarms, access, secrets, changes, couriers: Mutex::default() }
    }

    fn couriers(&self) -> MutexGuard<'_, Vec<Arc<Courier>>> {
        lock(&self.couriers)
    }

    fn courier(&self, name: &str) -> Option<Arc<Courier>> {
        self.couriers().iter().find(|it| it.sender.channel.head.name == name).cloned()
    }

    pub fn apply(&self, catalog: &Catalog, config: &Config) {
        let names = catalog.channels.iter().map(|it| it.name().to_owned()).collect();
        self.alarms.change(|board, now| board.set_channels(names, now));
        let couriers = catalog.channels.iter().map(|channel| {
            let earlier = self.courier(channel.name());
            let courier = Arc::new(Courier {
                sender: Sender::new(channel.definition.clone(), config, self.secrets.clone()),
                alarms: self.alarms.clone(),
                changes: self.changes.clone(),
                error: Mutex::default(),
                delivering: earlier.map(|it| it.delivering.clone()).unwrap_or_default(),
                stop: CancellationToken::new(),
            });
            tokio::spawn(courier.clone().run(self.access.clone()));
            courier
        });
        let couriers = couriers.collect();
        std::mem::replace(&mut *self.couriers(), couriers).iter().for_each(|it| it.stop.cancel());
        self.changes.announce("channels", None);
    }

    /// Why a channel's last delivery failed, if it did.
    pub fn error(&self, channel: &str) -> Option<String> {
        self.courier(channel)?.error().clone()
    }

    /// Sends a message at once, past the outbox. `None` if there is no such channel.
    pub async fn test(&self, channel: &str, by: &str) -> Option<Result<(), String>> {
        let text = format!("This is a test of the channel {channel}, by {by}.");
        Some(send(&self.courier(channel)?.sender, &Message::new(Event::Test, &text, now())).await)
    }
}

impl Courier {
    fn error(&self) -> MutexGuard<'_, Option<String>> {
        lock(&self.error)
    }

    async fn run(self: Arc<Self>, access: Access) {
        // Cached now, in case the store is out of reach when an alarm comes. A delivery reports any
        // error.
        let _ = self.sender.secret().await;
        let listening = async {
            if let Transport::Ntfy(topic) = &self.sender.channel.transport {
                ntfy::take_replies(&self.sender, topic, &self.alarms, &access).await;
            }
        };
        tokio::join!(self.deliver_all(), self.stop.run_until_cancelled(listening));
    }

    async fn deliver_all(&self) {
        let name = &self.sender.channel.head.name;
        let (mut saves, mut pause, mut failing_since) =
            (self.alarms.subscribe(), DELIVERY_PAUSE_MIN, None);
        while !self.stop.is_cancelled() {
            let Some(outcome) = self.deliver_next(name).await else {
                self.stop.run_until_cancelled(saves.changed()).await;
                continue;
            };
            *self.error() = outcome.clone().err();
            self.changes.announce("channels", None);
            let Err(error) = outcome else {
                (pause, failing_since) = (DELIVERY_PAUSE_MIN, None);
                continue;
            };
            if failing_since.is_none() {
                tracing::warn!(
                    channel = name,
                    error,
                    "Could not deliver a notification; trying on"
                );
            }
            let is_down =
                failing_since.get_or_insert_with(Instant::now).elapsed() >= CHANNEL_DOWN_AFTER;
            if is_down && !self.stop.is_cancelled() {
                let text = format!("The channel {name} cannot deliver: {error}");
                self.alarms.raise(Cause::of_box(channel_key(name), text));
            }
            self.stop.run_until_cancelled(sleep(pause)).await;
            pause = DELIVERY_PAUSE_MAX.min(2 * pause);
        }
    }

    /// `None` if nothing waits.
    async fn deliver_next(&self, name: &str) -> Option<Result<(), String>> {
        let _alone = self.delivering.lock().await;
        let message = self.alarms.board().waiting_for(name).next().cloned()?;
        // Otherwise a crash could leave someone with a button for an alarm that the box does not
        // know.
        self.alarms.settle().await;
        let outcome = send(&self.sender, &message).await;
        Some(
            outcome
                .map(|()| self.alarms.change(|board, now| board.delivered(&message.id, name, now))),
        )
    }
}

async fn send(sender: &Sender, message: &Message) -> Result<(), String> {
    let sending = async {
        match &sender.channel.transport {
            Transport::Ntfy(topic) => ntfy::publish(sender, topic, message).await,
            Transport::Webhook(url) => sender.call_webhook(url.expose(), message).await,
            Transport::Smtp(server) => mail::send(sender, server, message).await,
        }
    };
    in_time(Box::pin(sending)).await
}
