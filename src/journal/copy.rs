//! Copying a thread from one back end to the other, record for record.

use std::io;

use super::{Claim, ClaimError, Cursor, Durability, Journal, Log, Parts};
use crate::limits::COPY_RECORDS_MAX;
use crate::record::{Head, Record, Row, Seq, ThreadKey};
use crate::store::copy::Copied;

/// Every record in turn, with a run of damaged ones spelled out, so that each keeps its number.
struct Records {
    cursor: Cursor,
    given: Seq,
    through: Seq,
    ahead: Option<(Seq, Record)>,
}

impl Records {
    fn new(log: Box<dyn Log>, through: Seq) -> Self {
        Self { cursor: Cursor::new(log, Parts::Include, through), given: 0, through, ahead: None }
    }

    async fn next(&mut self) -> io::Result<Option<Record>> {
        if self.given == self.through {
            return Ok(None);
        }
        if self.ahead.is_none() {
            self.ahead = self.cursor.next(self.through).await?;
        }
        self.given += 1;
        let found = self.ahead.take_if(|(seq, _)| *seq == self.given);
        Ok(Some(found.map_or(Record::Damaged, |(_, record)| record)))
    }

    /// Whether the two are the same as far as the shorter goes. Both are left there.
    async fn agree(&mut self, other: &mut Self) -> io::Result<bool> {
        for _ in 0..self.through.min(other.through) {
            if self.next().await? != other.next().await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub struct Original<'a> {
    pub key: &'a ThreadKey,
    pub row: Row,
    pub log: &'a dyn Fn() -> Box<dyn Log>,
}

impl Original<'_> {
    fn records(&self) -> Records {
        Records::new((self.log)(), self.row.head)
    }

    /// Adds what `to` lacks. A thread there with other records is kept, unless told to `replace`.
    pub async fn copy(&self, to: &dyn Journal, replace: bool) -> io::Result<Copied> {
        if self.row.latest_turn.is_some() && self.row.ended.is_none() {
            return Err(io::Error::other("a turn is open in it; copy again once that has ended"));
        }
        let Some(Record::Head(head)) = self.records().next().await? else {
            return Err(io::Error::other("its first record is damaged"));
        };
        let (mut claim, mut records) = (self.claim(to, &head).await?, self.records());
        let found = claim.row().head;
        if !records.agree(&mut Records::new(to.log(self.key), found)).await? {
            if !replace {
                claim.release().await;
                return Ok(Copied::Differs);
            }
            claim.delete().await?;
            (claim, records) = (self.claim(to, &head).await?, self.records());
            records.next().await?;
        }
        let appended = append_rest(&mut *claim, records).await;
        claim.release().await;
        appended
    }

    async fn claim(&self, to: &dyn Journal, head: &Head) -> io::Result<Box<dyn Claim>> {
        match to.claim(self.key, Some(head.clone())).await {
            Ok(claimed) => Ok(claimed.claim),
            Err(ClaimError::Storage(cause)) => Err(cause),
            Err(refusal) => Err(io::Error::other(format!("at the destination, {refusal}"))),
        }
    }

    /// Fails unless the thread in `to` starts with all of this one.
    pub async fn verify(&self, to: &dyn Journal) -> io::Result<()> {
        let found = to.row(self.key).await?.map_or(0, |row| row.head);
        let mut copy = Records::new(to.log(self.key), found);
        match found >= self.row.head && self.records().agree(&mut copy).await? {
            true => Ok(()),
            false => Err(io::Error::other("the copy does not read back as it was written")),
        }
    }
}

async fn append_rest(claim: &mut dyn Claim, mut records: Records) -> io::Result<Copied> {
    let (mut batch, mut copied) = (Vec::new(), Copied::AlreadyThere);
    while let Some(record) = records.next().await? {
        batch.push(record);
        let is_last = records.given == records.through;
        if is_last || batch.len() == COPY_RECORDS_MAX {
            let durability = if is_last { Durability::Synced } else { Durability::Written };
            claim.append(&std::mem::take(&mut batch), durability).await?;
            copied = Copied::Written;
        }
    }
    Ok(copied)
}
