//! Each instrument's `NAME_read` and `NAME_set`.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::call::{Call, Purpose};
use super::setting::Setting;
use super::value::{self, Encoded, Reading, with_unit};
use super::{Instruments, report, shared_device};
use crate::config::instruments::{Instrument, Point, switch};
use crate::config::{ParameterKind, suggest};
use crate::limits::instruments::TIMED_WRITE_MAX;
use crate::limits::tools::OUTPUT_BYTES_MAX;
use crate::tools::arguments::{Object, object_schema, refuse_unknown};
use crate::tools::{
    Action, CONFIRM, Cleanup, End, Kind, Offered, Outcome, Plan, READ_ONLY, SafeWrite, Scope,
    SharedLock, Tool,
};

/// The error names a safe value that could not be written.
pub fn all(
    instruments: &Arc<Instruments>,
    configured: &[Arc<Instrument>],
) -> Result<Vec<Tool>, String> {
    let mut tools = Vec::new();
    for instrument in configured {
        for (at, Point { name, .. }) in instrument.points.iter().enumerate() {
            Setting::safe(instrument.clone(), at).map_err(|why| {
                format!("{}: the `safe` value of `{name}` {why}", instrument.place)
            })?;
        }
        for writes in [false, true] {
            let it =
                Points { instruments: instruments.clone(), instrument: instrument.clone(), writes };
            if it.offered().next().is_some() {
                tools.push(it.tool());
            }
        }
    }
    Ok(tools)
}

/// For the list of instruments. It leaves out where they are.
pub fn summary(instrument: &Instrument) -> Value {
    let point = |point: &Point| {
        json!({
            "name": point.name,
            "unit": value::unit(point),
            "readable": point.is_readable(),
            "writable": point.writing.is_some(),
            "text": point.is_text,
        })
    };
    let points = Vec::from_iter(instrument.points.iter().map(point));
    json!({ "name": instrument.name, "description": instrument.description, "points": points })
}

/// The points that one tool reads, or writes.
#[derive(Clone)]
struct Points {
    instruments: Arc<Instruments>,
    instrument: Arc<Instrument>,
    writes: bool,
}

impl Points {
    fn name(&self) -> String {
        format!("{}_{}", self.instrument.name, if self.writes { "set" } else { "read" })
    }

    fn offered(&self) -> impl Iterator<Item = (usize, &Point)> {
        let points = self.instrument.points.iter().enumerate();
        points.filter(|(_, it)| if self.writes { it.writing.is_some() } else { it.is_readable() })
    }

    fn names(&self) -> Vec<&str> {
        self.offered().map(|(_, point)| &*point.name).collect()
    }

    fn tool(self) -> Tool {
        let Instrument { name, description, definition, place, tags, .. } = &*self.instrument;
        let what = description.as_ref().map_or(name.clone(), |it| format!("{name} ({it})"));
        let mut properties = Object::new();
        properties.insert("point".into(), json!({ "type": "string", "enum": self.names() }));
        let (mut text, mut required) =
            (format!("Read {what}: one point, or all.\n\nPoints:"), vec![]);
        if self.writes {
            text = format!("Set a point of {what}, and read it back.\n\nPoints:");
            required = vec!["point", "value"];
            properties.insert("value".into(), json!({ "type": "number" }));
        }
        if self.writes
            && self.offered().any(|(_, it)| it.writing.iter().any(|it| it.safe.is_some()))
        {
            let description =
                "Return to the safe value after this long. The call lasts until then.";
            properties
                .insert("seconds".into(), json!({ "type": "number", "description": description }));
        }
        for (_, point) in self.offered() {
            let _ = write!(text, "\n- {}", describe(point, self.writes));
        }
        Tool {
            name: self.name(),
            path: self.name(),
            description: text,
            schema: object_schema(properties, required),
            tags: match self.writes {
                true => [CONFIRM.to_owned()].into_iter().chain(tags.iter().cloned()).collect(),
                false => vec![READ_ONLY.into()],
            },
            effect: definition.clone(),
            origin: place.clone(),
            kind: Box::new(self),
        }
    }

    fn find(&self, given: &Object) -> Result<Option<usize>, String> {
        let Some(name) = given.get("point").filter(|name| !name.is_null()) else { return Ok(None) };
        let name = ParameterKind::String.convert(name);
        let name = name.as_ref().and_then(Value::as_str).ok_or("`point` must be a point's name")?;
        let found = self.offered().find(|(_, point)| point.name == name).map(|(at, _)| Some(at));
        let can = if self.writes { "set" } else { "read" };
        found.ok_or_else(|| {
            format!("no point `{name:.64}` can be {can}; {}", suggest(name, &self.names()))
        })
    }

    fn setting(&self, given: &Object) -> Result<Setting, String> {
        refuse_unknown(given, &["point", "value", "seconds"])?;
        let at = self.find(given)?.ok_or("`point` is required")?;
        let point = &self.instrument.points[at];
        let writing = point.writing.as_ref().expect("only writable points are offered");
        let get = |name| given.get(name).filter(|it| !it.is_null());
        let value = match get("value").ok_or("`value` is required")? {
            Value::Bool(is_on) => Some(f64::from(u8::from(*is_on))),
            Value::String(text) => {
                let word = point.words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
                word.map(|(_, value)| *value).or(switch(text)).or(text.trim().parse().ok())
            }
            other => other.as_f64(),
        };
        // Adding zero turns -0 into 0.
        let value = value.ok_or("`value` must be a number")? + 0.0;
        let is_safe = writing.safe == Some(value);
        let checked = if is_safe { Ok(()) } else { value::check_limits(point, value) };
        let encoded = checked.and_then(|()| value::encode(point, writing, value));
        let encoded = encoded.map_err(|why| format!("`value` {why}"))?;

        let longest = writing.max_on.unwrap_or(TIMED_WRITE_MAX);
        let duration = match get("seconds") {
            None => writing.max_on.filter(|_| !is_safe),
            Some(_) if writing.safe.is_none() => {
                return Err(format!("`seconds` needs a `safe` value, and {} has none", point.name));
            }
            Some(seconds) => {
                let seconds = ParameterKind::Number.convert(seconds).and_then(|it| it.as_f64());
                let duration = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
                let duration = duration.filter(|it| !it.is_zero() && *it <= longest);
                let most = longest.as_secs_f64();
                Some(duration.ok_or(format!("`seconds` must be above 0, and at most {most}"))?)
            }
        };
        Ok(Setting { instrument: self.instrument.clone(), point: at, value, encoded, duration })
    }
}

fn describe(point: &Point, writes: bool) -> String {
    let mut facts = Vec::from_iter(value::unit(point).map(str::to_owned));
    facts.extend(point.words.iter().map(|(word, value)| format!("{value} is {word}")));
    if let Some(writing) = point.writing.as_ref().filter(|_| writes) {
        facts.extend(point.minimum.map(|least| format!("at least {least}")));
        facts.extend(point.maximum.map(|most| format!("at most {most}")));
        facts.extend(writing.safe.map(|safe| format!("safe at {safe}")));
        facts.extend(writing.max_on.map(|it| format!("on for {} s at most", it.as_secs_f64())));
    }
    facts.extend(point.description.clone());
    if facts.is_empty() {
        point.name.clone()
    } else {
        format!("{}: {}", point.name, facts.join(", "))
    }
}

impl Kind for Points {
    fn plan(&self, _: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        if self.writes {
            let setting = self.setting(&given)?;
            return Ok(Plan::Run(Box::new(Set { of: self.clone(), setting, owed: None })));
        }
        refuse_unknown(&given, &["point"])?;
        Ok(Plan::Run(Box::new(Read { of: self.clone(), only: self.find(&given)? })))
    }
}

struct Read {
    of: Points,
    only: Option<usize>,
}

#[async_trait]
impl Action for Read {
    fn argv(&self) -> Vec<String> {
        let point = self.only.map(|at| self.of.instrument.points[at].name.clone());
        [self.of.name()].into_iter().chain(point).collect()
    }

    fn shared_lock(&self) -> Option<SharedLock> {
        shared_device(&self.of.instrument).map(|name| SharedLock { name, is_long: false })
    }

    fn redacts_itself(&self) -> bool {
        true
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        _: Option<Sender<String>>,
        stop: &CancellationToken,
    ) -> Outcome {
        let wanted = self.of.offered().filter(|(at, _)| self.only.is_none_or(|only| only == *at));
        let points = Vec::from_iter(wanted.map(|(_, point)| point));
        let environment = &scope.host.environment;
        let call = Call::new(&self.of.instrument, &environment.secrets, Purpose::Read);
        let reading = stop.run_until_cancelled(self.of.instruments.read(&call, &points));
        let Some(readings) = reading.await else { return End::Stopped("stopped".into()).into() };
        let mut output = report(&points, &readings).to_string();
        if output.len() > OUTPUT_BYTES_MAX {
            output = String::new();
        }
        let failure = points.iter().zip(&readings).find_map(|(point, reading)| {
            Some(format!("{}.{}: {}", self.of.instrument.name, point.name, reading.as_ref().err()?))
        });
        let too_much = || output.is_empty().then(|| "it says too much; read one point".to_owned());
        let failure = failure.or_else(too_much);
        // A number holds no secret, so a poll is spared the read of the store.
        if failure.is_none() && readings.iter().all(|it| matches!(it, Ok(Reading::Number(_)))) {
            return Ok(output).into();
        }
        // The points that could be read are still worth having.
        let output = if readings.iter().any(Result::is_ok) { &output } else { "" };
        let redactor = environment.redactor().await;
        let end =
            failure.map_or(End::Returned, |it| End::Failed(redactor.redact(&it).into_owned()));
        Outcome { output: redactor.redact(output).into_owned(), ..end.into() }
    }
}

struct Set {
    of: Points,
    setting: Setting,
    owed: Option<SafeWrite>,
}

#[async_trait]
impl Action for Set {
    fn argv(&self) -> Vec<String> {
        let Setting { value, duration, .. } = self.setting;
        let words = [self.of.name(), self.setting.point().name.clone(), value.to_string()];
        words.into_iter().chain(duration.map(|it| it.as_secs_f64().to_string())).collect()
    }

    /// `psu_set setpoint 5 V for 10 s, then 0 V (sends "VOLT 5")`
    fn command(&self) -> String {
        let (setting, point) = (&self.setting, self.setting.point());
        let mut shown =
            format!("{} {} {}", self.of.name(), point.name, with_unit(point, setting.value));
        if let Some((duration, safe)) = setting.duration.zip(setting.writing().safe) {
            let _ =
                write!(shown, " for {} s, then {}", duration.as_secs_f64(), with_unit(point, safe));
        }
        if let Encoded::Text(text) = &setting.encoded {
            let _ = write!(shown, " (sends {text:?})");
        }
        shown
    }

    fn shared_lock(&self) -> Option<SharedLock> {
        let is_long = self.setting.duration.is_some();
        shared_device(&self.of.instrument).map(|name| SharedLock { name, is_long })
    }

    async fn prepare(&mut self, scope: &Scope) -> Result<Option<Cleanup>, String> {
        if self.setting.duration.is_some() {
            let owed = self.setting.safe_write(&scope.host.environment.secrets).await;
            Setting::of(&owed)
                .map_err(|cause| format!("its cleanup could not be read back: {cause}"))?;
            self.owed = Some(owed);
        }
        Ok(self.owed.clone().map(Cleanup::Write))
    }

    async fn run(
        self: Box<Self>,
        scope: &Scope,
        _: Option<Sender<String>>,
        stop: &CancellationToken,
    ) -> Outcome {
        let secrets = &scope.host.environment.secrets;
        self.of.instruments.set(&self.setting, self.owed.as_ref(), secrets, stop).await
    }
}
