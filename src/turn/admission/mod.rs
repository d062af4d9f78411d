//! From a request to a running turn: the checks in their order, the slot and the claim.

mod decide;
mod opening;

use std::io;
use std::sync::Arc;

use super::live::{Slots, Tail};
use super::read::{Feed, Thread};
use super::request::{Address, Admitted, Input, Refusal, Request};
use super::run::{RunContext, Services, run_all};
use super::setup::Setup;
use super::threads::Threads;
use crate::access::{Caller, Role};
use crate::journal::{ClaimError, Signal};
use crate::limits::{
    CLAIM_ATTEMPTS_MAX, CLAIM_RETRY_PAUSE, DIRECT_TURNS_MAX, QUEUE_MAX, QUEUED_BYTES_MAX, TURNS_MAX,
};
use crate::record::{Answer, Row, Text, WaitingMessage, WhenBusy, fresh_id};
use decide::{Decider, Decision, Opening};
use opening::{Opened, open};

/// A request that was not refused.
enum Passed {
    /// It needs no run.
    Done(Box<Admitted>),
    /// It has a slot and the claim.
    ToRun(Box<RunContext>, Opening),
}

/// Begins turns.
pub struct Agent {
    services: Arc<Services>,
    threads: Arc<Threads>,
    slots: Slots,
    direct_slots: Slots,
}

impl Agent {
    pub fn new(services: Services) -> Self {
        Self {
            threads: services.threads.clone(),
            services: services.into(),
            slots: Slots::new(TURNS_MAX),
            direct_slots: Slots::new(DIRECT_TURNS_MAX),
        }
    }

    pub fn slots_busy(&self) -> usize {
        self.slots.busy()
    }

    /// Returns once what the request brings is on the device. From here on a hang-up changes nothing.
    pub async fn admit(self: &Arc<Self>, mut request: Request) -> Result<Admitted, Refusal> {
        let agent = self.clone();
        self.services
            .shutdown
            .tasks
            .spawn(async move {
                let _lane = agent.threads.lane(&request.address.key).await;
                let passed = agent.pass_in_lane(&mut request).await?;
                agent.begin(passed, request).await
            })
            .await
            .map_err(io::Error::from)?
    }

    /// A request that is refused is left whole, and can be tried again.
    async fn pass_in_lane(self: &Arc<Self>, request: &mut Request) -> Result<Passed, Refusal> {
        let key = request.address.key.clone();
        let setup = self.services.configuration.fresh().await;
        // The live tail is taken before the row: if there is none, the row cannot be behind it.
        let tail = self.threads.tails.get(&key);
        let row = self.threads.row(&key).await?;
        check(request, row.is_some())?;
        let row = row.unwrap_or_default();
        let thread = self.threads.thread(&key, &row);
        let decision = decide(&thread, row.running, &setup, request).await?;
        let Decision::Run(opening) = &decision else {
            return Ok(without_a_run(decision, thread, tail));
        };

        // The disk's reserve is for this too.
        let is_direct = opening.is_direct();
        if !is_direct {
            self.threads.ensure_room().await?;
        }
        if request.unattended_tokens.is_some() && self.slots.busy() + 1 >= TURNS_MAX {
            return Err(Refusal::Busy);
        }
        let spare = || self.direct_slots.take().filter(|_| is_direct);
        let slot = self.slots.take().or_else(spare).ok_or(Refusal::Busy)?;
        if self.services.shutdown.draining.is_cancelled() {
            return Err(Refusal::Draining);
        }
        let head = matches!(request.input, Input::Prompt(_))
            .then(|| self.threads.head_for(&request.address));
        let (writer, signals) = match self.threads.claim(&key, head, Some(slot)).await {
            Ok(opened) => opened,
            Err(ClaimError::Held) => return self.repeat_or_refuse(&row, &setup, request).await,
            Err(failure) => return Err(Refusal::of_claim(&key, failure)),
        };
        let thread = self.threads.thread(&key, writer.row());
        let decision = match has_moved(&row, writer.row()) {
            true => decide(&thread, false, &setup, request).await,
            false => Ok(decision),
        };
        match decision {
            Ok(Decision::Run(opening)) => {
                let run = RunContext::new(
                    self.services.clone(),
                    setup,
                    request.caller.clone(),
                    writer,
                    signals,
                );
                Ok(Passed::ToRun(Box::new(run), opening))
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
        if let Some(row) = self.threads.row(&key).await?.filter(|row| row.head != before.head) {
            let thread = self.threads.thread(&key, &row);
            if let repeat @ Decision::Repeat { .. } = decide(&thread, true, setup, request).await? {
                return Ok(without_a_run(repeat, thread, self.threads.tails.get(&key)));
            }
        }
        Err(Refusal::Claimed(key.session))
    }

    async fn begin(
        self: &Arc<Self>,
        passed: Passed,
        request: Request,
    ) -> Result<Admitted, Refusal> {
        let (mut run, opening) = match passed {
            Passed::Done(admitted) => return Ok(*admitted),
            Passed::ToRun(run, opening) => (run, opening),
        };
        run.via = request.envelope.via.clone();
        run.unattended_tokens = request.unattended_tokens;
        run.redactor = run.setup.toolbox.redactor().await;
        let Opened { span, message_id, repeat, afresh } =
            match open(&mut run, request, opening).await {
                Ok(opened) => opened,
                Err(cause) => {
                    run.writer.release().await;
                    return Err(cause.into());
                }
            };
        let mut feed = Feed::follow(run.thread(), Some(run.writer.tail().clone()), span);
        if afresh {
            feed.announce_afresh();
        }
        let (agent, key) = (self.clone(), run.writer.key.clone());
        self.services.shutdown.tasks.spawn(async move {
            if tokio::spawn(run_all(*run)).await.is_err() {
                tracing::error!(session = key.session, "A turn panicked");
                agent.threads.recover(&key).await;
            }
        });
        Ok(Admitted { feed, message_id, repeat })
    }

    /// As [`Agent::admit`], but a prompt that finds a turn running is stored, not refused.
    pub async fn send(
        self: &Arc<Self>,
        request: Request,
        when_busy: WhenBusy,
    ) -> Result<(), Refusal> {
        let agent = self.clone();
        let sending = self
            .services
            .shutdown
            .tasks
            .spawn(async move { agent.deliver(request, when_busy).await });
        sending.await.map_err(io::Error::from)?
    }

    async fn deliver(
        self: &Arc<Self>,
        mut request: Request,
        when_busy: WhenBusy,
    ) -> Result<(), Refusal> {
        let key = request.address.key.clone();
        for _ in 0..CLAIM_ATTEMPTS_MAX {
            let lane = self.threads.lane(&key).await;
            let row = self.threads.row(&key).await?.unwrap_or_default();
            let state = self.threads.thread(&key, &row).state().await?;
            let spares_question = matches!(when_busy, WhenBusy::Notice | WhenBusy::Note);
            let waits = row.running || spares_question && state.question().is_some();
            if !waits && when_busy != WhenBusy::Note {
                let admitted = match self.pass_in_lane(&mut request).await {
                    // Another box began a turn just then.
                    Err(Refusal::Claimed(_)) => continue,
                    passed => self.begin(passed?, request).await?,
                };
                return admitted.feed.refusal_cause().map_or(Ok(()), |it| Err(Refusal::Spent(it)));
            }
            if waits && state.waiting() >= QUEUE_MAX {
                return Err(Refusal::QueueFull);
            }
            self.threads.ensure_room().await?;
            let message = self.waiting_message(&mut request, when_busy).await?;
            let head = Some(self.threads.head_for(&request.address));
            if self.threads.amend_in_lane(&key, head, Signal::Message(message)).await? {
                if waits {
                    tracing::info!(session = key.session, "Stored a message for a busy thread");
                }
                return Ok(());
            }
            drop(lane);
            tokio::time::sleep(CLAIM_RETRY_PAUSE).await;
        }
        Err(Refusal::Claimed(key.session))
    }

    async fn waiting_message(
        &self,
        request: &mut Request,
        when_busy: WhenBusy,
    ) -> Result<Box<WaitingMessage>, Refusal> {
        let Request { caller, input: Input::Prompt(prompt), envelope, .. } = request else {
            unreachable!("only a prompt is sent");
        };
        if prompt.text.bytes() > QUEUED_BYTES_MAX as u64 {
            return Err(Refusal::TooLongToWait);
        }
        let text = prompt.text.start(QUEUED_BYTES_MAX).await?;
        let text = self
            .services
            .configuration
            .fresh()
            .await
            .toolbox
            .redactor()
            .await
            .redact(&text)
            .into_owned();
        Ok(Box::new(WaitingMessage {
            prompt: envelope.clone().around(prompt.id.clone(), caller, Text::Inline(text)),
            when_busy,
            read_only: caller.role == Role::Viewer,
            is_owners: caller.role == Role::Owner,
            token: caller.token.clone(),
            no_approvals: caller.no_approvals,
            via: envelope.via.clone(),
        }))
    }

    /// Stops the running turn, if there is one, and begins the conversation anew.
    pub async fn reset(
        self: &Arc<Self>,
        caller: &Caller,
        address: &Address,
    ) -> Result<Admitted, Refusal> {
        self.threads.stop(&address.key).await?;
        self.admit(Request::new(caller.clone(), address.clone(), Input::Reset)).await
    }
}

fn check(request: &Request, exists: bool) -> Result<(), Refusal> {
    match &request.input {
        Input::Prompt(_) => Ok(()),
        _ if !exists => Err(Refusal::NoThread),
        Input::Answer(answer, _)
            if request.caller.role == Role::Viewer
                && matches!(answer.answer, Some(Answer::Approve(_))) =>
        {
            Err(Refusal::Viewer)
        }
        Input::Answer(answer, _) if request.caller.no_approvals && answer.answer.is_some() => {
            Err(Refusal::NoApprovals)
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
        .decide(&mut request.input, request.idempotency_key.as_deref(), request.revision)
        .await
}

fn without_a_run(decision: Decision, thread: Thread, tail: Option<Arc<Tail>>) -> Passed {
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
