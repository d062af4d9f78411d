//! From a request to a running turn: the checks in their order, the slot and the claim.

use std::io;
use std::sync::Arc;

use super::decide::{Decider, Decision, Opening};
use super::feed::Feed;
use super::opening::{Opened, open};
use super::request::{Address, Admitted, Refusal, Request, Wish};
use super::run::Runner;
use super::writer::Writer;
use super::{Agent, Setup, Thread};
use crate::access::Role;
use crate::journal::ClaimError;
use crate::record::{Answer, FORMAT, Head, Row, fresh_id, now};

/// A request that was not refused.
pub(super) enum Passed {
    /// It needs no run.
    Done(Box<Admitted>),
    /// It has a slot and the claim.
    ToRun(Box<Runner>, Opening),
}

impl Agent {
    /// Returns once what the request brings is on the device. From here on a hang-up changes nothing.
    pub async fn admit(self: &Arc<Self>, mut request: Request) -> Result<Admitted, Refusal> {
        let agent = self.clone();
        self.tasks
            .spawn(async move {
                let _lane = agent.lane(&request.address.key).await;
                let passed = agent.pass_in_lane(&mut request).await?;
                agent.begin(passed, request).await
            })
            .await
            .map_err(io::Error::from)?
    }

    /// A request that is refused is left whole, and can be tried again.
    pub(super) async fn pass_in_lane(
        self: &Arc<Self>,
        request: &mut Request,
    ) -> Result<Passed, Refusal> {
        let key = request.address.key.clone();
        let setup = self.fresh_setup().await;
        // The tail first: without one, the row is final.
        let tail = self.tails.get(&key);
        let row = self.row(&key).await?;
        check(request, row.is_some())?;
        let row = row.unwrap_or_default();
        let thread = self.thread(&key, &row);
        let decision = decide(&thread, row.running, &setup, request).await?;
        if !matches!(decision, Decision::Run(_)) {
            return Ok(without_a_run(decision, thread, tail));
        }

        self.journal.ensure_room().await?;
        let slot = self.slots.take().ok_or(Refusal::Busy)?;
        if self.draining.is_cancelled() {
            return Err(Refusal::Draining);
        }
        let head = matches!(request.wish, Wish::Prompt(_)).then(|| self.head_for(&request.address));
        let (writer, signals) = match Writer::open(self, &key, head, Some(slot)).await {
            Ok(opened) => opened,
            Err(ClaimError::Held) => return self.repeat_or_refuse(&row, &setup, request).await,
            Err(failure) => return Err(Refusal::of_claim(&key, failure)),
        };
        let thread = self.thread(&key, writer.row());
        let decision = match has_moved(&row, writer.row()) {
            true => decide(&thread, false, &setup, request).await,
            false => Ok(decision),
        };
        match decision {
            Ok(Decision::Run(opening)) => {
                let runner =
                    Runner::new(self.clone(), setup, request.caller.clone(), writer, signals);
                Ok(Passed::ToRun(Box::new(runner), opening))
            }
            other => {
                writer.release().await;
                other.map(|decision| without_a_run(decision, thread, None))
            }
        }
    }

    /// The same request may have reached another box at the same moment, and won.
    async fn repeat_or_refuse(
        &self,
        before: &Row,
        setup: &Setup,
        request: &mut Request,
    ) -> Result<Passed, Refusal> {
        let key = request.address.key.clone();
        if let Some(row) = self.row(&key).await?.filter(|row| row.head != before.head) {
            let thread = self.thread(&key, &row);
            if let repeat @ Decision::Repeat { .. } = decide(&thread, true, setup, request).await? {
                return Ok(without_a_run(repeat, thread, self.tails.get(&key)));
            }
        }
        Err(Refusal::Claimed(key.session))
    }

    pub(super) async fn begin(
        self: &Arc<Self>,
        passed: Passed,
        request: Request,
    ) -> Result<Admitted, Refusal> {
        let (mut runner, opening) = match passed {
            Passed::Done(admitted) => return Ok(*admitted),
            Passed::ToRun(runner, opening) => (runner, opening),
        };
        runner.via = request.envelope.via.clone();
        runner.redactor = runner.setup.toolbox.redactor().await;
        let Opened { span, message_id, repeat, afresh } =
            match open(&mut runner, request, opening).await {
                Ok(opened) => opened,
                Err(cause) => {
                    runner.writer.release().await;
                    return Err(cause.into());
                }
            };
        let mut feed = Feed::follow(runner.thread(), Some(runner.writer.tail().clone()), span);
        if afresh {
            feed.announce_afresh();
        }
        let (agent, key) = (self.clone(), runner.writer.key.clone());
        self.tasks.spawn(async move {
            if tokio::spawn(runner.run()).await.is_err() {
                tracing::error!(session = key.session, "A turn panicked");
                agent.recover(&key).await;
            }
        });
        Ok(Admitted { feed, message_id, repeat })
    }

    pub(super) fn head_for(&self, address: &Address) -> Head {
        Head {
            format: FORMAT,
            account: address.key.account.clone(),
            kind: address.kind,
            identity: self.identity.clone(),
            thread: address.thread.clone(),
            at: now(),
        }
    }
}

fn check(request: &Request, exists: bool) -> Result<(), Refusal> {
    match &request.wish {
        Wish::Prompt(_) => Ok(()),
        _ if !exists => Err(Refusal::NoThread),
        Wish::Answer(answer, _)
            if request.caller.role == Role::Viewer
                && matches!(answer.answer, Some(Answer::Approve(_))) =>
        {
            Err(Refusal::Viewer)
        }
        _ => Ok(()),
    }
}

/// Whether the thread changed between the first look and the claim.
fn has_moved(before: &Row, claimed: &Row) -> bool {
    before.running || before.head.max(1) != claimed.head
}

async fn decide(
    thread: &Thread,
    running: bool,
    setup: &Setup,
    request: &mut Request,
) -> Result<Decision, Refusal> {
    let state = thread.state().await?;
    Decider { thread, state: &state, running, setup }
        .decide(&mut request.wish, request.idempotency_key.as_deref())
        .await
}

fn without_a_run(
    decision: Decision,
    thread: Thread,
    tail: Option<Arc<super::tail::Tail>>,
) -> Passed {
    Passed::Done(Box::new(match decision {
        Decision::Repeat { span, message_id } => {
            let feed = Feed::follow(thread, tail, span).on_any_box();
            Admitted { feed, message_id, repeat: true }
        }
        Decision::Decline(halt) => {
            Admitted { feed: Feed::refusal(thread, halt), message_id: fresh_id(), repeat: false }
        }
        Decision::Run(_) => unreachable!("a run needs the claim"),
    }))
}
