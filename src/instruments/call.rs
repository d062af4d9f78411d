//! The context of one read or write of an instrument.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::access::Secrets;
use crate::config::instruments::Instrument;
use crate::limits::instruments::TRAFFIC_BYTES_MAX;
use crate::mutex::lock;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    /// A trial read of a definition that is not saved yet. Its traffic is recorded.
    Trial,
    /// It goes ahead of the reads that wait, and so does its read-back.
    Write,
    /// A write of the safe value, which no check may keep from being sent.
    Safety,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Sent,
    Received,
}

pub struct Call<'a> {
    pub instrument: &'a Instrument,
    pub secrets: &'a Secrets,
    pub purpose: Purpose,
    /// The password as it was stored with a cleanup, for when the store cannot be reached.
    pub sealed: Option<String>,
    /// Keeps a write from being sent. One that has been sent is seen to its end, or it could reach
    /// the instrument after the safe value.
    pub stop: Option<&'a CancellationToken>,
    has_written: AtomicBool,
    traffic: Mutex<Vec<(Direction, Vec<u8>)>>,
}

impl<'a> Call<'a> {
    pub fn new(instrument: &'a Instrument, secrets: &'a Secrets, purpose: Purpose) -> Self {
        let (has_written, traffic) = Default::default();
        Self { instrument, secrets, purpose, sealed: None, stop: None, has_written, traffic }
    }

    pub fn timeout(&self) -> Duration {
        self.instrument.timeout
    }

    pub fn is_urgent(&self) -> bool {
        matches!(self.purpose, Purpose::Write | Purpose::Safety)
    }

    /// The last step before a write leaves the box.
    pub fn begin_write(&self) -> Result<(), Error> {
        if self.stop.is_some_and(CancellationToken::is_cancelled) {
            return Err(Error::Stopped);
        }
        assert!(!self.has_written.swap(true, Ordering::Relaxed), "a write is sent once");
        Ok(())
    }

    /// Whether it may have taken effect.
    pub fn has_written(&self) -> bool {
        self.has_written.load(Ordering::Relaxed)
    }

    pub fn note(&self, direction: Direction, bytes: &[u8]) {
        if self.purpose != Purpose::Trial {
            return;
        }
        let mut traffic = lock(&self.traffic);
        let room = TRAFFIC_BYTES_MAX - traffic.iter().map(|(_, it)| it.len()).sum::<usize>();
        match (traffic.last_mut(), &bytes[..bytes.len().min(room)]) {
            (_, []) => {}
            (Some((Direction::Received, last)), bytes) if direction == Direction::Received => {
                last.extend(bytes);
            }
            (_, bytes) => traffic.push((direction, bytes.to_vec())),
        }
    }

    /// `[{direction, hex, text}]`
    pub fn traffic(&self) -> Value {
        let shown = |(direction, bytes): &(Direction, Vec<u8>)| {
            let direction = if *direction == Direction::Sent { "sent" } else { "received" };
            let text = bytes.escape_ascii().to_string();
            json!({ "direction": direction, "hex": hex::encode(bytes), "text": text })
        };
        lock(&self.traffic).iter().map(shown).collect()
    }
}

/// Runs a driver's blocking calls, one at a time. They get a thread of their own, so that a slow
/// sensor never holds up the disk, nor a stalling disk a valve.
#[derive(Default)]
pub struct DriverThread(std::sync::Arc<tokio::sync::Mutex<()>>);

impl DriverThread {
    pub async fn run<T: Send + 'static>(
        &self,
        wait_max: Duration,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let running = async {
            // The thread keeps it, so a driver that hangs costs one thread and no more.
            let alone = self.0.clone().lock_owned().await;
            let (sender, outcome) = oneshot::channel();
            let work: Box<dyn FnOnce() + Send> =
                Box::new(move || drop((sender.send(work()), alone)));
            let started = std::thread::Builder::new().spawn(work);
            started.map_err(|cause| Error::Unreachable(format!("no thread to run on: {cause}")))?;
            outcome.await.map_err(|_| Error::Cut("its thread failed".into()))?
        };
        let late = |_| Err(Error::silent("answer from the device", wait_max));
        timeout(wait_max, running).await.unwrap_or_else(late)
    }
}
