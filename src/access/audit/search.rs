//! Reading the audit log, newest first, holding one page of each series.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::Logged;
use super::pages::{HEAD, Head, Page, RING_HEAD, Series};
use crate::record::Millis;
use crate::store::Store;

/// The shape of the ring that [`RING_HEAD`] heads.
const RING_PAGES: u64 = 128;
const RING_PAGE_ENTRIES: u64 = 32;

/// An entry must meet all that is set. Letter case does not count.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only entries with a lower `seq`.
    pub before: Option<u64>,
    /// Each of its words must stand somewhere in the entry.
    pub text: String,
    /// The person who acted or approved.
    pub who: Option<String>,
    /// Both ends count.
    pub from: Option<Millis>,
    pub to: Option<Millis>,
}

impl Filter {
    fn passes(&self, entry: &Logged) -> bool {
        let approvers = entry.run.iter().flat_map(|run| &run.approved_by);
        let people = approvers.chain([&entry.who]);
        let of_run = entry.run.iter().flat_map(|run| [&run.id, &run.tool]);
        let outcome = entry.run.iter().flat_map(|run| run.state.iter().chain(&run.cleanup));
        let texts = people.clone().chain([&entry.action, &entry.detail]).chain(&entry.token);
        let texts = texts.chain(of_run).chain(outcome);
        let has = |word| texts.clone().any(|text| text.to_lowercase().contains(word));

        self.from.is_none_or(|from| entry.time >= from)
            && self.to.is_none_or(|to| entry.time <= to)
            && self.who.iter().all(|who| people.clone().any(|name| name.to_lowercase() == *who))
            && self.text.split_whitespace().all(has)
    }
}

pub struct Search {
    store: Arc<dyn Store>,
    filter: Filter,
    cursors: Vec<Cursor>,
}

/// A place in one series.
struct Cursor {
    /// `None` for the ring.
    series: Option<Series>,
    /// What is left of the page in hand, oldest first.
    entries: Vec<Logged>,
    unread: Range<u64>,
    /// Entries from this `seq` on were given already, or are not wanted.
    before: u64,
}

impl Search {
    pub(super) async fn begin(store: Arc<dyn Store>, mut filter: Filter) -> io::Result<Self> {
        filter.text = filter.text.to_lowercase();
        filter.who = filter.who.map(|who| who.trim().to_lowercase());
        let before = filter.before.unwrap_or(u64::MAX);
        let head: Head = store.read(HEAD).await?.unwrap_or_default();
        let ring: Vec<Logged> = store.read(RING_HEAD).await?.unwrap_or_default();

        let ring_end = ring.first().map_or(0, |first| (first.seq - 1) / RING_PAGE_ENTRIES);
        let ring_pages = ring_end.saturating_sub(RING_PAGES)..ring_end;
        let mut cursors = vec![
            Cursor { series: None, entries: ring, unread: ring_pages, before },
            Cursor { series: None, entries: head.entries, unread: 0..0, before },
        ];
        for (series, extent) in Series::ALL.into_iter().zip(head.extents) {
            let mut cursor = Cursor {
                series: Some(series),
                entries: Vec::new(),
                unread: extent.pages(),
                before: before.min(head.moved + 1),
            };
            if before <= head.moved {
                cursor.skip_newer_pages(&store).await?;
            }
            cursors.push(cursor);
        }
        Ok(Self { store, filter, cursors })
    }

    pub async fn next(&mut self) -> io::Result<Option<Logged>> {
        loop {
            for cursor in &mut self.cursors {
                cursor.fill(&self.store).await?;
            }
            let next_seq = |cursor: &&mut Cursor| cursor.entries.last().map(|entry| entry.seq);
            match self.cursors.iter_mut().max_by_key(next_seq).and_then(Cursor::pop) {
                Some(entry) if !self.filter.passes(&entry) => {}
                found => return Ok(found),
            }
        }
    }
}

impl Cursor {
    /// A page that was dropped meanwhile is empty.
    async fn page(&self, store: &Arc<dyn Store>, number: u64) -> io::Result<Vec<Logged>> {
        let entries = match self.series {
            Some(series) => store.read(&series.key(number)).await?.map(|page: Page| page.entries),
            None => store.read(&format!("audit/{}", number % RING_PAGES)).await?,
        };
        Ok(entries.unwrap_or_default())
    }

    async fn skip_newer_pages(&mut self, store: &Arc<dyn Store>) -> io::Result<()> {
        let mut wanted = self.unread.start;
        while wanted + 1 < self.unread.end {
            let middle = wanted.midpoint(self.unread.end);
            match self.page(store, middle).await?.first() {
                Some(first) if first.seq >= self.before => self.unread.end = middle,
                _ => wanted = middle,
            }
        }
        Ok(())
    }

    /// Leaves the next entry at the end of `entries`, if there is one.
    async fn fill(&mut self, store: &Arc<dyn Store>) -> io::Result<()> {
        loop {
            while self.entries.pop_if(|entry| entry.seq >= self.before).is_some() {}
            if !self.entries.is_empty() {
                return Ok(());
            }
            let Some(number) = self.unread.next_back() else { return Ok(()) };
            self.entries = self.page(store, number).await?;
        }
    }

    fn pop(&mut self) -> Option<Logged> {
        self.entries.pop().inspect(|entry| self.before = entry.seq)
    }
}
