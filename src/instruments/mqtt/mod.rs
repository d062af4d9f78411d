//! MQTT 3.1.1: a topic is a point, and a publish is a write.

pub mod packets;
mod session;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rumqttc::mqttbytes::QoS;
use rumqttc::mqttbytes::v4::Publish;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Reading;
use super::call::{Call, Direction};
use super::error::{Error, quoted};
use crate::access::Secrets;
use crate::config::instruments::{Broker, Instrument, Point, Protocol, Topic};
use crate::limits::instruments::{LINE_BYTES_MAX, RECONNECT_FIRST};
use crate::mutex::lock;
use session::{Login, Message, Outgoing, Session, State};

#[derive(Default)]
pub struct Brokers(Mutex<Vec<Arc<Connected>>>);

struct Connected {
    session: Arc<Session>,
    _task: AbortOnDropHandle<()>,
}

fn broker_of(instrument: &Instrument) -> Option<&Broker> {
    if let Protocol::Mqtt(broker) = &instrument.protocol { Some(broker) } else { None }
}

fn topics_of(instrument: &Instrument) -> impl Iterator<Item = &String> + Clone {
    instrument.points.iter().filter_map(|point| point.topic().subscribed.as_ref())
}

impl Brokers {
    /// From the start, since a message that nobody listens for is lost.
    pub fn subscribe_all(&self, instruments: &[Arc<Instrument>], secrets: &Secrets) {
        for instrument in instruments {
            if let Some(broker) = broker_of(instrument) {
                self.subscribe(instrument, broker, secrets, None);
            }
        }
    }

    /// Drops the brokers and topics that are neither configured nor in use.
    pub fn keep(&self, configured: &[Arc<Instrument>]) {
        lock(&self.0).retain(|connected| {
            let Session { broker, state, .. } = &*connected.session;
            let mut users = configured.iter().filter(|it| broker_of(it) == Some(broker));
            if Arc::strong_count(connected) > 1 {
                return true;
            }
            let topics = users.clone().flat_map(|it| topics_of(it));
            lock(state).topics.retain(|name, _| topics.clone().any(|topic| topic == name));
            users.next().is_some()
        });
    }

    fn subscribe(
        &self,
        instrument: &Instrument,
        broker: &Broker,
        secrets: &Secrets,
        sealed: Option<String>,
    ) -> Arc<Connected> {
        let login = Login { secrets: secrets.clone(), sealed, timeout: instrument.timeout };
        let mut all = lock(&self.0);
        let known = all.iter().find(|it| it.session.broker == *broker).cloned();
        let connected = known.unwrap_or_else(|| {
            let session = Arc::new(Session::new(broker.clone(), login.clone()));
            let _task =
                AbortOnDropHandle::new(tokio::spawn(Box::pin(session.clone().keep_connected())));
            all.push(Arc::new(Connected { session, _task }));
            all[all.len() - 1].clone()
        });
        let mut state = lock(&connected.session.state);
        let before = state.topics.len();
        for topic in topics_of(instrument) {
            if !state.topics.contains_key(topic) {
                state.topics.insert(topic.clone(), Default::default());
            }
        }
        state.login = login;
        if !state.is_connected || state.topics.len() > before {
            connected.session.wanted.notify_one();
        }
        drop(state);
        connected
    }

    /// If the broker is down, it is tried now.
    async fn connected(&self, call: &Call<'_>, broker: &Broker) -> Result<Arc<Connected>, Error> {
        let connected = self.subscribe(call.instrument, broker, call.secrets, call.sealed.clone());
        let failures = lock(&connected.session.state).failures;
        let has_tried = |state: &State| state.is_connected || state.failures > failures;
        connected.wait(RECONNECT_FIRST + call.timeout(), &has_tried).await;
        let state = lock(&connected.session.state);
        if !state.is_connected {
            let late = || Error::silent("connection to the broker", call.timeout());
            return Err(state.failure.clone().unwrap_or_else(late));
        }
        drop(state);
        Ok(connected)
    }

    pub async fn read(
        &self,
        call: &Call<'_>,
        broker: &Broker,
        points: &[&Point],
    ) -> Result<Vec<Result<Reading, Error>>, Error> {
        let connected = self.connected(call, broker).await?;
        let is_known = |state: &State| {
            let is_stale =
                |point: &&Point| latest(state, point.topic()).is_err_and(|it| it.is_none());
            !state.is_connected || !points.iter().any(is_stale)
        };
        connected.wait(call.timeout(), &is_known).await;
        let state = lock(&connected.session.state);
        let read = |point: &&Point| {
            let topic = point.topic();
            let message = latest(&state, topic);
            let message = message.map_err(|cause| cause.unwrap_or_else(|| stale(&state, topic)))?;
            call.note(Direction::Received, &message.payload);
            pick(&message.payload, topic.pointer.as_deref()).map(Reading::Text)
        };
        match &state.failure {
            Some(cause) if !state.is_connected => Err(cause.clone()),
            _ => Ok(points.iter().map(read).collect()),
        }
    }

    /// Returns once the broker has it. It is not retained, or a device that restarts would obey it.
    pub async fn publish(
        &self,
        call: &Call<'_>,
        broker: &Broker,
        topic: &Topic,
        payload: &str,
    ) -> Result<(), Error> {
        let name = topic.published.as_deref().expect("a writable point has a topic for it");
        let connected = self.connected(call, broker).await?;
        let session = &connected.session;
        call.begin_write()?;
        let id = {
            let mut state = lock(&session.state);
            let id = state.next_id();
            let publish = Publish { pkid: id, ..Publish::new(name, QoS::AtLeastOnce, payload) };
            state.outbox.push(Outgoing { id, unsent: Some(publish), is_acknowledged: false });
            id
        };
        session.wanted.notify_one();
        let is_over =
            |state: &State| state.outbox.iter().all(|it| it.id != id || it.is_acknowledged);
        connected.wait(call.timeout(), &is_over).await;
        let mut state = lock(&session.state);
        let sent = state.outbox.extract_if(.., |it| it.id == id).next();
        match sent {
            Some(Outgoing { is_acknowledged: true, .. }) => Ok(()),
            Some(_) => Err(Error::silent("acknowledgement from the broker", call.timeout())),
            None => Err(Error::Cut("the broker did not acknowledge the write".into())),
        }
    }
}

impl Connected {
    async fn wait(&self, wait_max: Duration, is_done: &(dyn Fn(&State) -> bool + Sync)) {
        let waiting = async {
            loop {
                let changed = self.session.changed.notified();
                if is_done(&lock(&self.session.state)) {
                    return;
                }
                changed.await;
            }
        };
        let _ = timeout(wait_max, waiting).await;
    }
}

fn last_heard<'a>(state: &'a State, topic: &Topic) -> Option<&'a Result<Message, Error>> {
    state.topics.get(topic.subscribed.as_ref()?)?.latest.as_ref()
}

/// The error is `None` if only a new message is lacking.
fn latest<'a>(state: &'a State, topic: &Topic) -> Result<&'a Message, Option<Error>> {
    let message = last_heard(state, topic).ok_or(None)?.as_ref().map_err(|it| Some(it.clone()))?;
    let is_fresh = topic.life.is_none_or(|life| message.arrived.elapsed() <= life);
    (is_fresh && (topic.takes_retained || !message.is_retained)).then_some(message).ok_or(None)
}

fn stale(state: &State, topic: &Topic) -> Error {
    let name = topic.subscribed.as_deref().unwrap_or_default();
    Error::NoValue(match last_heard(state, topic) {
        Some(Ok(message)) if message.is_retained && !topic.takes_retained => format!(
            "{name} has only a retained message, whose age is unknown; if it is published only \
             when it changes, set `retained: true`"
        ),
        Some(Ok(message)) => {
            format!("the last message on {name} is {} s old", message.arrived.elapsed().as_secs())
        }
        _ => format!("no message has come on {name} yet"),
    })
}

/// A payload's text, or that at `pointer` if it is JSON.
pub fn pick(payload: &[u8], pointer: Option<&str>) -> Result<String, Error> {
    let text =
        str::from_utf8(payload).map_err(|_| Error::Garbled("the message is not text".into()))?;
    // Small devices send the end of their C string too.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
    let picked = match pointer {
        None => text.to_owned(),
        Some(pointer) => {
            let json: Value = serde_json::from_str(text)
                .map_err(|_| Error::Garbled(format!("the message {} is not JSON", quoted(text))))?;
            match json.pointer(pointer) {
                Some(Value::String(text)) => text.clone(),
                Some(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
                _ => {
                    let cause = format!("there is no value at {pointer} in {}", quoted(text));
                    return Err(Error::NoValue(cause));
                }
            }
        }
    };
    if picked.len() > LINE_BYTES_MAX { Err(Error::TooLong(LINE_BYTES_MAX)) } else { Ok(picked) }
}
