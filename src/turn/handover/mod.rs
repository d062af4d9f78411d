//! Handing a chat over: a copy of it, with its files, becomes a chat of another account.
//!
//! Until its last records are synced the copy is [`Row::arriving`]. No route finds it then, and
//! whoever finds it abandoned deletes it, so nobody ever sees half of one.

mod conversation;
mod working_folder;

use std::io;

use tokio::sync::Semaphore;

use super::request::Refusal;
use super::state::State;
use super::threads::Threads;
use crate::access::Account;
use crate::journal::{Claim, ClaimError};
use crate::limits::HANDOVERS_MAX;
use crate::record::{Address, Head, Row, Seq, ThreadKey, ThreadKind, sha256_hex};
use crate::store::on_disk;
use crate::tools::thread_folder;
use conversation::Copier;

pub struct Handover {
    pub chat: ThreadKey,
    /// How far the sender had read it. If a run has begun since, nothing is sent.
    pub revision: Option<Seq>,
    /// The sender's name.
    pub from: String,
    pub to: Account,
}

pub struct HandedOver {
    pub copy: ThreadKey,
    /// The recipient had this copy already.
    pub repeat: bool,
}

impl Handover {
    /// Not safe to cancel: half a copy would take up room until the next start.
    pub async fn carry_out(&self, threads: &Threads) -> Result<HandedOver, Refusal> {
        static UNDER_WAY: Semaphore = Semaphore::const_new(HANDOVERS_MAX);
        let _permit = UNDER_WAY.try_acquire().map_err(|_| Refusal::HandingOver)?;
        let (row, state) = self.original(threads).await?;
        let address = self.address_of_copy(threads, &row).await?;
        let copy = &address.key;

        // An earlier try may have been cut short.
        threads.recover(copy).await;
        let _lane = threads.lane(copy).await;
        if threads.row(copy).await?.is_some() {
            return Ok(HandedOver { copy: address.key, repeat: true });
        }
        threads.ensure_room().await?;
        let head = Head { from: Some(self.from.clone()), ..threads.head_for(&address) };
        // If it is held or has records by now, another box got the same request.
        let mut claim = match threads.journal.claim(copy, Some(head)).await {
            Ok(claimed) => claimed.claim,
            Err(ClaimError::Storage(cause)) => return Err(cause.into()),
            Err(_) => return Err(Refusal::HandingOver),
        };
        if claim.row().head > 1 {
            claim.release().await;
            return Err(Refusal::HandingOver);
        }
        if let Err(refusal) = self.fill(threads, &row, &state, copy, &mut *claim).await {
            if let Err(error) = threads.destroy(copy, claim).await {
                tracing::warn!(session = copy.session, %error, "Could not remove half a copy");
            }
            return Err(refusal);
        }
        claim.release().await;
        threads.tails.announce(copy);
        Ok(HandedOver { copy: address.key, repeat: false })
    }

    /// The chat between two runs. It is not held while it is copied, since a log only grows.
    async fn original(&self, threads: &Threads) -> Result<(Row, State), Refusal> {
        let _lane = threads.lane(&self.chat).await;
        let claimed = threads.claim(&self.chat, None, None).await;
        let (writer, _) = claimed.map_err(|failure| Refusal::of_claim(&self.chat, failure))?;
        let (row, state) = (writer.row().clone(), writer.state.clone());
        writer.release().await;
        match self.revision {
            Some(revision) if !state.is_known_at(revision) => Err(Refusal::Stale),
            _ => Ok((row, state)),
        }
    }

    /// The same for as long as the chat does not change, so that a repeat finds the first copy.
    async fn address_of_copy(&self, threads: &Threads, row: &Row) -> io::Result<Address> {
        let version = format!("{}.{}", row.created, row.head);
        let hash = sha256_hex(&[&self.chat.account, &self.chat.session, &version, &self.to.id]);
        threads.address(&self.to.id, ThreadKind::Web, &format!("copy-{hash}")).await
    }

    async fn fill(
        &self,
        threads: &Threads,
        row: &Row,
        state: &State,
        copy: &ThreadKey,
        claim: &mut dyn Claim,
    ) -> Result<(), Refusal> {
        let mut copier =
            Copier::begin(threads, threads.thread(&self.chat, row), copy, claim).await?;
        copier.copy_all(state.carried.summary.as_ref()).await?;
        let [from, to] = [&self.chat, copy].map(|key| thread_folder(&threads.state_dir, key));
        let draining = threads.shutdown.draining.clone();
        let copied = on_disk(move || working_folder::copy(&from, &to, &draining)).await;
        if threads.shutdown.draining.is_cancelled() {
            return Err(Refusal::Draining);
        }
        copied?;
        // If it was deleted meanwhile, some of its files may have been missed.
        drop(threads.lane(&self.chat).await);
        if threads.row(&self.chat).await?.is_none_or(|now| now.created != row.created) {
            return Err(Refusal::NoThread);
        }
        Ok(copier.finish(&row.title, &self.from, &self.to.name).await?)
    }
}
