//! `instruments`: equipment that bothy talks to by itself. `docs/instruments.md` has the keys.

mod point;
mod port;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use point::{
    Line, NumberType, Pin, Point, Register, Source, Table, Topic, VALUE, Writing, switch,
};
pub use port::{Port, Serial};

use super::syntax::fault::Fault;
use super::syntax::field::Field;
use super::{is_plain_name, is_tool_name, with_root};
use crate::limits::instruments::{
    DEFINITION_VALUES_MAX, INSTRUMENTS_MAX, LINE_LIFE_DEFAULT, LISTENING_TIMEOUT_DEFAULT,
    POINTS_MAX, TIMEOUT_DEFAULT, WAIT_MAX,
};

#[derive(Debug)]
pub struct Instrument {
    pub name: String,
    pub description: Option<String>,
    /// For its `_set` tool.
    pub tags: Vec<String>,
    pub timeout: Duration,
    pub protocol: Protocol,
    /// Never empty. Their sources are those of the protocol.
    pub points: Vec<Point>,
    /// As JSON that [`Instrument::parse`] reads.
    pub definition: String,
    /// Where it stands, as `file:line`.
    pub place: String,
}

#[derive(Debug)]
pub enum Protocol {
    /// SCPI too.
    Lines(Lines),
    Modbus(Modbus),
    Mqtt(Broker),
    Sysfs,
    /// With its chip.
    Gpio(PathBuf),
}

#[derive(Debug)]
pub struct Lines {
    pub port: Port,
    /// Ends what is sent.
    pub terminator: String,
    /// Ends what is received, as CR and LF always do.
    pub reply_terminator: Option<u8>,
    /// Takes the oldest entry from SCPI's error queue.
    pub error_query: Option<String>,
    /// If it talks unasked: how long a line counts.
    pub listens_for: Option<Duration>,
}

#[derive(Debug)]
pub struct Modbus {
    pub port: Port,
    pub unit_id: u8,
    pub is_rtu: bool,
    /// The adapter hears what it sends.
    pub echoes: bool,
    /// It takes Modbus function 16 (write registers), but not 6 (write one register).
    pub writes_multiple: bool,
    pub pause: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broker {
    /// `host:port`
    pub address: String,
    pub tls: bool,
    pub ca_file: Option<PathBuf>,
    pub username: Option<String>,
    /// The name of the secret that is its password.
    pub secret: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Scpi,
    Lines,
    Modbus,
    Mqtt,
    Sysfs,
    Gpio,
}

impl Instrument {
    /// One instrument by itself, in YAML or JSON. Relative paths start at `directory`.
    pub fn parse(text: &str, directory: &Path) -> Result<Self, String> {
        with_root(
            text,
            DEFINITION_VALUES_MAX,
            Some(&directory.join("instrument")),
            &|_| None,
            instrument,
        )
        .map_err(|error| error.cause)
    }

    pub fn port(&self) -> Option<&Port> {
        match &self.protocol {
            Protocol::Lines(Lines { port, .. }) | Protocol::Modbus(Modbus { port, .. }) => {
                Some(port)
            }
            Protocol::Mqtt(_) | Protocol::Sysfs | Protocol::Gpio(_) => None,
        }
    }
}

pub(super) fn read(instruments: Field) -> Result<Vec<Arc<Instrument>>, Fault> {
    let (mut read, mut pins) = (Vec::<Arc<Instrument>>::new(), Vec::new());
    for field in instruments.items()? {
        let instrument = instrument(field.clone())?;
        if read.iter().any(|earlier| earlier.name == instrument.name) {
            return Err(field.get("name").fault(format!("repeats the name `{}`", instrument.name)));
        } else if read.len() == INSTRUMENTS_MAX {
            return Err(instruments.fault(format!("may hold {INSTRUMENTS_MAX} at most")));
        }
        if let Protocol::Gpio(chip) = &instrument.protocol {
            for point in &instrument.points {
                let pin = (chip.clone(), point.pin().line);
                if pins.contains(&pin) {
                    let line = field.get("points").get(&point.name).get("line");
                    return Err(line.fault("is already another point's"));
                }
                pins.push(pin);
            }
        }
        read.push(instrument.into());
    }
    Ok(read)
}

fn instrument(field: Field) -> Result<Instrument, Fault> {
    let kinds = [
        ("scpi", Kind::Scpi),
        ("lines", Kind::Lines),
        ("modbus", Kind::Modbus),
        ("mqtt", Kind::Mqtt),
        ("sysfs", Kind::Sysfs),
        ("gpio", Kind::Gpio),
    ];
    field.entries()?;
    let kind = needed(&field.get("protocol"), |it| it.choice(&kinds), "scpi or modbus")?;
    let (ports, own) = match kind {
        Kind::Scpi => (port::KEYS, "usbtmc terminator reply_terminator error_query"),
        Kind::Lines => (port::KEYS, "usbtmc terminator reply_terminator listen expire_after"),
        Kind::Modbus => (port::KEYS, "unit_id framing echo write_multiple pause"),
        Kind::Mqtt => ("tcp", "tls ca_file username secret"),
        Kind::Sysfs => ("", ""),
        Kind::Gpio => ("", "chip"),
    };
    let field =
        field.with_keys(&format!("name description protocol timeout tags points {ports} {own}"))?;
    let name = field.get("name").required()?;
    if name.is_empty() || !is_tool_name(&format!("{name}_read")) {
        return Err(field
            .get("name")
            .fault("must be a short name of letters, digits, `-` and `_`"));
    }
    let protocol = match kind {
        Kind::Scpi | Kind::Lines => Protocol::Lines(lines(&field, kind)?),
        Kind::Modbus => Protocol::Modbus(modbus(&field)?),
        Kind::Mqtt => Protocol::Mqtt(broker(&field)?),
        Kind::Sysfs => Protocol::Sysfs,
        Kind::Gpio => {
            Protocol::Gpio(port::absolute(&field.get("chip"))?.unwrap_or("/dev/gpiochip0".into()))
        }
    };
    let points = field.get("points").entries()?;
    if !(1..=POINTS_MAX).contains(&points.len()) {
        return Err(field.get("points").fault(format!("needs 1 to {POINTS_MAX} points")));
    }
    let points = points.into_iter().map(|(name, field)| point::read(name, field, &protocol));
    let mut definition = field.json();
    if let Protocol::Mqtt(Broker { ca_file: Some(file), .. }) = &protocol {
        definition["ca_file"] = file.to_string_lossy().into();
    }
    let timeout = match (wait(&field.get("timeout"))?, &protocol) {
        (Some(Duration::ZERO), _) => return Err(field.get("timeout").fault("must be above zero")),
        (Some(timeout), _) => timeout,
        (None, Protocol::Lines(Lines { listens_for: Some(_), .. })) => LISTENING_TIMEOUT_DEFAULT,
        (None, _) => TIMEOUT_DEFAULT,
    };
    Ok(Instrument {
        name: name.to_owned(),
        description: field.get("description").text()?,
        tags: field.get("tags").texts()?,
        // Converted through a slice, which drops the spare capacity.
        points: points.collect::<Result<Box<[_]>, _>>()?.into(),
        definition: definition.to_string(),
        place: field.place(),
        timeout,
        protocol,
    })
}

fn lines(field: &Field, kind: Kind) -> Result<Lines, Fault> {
    let ending = |text: &str| match &*text.to_ascii_lowercase() {
        "lf" => Ok("\n".to_owned()),
        "cr" => Ok("\r".to_owned()),
        "crlf" => Ok("\r\n".to_owned()),
        "none" => Ok(String::new()),
        _ if text.contains('\\') => Err("has a backslash; write lf, cr or crlf".to_owned()),
        _ if text.len() > 2 => Err(format!("must be lf, cr, crlf or none, not `{text}`")),
        _ => Ok(text.to_owned()),
    };
    let reply_terminator = field.get("reply_terminator").parsed(|text| {
        match ending(text)?.trim_matches(['\r', '\n']).as_bytes() {
            [] => Ok(None),
            [byte] if !byte.is_ascii_digit() => Ok(Some(*byte)),
            _ => Err("must be one character, and no digit".into()),
        }
    })?;
    let error_query = match point::one_line(&field.get("error_query"))? {
        Some(query) => Some(query).filter(|query| !query.eq_ignore_ascii_case("none")),
        None => (kind == Kind::Scpi).then(|| "SYST:ERR?".to_owned()),
    };
    let life = field.get("expire_after").positive_duration()?;
    let listens = field.get("listen").flag()?.unwrap_or_default();
    if listens {
        refuse(field, "usbtmc", "never talks unasked, so it cannot go with `listen`")?;
    } else {
        refuse(field, "expire_after", "needs `listen: true`")?;
    }
    Ok(Lines {
        port: port::read(field, (kind == Kind::Scpi).then_some(5025))?,
        terminator: field.get("terminator").parsed(ending)?.unwrap_or("\n".into()),
        reply_terminator: reply_terminator.flatten(),
        listens_for: listens.then(|| life.unwrap_or(LINE_LIFE_DEFAULT)),
        error_query,
    })
}

fn modbus(field: &Field) -> Result<Modbus, Fault> {
    let port = port::read(field, Some(502))?;
    let framing = field.get("framing").choice(&[("rtu", true), ("tcp", false)])?;
    let is_serial = matches!(port, Port::Serial(_));
    if is_serial && framing == Some(false) {
        return Err(field.get("framing").fault("is always rtu on a serial port"));
    }
    let is_rtu = framing.unwrap_or(is_serial);
    let unit_id = whole(&field.get("unit_id"), u8::MAX.into())?.unwrap_or(1) as u8;
    if is_rtu && unit_id == 0 {
        return Err(field
            .get("unit_id")
            .fault("cannot be 0, which addresses every device at once"));
    }
    Ok(Modbus {
        echoes: field.get("echo").flag()?.unwrap_or_default(),
        writes_multiple: field.get("write_multiple").flag()?.unwrap_or_default(),
        pause: wait(&field.get("pause"))?.unwrap_or_default(),
        port,
        unit_id,
        is_rtu,
    })
}

fn broker(field: &Field) -> Result<Broker, Fault> {
    let ca_file = field.get("ca_file").path()?;
    let tls = field.get("tls").flag()?.unwrap_or(ca_file.is_some());
    if !tls {
        refuse(field, "ca_file", "cannot go with `tls: false`")?;
    }
    let port = Some(if tls { 8883 } else { 1883 });
    let address = needed(&field.get("tcp"), |it| port::address(it, port), "broker.local:1883")?;
    let username = field.get("username").text()?;
    if username.is_none() {
        refuse(field, "secret", "needs a `username`")?;
    }
    let secret = field.get("secret").parsed(|name| match is_plain_name(name) {
        true => Ok(name.to_owned()),
        false => Err("must be a secret's name: letters, digits, `-` and `_`".into()),
    })?;
    Ok(Broker { address, tls, ca_file, username, secret })
}

/// A value that has no default.
fn needed<'a, T>(
    field: &Field<'a>,
    read: impl FnOnce(&Field<'a>) -> Result<Option<T>, Fault>,
    example: &str,
) -> Result<T, Fault> {
    read(field)?.ok_or_else(|| field.fault(format!("needs a value, such as {example}")))
}

/// Fails if one of `keys`, which are separated by spaces, is set.
fn refuse(field: &Field, keys: &str, why: &str) -> Result<(), Fault> {
    let set = keys.split(' ').map(|key| field.get(key)).find(Field::is_set);
    set.map_or(Ok(()), |set| Err(set.fault(why)))
}

/// From 0 to `most`, in decimal or as manuals write it: `0x1F`.
fn whole(field: &Field, most: u32) -> Result<Option<u32>, Fault> {
    field.parsed(|text| {
        let number = match text.to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16),
            None => text.parse(),
        };
        let number = number.ok().filter(|number| *number <= most);
        number.ok_or_else(|| format!("must be a whole number from 0 to {most}, not `{text}`"))
    })
}

fn wait(field: &Field) -> Result<Option<Duration>, Fault> {
    match field.duration()? {
        Some(wait) if wait > WAIT_MAX => Err(field.fault(format!("may be {WAIT_MAX:?} at most"))),
        wait => Ok(wait),
    }
}
