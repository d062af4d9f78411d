//! How an instrument is connected.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serial2::{CharSize, FlowControl, Parity, StopBits};

use super::{Fault, Field, refuse, wait};
use crate::config::parse_url;

pub const KEYS: &str = "tcp serial baud parity data_bits stop_bits flow_control settle";

#[derive(Clone, Debug, PartialEq)]
pub enum Port {
    /// `host:port`, and the wait after connecting.
    Tcp(String, Duration),
    Serial(Serial),
    Usbtmc(PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Serial {
    pub path: PathBuf,
    pub baud: u32,
    pub parity: Parity,
    pub data_bits: CharSize,
    pub stop_bits: StopBits,
    pub flow_control: FlowControl,
    /// The wait after opening, which restarts an Arduino.
    pub settle: Duration,
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address, _) => address.fmt(out),
            Self::Serial(Serial { path, .. }) | Self::Usbtmc(path) => path.display().fmt(out),
        }
    }
}

pub fn read(field: &Field, default_port: Option<u16>) -> Result<Port, Fault> {
    let tcp = address(&field.get("tcp"), default_port)?;
    let (serial, usbtmc) = (absolute(&field.get("serial"))?, absolute(&field.get("usbtmc"))?);
    if serial.is_none() {
        refuse(field, "baud parity data_bits stop_bits flow_control", "needs `serial`")?;
    }
    let settle = wait(&field.get("settle"))?.unwrap_or_default();
    let path = match (tcp, serial, usbtmc) {
        (Some(address), None, None) => return Ok(Port::Tcp(address, settle)),
        (None, Some(path), None) => path,
        (None, None, Some(path)) => {
            return refuse(field, "settle", "cannot go with `usbtmc`").map(|()| Port::Usbtmc(path));
        }
        _ => {
            return Err(field.fault("needs one connection: `tcp`, `serial` or, for text, `usbtmc`"));
        }
    };
    let parities = [("none", Parity::None), ("even", Parity::Even), ("odd", Parity::Odd)];
    let data_bits = [("7", CharSize::Bits7), ("8", CharSize::Bits8)];
    let stop_bits = [("1", StopBits::One), ("2", StopBits::Two)];
    let flow_controls = [
        ("none", FlowControl::None),
        ("rts_cts", FlowControl::RtsCts),
        ("xon_xoff", FlowControl::XonXoff),
    ];
    Ok(Port::Serial(Serial {
        baud: field.get("baud").count()?.unwrap_or(9600),
        parity: field.get("parity").choice(&parities)?.unwrap_or(Parity::None),
        data_bits: field.get("data_bits").choice(&data_bits)?.unwrap_or(CharSize::Bits8),
        stop_bits: field.get("stop_bits").choice(&stop_bits)?.unwrap_or(StopBits::One),
        flow_control: field
            .get("flow_control")
            .choice(&flow_controls)?
            .unwrap_or(FlowControl::None),
        path,
        settle,
    }))
}

/// `host:port`, in one spelling, since instruments at one address share a connection.
pub fn address(field: &Field, default_port: Option<u16>) -> Result<Option<String>, Fault> {
    field.parsed(|text| {
        let uri = parse_url(&format!("http://{}", text.trim())).ok();
        let uri = uri.filter(|_| !text.contains(['/', '?', '#']));
        let parts = uri.as_ref().and_then(|uri| uri.host().zip(uri.port_u16().or(default_port)));
        let (host, port) = parts.ok_or("must be a host and a port, as in 192.168.1.20:5025")?;
        Ok(format!("{}:{port}", host.to_ascii_lowercase()))
    })
}

/// It need not exist yet: it may be plugged in later.
pub fn absolute(field: &Field) -> Result<Option<PathBuf>, Fault> {
    field.parsed(|text| match text.starts_with('/') {
        true => Ok(text.trim_end().into()),
        false => Err(format!("must be a full path, which begins with `/`, not `{text}`")),
    })
}
