//! The stored threads: finding, claiming, changing, stopping and deleting them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::{OwnedMutexGuard, mpsc};

use super::identities::Identities;
use super::live::{Lanes, Slot, Tails};
use super::read::{Feed, MessageFeed, Search, Span, Thread};
use super::request::{Admitted, Refusal};
use super::withdrawn;
use super::writer::Writer;
use crate::changes::Changes;
use crate::journal::{AllRows, Claim, ClaimError, Claimed, Journal, Listing, Signal, Signalled};
use crate::limits::{CLAIM_ATTEMPTS_MAX, CLAIM_RETRY_PAUSE};
use crate::record::{Address, FORMAT, Head, Metadata, Row, Seq, ThreadKey, ThreadKind, now};
use crate::runs::{Executor, Withdrawal};
use crate::shutdown::Shutdown;
use crate::store::Store;
use crate::tools;

pub struct Threads {
    pub(super) tails: Tails,
    pub(super) shutdown: Shutdown,
    pub(super) journal: Arc<dyn Journal>,
    pub(super) store: Arc<dyn Store>,
    pub(super) state_dir: Arc<Path>,
    identities: Identities,
    runs: Arc<Executor>,
    lanes: Lanes,
}

impl Threads {
    pub fn new(
        identity: String,
        journal: Arc<dyn Journal>,
        store: Arc<dyn Store>,
        runs: Arc<Executor>,
        state_dir: Arc<Path>,
        shutdown: Shutdown,
        changes: Changes,
    ) -> Self {
        let (tails, lanes) = (Tails::new(changes), Lanes::default());
        let identities = Identities::new(identity, journal.clone(), store.clone());
        Self { tails, shutdown, identities, journal, store, runs, state_dir, lanes }
    }

    pub async fn row(&self, key: &ThreadKey) -> io::Result<Option<Row>> {
        Ok(self.journal.row(key).await?.filter(is_listed))
    }

    pub fn thread(&self, key: &ThreadKey, row: &Row) -> Thread {
        Thread {
            key: key.clone(),
            head: row.head,
            latest_turn: row.latest_turn,
            journal: self.journal.clone(),
        }
    }

    pub async fn list(
        &self,
        mut listing: Listing,
        mut search: Option<&mut Search>,
    ) -> io::Result<Vec<Row>> {
        let mut found = Vec::new();
        loop {
            let rows = self.journal.list(listing.clone()).await?;
            let is_last_page = rows.len() < listing.limit;
            for row in rows {
                listing.after = Some(listing.order.place(&row));
                let key =
                    ThreadKey { account: listing.account.clone(), session: row.session.clone() };
                let is_wanted = match &mut search {
                    _ if !is_listed(&row) => false,
                    // A thread that cannot be read, or was just deleted, must not hide the others.
                    Some(search) => {
                        search.finds(&row, self.thread(&key, &row)).await.unwrap_or(false)
                    }
                    None => true,
                };
                found.extend(is_wanted.then_some(row));
                if found.len() == listing.limit {
                    return Ok(found);
                }
            }
            if is_last_page {
                return Ok(found);
            }
        }
    }

    pub fn head_for(&self, address: &Address) -> Head {
        Head {
            format: FORMAT,
            account: address.key.account.clone(),
            kind: address.kind,
            identity: self.identities.present.clone(),
            thread: address.thread.clone(),
            at: now(),
            from: None,
        }
    }

    /// A lock that lines up this process's requests about one thread. It is held while a claim is
    /// taken, so that a rename never makes a turn fail, and a repeat finds the first request's records.
    pub async fn lane(&self, key: &ThreadKey) -> OwnedMutexGuard<()> {
        self.lanes.enter(key).await
    }

    /// With a `head`, a thread that is not there yet is made. A turn brings its `slot`.
    pub async fn claim(
        &self,
        key: &ThreadKey,
        head: Option<Head>,
        slot: Option<Slot>,
    ) -> Result<(Writer, mpsc::Receiver<Signalled>), ClaimError> {
        let Claimed { claim, signals } = self.journal.claim(key, head).await?;
        Ok((self.writer(key, claim, slot).await?, signals))
    }

    async fn writer(
        &self,
        key: &ThreadKey,
        claim: Box<dyn Claim>,
        slot: Option<Slot>,
    ) -> io::Result<Writer> {
        let state = self.thread(key, claim.row()).state().await?;
        let tail = self.tails.open(key, state.head, slot, self.shutdown.aborting.child_token());
        Writer::open(key.clone(), claim, state, tail).await
    }

    /// Fails while the disk is too full for anything new.
    pub async fn ensure_room(&self) -> io::Result<()> {
        self.journal.ensure_room().await
    }

    /// Takes a client's thread id, or the session id of a thread that exists.
    pub async fn address(&self, account: &str, kind: ThreadKind, id: &str) -> io::Result<Address> {
        if let Some(key) = ThreadKey::of_session(account, kind, id)
            && let Some(row) = self.row(&key).await?
        {
            return Ok(Address { key, kind, thread: row.thread });
        }
        let key = Box::pin(self.identities.key_for(account, kind, id)).await?;
        Ok(Address { key, kind, thread: id.to_owned() })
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

    /// Ends a turn that was left open, or deletes a copy that was left half made.
    pub async fn recover(&self, key: &ThreadKey) {
        let _lane = self.lane(key).await;
        let recovering = async {
            let Claimed { claim, .. } = self.journal.claim(key, None).await?;
            match claim.row().arriving {
                true => self.destroy(key, claim).await?,
                false => self.writer(key, claim, None).await?.release().await,
            }
            Ok(())
        };
        if let Err(ClaimError::Storage(cause)) = recovering.await {
            tracing::error!(session = key.session, error = %cause, "Could not recover a thread")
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

    /// Stops a turn of this process by the id that [`Threads::address`] takes, before anything is
    /// read from a disk that may be stalled. Says whether there was one.
    pub fn interrupt(&self, account: &str, kind: ThreadKind, id: &str) -> bool {
        let by_thread = ThreadKey::of_thread(account, kind, &self.identities.present, id);
        ThreadKey::of_session(account, kind, id)
            .iter()
            .chain([&by_thread])
            .any(|key| self.cancel(key))
    }

    fn cancel(&self, key: &ThreadKey) -> bool {
        let tail = self.tails.get(key).filter(|tail| tail.live().slot.is_some());
        tail.inspect(|tail| tail.stop.cancel()).is_some()
    }

    /// For an approval that was refused or stopped from outside its chat. It calls no model.
    pub async fn close_question(
        &self,
        key: &ThreadKey,
        call: &str,
        why: &str,
    ) -> Result<(), Refusal> {
        let _lane = self.lane(key).await;
        let claimed = self.claim(key, None, None).await;
        let (mut writer, _) = claimed.map_err(|failure| Refusal::of_claim(key, failure))?;
        let closed = writer.close_question(call, why).await;
        writer.release().await;
        Ok(closed?)
    }

    /// Returns once the turn has ended, and says whether there was one.
    pub async fn stop(&self, key: &ThreadKey) -> io::Result<bool> {
        // First, since the lane and the journal may both be waiting for the disk or for NATS.
        let was_here = self.cancel(key);
        // A turn that is being admitted is stopped too.
        drop(self.lane(key).await);
        Ok(self.journal.signal(key, Signal::Stop).await? || was_here)
    }

    /// The threads, of any account, that this process holds.
    pub fn running(&self) -> Vec<ThreadKey> {
        self.tails.keys()
    }

    /// See [`Journal::changed_after`].
    pub async fn changed_on_any_box(&self, place: &mut Option<u64>) -> io::Result<Vec<ThreadKey>> {
        self.journal.changed_after(place).await
    }

    pub async fn delete(self: &Arc<Self>, key: &ThreadKey) -> Result<(), Refusal> {
        self.delete_as_of(key, None).await
    }

    /// Refuses if a run has begun after record `revision`.
    pub async fn delete_as_of(
        self: &Arc<Self>,
        key: &ThreadKey,
        revision: Option<Seq>,
    ) -> Result<(), Refusal> {
        let (threads, key) = (self.clone(), key.clone());
        let deleting = async move {
            let _lane = threads.lane(&key).await;
            if let Some(revision) = revision
                && let Some(row) = threads.row(&key).await?
                && let Ok(state) = threads.thread(&key, &row).state().await
                && !state.is_known_at(revision)
            {
                return Err(Refusal::Stale);
            }
            let claimed = threads
                .journal
                .claim(&key, None)
                .await
                .map_err(|failure| Refusal::of_claim(&key, failure))?;
            // A thread that cannot be read can still be deleted.
            let state = threads.thread(&key, claimed.claim.row()).state().await.unwrap_or_default();
            if let Some((call, _)) = state.question() {
                threads.runs.withdraw_in(&key, Withdrawal::Dropped("its chat was deleted"));
                withdrawn::add(&*threads.store, &key, &call.id).await;
            }
            Ok(threads.destroy(&key, claimed.claim).await?)
        };
        self.shutdown.tasks.spawn(deleting).await.map_err(io::Error::from)?
    }

    pub(super) async fn destroy(&self, key: &ThreadKey, claim: Box<dyn Claim>) -> io::Result<()> {
        // The files go first, so that a crash leaves none that no thread names.
        self.store.remove_all(&key.blob_prefix()).await?;
        tools::remove_thread_folder(&self.state_dir, key).await?;
        let deleted = claim.delete().await;
        self.tails.announce(key);
        deleted
    }

    /// The first account after `after`, in the order of their ids, that has a thread.
    pub async fn next_account(&self, after: String) -> io::Result<Option<String>> {
        self.journal.next_account(after).await
    }

    /// Deletes all of an account's threads, files and memories. It can be repeated after a failure.
    pub async fn erase_account(self: &Arc<Self>, account: &str) -> Result<(), Refusal> {
        // These go first, since it is by its threads that an account is found again.
        for owner in self.store.folders("memories", account).await? {
            self.store.remove_all(&format!("memories/{owner}")).await?;
        }
        let outside_chats = ThreadKey::outside_chats(account);
        self.store.remove_all(&outside_chats.blob_prefix()).await?;
        tools::remove_thread_folder(&self.state_dir, &outside_chats).await?;
        for kind in ThreadKind::ALL {
            let mut rows = AllRows::new(&*self.journal, account, kind);
            while let Some(Row { session, .. }) = rows.next().await? {
                let key = ThreadKey { account: account.to_owned(), session };
                self.stop(&key).await?;
                self.delete(&key).await?;
            }
        }
        Ok(self.identities.forget(account).await?)
    }

    /// The latest run as far as it has come. Its end has no ending if it is still running.
    pub async fn latest_run(&self, key: &ThreadKey) -> io::Result<Option<MessageFeed>> {
        let Some(row) = self.row(key).await? else { return Ok(None) };
        let thread = self.thread(key, &row);
        let state = thread.state().await?;
        Ok(state.run.zip(state.turn).map(|((seq, run), turn)| {
            let span = Span { turn: turn.seq, shown_from: seq, run: seq };
            MessageFeed::new(Feed::follow(thread, None, span), seq, run, false)
        }))
    }

    pub async fn rename(self: &Arc<Self>, key: &ThreadKey, title: String) -> Result<(), Refusal> {
        self.amend(key, None, Signal::Title(title)).await
    }

    /// Makes every tool that was approved for always ask again, in a running turn too.
    pub async fn ask_again(self: &Arc<Self>, key: &ThreadKey) -> Result<(), Refusal> {
        self.amend(key, None, Signal::AskAgain).await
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
        let (threads, key) = (self.clone(), key.clone());
        let amending = async move {
            for _ in 0..CLAIM_ATTEMPTS_MAX {
                let lane = threads.lane(&key).await;
                if threads.amend_in_lane(&key, head.clone(), signal.clone()).await? {
                    return Ok(());
                }
                drop(lane);
                tokio::time::sleep(CLAIM_RETRY_PAUSE).await;
            }
            Err(Refusal::Claimed(key.session))
        };
        self.shutdown.tasks.spawn(amending).await.map_err(io::Error::from)?
    }

    /// For a caller that holds the thread's lane. `false`: the claim is changing hands; try again.
    pub async fn amend_in_lane(
        &self,
        key: &ThreadKey,
        head: Option<Head>,
        signal: Signal,
    ) -> Result<bool, Refusal> {
        match self.claim(key, head, None).await {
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

/// Until its first request is admitted, a thread has only its head.
fn is_listed(row: &Row) -> bool {
    row.head > 1 && !row.arriving
}
