//! Taking a thread, from nobody or from a dead box, and appending to it.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::lease::{Lease, taken_over};
use super::mirror::Mirror;
use super::place::{Place, subject};
use super::status::{Holder, Look, Status};
use super::{Shared, signals};
use crate::journal::claims::ClaimGuard;
use crate::journal::{Claim, ClaimError, Claimed, Durability, line};
use crate::limits::{CLAIM_ATTEMPTS_MAX, CLAIM_RETRY_PAUSE};
use crate::record::{Head, Record, Row, ThreadKey, now, random_hex};

struct JetStreamClaim {
    hold: ClaimGuard,
    lease: Arc<Lease>,
    log: String,
    place: Place,
    mirror: Arc<Mirror>,
    /// False once a write has failed or was abandoned: it may yet arrive.
    sound: bool,
    _tasks: [AbortOnDropHandle<()>; 2],
}

pub async fn take(
    shared: &Arc<Shared>,
    key: &ThreadKey,
    head: Option<Head>,
) -> Result<Claimed, ClaimError> {
    let (hold, signals) = shared.claims.take(key)?;
    let id = format!("{}.{}", shared.process, random_hex::<8>());
    let (lease, mut place, was_held) = win(shared, key, &id, head.as_ref()).await?;
    let tasks = [
        tokio::spawn(lease.clone().keep()),
        tokio::spawn(signals::serve(shared.clone(), key.clone(), id)),
    ];
    let _tasks = tasks.map(AbortOnDropHandle::new);
    let (log, mut mirrored) = (subject(&shared.streams, "log", key), None);
    if was_held || place.at == 0 {
        if !place.life.is_empty() {
            mirrored = fence(&lease, &log, &mut place, head.as_ref()).await?;
            lease.advance(&place).await?;
        }
        if place.row.head == 0 {
            lease.delete().await?;
            return Err(ClaimError::NoThread);
        }
    }
    shared.mirrors.forget_other_lives(key, &place.life);
    let mirror = shared.mirrors.of(key);
    if let Some(lines) = mirrored {
        mirror.offer(0, &place, lines).await;
    }
    hold.publish(&place.row);
    let claim = JetStreamClaim { hold, lease, log, place, mirror, sound: true, _tasks };
    Ok(Claimed { claim: Box::new(claim), signals })
}

/// Gets the lease, the log's place, and whether the last holder failed to release it.
async fn win(
    shared: &Arc<Shared>,
    key: &ThreadKey,
    id: &str,
    head: Option<&Head>,
) -> Result<(Arc<Lease>, Place, bool), ClaimError> {
    for _ in 0..CLAIM_ATTEMPTS_MAX {
        let Look { revision, mut status, live } = shared.look(key).await?;
        shared.catch_up(key, &mut status).await?;
        if live.is_some_and(|holder| !shared.is_mine(&holder)) {
            let row = &status.place.row;
            if row.latest_turn.is_some() && row.ended.is_none() {
                break;
            }
            // Its holder is renaming it, or has just ended a turn, or is about to begin one.
            sleep(CLAIM_RETRY_PAUSE).await;
            continue;
        }
        let holder = Holder { id: id.to_owned(), since: now() };
        let was_held = status.holder.replace(holder).is_some();
        if !status.exists() {
            let log = subject(&shared.streams, "log", key);
            shared.streams.logs.purge(&log, std::mem::take(&mut status.place.at)).await?;
            match head {
                Some(head) => begin_life(&mut status, key, head),
                None if was_held => {}
                None => return Err(ClaimError::NoThread),
            }
        }
        let place = status.place.clone();
        if let Some(lease) = Lease::take(shared, key, revision, status).await? {
            return Ok((lease, place, was_held));
        }
    }
    Err(ClaimError::Held)
}

fn begin_life(status: &mut Status, key: &ThreadKey, head: &Head) {
    let row = Row { session: key.session.clone(), created: head.at, ..Row::default() };
    status.format = head.format;
    status.place = Place { life: random_hex::<8>(), at: 0, row };
}

/// Appends a message, so that any late write of an earlier holder is refused. It is the head of a
/// new thread, or else empty. Returns its lines if they are the whole log.
async fn fence(
    lease: &Lease,
    log: &str,
    place: &mut Place,
    head: Option<&Head>,
) -> io::Result<Option<Vec<u8>>> {
    let streams = &lease.shared.streams;
    let mut has_lost_records = false;
    for _ in 0..CLAIM_ATTEMPTS_MAX {
        let record = match head {
            Some(head) if place.row.head == 0 => Some(Record::Head(head.clone())),
            _ => has_lost_records.then_some(Record::Damaged),
        };
        let mut after = place.clone();
        let lines = line::encode_after(&mut after.row, record.as_slice())?;
        if after.write(streams, log, &lines).await? {
            let is_whole = std::mem::replace(place, after).at == 0;
            return Ok(is_whole.then_some(lines));
        }
        while place.read_on(streams, log).await?.is_some() {}
        let last = streams.logs.last(log).await?.map_or(0, |last| last.revision);
        if last < place.at {
            (place.at, has_lost_records) = (last, true);
        }
        // The write that came first may be a later holder's. This then fails, and leaves it be.
        lease.renew().await?;
    }
    Err(io::Error::other("something else keeps writing to the thread's log"))
}

#[async_trait]
impl Claim for JetStreamClaim {
    fn row(&self) -> &Row {
        &self.place.row
    }

    /// Whatever the durability, it waits until a majority of the servers have the records.
    async fn append(&mut self, records: &[Record], _: Durability) -> io::Result<()> {
        self.lease.ensure_not_lost()?;
        if !self.sound {
            return Err(io::Error::other("an earlier write to the journal failed"));
        }
        let mut after = self.place.clone();
        let lines = line::encode_after(&mut after.row, records)?;
        self.sound = false;
        if !after.write(&self.lease.shared.streams, &self.log, &lines).await? {
            return Err(taken_over());
        }
        self.mirror.offer(self.place.at, &after, lines).await;
        self.lease.advance(&after).await?;
        (self.place, self.sound) = (after, true);
        self.hold.publish(&self.place.row);
        Ok(())
    }

    async fn release(self: Box<Self>) {
        let released = match self.place.row.head {
            ..=1 if self.sound => self.lease.delete().await,
            _ => self.lease.end(self.sound).await,
        };
        if let Err(cause) = released {
            tracing::warn!(session = self.hold.key.session, error = %cause, "Left a claim to lapse");
        }
    }

    async fn delete(self: Box<Self>) -> io::Result<()> {
        self.lease.delete().await
    }
}
