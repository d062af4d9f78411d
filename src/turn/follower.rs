//! Following a thread from run to run, whoever begins them. A follower is only a place in the
//! journal, so it may fall behind by any amount.

use std::io;
use std::sync::Arc;

use tokio::time::timeout;

use super::read::{Feed, MessageEvent, MessageFeed, OpenQuestion, Span};
use super::threads::Threads;
use crate::journal::Parts;
use crate::limits::{BEHIND_QUESTION_WAIT_MAX, FOLLOWER_CHECK};
use crate::record::{Millis, Record, Seq, ThreadKey};

/// Why a stored message has no run to follow.
#[derive(Debug, thiserror::Error)]
pub enum NoRun {
    #[error("the message is stored, and waits behind a question that nobody has answered")]
    BehindQuestion,
    #[error("the conversation was reset or cut short before the message's turn")]
    CutShort,
    #[error("the box's storage failed: {0}")]
    Storage(#[from] io::Error),
}

pub struct Follower {
    threads: Arc<Threads>,
    key: ThreadKey,
    /// Tells a thread from one that was made after it was deleted.
    created: Millis,
    /// Every run that began at or before this record has been given out.
    passed: Seq,
    /// The latest turn up to there.
    turn: Seq,
}

impl Follower {
    /// From the running run if there is one, else from the next. Also gives the open question.
    pub async fn start(
        threads: &Arc<Threads>,
        key: &ThreadKey,
    ) -> io::Result<(Self, Option<OpenQuestion>)> {
        let row = threads.row(key).await?.unwrap_or_default();
        let state = threads.thread(key, &row).state().await?;
        let running = state.run.as_ref().filter(|_| state.is_open() && row.running);
        let question = state.question().filter(|_| running.is_none()).map(|(call, asked)| {
            OpenQuestion { call: call.clone(), asked: asked.clone(), announced: false }
        });
        let follower = Self {
            threads: threads.clone(),
            key: key.clone(),
            created: row.created,
            passed: running.map_or(row.head, |(seq, _)| seq - 1),
            turn: row.latest_turn.unwrap_or(1),
        };
        Ok((follower, question))
    }

    /// Whether every run that began at or before `seq` has been given out and handed back.
    pub fn has_passed(&self, seq: Seq) -> bool {
        self.passed >= seq
    }

    /// The run of the stored prompt `id`, from just after that prompt.
    pub async fn run_of(mut self, id: &str) -> Result<MessageFeed, NoRun> {
        let mut is_behind_question = false;
        loop {
            let found = match is_behind_question {
                true => timeout(BEHIND_QUESTION_WAIT_MAX, self.next_run())
                    .await
                    .map_err(|_| NoRun::BehindQuestion)?,
                false => self.look().await,
            };
            let mut feed = found?.ok_or(NoRun::CutShort)?;
            is_behind_question = loop {
                match feed.next().await {
                    MessageEvent::Prompt(prompt) if prompt.id == id => {
                        feed.answer.clear();
                        return Ok(feed);
                    }
                    MessageEvent::End(end) => {
                        break end.question.is_some() && feed.leaves_messages_waiting();
                    }
                    _ => {}
                }
            };
            self.pass(&feed);
        }
    }

    /// Waits for the next run; `None` once the box shuts down. Safe to cancel. Hand it back with
    /// [`Follower::pass`] at its end.
    pub async fn next_run(&mut self) -> io::Result<Option<MessageFeed>> {
        let threads = self.threads.clone();
        loop {
            let claimed = threads.tails.opened.notified();
            let found = Box::pin(self.look()).await?;
            if found.is_some() || threads.shutdown.draining.is_cancelled() {
                return Ok(found);
            }
            // The timer finds the runs of other boxes.
            threads.shutdown.draining.run_until_cancelled(timeout(FOLLOWER_CHECK, claimed)).await;
        }
    }

    pub fn pass(&mut self, feed: &MessageFeed) {
        let state = feed.state();
        self.passed = state.head.max(feed.seq);
        self.turn = state.turn.map_or(self.turn, |turn| turn.seq);
    }

    async fn look(&mut self) -> io::Result<Option<MessageFeed>> {
        let (threads, key) = (&self.threads, &self.key);
        // In a task, as a stalled reader stops polling this, and must not do so inside the lane.
        let snapshot = {
            let (threads, key) = (threads.clone(), key.clone());
            tokio::spawn(async move {
                let _lane = threads.lane(&key).await;
                (threads.tails.get(&key), threads.row(&key).await)
            })
        };
        let (tail, row) = snapshot.await?;
        let row = row?.unwrap_or_default();
        if row.created != self.created {
            (self.created, self.passed, self.turn) = (row.created, 0, 1);
        }
        let thread = threads.thread(key, &row);
        let mut cursor = thread.cursor(self.passed + 1, Parts::Skip);
        while let Some((seq, record)) = cursor.next(row.head).await? {
            let (turn, run, is_reset) = match record {
                Record::Turn(turn) => (seq, turn.run, turn.prompt.is_none()),
                Record::Resume(run) => (self.turn, run, false),
                _ => continue,
            };
            let feed = Feed::follow(thread, tail, Span { turn, shown_from: seq, run: seq });
            return Ok(Some(MessageFeed::new(feed.on_any_box(), seq, run, is_reset)));
        }
        self.passed = row.head;
        Ok(None)
    }
}
