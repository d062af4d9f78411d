//! What can be done to a thread beside running a turn in it.

use std::io;
use std::sync::Arc;

use super::Agent;
use super::feed::{Feed, Span};
use super::request::{Address, Admitted, Refusal, Request, Wish};
use super::writer::Writer;
use crate::access::Caller;
use crate::journal::{ClaimError, Signal};
use crate::record::{ThreadKey, ThreadKind};

impl Agent {
    /// Takes a client's thread id, or the session id of a thread that exists.
    pub async fn address(&self, account: &str, kind: ThreadKind, id: &str) -> io::Result<Address> {
        if let Some(key) = ThreadKey::of_session(account, kind, id)
            && let Some(row) = self.row(&key).await?
        {
            return Ok(Address { key, kind, thread: row.thread });
        }
        Ok(Address {
            key: ThreadKey::of_thread(account, kind, &self.identity, id),
            kind,
            thread: id.to_owned(),
        })
    }

    /// Ends the turns that a dead process left open. It calls no model and starts no tool.
    pub async fn recover_all(&self) -> io::Result<()> {
        let mut after = None;
        loop {
            let mut keys = self.journal.abandoned(after).await?;
            for key in &keys {
                self.recover(key).await;
            }
            after = keys.pop();
            if after.is_none() {
                return Ok(());
            }
        }
    }

    pub(super) async fn recover(&self, key: &ThreadKey) {
        let _lane = self.lane(key).await;
        match Writer::open(self, key, None, None).await {
            Ok((writer, _)) => writer.release().await,
            Err(ClaimError::Storage(cause)) => {
                tracing::error!(session = key.session, error = %cause, "Could not recover a thread")
            }
            Err(ClaimError::Held | ClaimError::NoThread) => {}
        }
    }

    /// The running turn from its start, if there is one.
    pub async fn rejoin(&self, key: &ThreadKey) -> io::Result<Option<Admitted>> {
        let _lane = self.lane(key).await;
        let tail = self.tails.get(key);
        let Some(row) = self.row(key).await?.filter(|row| row.running || tail.is_some()) else {
            return Ok(None);
        };
        let thread = self.thread(key, &row);
        let state = thread.state().await?;
        let Some(((seq, run), turn)) = state.run.zip(state.turn) else { return Ok(None) };
        let span = Span {
            turn: turn.seq,
            shown_from: if run.only_compacts { seq } else { turn.seq },
            run: seq,
        };
        Ok(Some(Admitted {
            feed: Feed::follow(thread, tail, span).on_any_box(),
            message_id: run.message_id,
            repeat: true,
        }))
    }

    /// Returns once the turn has ended, and says whether there was one.
    pub async fn stop(&self, key: &ThreadKey) -> io::Result<bool> {
        // A turn that is being admitted is stopped too.
        drop(self.lane(key).await);
        self.journal.signal(key, Signal::Stop).await
    }

    /// Stops the running turn, if there is one, and begins the conversation anew.
    pub async fn reset(
        self: &Arc<Self>,
        caller: &Caller,
        address: &Address,
    ) -> Result<Admitted, Refusal> {
        self.stop(&address.key).await?;
        self.admit(Request::new(caller.clone(), address.clone(), Wish::Reset)).await
    }

    /// The threads, of any account, that this process holds.
    pub fn running(&self) -> Vec<ThreadKey> {
        self.tails.keys()
    }

    pub async fn delete(self: &Arc<Self>, key: &ThreadKey) -> Result<(), Refusal> {
        let (agent, key) = (self.clone(), key.clone());
        let deleting = async move {
            let _lane = agent.lane(&key).await;
            let claimed = agent
                .journal
                .claim(&key, None)
                .await
                .map_err(|failure| Refusal::of_claim(&key, failure))?;
            // A thread that cannot be read can still be deleted.
            let state = agent.thread(&key, claimed.claim.row()).state().await.unwrap_or_default();
            if let Some((call, _)) = state.question() {
                agent.withdraw(&key, &call.id).await;
            }
            // The files go first, so that a crash leaves none that no thread names.
            agent.store.remove_all(&key.blob_prefix()).await?;
            agent.setup().toolbox.forget(&key).await?;
            Ok(claimed.claim.delete().await?)
        };
        self.tasks.spawn(deleting).await.map_err(io::Error::from)?
    }
}
