//! A write from its approval to its read-back and, if it is timed, its return to the safe value.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::call::{Call, Purpose};
use super::value::{self, Encoded, Reading, with_unit};
use super::{Error, Instruments};
use crate::access::Secrets;
use crate::config::instruments::{Broker, Instrument, Point, Protocol, Writing};
use crate::limits::instruments::{READ_BACK_GRACE, READ_BACK_PAUSE};
use crate::mutex::lock;
use crate::tools::{End, Outcome, SafeWrite};

/// The points that have been written, by instrument and name. Writes to one take turns.
#[derive(Default)]
pub struct Outputs(Mutex<Vec<([String; 2], SharedOutput)>>);

type SharedOutput = Arc<tokio::sync::Mutex<Output>>;

#[derive(Default)]
struct Output {
    /// Cancelled by the next write that succeeds, which then answers for the point.
    superseded: CancellationToken,
    /// Since when it has been away from its safe value.
    on_since: Option<Instant>,
}

impl Outputs {
    fn of(&self, instrument: &Instrument, point: &Point) -> SharedOutput {
        let (key, mut all) = ([instrument.name.clone(), point.name.clone()], lock(&self.0));
        let at = all.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
            all.push((key, SharedOutput::default()));
            all.len() - 1
        });
        all[at].1.clone()
    }

    pub fn keep(&self, configured: &[Arc<Instrument>]) {
        lock(&self.0).retain(|([name, point], output)| {
            let has_it = |it: &Arc<Instrument>| {
                it.name == *name && it.points.iter().any(|known| known.name == *point)
            };
            Arc::strong_count(output) > 1 || configured.iter().any(has_it)
        });
    }
}

/// A value that has been checked for its point.
pub struct Setting {
    pub instrument: Arc<Instrument>,
    pub point: usize,
    pub value: f64,
    pub encoded: Encoded,
    /// After this, the point returns to its safe value.
    pub duration: Option<Duration>,
}

impl Setting {
    pub fn point(&self) -> &Point {
        &self.instrument.points[self.point]
    }

    pub fn writing(&self) -> &Writing {
        self.point().writing.as_ref().expect("only a writable point is set")
    }

    /// The point's safe value, which need not be within its limits: off may be below the least on.
    pub fn safe(instrument: Arc<Instrument>, point: usize) -> Result<Option<Self>, String> {
        let at = &instrument.points[point];
        let Some(writing @ &Writing { safe: Some(value), .. }) = at.writing.as_ref() else {
            return Ok(None);
        };
        let encoded = value::encode(at, writing, value)?;
        Ok(Some(Self { instrument, point, value, encoded, duration: None }))
    }

    /// The write that a stored cleanup stands for.
    pub fn of(owed: &SafeWrite) -> Result<Self, String> {
        let instrument = Instrument::parse(&owed.instrument, Path::new("/"))?;
        Self::safe(instrument.into(), 0)?.ok_or("it has no safe value".into())
    }

    /// All that the return to the safe value needs, even when there is no configuration.
    pub async fn safe_write(&self, secrets: &Secrets) -> SafeWrite {
        let mut instrument: Value =
            serde_json::from_str(&self.instrument.definition).expect("it was made as JSON");
        if let Value::Object(points) = &mut instrument["points"] {
            points.retain(|name, _| *name == self.point().name);
        }
        let sealed = match &self.instrument.protocol {
            Protocol::Mqtt(Broker { secret: Some(name), .. }) => secrets.sealed(name).await,
            _ => None,
        };
        SafeWrite { instrument: instrument.to_string(), sealed, superseded: Arc::default() }
    }
}

/// Ends a read-back that would hold up the return to the safe value.
async fn cut_short(ends: Option<Instant>, stop: &CancellationToken) -> Error {
    let cause = tokio::select! {
        () = stop.cancelled() => Error::Stopped,
        () = sleep_until(ends.unwrap_or_else(Instant::now)), if ends.is_some() => {
            Error::NoValue("its time was up before it was read back".into())
        }
    };
    sleep(READ_BACK_GRACE).await;
    cause
}

impl Instruments {
    /// `owed` is the cleanup of a timed write. The executor runs it unless this ends well.
    pub(super) async fn set(
        &self,
        setting: &Setting,
        owed: Option<&SafeWrite>,
        secrets: &Secrets,
        stop: &CancellationToken,
    ) -> Outcome {
        let (point, writing) = (setting.point(), setting.writing());
        let is_safe = writing.safe == Some(setting.value);
        let purpose = if is_safe { Purpose::Safety } else { Purpose::Write };
        let mut call = Call::new(&setting.instrument, secrets, purpose);
        call.stop = Some(stop);
        let shared = self.outputs.of(&setting.instrument, point);
        let Some(mut output) = stop.run_until_cancelled(shared.lock()).await else {
            return End::NotRun(Error::Stopped.to_string()).into();
        };
        if let (Some(max_on), Some(since), Some(duration)) =
            (writing.max_on, output.on_since, setting.duration)
            && !is_safe
            && since.elapsed() + duration > max_on
        {
            let left = max_on.saturating_sub(since.elapsed()).as_secs();
            let cause = format!("it is on already, and {left} s of its `max_on` are left");
            return End::NotRun(format!("not written: {cause}")).into();
        }
        let written = self.write(&call, point, &setting.encoded).await;
        // Counted from the write, so that a slow read-back cannot make it longer.
        let ends = setting.duration.map(|duration| Instant::now() + duration);
        let confirmed = match written {
            Ok(()) => tokio::select! {
                confirmed = self.read_back(&call, setting) => confirmed,
                cause = cut_short(ends, stop) => Err(cause),
            },
            Err(cause) => Err(cause),
        };
        if confirmed.is_ok() {
            std::mem::take(&mut output.superseded).cancel();
            output.on_since = (!is_safe).then(|| output.on_since.unwrap_or_else(Instant::now));
        }
        let superseded = output.superseded.clone();
        drop(output);
        if let Some(owed) = owed {
            owed.superseded.get_or_init(|| superseded.clone());
        }
        let mut report = match confirmed {
            Ok(report) => report,
            Err(cause) if !call.has_written() => {
                return End::NotRun(format!("not written: {cause}")).into();
            }
            Err(Error::Stopped) => {
                return End::Stopped("stopped after it was written".into()).into();
            }
            Err(Error::Refused(cause)) => return End::Failed(cause).into(),
            Err(cause) => {
                let doubt = "it was sent once, and may or may not have taken effect";
                return End::Failed(format!("{cause}; {doubt}")).into();
            }
        };
        if let Some((ends, owed)) = ends.zip(owed) {
            tokio::select! {
                () = sleep_until(ends) => {}
                () = superseded.cancelled() => {}
                () = stop.cancelled() => return End::Stopped("stopped before its time was up".into()).into(),
            }
            match self.return_to_safe(owed, secrets).await {
                Ok(Some(safe)) => report["returned_to"] = safe.into(),
                Ok(None) => report["superseded"] = true.into(),
                Err(cause) => return End::Failed(cause).into(),
            }
        }
        Ok(json!({ &point.name: report }).to_string()).into()
    }

    /// Reads until the point shows the value, since an instrument may take a moment.
    async fn read_back(&self, call: &Call<'_>, setting: &Setting) -> Result<Value, Error> {
        let (point, written) = (setting.point(), setting.value);
        if !point.is_readable() {
            return Ok(json!({ "written": written, "read_back": false }));
        }
        let deadline = Instant::now() + call.timeout();
        let mut pause = READ_BACK_PAUSE / 16;
        loop {
            let read = self.read(call, &[point]).await.remove(0);
            let cause = match &read {
                Ok(Reading::Number(it))
                    if value::confirms(point, setting.writing(), written, *it) =>
                {
                    return Ok(super::report(&[point], &[read])[&point.name].take());
                }
                Ok(Reading::Number(it)) => Error::Refused(format!(
                    "{} was written, but it reads back {}",
                    with_unit(point, written),
                    with_unit(point, *it)
                )),
                Ok(Reading::Text(_)) => unreachable!("text is never written"),
                Err(cause) => Error::NoValue(format!("it cannot be read back: {cause}")),
            };
            if Instant::now() >= deadline {
                return Err(cause);
            }
            sleep(pause).await;
            pause = READ_BACK_PAUSE.min(pause * 2);
        }
    }

    /// Runs a timed write's cleanup. The error completes a sentence about the run.
    pub async fn make_safe(&self, owed: &SafeWrite, secrets: &Secrets) -> Result<(), String> {
        Box::pin(self.return_to_safe(owed, secrets)).await.map(drop)
    }

    /// Gives the safe value, or `None` if a later write has taken the point over.
    async fn return_to_safe(
        &self,
        owed: &SafeWrite,
        secrets: &Secrets,
    ) -> Result<Option<f64>, String> {
        let setting = Setting::of(owed)
            .map_err(|cause| format!("the record of its cleanup is damaged: {cause}"))?;
        let (instrument, point) = (&*setting.instrument, setting.point());
        let shared = self.outputs.of(instrument, point);
        let mut output = shared.lock().await;
        // After a restart, only the writes since then count as later.
        let is_superseded =
            owed.superseded.get_or_init(|| output.superseded.clone()).is_cancelled();
        let is_redefined = matches!(&instrument.protocol, Protocol::Gpio(chip) if self.pins.is_redefined(chip, point.pin()));
        if is_superseded {
            return Ok(None);
        } else if !is_redefined {
            let mut call = Call::new(instrument, secrets, Purpose::Safety);
            call.sealed.clone_from(&owed.sealed);
            let returning = async {
                self.write(&call, point, &setting.encoded).await?;
                self.read_back(&call, &setting).await
            };
            returning.await.map_err(|cause| {
                let (name, safe) = (&instrument.name, with_unit(point, setting.value));
                format!("the return of {name}.{} to {safe} failed ({cause})", point.name)
            })?;
        }
        output.on_since = None;
        Ok(Some(setting.value))
    }
}
