//! Equipment that bothy talks to by itself. `docs/instruments.md` is the guide.
//!
//! [`Instruments`] owns the connections, which outlive any one configuration. Each protocol turns
//! a point into a reading and a checked value into a write; [`tools`] offers both to the executor.

mod call;
mod error;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gpio;
mod kernel_units;
mod lines;
mod modbus;
mod mqtt;
mod port;
mod setting;
pub mod sysfs;
pub mod tools;
mod value;

use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};

use crate::access::Secrets;
use crate::config::instruments::{Instrument, Point, Protocol};
use crate::limits::instruments::SILENCES_MAX;
use crate::mutex::lock;
use call::{Call, Purpose};
use error::Error;
pub use port::shared_device;
use value::{Encoded, Reading};

#[derive(Default)]
pub struct Instruments {
    configured: Mutex<Vec<Arc<Instrument>>>,
    /// By the name of the tool that reads it, for each instrument that answers one request at a time.
    poll_turns: Mutex<Vec<(String, Arc<tokio::sync::Mutex<()>>)>>,
    links: port::Links,
    brokers: mqtt::Brokers,
    sensors: sysfs::Sensors,
    pins: gpio::Pins,
    outputs: setting::Outputs,
}

impl Instruments {
    /// Takes the GPIO lines of a configuration, and sets its outputs to their safe values. Lines
    /// that it holds already stay as they are, and all others are made safe and released.
    pub async fn hold_pins(&self, instruments: &[Arc<Instrument>]) {
        Box::pin(self.pins.hold(instruments)).await;
    }

    /// Keeps the connections that a new configuration still uses, and closes the others.
    pub async fn adopt(&self, instruments: &[Arc<Instrument>], secrets: &Secrets) {
        *lock(&self.configured) = instruments.to_vec();
        let on_ports = instruments.iter().filter(|it| it.port().is_some());
        *lock(&self.poll_turns) =
            on_ports.map(|it| (format!("{}_read", it.name), Arc::default())).collect();
        self.hold_pins(instruments).await;
        self.close_unused();
        self.brokers.subscribe_all(instruments, secrets);
    }

    /// Polls of one instrument wait here, where they hold no memory, and not as runs at its port.
    pub async fn poll_turn(&self, tool: &str) -> Option<tokio::sync::OwnedMutexGuard<()>> {
        let turn = lock(&self.poll_turns).iter().find(|(name, _)| name == tool)?.1.clone();
        Some(turn.lock_owned().await)
    }

    fn close_unused(&self) {
        let configured = lock(&self.configured).clone();
        self.links.keep(&configured);
        self.brokers.keep(&configured);
        self.sensors.keep(&configured);
        self.outputs.keep(&configured);
    }

    /// Reads an instrument that need not be configured: `{readings, traffic}`.
    pub async fn try_out(&self, instrument: &Instrument, secrets: &Secrets) -> Value {
        let call = Call::new(instrument, secrets, Purpose::Trial);
        let points = Vec::from_iter(instrument.points.iter().filter(|point| point.is_readable()));
        let readings = self.read(&call, &points).await;
        self.close_unused();
        json!({ "readings": report(&points, &readings), "traffic": call.traffic() })
    }

    /// One outcome for each point, in their order.
    async fn read(&self, call: &Call<'_>, points: &[&Point]) -> Vec<Result<Reading, Error>> {
        let batches = match &call.instrument.protocol {
            Protocol::Lines(_) => lines::batches(points),
            Protocol::Modbus(_) => modbus::batches(points),
            Protocol::Mqtt(_) => vec![Vec::from_iter(0..points.len())],
            Protocol::Sysfs | Protocol::Gpio(_) => (0..points.len()).map(|at| vec![at]).collect(),
        };
        let (mut outcomes, mut silences) = (vec![Err(Error::NotAsked); points.len()], 0);
        for batch in batches {
            let together = Vec::from_iter(batch.iter().map(|at| points[*at]));
            let read = self.read_together(call, &together).await;
            let is_silent = matches!(read, Err(Error::Silent { .. } | Error::Unreachable(_)));
            silences = if is_silent { silences + 1 } else { 0 };
            let read = read.unwrap_or_else(|cause| vec![Err(cause); batch.len()]);
            for (at, raw) in batch.into_iter().zip(read) {
                outcomes[at] = raw.and_then(|raw| value::interpret(points[at], raw));
            }
            if silences == SILENCES_MAX {
                break;
            }
        }
        outcomes
    }

    /// As the instrument gives them, before any scale. Each protocol is boxed, to keep this small.
    async fn read_together(
        &self,
        call: &Call<'_>,
        points: &[&Point],
    ) -> Result<Vec<Result<Reading, Error>>, Error> {
        match &call.instrument.protocol {
            Protocol::Lines(it) => Box::pin(lines::read(&self.links, call, it, points)).await,
            Protocol::Modbus(it) => Box::pin(modbus::read(&self.links, call, it, points)).await,
            Protocol::Mqtt(broker) => Box::pin(self.brokers.read(call, broker, points)).await,
            Protocol::Sysfs => Ok(vec![Box::pin(self.sensors.read(call, points[0])).await]),
            Protocol::Gpio(chip) => Ok(vec![Box::pin(self.pins.read(call, chip, points[0])).await]),
        }
    }

    /// Sends it once, whatever happens.
    async fn write(&self, call: &Call<'_>, point: &Point, encoded: &Encoded) -> Result<(), Error> {
        match (&call.instrument.protocol, encoded) {
            (Protocol::Lines(lines), Encoded::Text(text)) => {
                Box::pin(lines::write(&self.links, call, lines, point, text)).await
            }
            (Protocol::Modbus(modbus), Encoded::Words(words)) => {
                Box::pin(modbus::write(&self.links, call, modbus, point.register(), words)).await
            }
            (Protocol::Mqtt(broker), Encoded::Text(text)) => {
                Box::pin(self.brokers.publish(call, broker, point.topic(), text)).await
            }
            (Protocol::Gpio(chip), Encoded::Level(is_active)) => {
                Box::pin(self.pins.write(call, chip, point.pin(), *is_active)).await
            }
            _ => unreachable!("a value is encoded for its point's protocol"),
        }
    }
}

/// `{"temperature": {"value": -80.0, "unit": "°C"}, "flow": {"error": "…"}}`
fn report(points: &[&Point], readings: &[Result<Reading, Error>]) -> Value {
    let entries = points.iter().zip(readings).map(|(point, reading)| {
        let mut entry = match reading {
            Ok(Reading::Number(number)) => json!({ "value": number }),
            Ok(Reading::Text(text)) => json!({ "value": text }),
            Err(cause) => return (point.name.clone(), json!({ "error": cause.to_string() })),
        };
        if let Some(unit) = value::unit(point) {
            entry["unit"] = unit.into();
        }
        (point.name.clone(), entry)
    });
    Map::from_iter(entries).into()
}
