//! One value of an instrument: where it is, what it means, and what may be written to it.

use std::path::PathBuf;
use std::time::Duration;

use gpiocdev::line::Bias;
use regex_lite::Regex;

use super::{Fault, Field, Lines, Protocol, needed, port, refuse, whole};
use crate::config::is_tool_name;
use crate::limits::instruments::{
    LINE_BYTES_MAX, MESSAGE_LIFE_DEFAULT, TIMED_WRITE_MAX, WORD_BYTES_MAX,
};

/// Where the value goes in a `write` template.
pub const VALUE: &str = "{value}";

const WRITING_KEYS: &str = "safe max_on tolerance";
const TEXT_KEYS: &str = "type words decimals decimal_comma write";

#[derive(Debug)]
pub struct Point {
    pub name: String,
    pub description: Option<String>,
    pub unit: Option<String>,
    /// The value is the instrument's number times `scale`, plus `offset`.
    pub scale: f64,
    pub offset: f64,
    /// The limits of a write or, for a point that is only read, of a plausible reading.
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    /// It gives text, not a number.
    pub is_text: bool,
    pub has_decimal_comma: bool,
    /// The instrument's words for values.
    pub words: Vec<(String, f64)>,
    pub source: Source,
    pub writing: Option<Writing>,
}

#[derive(Debug)]
pub struct Writing {
    /// For protocols of text.
    pub template: String,
    pub decimals: Option<usize>,
    pub safe: Option<f64>,
    /// The longest that it may be away from `safe`.
    pub max_on: Option<Duration>,
    /// How far what is read back may be from what was written.
    pub tolerance: f64,
}

#[derive(Debug)]
pub enum Source {
    Line(Line),
    Register(Register),
    Topic(Topic),
    File(PathBuf),
    Pin(Pin),
}

#[derive(Debug)]
pub struct Line {
    pub query: Option<String>,
    /// Its first group is the value.
    pub pattern: Option<Regex>,
    /// What the instrument answers to a write.
    pub ack: Option<Regex>,
    pub is_readable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Register {
    pub table: Table,
    pub address: u16,
    pub number_type: NumberType,
    pub is_low_word_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Coil,
    Discrete,
    Input,
    Holding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NumberType {
    Bit,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Float32,
}

#[derive(Debug)]
pub struct Topic {
    /// Absent if it can only be written.
    pub subscribed: Option<String>,
    pub pointer: Option<String>,
    pub published: Option<String>,
    /// Whether a message of unknown age counts.
    pub takes_retained: bool,
    pub life: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pin {
    pub line: u32,
    pub is_active_low: bool,
    pub bias: Option<Bias>,
    /// An output's safe value.
    pub output: Option<bool>,
}

impl Point {
    pub fn is_readable(&self) -> bool {
        match &self.source {
            Source::Line(line) => line.is_readable,
            Source::Topic(topic) => topic.subscribed.is_some(),
            Source::Register(_) | Source::File(_) | Source::Pin(_) => true,
        }
    }

    pub fn line(&self) -> &Line {
        if let Source::Line(line) = &self.source { line } else { self.misplaced() }
    }

    pub fn register(&self) -> Register {
        if let Source::Register(register) = self.source { register } else { self.misplaced() }
    }

    pub fn topic(&self) -> &Topic {
        if let Source::Topic(topic) = &self.source { topic } else { self.misplaced() }
    }

    pub fn file(&self) -> &PathBuf {
        if let Source::File(file) = &self.source { file } else { self.misplaced() }
    }

    pub fn pin(&self) -> Pin {
        if let Source::Pin(pin) = self.source { pin } else { self.misplaced() }
    }

    fn misplaced(&self) -> ! {
        unreachable!("the point {} is of another protocol", self.name)
    }
}

/// The value of a word that means on or off.
pub fn switch(word: &str) -> Option<f64> {
    let is_among = |words: [&str; 2]| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    is_among(["on", "true"]).then_some(1.0).or(is_among(["off", "false"]).then_some(0.0))
}

pub fn read(name: &str, field: Field, protocol: &Protocol) -> Result<Point, Fault> {
    let numeric = "description unit scale offset minimum maximum";
    let field = field.with_keys(&match protocol {
        Protocol::Lines(_) => format!("{numeric} {WRITING_KEYS} {TEXT_KEYS} read pattern ack"),
        Protocol::Modbus(_) => {
            format!("{numeric} {WRITING_KEYS} register address type word_order writable")
        }
        Protocol::Mqtt(_) => format!(
            "{numeric} {WRITING_KEYS} {TEXT_KEYS} topic pointer publish retained expire_after"
        ),
        Protocol::Sysfs => format!("{numeric} file"),
        Protocol::Gpio(_) => "description line active_low bias writable safe max_on".into(),
    })?;
    if !is_tool_name(name) {
        return Err(field.fault("must have a short name of letters, digits, `-` and `_`"));
    }
    let is_flagged = field.get("writable").flag()?.unwrap_or_default();
    let template = one_line(&field.get("write"))?;
    let (source, is_writable) = match protocol {
        Protocol::Lines(lines) => (Source::Line(line(&field, lines)?), template.is_some()),
        Protocol::Modbus(_) => (Source::Register(register(&field, is_flagged)?), is_flagged),
        Protocol::Mqtt(_) => (Source::Topic(topic(&field)?), field.get("publish").is_set()),
        Protocol::Sysfs => {
            let example = "/sys/class/hwmon/hwmon0/temp1_input";
            (Source::File(needed(&field.get("file"), port::absolute, example)?), false)
        }
        Protocol::Gpio(_) => (Source::Pin(pin(&field, is_flagged)?), is_flagged),
    };
    let is_text = matches!(source, Source::Line(_) | Source::Topic(_))
        && field.get("type").choice(&[("number", false), ("text", true)])?.unwrap_or_default();
    if is_text {
        let keys = "scale offset minimum maximum words decimal_comma write publish";
        refuse(&field, keys, "cannot go with `type: text`")?;
    }
    if !is_writable {
        let keys = "safe max_on tolerance decimals ack write";
        refuse(&field, keys, "is only for a point that can be written")?;
    }
    let point = Point {
        name: name.to_owned(),
        description: field.get("description").text()?,
        unit: field.get("unit").parsed(word)?,
        scale: number(&field.get("scale"))?.unwrap_or(1.0),
        offset: number(&field.get("offset"))?.unwrap_or_default(),
        minimum: number(&field.get("minimum"))?,
        maximum: number(&field.get("maximum"))?,
        has_decimal_comma: field.get("decimal_comma").flag()?.unwrap_or_default(),
        words: words(&field.get("words"))?,
        writing: is_writable.then(|| writing(&field, template)).transpose()?,
        is_text,
        source,
    };
    if point.scale == 0.0 {
        return Err(field.get("scale").fault("cannot be 0"));
    } else if point.minimum.zip(point.maximum).is_some_and(|(least, most)| least > most) {
        return Err(field.get("minimum").fault("is above the maximum"));
    }
    Ok(point)
}

fn writing(field: &Field, template: Option<String>) -> Result<Writing, Fault> {
    let template = template.unwrap_or(VALUE.into());
    if !template.contains(VALUE) {
        return Err(field.get("write").fault(format!("needs {VALUE} where the value goes")));
    }
    let safe = number(&field.get("safe"))?;
    if safe.is_none() {
        refuse(field, "max_on", "needs a `safe` value to return to")?;
    }
    let max_on = field.get("max_on").positive_duration()?;
    if max_on > Some(TIMED_WRITE_MAX) {
        return Err(field.get("max_on").fault("may be a week at most"));
    }
    Ok(Writing {
        decimals: whole(&field.get("decimals"), 15)?.map(|count| count as usize),
        tolerance: number(&field.get("tolerance"))?.unwrap_or_default().abs(),
        template,
        safe,
        max_on,
    })
}

fn line(field: &Field, lines: &Lines) -> Result<Line, Fault> {
    let regex = |key| Some(field.get(key)).filter(Field::is_set).map(|it| it.regex()).transpose();
    let (query, pattern) = (one_line(&field.get("read"))?, regex("pattern")?);
    if pattern.as_ref().is_some_and(|pattern| pattern.captures_len() != 2) {
        return Err(field.get("pattern").fault("needs one group around the value, as in T=(\\S+)"));
    }
    let is_written = field.get("write").is_set();
    if lines.listens_for.is_some() {
        refuse(field, "read ack", "cannot go with `listen`, since nothing is asked")?;
    } else if query.is_none() && (pattern.is_some() || !is_written) {
        let example = "MEAS:VOLT?; an instrument that talks unasked takes `listen: true`";
        return Err(field.get("read").fault(format!("needs a value, such as {example}")));
    }
    let is_readable = query.is_some() || pattern.is_some() || !is_written;
    Ok(Line { query, pattern, ack: regex("ack")?, is_readable })
}

fn register(field: &Field, is_writable: bool) -> Result<Register, Fault> {
    use NumberType::{Bit, Float32, Int16, Int32, Uint16, Uint32};
    use Table::{Coil, Discrete, Holding, Input};
    let tables = [("holding", Holding), ("input", Input), ("coil", Coil), ("discrete", Discrete)];
    let table = needed(&field.get("register"), |it| it.choice(&tables), "holding or input")?;
    let types = [
        ("int16", Int16),
        ("uint16", Uint16),
        ("int32", Int32),
        ("uint32", Uint32),
        ("float32", Float32),
    ];
    let number_type = match table {
        Coil | Discrete => field.get("type").choice(&[("bool", Bit)])?.unwrap_or(Bit),
        Input | Holding => {
            let example = "int16, uint16 or float32; the instrument's manual has it";
            needed(&field.get("type"), |it| it.choice(&types), example)?
        }
    };
    let is_wide = matches!(number_type, Int32 | Uint32 | Float32);
    if !is_wide {
        refuse(field, "word_order", "is only for types of 32 bits")?;
    }
    if is_writable && matches!(table, Input | Discrete) {
        return Err(field.get("writable").fault("is only for holding registers and coils"));
    }
    let last = u32::from(u16::MAX) - u32::from(is_wide);
    let address = needed(&field.get("address"), |it| whole(it, last), "0")? as u16;
    if let (Input, first @ 30_001, 30_001..40_000) | (Holding, first @ 40_001, 40_001..50_000) =
        (table, address / 10_000 * 10_000 + 1, address)
    {
        let meant = address - first;
        field.get("address").warn(format!("is sent as it is; a manual's {address} means {meant}"));
    }
    let orders = [("high_first", false), ("low_first", true)];
    let is_low_word_first = field.get("word_order").choice(&orders)?.unwrap_or_default();
    Ok(Register { table, address, number_type, is_low_word_first })
}

fn topic(field: &Field) -> Result<Topic, Fault> {
    let name = |key| match one_line(&field.get(key))? {
        Some(name) if name.contains(['+', '#']) => {
            Err(field.get(key).fault("must name one topic, with no `+` or `#`"))
        }
        None if field.get(key).is_set() => Err(field.get(key).fault("needs a value")),
        name => Ok(name),
    };
    let (subscribed, published) = (name("topic")?, name("publish")?);
    if subscribed.is_none() && published.is_none() {
        return Err(field.get("topic").fault("needs a value, such as lab/freezer"));
    } else if subscribed.is_none() {
        refuse(field, "pointer retained expire_after", "needs a `topic`")?;
    }
    let pointer = field.get("pointer").parsed(|text| match text.starts_with('/') {
        true => Ok(text.to_owned()),
        false => Err(format!("must begin with `/`, as in /{text}")),
    })?;
    let takes_retained = field.get("retained").flag()?.unwrap_or_default();
    let life = field.get("expire_after").positive_duration()?;
    let life = life.or((!takes_retained).then_some(MESSAGE_LIFE_DEFAULT));
    Ok(Topic { subscribed, pointer, published, takes_retained, life })
}

fn pin(field: &Field, is_output: bool) -> Result<Pin, Fault> {
    let biases =
        [("pull_up", Bias::PullUp), ("pull_down", Bias::PullDown), ("none", Bias::Disabled)];
    let safe = || needed(&field.get("safe"), number, "0: what the output is at start and stop");
    Ok(Pin {
        line: needed(&field.get("line"), |it| whole(it, u16::MAX.into()), "17")?,
        is_active_low: field.get("active_low").flag()?.unwrap_or_default(),
        bias: field.get("bias").choice(&biases)?,
        output: is_output.then(safe).transpose()?.map(|safe| safe != 0.0),
    })
}

fn words(field: &Field) -> Result<Vec<(String, f64)>, Fault> {
    let entry = |(text, value): (&str, Field)| {
        Ok((word(text).map_err(|cause| value.fault(cause))?, needed(&value, number, "1")?))
    };
    field.entries()?.into_iter().map(entry).collect()
}

fn word(text: &str) -> Result<String, String> {
    match text.len() <= WORD_BYTES_MAX && !text.contains(char::is_control) {
        true => Ok(text.to_owned()),
        false => Err(format!("must be plain text of {WORD_BYTES_MAX} bytes at most")),
    }
}

fn number(field: &Field) -> Result<Option<f64>, Fault> {
    field.parsed(|text| {
        let number = switch(text).or(text.parse().ok()).filter(|number| number.is_finite());
        number.ok_or_else(|| format!("must be a number, such as -0.5, not `{text}`"))
    })
}

/// A line break would make it two commands, and put the replies out of step.
pub fn one_line(field: &Field) -> Result<Option<String>, Fault> {
    field.parsed(|text| match text.len() <= LINE_BYTES_MAX && !text.contains(['\r', '\n']) {
        true => Ok(text.to_owned()),
        false => Err(format!("must be one line of {LINE_BYTES_MAX} bytes at most")),
    })
}
