//! One connection to a broker, which comes back by itself, and the latest message of each topic.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::mqttbytes::QoS;
use rumqttc::mqttbytes::v4::{
    Connect, ConnectReturnCode, Packet, Publish, Subscribe, SubscribeReasonCode,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::{Instant, interval_at, sleep, timeout};

use super::packets::{Incoming, Packets};
use crate::access::Secrets;
use crate::config::instruments::Broker;
use crate::instruments::Error;
use crate::limits::instruments::{PACKET_BYTES_MAX, PING_EVERY, RECONNECT_FIRST, RECONNECT_MAX};
use crate::mutex::lock;
use crate::net::{self, NetError, Stream};
use crate::record::random_hex;

pub struct Session {
    pub broker: Broker,
    pub state: Mutex<State>,
    /// Tells the connection's task that there is something to do.
    pub wanted: Notify,
    /// Tells the callers that the state has changed.
    pub changed: Notify,
}

pub struct State {
    pub login: Login,
    pub is_connected: bool,
    /// How many connections have ended or failed, and why the last did.
    pub failures: u64,
    pub failure: Option<Error>,
    pub topics: BTreeMap<String, Subscription>,
    /// One for each write under way. They end with their connection, so none is ever sent twice.
    pub outbox: Vec<Outgoing>,
    last_id: u16,
}

#[derive(Clone)]
pub struct Login {
    pub secrets: Secrets,
    pub sealed: Option<String>,
    pub timeout: Duration,
}

#[derive(Default)]
pub struct Subscription {
    /// Of the request for it on this connection.
    id: Option<u16>,
    pub latest: Option<Result<Message, Error>>,
}

pub struct Message {
    pub payload: Vec<u8>,
    pub arrived: Instant,
    /// The broker had it in store, for who knows how long.
    pub is_retained: bool,
}

pub struct Outgoing {
    pub id: u16,
    /// Gone once it is sent.
    pub unsent: Option<Publish>,
    pub is_acknowledged: bool,
}

impl State {
    pub fn next_id(&mut self) -> u16 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }

    /// Subscriptions first, so that the answer to a write is heard.
    fn take_unsent(&mut self) -> Vec<Packet> {
        let (mut packets, mut topics) = (Vec::new(), std::mem::take(&mut self.topics));
        for (topic, subscription) in topics.iter_mut().filter(|(_, it)| it.id.is_none()) {
            let pkid = *subscription.id.insert(self.next_id());
            let request = Subscribe { pkid, ..Subscribe::new(topic, QoS::AtMostOnce) };
            packets.push(Packet::Subscribe(request));
        }
        self.topics = topics;
        packets
            .extend(self.outbox.iter_mut().filter_map(|it| it.unsent.take()).map(Packet::Publish));
        packets
    }

    fn take_in(&mut self, incoming: Incoming) {
        let (subscription, latest) = match incoming {
            Incoming::TooLong(topic) => {
                (self.topics.get_mut(&topic), Err(Error::TooLong(PACKET_BYTES_MAX)))
            }
            Incoming::Packet(Packet::Publish(Publish { topic, payload, retain, .. })) => {
                let (payload, arrived) = (payload.to_vec(), Instant::now());
                (self.topics.get_mut(&topic), Ok(Message { payload, arrived, is_retained: retain }))
            }
            Incoming::Packet(Packet::SubAck(ack))
                if ack.return_codes.contains(&SubscribeReasonCode::Failure) =>
            {
                let refusal = Error::Refused("the broker refuses this user the topic".into());
                (self.topics.values_mut().find(|it| it.id == Some(ack.pkid)), Err(refusal))
            }
            Incoming::Packet(Packet::PubAck(ack)) => {
                let sent = self.outbox.iter_mut().filter(|it| it.id == ack.pkid);
                return sent.for_each(|it| it.is_acknowledged = true);
            }
            Incoming::Packet(_) => return,
        };
        if let Some(subscription) = subscription {
            subscription.latest = Some(latest);
        }
    }
}

impl Session {
    pub fn new(broker: Broker, login: Login) -> Self {
        let (topics, outbox, wanted, changed) = Default::default();
        let state = State {
            login,
            is_connected: false,
            failures: 0,
            failure: None,
            topics,
            outbox,
            last_id: 0,
        };
        Self { broker, state: state.into(), wanted, changed }
    }

    pub async fn keep_connected(self: Arc<Self>) {
        let mut pause = RECONNECT_FIRST;
        loop {
            let Err(cause) = self.converse().await;
            {
                let mut state = lock(&self.state);
                if state.is_connected || state.failures == 0 {
                    tracing::warn!(broker = self.broker.address, error = %cause, "No connection");
                    pause = RECONNECT_FIRST;
                }
                (state.is_connected, state.failure) = (false, Some(cause));
                state.failures += 1;
                state.outbox.retain(|it| it.is_acknowledged);
                // The broker has forgotten them, and what was published meanwhile is lost.
                state.topics.values_mut().for_each(|it| *it = Subscription::default());
            }
            self.changed.notify_waiters();
            sleep(RECONNECT_FIRST).await;
            let _ = timeout(pause - RECONNECT_FIRST, self.wanted.notified()).await;
            pause = RECONNECT_MAX.min(pause * 2);
        }
    }

    async fn converse(&self) -> Result<std::convert::Infallible, Error> {
        let login = lock(&self.state).login.clone();
        let (address, waited) = (&self.broker.address, login.timeout);
        let late = format!("cannot connect to {address}: no answer in {waited:?}");
        let connecting = timeout(waited, Box::pin(self.connect(login)));
        let (mut stream, mut packets) =
            connecting.await.map_err(|_| Error::Unreachable(late))??;
        lock(&self.state).is_connected = true;
        let mut pings = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
        pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut has_heard = true;
        loop {
            while let Some(incoming) = packets.next()? {
                lock(&self.state).take_in(incoming);
            }
            self.changed.notify_waiters();
            let unsent = lock(&self.state).take_unsent();
            for packet in unsent {
                send(&mut stream, packet).await?;
            }
            tokio::select! {
                outcome = receive(&mut stream, &mut packets) => has_heard = outcome.map(|()| true)?,
                () = self.wanted.notified() => {}
                _ = pings.tick() => match std::mem::take(&mut has_heard) {
                    true => send(&mut stream, Packet::PingReq).await?,
                    false => return Err(Error::silent("answer from the broker", PING_EVERY)),
                },
            }
        }
    }

    async fn connect(&self, login: Login) -> Result<(Box<dyn Stream>, Packets), Error> {
        let Broker { address, tls, ca_file, username, secret } = &self.broker;
        let mut hello = Connect::new(format!("bothy-{}", random_hex::<8>()));
        hello.keep_alive = 2 * PING_EVERY.as_secs() as u16;
        if let Some(username) = username {
            let password = match secret {
                Some(name) => login.password(name).await?,
                None => String::new(),
            };
            hello.set_login(username, password);
        }
        let stream = match tls {
            true => net::connect_tls(address, ca_file.clone()).await,
            false => {
                net::connect_plain(address, secret.is_some()).await.map(|it| Box::new(it) as _)
            }
        };
        let mut stream = stream.map_err(|cause| match cause {
            NetError::PlainHttp { .. } => Error::Unreachable(format!(
                "{address} is not on a private network, so its password needs `tls: true`"
            )),
            cause => Error::Unreachable(cause.to_string()),
        })?;
        send(&mut stream, Packet::Connect(hello)).await?;
        let mut packets = Packets::default();
        let cause = loop {
            match packets.next()? {
                None => receive(&mut stream, &mut packets).await?,
                Some(Incoming::Packet(Packet::ConnAck(ack))) => match ack.code {
                    ConnectReturnCode::Success => return Ok((stream, packets)),
                    ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
                        break "check `username` and `secret`".to_owned();
                    }
                    code => break format!("{code:?}"),
                },
                Some(_) => break "it does not answer as a broker would".to_owned(),
            }
        };
        Err(Error::Unreachable(format!("the broker {address} refused the connection: {cause}")))
    }
}

impl Login {
    async fn password(&self, name: &str) -> Result<String, Error> {
        // The stored one first, since it may have changed since the copy was made.
        let stored = self.secrets.value(name).await;
        let password = match (&stored, &self.sealed) {
            (Ok(Some(password)), _) => Some(password.clone()),
            (_, Some(sealed)) => self.secrets.unseal(name, sealed).await,
            (_, None) => None,
        };
        password.ok_or_else(|| {
            Error::Unreachable(match stored {
                Ok(_) => format!("there is no secret named {name}"),
                Err(cause) => format!("cannot read the secret {name}: {cause}"),
            })
        })
    }
}

async fn send(stream: &mut Box<dyn Stream>, packet: Packet) -> Result<(), Error> {
    let mut bytes = BytesMut::new();
    packet.write(&mut bytes, PACKET_BYTES_MAX).map_err(|cause| Error::Cut(cause.to_string()))?;
    let sending = async { stream.write_all(&bytes).await.and(stream.flush().await) };
    let sent = timeout(PING_EVERY, sending).await.unwrap_or_else(|late| Err(late.into()));
    sent.map_err(|cause| Error::Cut(cause.to_string()))
}

/// Safe to cancel.
async fn receive(stream: &mut Box<dyn Stream>, packets: &mut Packets) -> Result<(), Error> {
    packets.buffer.reserve(1024);
    match stream.read_buf(&mut packets.buffer).await {
        Ok(0) => Err(Error::Cut("the broker closed it".into())),
        outcome => outcome.map(drop).map_err(|cause| Error::Cut(cause.to_string())),
    }
}
