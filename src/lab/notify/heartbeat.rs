//! Tells something outside that the box lives, so that it can notice when the box does not.

use std::sync::Arc;
use std::time::Duration;

use hyper::{HeaderMap, Method};
use tokio::time::{Instant, sleep};

use super::ntfy;
use super::sender::{Sender, in_time, request};
use crate::access::Secrets;
use crate::config::lab::{Heartbeat, HeartbeatTarget, Transport};
use crate::config::{Config, Secret};
use crate::lab::alarms::{Alarms, Cause};
use crate::lab::definitions::Catalog;
use crate::limits::lab::{CHANNEL_DOWN_AFTER, DELIVERY_PAUSE_MAX};
use crate::net::{Client, Response};
use crate::series::Series;

/// The alarms for a heartbeat that fails, and for one whose channel does not exist.
pub const KEY: &str = "heartbeat";
pub const NO_CHANNEL_KEY: &str = "heartbeat without channel";
/// The shortest delay that ntfy takes.
const NTFY_DELAY_MIN: Duration = Duration::from_secs(10);

pub struct Beater {
    every: Duration,
    target: Target,
}

enum Target {
    Url(Client, Secret),
    Ntfy(Sender),
}

impl Beater {
    /// Fails if the heartbeat's channel is not in `catalog`.
    pub fn new(
        Heartbeat { target, every }: Heartbeat,
        config: &Config,
        catalog: &Catalog,
        secrets: Secrets,
    ) -> Result<Self, String> {
        let target = match target {
            HeartbeatTarget::Url { url, allow_http } => {
                Target::Url(Client::new(None, allow_http, config.llm.proxy.clone()), url)
            }
            HeartbeatTarget::Ntfy(name) => {
                Target::Ntfy(Sender::new(catalog.ntfy_channel(&name)?, config, secrets))
            }
        };
        Ok(Self { every, target })
    }

    /// Runs for ever.
    pub async fn run(self, alarms: Arc<Alarms>, series: Series) {
        let mut failing_since = None;
        loop {
            let began = Instant::now();
            let pause = match in_time(Box::pin(self.beat(&series))).await {
                Ok(()) => {
                    failing_since = None;
                    alarms.clear(KEY, "The heartbeat gets through again.");
                    self.every
                }
                Err(error) => {
                    if failing_since.get_or_insert(began).elapsed() >= CHANNEL_DOWN_AFTER {
                        alarms.raise(Cause::of_box(KEY, format!("The heartbeat fails: {error}")));
                    }
                    self.every.min(DELIVERY_PAUSE_MAX)
                }
            };
            sleep(pause.saturating_sub(began.elapsed())).await;
        }
    }

    async fn beat(&self, series: &Series) -> Result<(), String> {
        // A box whose disk hangs is as good as dead.
        series.sync().await.map_err(|cause| format!("the readings cannot be synced: {cause}"))?;
        match &self.target {
            Target::Url(client, url) => {
                let response =
                    request(client, Method::GET, url.expose(), HeaderMap::new(), String::new());
                response.await.map(Response::release)
            }
            Target::Ntfy(sender) => {
                let Transport::Ntfy(topic) = &sender.channel.transport else {
                    unreachable!("`new` takes no other channel")
                };
                ntfy::put_off_silence_notice(sender, topic, NTFY_DELAY_MIN.max(2 * self.every))
                    .await
            }
        }
    }
}
