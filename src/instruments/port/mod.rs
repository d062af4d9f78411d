//! Connections that stay open, on which instruments take turns, and which keep each reply with
//! its request.

mod wire;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Mutex as Queue, OwnedMutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

use super::Error;
use super::call::{Call, Direction, DriverThread};
use super::lines::heard::Heard;
use crate::config::instruments::{Instrument, Port, Serial};
use crate::limits::instruments::{DISCARDED_BYTES_MAX, QUIET};
use crate::mutex::lock;
use wire::Wire;

/// The lock that an instrument shares with the commands that name its device.
pub fn shared_device(instrument: &Instrument) -> Option<String> {
    instrument.port().filter(|port| !matches!(port, Port::Tcp(..))).map(identity)
}

/// The same for every name of one port. `/dev` is in memory, so this waits for no disk.
fn identity(port: &Port) -> String {
    match port {
        Port::Tcp(address, _) => address.clone(),
        Port::Serial(Serial { path, .. }) | Port::Usbtmc(path) => {
            path.canonicalize().unwrap_or_else(|_| PathBuf::from(path)).to_string_lossy().into()
        }
    }
}

#[derive(Default)]
pub struct Links(Mutex<Vec<Arc<Link>>>);

struct Link {
    identity: String,
    /// The name by which it was first asked for.
    port: Port,
    /// Reads queue here first, so that a write waits for one of them at most.
    reads: Queue<()>,
    state: Arc<Queue<State>>,
}

#[derive(Default)]
pub struct State {
    open: Option<(Port, Wire)>,
    thread: DriverThread,
    /// Nothing is sent before this: the instrument is starting.
    settled: Option<Instant>,
    last_byte: Option<Instant>,
    /// Still set if the last call was dropped between its request and its reply.
    is_mid_exchange: bool,
    /// The devices on it that may still answer an earlier request.
    owing: Vec<u8>,
    pub transaction: u16,
    pub heard: Heard,
}

impl Links {
    pub async fn turn<'a>(&self, call: &'a Call<'a>, port: &'a Port) -> Turn<'a> {
        let link = self.link(port);
        let _ahead = if call.is_urgent() { None } else { Some(link.reads.lock().await) };
        let state = link.state.clone().lock_owned().await;
        Turn { state, call, port, received: Vec::new(), _link: link.clone() }
    }

    fn link(&self, port: &Port) -> Arc<Link> {
        let (identity, mut links) = (identity(port), lock(&self.0));
        if let Some(link) = links.iter().find(|link| link.identity == identity) {
            return link.clone();
        }
        // An adapter that is plugged in again may have a new number, and leaves its old one here.
        links.retain(|link| {
            Arc::strong_count(link) > 1 || self::identity(&link.port) == link.identity
        });
        let (reads, state) = Default::default();
        let link = Arc::new(Link { identity, port: port.clone(), reads, state });
        links.push(link.clone());
        link
    }

    /// Closes those that are neither configured nor in use.
    pub fn keep(&self, configured: &[Arc<Instrument>]) {
        let wanted = Vec::from_iter(configured.iter().filter_map(|it| it.port()).map(identity));
        lock(&self.0).retain(|link| Arc::strong_count(link) > 1 || wanted.contains(&link.identity));
    }
}

/// What is sent, and to whom.
pub struct Request<'a> {
    pub bytes: &'a [u8],
    /// The device that answers, if its replies do not say which request they are for.
    pub unnumbered: Option<u8>,
    /// The silence that must come first.
    pub pause: Duration,
    /// For a message about its missing reply.
    pub name: &'a str,
}

/// Finds the whole reply in what has arrived, if it is there yet.
pub type Framing<'a, T> = &'a (dyn Fn(&[u8]) -> Result<Option<T>, Error> + Sync);

/// Sole use of a connection. It is safe to drop at any point.
pub struct Turn<'a> {
    pub state: OwnedMutexGuard<State>,
    /// What has arrived since the last request.
    pub received: Vec<u8>,
    call: &'a Call<'a>,
    port: &'a Port,
    _link: Arc<Link>,
}

impl Turn<'_> {
    /// Says whether it had to be opened.
    pub async fn open(&mut self) -> Result<bool, Error> {
        let state = &mut *self.state;
        let is_usable = state.open.as_ref().is_some_and(|(port, wire)| {
            let is_same = match (port, self.port) {
                (Port::Serial(old), Port::Serial(new)) => {
                    let framing = |it: &Serial| (it.baud, it.parity, it.data_bits, it.stop_bits);
                    framing(old) == framing(new) && old.flow_control == new.flow_control
                }
                (old, new) => std::mem::discriminant(old) == std::mem::discriminant(new),
            };
            is_same && wire.is_as_opened()
        });
        if !is_usable {
            (state.open, state.heard) = Default::default();
            let wire = Wire::open(self.port, &state.thread, self.call.timeout()).await?;
            state.open = Some((self.port.clone(), wire));
            state.settled = match self.port {
                Port::Tcp(_, settle) | Port::Serial(Serial { settle, .. }) if !settle.is_zero() => {
                    Some(Instant::now() + *settle)
                }
                _ => None,
            };
        }
        if let Some(settled) = state.settled {
            sleep_until(settled).await;
            state.settled = None;
        }
        Ok(!is_usable)
    }

    pub fn close(&mut self) {
        self.state.open = None;
    }

    pub fn is_tcp(&self) -> bool {
        matches!(self.port, Port::Tcp(..))
    }

    /// Empties all of a serial port's buffers, of which a read sees only the first.
    pub fn flush(&self) -> Result<(), Error> {
        self.wire()?.flush()
    }

    fn wire(&self) -> Result<&Wire, Error> {
        let open = self.state.open.as_ref();
        open.map(|(_, wire)| wire).ok_or_else(|| Error::Cut("it is closed".into()))
    }

    /// Notes what came after `before` bytes, and closes a connection that has failed.
    fn account(&mut self, before: usize, outcome: Result<bool, Error>) -> Result<bool, Error> {
        self.call.note(Direction::Received, &self.received[before..]);
        match outcome {
            Ok(true) => self.state.last_byte = Some(Instant::now()),
            Ok(false) => {}
            Err(_) => self.close(),
        }
        outcome
    }

    /// Adds a piece of what has arrived to `received`, and says whether there was any.
    pub fn take_waiting(&mut self) -> Result<bool, Error> {
        let mut received = std::mem::take(&mut self.received);
        let (before, outcome) = (received.len(), self.wire()?.take_waiting(&mut received));
        self.received = received;
        self.account(before, outcome)
    }

    /// Likewise, but it waits until `deadline`.
    pub async fn receive(&mut self, deadline: Instant) -> Result<bool, Error> {
        let wait = deadline.saturating_duration_since(Instant::now());
        if wait.is_zero() {
            return Ok(false);
        }
        let mut received = std::mem::take(&mut self.received);
        let before = received.len();
        let outcome = self.wire()?.receive(&mut received, &self.state.thread, wait).await;
        self.received = received;
        self.account(before, outcome)
    }

    /// Throws away what has arrived, and says whether that was more than the end of a line.
    fn discard_waiting(&mut self) -> Result<bool, Error> {
        let (mut count, mut had_more) = (0, false);
        self.received.clear();
        while self.take_waiting()? {
            had_more |= !self.received.trim_ascii().is_empty();
            count += std::mem::take(&mut self.received).len();
            if count > DISCARDED_BYTES_MAX {
                self.close();
                return Err(Error::TooLong(DISCARDED_BYTES_MAX));
            }
        }
        Ok(had_more)
    }

    /// Throws away what arrives, until there has been nothing for `quiet`.
    pub async fn wait_for_quiet(&mut self, quiet: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + quiet + self.call.timeout();
        while Instant::now() < deadline {
            sleep(quiet).await;
            if !self.discard_waiting()? {
                return Ok(());
            }
        }
        Err(Error::Garbled("the instrument keeps talking unasked".into()))
    }

    /// Opens it if need be, and leaves nothing on it that could pass for a reply.
    pub async fn get_ready(&mut self, pause: Duration) -> Result<(), Error> {
        if std::mem::take(&mut self.state.is_mid_exchange) {
            if self.is_tcp() {
                self.close();
            } else {
                sleep(QUIET).await;
            }
        }
        let is_new = self.open().await?;
        let had_more = match self.discard_waiting() {
            // Many instruments hang up on a connection that is idle.
            Err(Error::Cut(_)) if !is_new => self.open().await.and_then(|_| self.discard_waiting()),
            outcome => outcome,
        }?;
        if had_more && !self.call.is_urgent() {
            self.wait_for_quiet(QUIET).await?;
        }
        if let Some(last) = self.state.last_byte.filter(|last| last.elapsed() < pause) {
            sleep_until(last + pause).await;
        }
        Ok(())
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.call.note(Direction::Sent, bytes);
        let sent = self.wire()?.send(bytes, &self.state.thread, self.call.timeout()).await;
        self.state.last_byte = Some(Instant::now());
        sent.inspect_err(|_| self.close())
    }

    /// Sends a write that has no reply, on a connection that is open.
    pub async fn tell(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.call.begin_write()?;
        self.send(bytes).await
    }

    /// Sends a write, once, and waits for its reply.
    pub async fn order<T>(
        &mut self,
        request: &Request<'_>,
        framing: Framing<'_, T>,
    ) -> Result<T, Error> {
        self.get_ready(request.pause).await?;
        self.call.begin_write()?;
        self.exchange(request, framing).await
    }

    /// Sends a request that changes nothing, and so may be sent again.
    pub async fn ask<T>(
        &mut self,
        request: &Request<'_>,
        framing: Framing<'_, T>,
    ) -> Result<T, Error> {
        if let Some(device) = request.unnumbered.filter(|it| self.state.owing.contains(it)) {
            // What comes first may be a late reply to an earlier request. Only silence after it
            // shows that none is left.
            self.get_ready(request.pause).await?;
            if let Err(cause @ (Error::Silent { .. } | Error::Cut(_))) =
                self.exchange(request, framing).await.map(drop)
            {
                return Err(cause);
            }
            self.open().await?;
            self.wait_for_quiet(self.call.timeout()).await?;
            self.state.owing.retain(|it| *it != device);
        }
        let was_open = self.state.open.is_some();
        self.get_ready(request.pause).await?;
        match self.exchange(request, framing).await {
            // An instrument that has restarted only says so when it is spoken to.
            Err(Error::Cut(_)) if was_open && self.received.is_empty() => {}
            outcome => return outcome,
        }
        self.get_ready(request.pause).await?;
        self.exchange(request, framing).await
    }

    async fn exchange<T>(
        &mut self,
        request: &Request<'_>,
        framing: Framing<'_, T>,
    ) -> Result<T, Error> {
        // Noted first, in case this is dropped half-way.
        let debtor = request.unnumbered.filter(|it| !self.state.owing.contains(it));
        self.state.owing.extend(debtor);
        self.state.is_mid_exchange = true;
        let outcome = self.send_and_receive(request, framing).await;
        self.state.is_mid_exchange = false;
        if matches!(outcome, Ok(_) | Err(Error::Cut(_) | Error::Refused(_))) {
            self.state.owing.retain(|it| Some(*it) != debtor);
        } else if self.is_tcp() {
            self.close();
        }
        outcome
    }

    async fn send_and_receive<T>(
        &mut self,
        request: &Request<'_>,
        framing: Framing<'_, T>,
    ) -> Result<T, Error> {
        self.send(request.bytes).await?;
        let waited = self.call.timeout();
        let deadline = Instant::now() + waited;
        while self.receive(deadline).await? {
            if let Some(reply) = framing(&self.received)? {
                return Ok(reply);
            } else if self.received.len() > DISCARDED_BYTES_MAX {
                return Err(Error::TooLong(DISCARDED_BYTES_MAX));
            }
        }
        Err(match self.received.len() {
            0 => Error::silent(format!("reply to {}", request.name), waited),
            count => Error::silent(
                format!("whole reply to {}, only {count} bytes,", request.name),
                waited,
            ),
        })
    }
}
