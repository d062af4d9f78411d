//! A claim's lease: renewed while the claim lasts, and lost to any other write of its value.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::time::{Instant, sleep};

use super::Shared;
use super::place::{Place, subject};
use super::status::{Holder, Status};
use crate::journal::Signal;
use crate::limits::nats::{APPENDS_PER_RENEWAL_MAX, LEASE_RENEWAL, LEASE_TRUSTED};
use crate::mutex::lock;
use crate::record::ThreadKey;
use crate::store::jetstream::{Put, Revision};

pub struct Lease {
    pub shared: Arc<Shared>,
    pub key: ThreadKey,
    /// Locked for each write, so that they go one at a time. `None` once the lease is given up.
    revision: tokio::sync::Mutex<Option<Revision>>,
    state: Mutex<State>,
}

struct State {
    status: Status,
    /// When the latest write that succeeded was begun.
    renewed: Instant,
    appends: u32,
    lost: Option<(io::ErrorKind, String)>,
}

pub fn taken_over() -> io::Error {
    io::Error::other("another box has taken the thread over, as this one was silent for too long")
}

impl Lease {
    /// `None` if the thread's value is no longer at `revision`.
    pub async fn take(
        shared: &Arc<Shared>,
        key: &ThreadKey,
        revision: Revision,
        status: Status,
    ) -> io::Result<Option<Arc<Self>>> {
        let lease = Self {
            shared: shared.clone(),
            key: key.clone(),
            revision: Some(revision).into(),
            state: State { status, renewed: Instant::now(), appends: 0, lost: None }.into(),
        };
        Ok(lease.write(false).await?.then(|| Arc::new(lease)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    async fn write(&self, is_last: bool) -> io::Result<bool> {
        let mut revision = self.revision.lock().await;
        let Some(after) = *revision else { return Ok(false) };
        let (began, streams) = (Instant::now(), &self.shared.streams);
        let (json, appends) = {
            let state = self.state();
            (serde_json::to_vec(&state.status)?, state.appends)
        };
        let subject = subject(streams, "thread", &self.key);
        let Put::Stored(stored) = streams.values.put(&subject, after, &[&json]).await? else {
            return Ok(false);
        };
        *revision = (!is_last).then_some(stored);
        let mut state = self.state();
        (state.renewed, state.appends) = (began, state.appends - appends);
        Ok(true)
    }

    pub async fn renew(&self) -> io::Result<()> {
        self.ensure_not_lost()?;
        let cause = match self.write(false).await {
            Ok(true) => return Ok(()),
            Ok(false) => taken_over(),
            Err(cause) => cause,
        };
        self.state().lost = Some((cause.kind(), cause.to_string()));
        Err(cause)
    }

    pub fn ensure_not_lost(&self) -> io::Result<()> {
        self.state().lost.clone().map_or(Ok(()), |(kind, cause)| Err(io::Error::new(kind, cause)))
    }

    /// Notes how far the log goes. If this process may have slept since it was last sure of the
    /// lease, it makes sure again: the caller may be about to start a tool.
    pub async fn advance(&self, place: &Place) -> io::Result<()> {
        let is_due = {
            let mut state = self.state();
            state.status.place.clone_from(place);
            state.appends += 1;
            state.appends >= APPENDS_PER_RENEWAL_MAX || state.renewed.elapsed() > LEASE_TRUSTED
        };
        if is_due { self.renew().await } else { self.ensure_not_lost() }
    }

    /// Renews the lease until that fails, and then stops the turn, with its tool.
    pub async fn keep(self: Arc<Self>) {
        let cause = loop {
            sleep(LEASE_RENEWAL).await;
            if let Err(cause) = self.renew().await {
                break cause;
            }
        };
        if self.revision.lock().await.is_some() {
            tracing::warn!(session = self.key.session, error = %cause, "Lost a claim");
            self.shared.claims.signal(&self.key, Signal::Stop).await;
        }
    }

    /// Gives the thread up. Unless the holder `is_sure` where the log ends, the next one looks.
    pub async fn end(&self, is_sure: bool) -> io::Result<()> {
        self.state().status.holder = (!is_sure).then(Holder::default);
        self.write(true).await.map(drop)
    }

    /// Removes the thread. Its value says so first, so that a crash leaves no half of it in use.
    pub async fn delete(&self) -> io::Result<()> {
        let at = std::mem::take(&mut self.state().status.place).at;
        self.state().status.place.at = at;
        self.renew().await?;
        let Shared { streams, mirrors, .. } = &*self.shared;
        mirrors.forget_other_lives(&self.key, "");
        streams.logs.purge(&subject(streams, "log", &self.key), at).await?;
        self.state().status.place.at = 0;
        self.end(true).await
    }
}
