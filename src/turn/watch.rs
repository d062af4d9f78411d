//! Following a thread from run to run, whoever begins them. A watch is only a place in the
//! journal, so it may fall behind by any amount.

use std::io;
use std::sync::Arc;

use tokio::time::timeout;

use super::Agent;
use super::beats::{Beat, Beats};
use super::event::OpenQuestion;
use super::feed::{Feed, Span};
use crate::journal::Parts;
use crate::limits::{BEHIND_QUESTION_WAIT_MAX, WATCH_CHECK};
use crate::record::{Millis, Record, Seq, ThreadKey};

pub struct Watch {
    agent: Arc<Agent>,
    key: ThreadKey,
    /// Tells a thread from one that was made after it was deleted.
    created: Millis,
    /// No run begins at or before this record that the watcher has not had.
    passed: Seq,
    /// The latest turn up to there.
    turn: Seq,
}

impl Agent {
    /// From the running run if there is one, else from the next. Also gives the open question.
    pub async fn watch(
        self: &Arc<Self>,
        key: &ThreadKey,
    ) -> io::Result<(Watch, Option<OpenQuestion>)> {
        let row = self.row(key).await?.unwrap_or_default();
        let state = self.thread(key, &row).state().await?;
        let running = state.run.as_ref().filter(|_| state.is_open() && row.running);
        let question = state.question().filter(|_| running.is_none()).map(|(call, asked)| {
            OpenQuestion { call: call.clone(), asked: asked.clone(), announced: false }
        });
        let watch = Watch {
            agent: self.clone(),
            key: key.clone(),
            created: row.created,
            passed: running.map_or(row.head, |(seq, _)| seq - 1),
            turn: row.latest_turn.unwrap_or(1),
        };
        Ok((watch, question))
    }

    /// The latest run as far as it has come. Its end has no ending if it is still running.
    pub async fn latest_run(&self, key: &ThreadKey) -> io::Result<Option<Beats>> {
        let Some(row) = self.row(key).await? else { return Ok(None) };
        let thread = self.thread(key, &row);
        let state = thread.state().await?;
        Ok(state.run.zip(state.turn).map(|((seq, run), turn)| {
            let span = Span { turn: turn.seq, shown_from: seq, run: seq };
            Beats::new(Feed::follow(thread, None, span), seq, run, false)
        }))
    }
}

impl Watch {
    /// Whether every run that began at or before `seq` has been given out and handed back.
    pub fn has_passed(&self, seq: Seq) -> bool {
        self.passed >= seq
    }

    /// The run of the stored prompt `id`, from just after that prompt. The error says why it has none.
    pub async fn run_of(mut self, id: &str) -> Result<Beats, String> {
        let mut is_behind_question = false;
        loop {
            let found = match is_behind_question {
                true => timeout(BEHIND_QUESTION_WAIT_MAX, self.next_run()).await.map_err(|_| {
                    "the message is stored, and waits behind a question that nobody has answered"
                })?,
                false => self.look().await,
            };
            let found = found.map_err(|cause| format!("the box's storage failed: {cause}"))?;
            let mut beats =
                found.ok_or("the conversation was reset or cut short before the message's turn")?;
            is_behind_question = loop {
                match beats.next().await {
                    Beat::Prompt(prompt) if prompt.id == id => {
                        beats.answer.clear();
                        return Ok(beats);
                    }
                    Beat::End(end) => {
                        break end.question.is_some() && beats.leaves_messages_waiting();
                    }
                    _ => {}
                }
            };
            self.pass(&beats);
        }
    }

    /// Waits for the next run; `None` once the box shuts down. Safe to cancel. Hand it back with
    /// [`Watch::pass`] at its end.
    pub async fn next_run(&mut self) -> io::Result<Option<Beats>> {
        let agent = self.agent.clone();
        loop {
            let claimed = agent.tails.opened.notified();
            let found = Box::pin(self.look()).await?;
            if found.is_some() || agent.draining.is_cancelled() {
                return Ok(found);
            }
            // The timer finds the runs of other boxes.
            agent.draining.run_until_cancelled(timeout(WATCH_CHECK, claimed)).await;
        }
    }

    pub fn pass(&mut self, beats: &Beats) {
        let state = beats.feed.state();
        self.passed = state.head.max(beats.seq);
        self.turn = state.turn.map_or(self.turn, |turn| turn.seq);
    }

    async fn look(&mut self) -> io::Result<Option<Beats>> {
        let (agent, key) = (&self.agent, &self.key);
        // In a task, as a stalled reader stops polling this, and must not do so inside the lane.
        let standing = {
            let (agent, key) = (agent.clone(), key.clone());
            tokio::spawn(async move {
                let _lane = agent.lane(&key).await;
                (agent.tails.get(&key), agent.row(&key).await)
            })
        };
        let (tail, row) = standing.await?;
        let row = row?.unwrap_or_default();
        if row.created != self.created {
            (self.created, self.passed, self.turn) = (row.created, 0, 1);
        }
        let thread = agent.thread(key, &row);
        let mut cursor = thread.cursor(self.passed + 1, Parts::Skip);
        while let Some((seq, record)) = cursor.next(row.head).await? {
            let (turn, run, is_reset) = match record {
                Record::Turn(turn) => (seq, turn.run, turn.prompt.is_none()),
                Record::Resume(run) => (self.turn, run, false),
                _ => continue,
            };
            let feed = Feed::follow(thread, tail, Span { turn, shown_from: seq, run: seq });
            return Ok(Some(Beats::new(feed.on_any_box(), seq, run, is_reset)));
        }
        self.passed = row.head;
        Ok(None)
    }
}
