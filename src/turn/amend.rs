//! Small changes to a thread: under a brief claim if it is idle, else by the turn that holds it.

use std::io;
use std::sync::Arc;

use serde_json::Value;

use super::request::Refusal;
use super::writer::Writer;
use super::{Agent, Thread};
use crate::journal::{ClaimError, Signal};
use crate::limits::{CLAIM_ATTEMPTS_MAX, CLAIM_RETRY_PAUSE};
use crate::record::{Address, Head, Metadata, Record, Row, ThreadKey};

impl Agent {
    pub async fn rename(self: &Arc<Self>, key: &ThreadKey, title: String) -> Result<(), Refusal> {
        self.amend(key, None, Signal::Title(title)).await
    }

    /// Merges each group of `change` into the thread's metadata, key by key. A thread that is not
    /// there yet is made.
    pub async fn describe(
        self: &Arc<Self>,
        address: &Address,
        change: Metadata,
    ) -> Result<(), Refusal> {
        self.journal.ensure_room().await?;
        self.amend(&address.key, Some(self.head_for(address)), Signal::Metadata(change)).await
    }

    async fn amend(
        self: &Arc<Self>,
        key: &ThreadKey,
        head: Option<Head>,
        signal: Signal,
    ) -> Result<(), Refusal> {
        let (agent, key) = (self.clone(), key.clone());
        let amending = async move {
            for _ in 0..CLAIM_ATTEMPTS_MAX {
                let lane = agent.lane(&key).await;
                if agent.amend_in_lane(&key, head.clone(), signal.clone()).await? {
                    return Ok(());
                }
                drop(lane);
                tokio::time::sleep(CLAIM_RETRY_PAUSE).await;
            }
            Err(Refusal::Claimed(key.session))
        };
        self.tasks.spawn(amending).await.map_err(io::Error::from)?
    }

    /// Says whether it was done. If not, the claim is changing hands.
    pub(super) async fn amend_in_lane(
        &self,
        key: &ThreadKey,
        head: Option<Head>,
        signal: Signal,
    ) -> Result<bool, Refusal> {
        match Writer::open(self, key, head, None).await {
            Ok((mut writer, _)) => {
                let done = writer.amend(self.thread(key, writer.row()), signal).await;
                writer.release().await;
                Ok(done?)
            }
            Err(ClaimError::Held) => Ok(self.journal.signal(key, signal).await?),
            Err(failure) => Err(Refusal::of_claim(key, failure)),
        }
    }
}

impl Thread {
    pub async fn metadata(&self, row: &Row) -> io::Result<Metadata> {
        match &row.metadata {
            Some(json) => self.texts().json(json).await,
            None => Ok(Metadata::new()),
        }
    }
}

impl Writer {
    /// Says whether it was done.
    pub(super) async fn amend(&mut self, thread: Thread, signal: Signal) -> io::Result<bool> {
        let record = match signal {
            Signal::Stop => return Ok(false),
            Signal::Letter(letter) => return self.take_letter(letter).await,
            Signal::Title(title) => Record::Title(title),
            Signal::Metadata(change) => {
                // Damaged metadata is replaced, and must not fail the turn that was asked to do it.
                let mut metadata = thread.metadata(self.row()).await.unwrap_or_default();
                merge(&mut metadata, change);
                Record::Metadata(self.json(&metadata).await?)
            }
        };
        self.commit(vec![record]).await.map(|_| true)
    }
}

pub fn merge(metadata: &mut Metadata, change: Metadata) {
    for (name, group) in change {
        match (metadata.get_mut(&name), group) {
            (Some(Value::Object(known)), Value::Object(group)) => known.extend(group),
            (_, group) => drop(metadata.insert(name, group)),
        }
    }
}
