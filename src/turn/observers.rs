//! In-process observers. Each reads the journal like any other reader, and is called on a thread
//! of its own, so it can neither fail a turn nor hold one up.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{Semaphore, mpsc, oneshot};

use super::read::{Feed, MessageEvent, MessageFeed, Span, Thread};
use super::writer::Writer;
use crate::journal::TextReader;
use crate::limits::{OBSERVED_RUNS_MAX, OBSERVED_TEXT_BYTES_MAX};
use crate::mutex::lock;
use crate::record::{Asks, Reason};

/// Sees turns, whichever protocol began them. Register it with [`observe`].
///
/// Its methods may block or panic: that delays or loses only its own events.
pub trait Observer: Send + 'static {
    /// Asked once, as a turn begins.
    fn watching(&mut self, _channel: &Channel) -> bool {
        true
    }

    /// Called for each event of a watched turn, in order.
    fn emit(&mut self, channel: &Channel, event: &Event);
}

/// A conversation.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Channel {
    /// `WEBUI-`, `SESSION-` or `BRIDGE-`, and the thread's id.
    pub name: String,
    /// The account's id. Two accounts may use one name.
    pub account: String,
}

/// Something that happened in a turn. Each text is cut at 64 KiB.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    #[non_exhaustive]
    Prompt { author: String, text: String },
    #[non_exhaustive]
    Reasoning { text: String },
    /// The text of one model message.
    #[non_exhaustive]
    Message { text: String },
    /// `arguments` is JSON.
    #[non_exhaustive]
    ToolStart { id: String, name: String, arguments: String },
    #[non_exhaustive]
    ToolEnd { id: String, name: String, result: String, is_error: bool },
    /// The turn ends on this question, or on this command that needs approval.
    #[non_exhaustive]
    Question { text: String },
    /// Always a turn's last.
    #[non_exhaustive]
    End { stopped: bool, error: Option<String> },
}

/// Dropping it unregisters the observer, once the turns that it watches have ended.
#[must_use]
pub struct Registration(Arc<Registered>);

struct Registered {
    deliveries: mpsc::Sender<Delivery>,
    runs: Arc<Semaphore>,
}

enum Delivery {
    Watching(Arc<Channel>, oneshot::Sender<bool>),
    Emit(Arc<Channel>, Event),
}

fn registered() -> MutexGuard<'static, Vec<Arc<Registered>>> {
    static ALL: Mutex<Vec<Arc<Registered>>> = Mutex::new(Vec::new());
    lock(&ALL)
}

/// Registers `observer` for the whole process. It fails only if no thread can be started.
pub fn observe(mut observer: impl Observer) -> io::Result<Registration> {
    let (deliveries, mut waiting) = mpsc::channel(1);
    std::thread::Builder::new().name("observer".into()).spawn(move || {
        while let Some(delivery) = waiting.blocking_recv() {
            let _ = catch_unwind(AssertUnwindSafe(|| match delivery {
                Delivery::Watching(channel, reply) => drop(reply.send(observer.watching(&channel))),
                Delivery::Emit(channel, event) => observer.emit(&channel, &event),
            }));
        }
    })?;
    let new = Arc::new(Registered { deliveries, runs: Semaphore::new(OBSERVED_RUNS_MAX).into() });
    registered().push(new.clone());
    Ok(Registration(new))
}

impl Drop for Registration {
    fn drop(&mut self) {
        registered().retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}

/// Offers the run that has just begun to every observer.
pub(super) fn offer(thread: &Thread, writer: &Writer) {
    let state = &writer.state;
    let Some(((seq, run), turn)) = state.run.as_ref().zip(state.turn) else { return };
    for observer in registered().iter() {
        let Ok(permit) = observer.runs.clone().try_acquire_owned() else {
            tracing::warn!("An observer is {OBSERVED_RUNS_MAX} turns behind, and misses this one");
            continue;
        };
        let span = Span { turn: turn.seq, shown_from: *seq, run: *seq };
        let feed = Feed::follow(thread.clone(), Some(writer.tail().clone()), span);
        let feed = MessageFeed::new(feed, *seq, run.clone(), false);
        let address = writer.address();
        let channel = Channel { name: address.channel(), account: address.key.account };
        let deliveries = observer.deliveries.clone();
        tokio::spawn(async move {
            let _permit = permit;
            if let Err(cause) = relay(feed, channel.into(), deliveries).await {
                tracing::warn!(error = %cause, "An observer missed a part of a turn");
            }
        });
    }
}

async fn relay(
    mut feed: MessageFeed,
    channel: Arc<Channel>,
    deliveries: mpsc::Sender<Delivery>,
) -> io::Result<()> {
    let (reply, watching) = oneshot::channel();
    let _ = deliveries.send(Delivery::Watching(channel.clone(), reply)).await;
    let (mut texts, mut is_over) = (feed.texts(), watching.await != Ok(true));
    while !is_over {
        let event = feed.next().await;
        is_over = matches!(event, MessageEvent::End(_));
        for event in events_of(event, &mut texts).await? {
            let _ = deliveries.send(Delivery::Emit(channel.clone(), event)).await;
        }
    }
    Ok(())
}

async fn events_of(event: MessageEvent, texts: &mut TextReader) -> io::Result<Vec<Event>> {
    const CUT: usize = OBSERVED_TEXT_BYTES_MAX;
    Ok(vec![match event {
        MessageEvent::Prompt(prompt) => {
            Event::Prompt { text: texts.start_of(&prompt.text, CUT).await?, author: prompt.author }
        }
        MessageEvent::Reasoning(text) => {
            Event::Reasoning { text: texts.start_of(&text, CUT).await? }
        }
        MessageEvent::Said(blocks) => {
            let mut text = String::new();
            for block in &blocks {
                text += &texts.start_of(block, CUT - text.len()).await?;
            }
            Event::Message { text }
        }
        MessageEvent::Started(call) => {
            let arguments = texts.start_of(&call.arguments, CUT).await?;
            Event::ToolStart { id: call.id, name: call.name, arguments }
        }
        MessageEvent::Finished { call, result, .. } => Event::ToolEnd {
            id: call.id,
            name: call.name,
            result: texts.start_of(&result.output, CUT).await?,
            is_error: result.is_error,
        },
        MessageEvent::End(end) => {
            let stopped = end.reason() == Some(Reason::Stopped);
            let last = Event::End { stopped, error: end.error().map(Into::into) };
            let Some(open) = end.question else { return Ok(vec![last]) };
            let asks: Asks = texts.json(&open.asked.question.asks).await?;
            return Ok(vec![Event::Question { text: asks.message().to_owned() }, last]);
        }
        MessageEvent::Status(_)
        | MessageEvent::Retrying(_)
        | MessageEvent::Compacted
        | MessageEvent::Warning(_) => {
            return Ok(Vec::new());
        }
    }])
}
