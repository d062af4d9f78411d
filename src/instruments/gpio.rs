//! GPIO lines. They are held from start to stop, since a line that is released may revert or, on a
//! Raspberry Pi, stay as it was.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gpiocdev::Request;
use gpiocdev::line::Value;

use super::call::{Call, DriverThread, Purpose};
use super::{Error, Reading};
use crate::config::instruments::{Instrument, Pin, Point, Protocol};
use crate::limits::instruments::TIMEOUT_DEFAULT;
use crate::mutex::lock;

/// A chip may sit on a slow bus, so its calls get a thread.
#[derive(Default)]
pub struct Pins {
    thread: DriverThread,
    lines: Arc<Mutex<Lines>>,
}

#[derive(Default)]
struct Lines {
    configured: Vec<(PathBuf, Pin)>,
    held: Vec<Held>,
}

struct Held {
    chip: PathBuf,
    pin: Pin,
    request: Request,
}

fn level(is_active: bool) -> Value {
    if is_active { Value::Active } else { Value::Inactive }
}

fn failed(chip: &Path, pin: Pin, cause: gpiocdev::Error) -> Error {
    Error::Unreachable(format!("cannot use line {} of {}: {cause}", pin.line, chip.display()))
}

impl Held {
    /// An output has its safe value from the first moment.
    fn take(chip: &Path, pin: Pin) -> Result<Self, Error> {
        let mut builder = Request::builder();
        builder.on_chip(chip).with_consumer("bothy").with_line(pin.line);
        match pin.output {
            Some(safe) => builder.as_output(level(safe)),
            None => builder.as_input(),
        };
        if pin.is_active_low {
            builder.as_active_low();
        }
        if let Some(bias) = pin.bias {
            builder.with_bias(bias);
        }
        let request = builder.request().map_err(|cause| failed(chip, pin, cause))?;
        Ok(Self { chip: chip.to_owned(), pin, request })
    }

    fn get(&self) -> Result<bool, Error> {
        let value = self.request.value(self.pin.line);
        Ok(value.map_err(|cause| failed(&self.chip, self.pin, cause))? == Value::Active)
    }

    fn set(&self, is_active: bool) -> Result<(), Error> {
        let set = self.request.set_value(self.pin.line, level(is_active));
        set.map_err(|cause| failed(&self.chip, self.pin, cause))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.pin.output.map(|safe| self.set(safe)) {
            tracing::error!(%error, "Could not make an output safe");
        }
    }
}

impl Lines {
    /// A line that is not configured is taken only for as long as `work` lasts.
    fn with<T>(
        &mut self,
        chip: &Path,
        pin: Pin,
        work: impl FnOnce(&Held) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let known = self.held.iter().position(|it| it.chip == chip && it.pin == pin);
        let held = match known {
            Some(at) => self.held.swap_remove(at),
            None => Held::take(chip, pin)?,
        };
        // After a failure it is taken anew, in case its chip was unplugged.
        let outcome = work(&held)?;
        if self.is_configured(chip, pin) {
            self.held.push(held);
        }
        Ok(outcome)
    }

    fn is_configured(&self, chip: &Path, pin: Pin) -> bool {
        self.configured.iter().any(|(known, same)| known == chip && *same == pin)
    }
}

impl Pins {
    /// A line that cannot be had now is tried again at each use.
    pub async fn hold(&self, instruments: &[Arc<Instrument>]) {
        let mut wanted = Vec::new();
        for instrument in instruments {
            if let Protocol::Gpio(chip) = &instrument.protocol {
                wanted.extend(instrument.points.iter().map(|point| (chip.clone(), point.pin())));
            }
        }
        if self.lines.try_lock().is_ok_and(|lines| lines.configured == wanted) {
            return;
        }
        let lines = self.lines.clone();
        let holding = self.thread.run(TIMEOUT_DEFAULT, move || {
            let mut lines = lock(&lines);
            lines.held.retain(|it| wanted.contains(&(it.chip.clone(), it.pin)));
            lines.configured.clone_from(&wanted);
            wanted
                .iter()
                .map(|(chip, pin)| lines.with(chip, *pin, |_| Ok(())))
                .fold(Ok(()), Result::and)
        });
        if let Err(error) = holding.await {
            tracing::error!(%error, "Could not take a GPIO line");
        }
    }

    pub async fn read(
        &self,
        call: &Call<'_>,
        chip: &Path,
        point: &Point,
    ) -> Result<Reading, Error> {
        let (lines, chip, pin) = (self.lines.clone(), chip.to_owned(), point.pin());
        let is_trial = call.purpose == Purpose::Trial;
        let reading = self.thread.run(call.timeout(), move || {
            let mut lines = lock(&lines);
            if is_trial && pin.output.is_some() && !lines.is_configured(&chip, pin) {
                return Err(Error::NoValue("an output is not driven until it is saved".into()));
            }
            lines.with(&chip, pin, Held::get)
        });
        Ok(Reading::Number(f64::from(u8::from(reading.await?))))
    }

    pub async fn write(
        &self,
        call: &Call<'_>,
        chip: &Path,
        pin: Pin,
        is_active: bool,
    ) -> Result<(), Error> {
        let (lines, chip) = (self.lines.clone(), chip.to_owned());
        if call.purpose != Purpose::Safety {
            // So that a line that cannot be had is known to have had no write.
            let (lines, chip) = (lines.clone(), chip.clone());
            self.thread
                .run(call.timeout(), move || lock(&lines).with(&chip, pin, |_| Ok(())))
                .await?;
        }
        call.begin_write()?;
        let setting = move || lock(&lines).with(&chip, pin, |held| held.set(is_active));
        self.thread.run(call.timeout(), setting).await
    }

    /// Whether a new configuration has taken the line over, and so has made it safe.
    pub fn is_redefined(&self, chip: &Path, pin: Pin) -> bool {
        let differs = |it: &Held| it.chip == chip && it.pin.line == pin.line && it.pin != pin;
        self.lines.try_lock().is_ok_and(|lines| lines.held.iter().any(differs))
    }
}
