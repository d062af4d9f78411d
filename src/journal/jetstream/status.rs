//! A thread's status: one value, which holds its row and is also its lease.

use std::io;

use serde::{Deserialize, Serialize};

use super::Shared;
use super::place::{Place, subject};
use crate::limits::nats::{APPENDS_PER_RENEWAL_MAX, LEASE};
use crate::record::{FORMAT, Millis, ThreadKey};
use crate::store::disk::refuse_newer;
use crate::store::jetstream::{Message, Revision};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Status {
    /// The format of the thread's records.
    pub format: u32,
    /// While there is a holder, the log may go on past `place`.
    pub holder: Option<Holder>,
    /// With no `life`, the thread is deleted, and its log up to here may still be there.
    pub place: Place,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Holder {
    /// `<process>.<claim>`. Empty once the holder has left without knowing where the log ends.
    pub id: String,
    pub since: Millis,
}

impl Status {
    pub fn of(message: &Message) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let body = message.body()?;
        refuse_newer("the thread", serde_json::from_slice::<Version>(&body)?.format, FORMAT)?;
        Ok(serde_json::from_slice(&body)?)
    }

    pub fn exists(&self) -> bool {
        !self.place.life.is_empty()
    }
}

#[derive(Default)]
pub struct Look {
    pub revision: Revision,
    pub status: Status,
    /// The holder's id, while its lease lasts.
    pub live: Option<String>,
}

impl Shared {
    pub(super) async fn look(&self, key: &ThreadKey) -> io::Result<Look> {
        let values = &self.streams.values;
        let Some(message) = values.last(&subject(&self.streams, "thread", key)).await? else {
            return Ok(Look::default());
        };
        let status = Status::of(&message)?;
        let id = status.holder.as_ref().map_or("", |holder| &holder.id);
        let is_void = id.is_empty()
            || self.is_mine(id) && !self.claims.has(key)
            || values.is_older(&message, LEASE).await?;
        let live = (!is_void).then(|| id.to_owned());
        Ok(Look { revision: message.revision, status, live })
    }

    pub(super) fn is_mine(&self, holder: &str) -> bool {
        holder.starts_with(&self.process)
    }

    /// Adds to `status` what its holder has appended since it last renewed its lease.
    pub(super) async fn catch_up(&self, key: &ThreadKey, status: &mut Status) -> io::Result<()> {
        if status.holder.is_some() && status.exists() {
            let (place, log) = (&mut status.place, subject(&self.streams, "log", key));
            self.mirrors.shortcut(key, place);
            for _ in 0..=APPENDS_PER_RENEWAL_MAX {
                if place.read_on(&self.streams, &log).await?.is_none() {
                    break;
                }
            }
        }
        self.mirrors.forget_other_lives(key, &status.place.life);
        Ok(())
    }
}
