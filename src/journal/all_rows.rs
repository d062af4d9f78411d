//! Every row of one account and kind, oldest first, read a page at a time.

use std::io;

use super::{Journal, Listing, Order};
use crate::limits::tools::LIST_BATCH_MAX;
use crate::record::{Row, ThreadKind};

pub struct AllRows<'a> {
    journal: &'a dyn Journal,
    listing: Listing,
    page: std::vec::IntoIter<Row>,
}

impl<'a> AllRows<'a> {
    pub fn new(journal: &'a dyn Journal, account: &str, kind: ThreadKind) -> Self {
        let (account, order) = (account.to_owned(), Order::Oldest);
        let listing = Listing { account, kind, order, after: None, limit: LIST_BATCH_MAX };
        Self { journal, listing, page: Default::default() }
    }

    pub async fn next(&mut self) -> io::Result<Option<Row>> {
        if self.page.len() == 0 {
            self.page = self.journal.list(self.listing.clone()).await?.into_iter();
        }
        Ok(self.page.next().inspect(|row| self.listing.after = Some(self.listing.order.place(row))))
    }
}
