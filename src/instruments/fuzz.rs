//! What holds for any bytes that an instrument sends.

use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use super::lines::{heard::Heard, text};
use super::modbus::frame::Frame;
use super::mqtt::packets::Packets;
use super::value::{self, Reading};
use super::{mqtt as payloads, sysfs};
use crate::config::instruments::{Instrument, Protocol, Table};

fn instrument(keys: &str) -> Instrument {
    Instrument::parse(&format!("{{name: a, tcp: 'a:1', {keys}}}"), Path::new("/")).unwrap()
}

/// A value is finite, and where the stream is cut changes nothing.
pub fn lines(input: &[u8]) {
    let points = "{all: {unit: g}, part: {pattern: 'T=([-.0-9]+)', scale: 1e300}}";
    for point in &instrument(&format!("protocol: lines, listen: true, points: {points}")).points {
        let latest = |step| {
            let mut heard = Heard::default();
            input.chunks(step).for_each(|piece| heard.add(piece, None, Instant::now()));
            heard.latest(point, Duration::MAX)
        };
        assert_eq!(latest(usize::MAX), latest(3));
        let reply = text::reply(input, None, "T?").ok().flatten();
        let _ = reply.as_deref().map(text::is_error);
        for part in [latest(3), reply.and_then(|line| text::pick(point.line(), &line))] {
            let read = part.map(|part| value::interpret(point, Reading::Text(part?)));
            assert!(!matches!(read, Some(Ok(Reading::Number(number))) if !number.is_finite()));
        }
    }
}

/// A reply that is taken has as many values as were asked for, and no start of it is taken.
pub fn modbus(input: &[u8]) {
    for keys in ["framing: rtu", "framing: tcp", "framing: rtu, echo: true"] {
        let point = "points: {p: {register: coil, address: 0}}";
        let device = instrument(&format!("protocol: modbus, {keys}, {point}"));
        let Protocol::Modbus(device) = &device.protocol else { unreachable!() };
        for (frame, count) in [
            (Frame::read(device, 1, Table::Holding, 0, 1), 1),
            (Frame::read(device, 1, Table::Coil, 0, 9), 9),
            (Frame::write(device, 1, Table::Holding, 0, &[1]), 0),
        ] {
            if let Ok(Some(values)) = frame.reply(input) {
                assert_eq!(values.len(), count);
                assert!((0..input.len()).all(|end| frame.reply(&input[..end]) == Ok(None)));
            }
        }
    }
}

/// The packets do not depend on where the stream is cut.
pub fn mqtt(input: &[u8]) {
    let packets = |step| {
        let (mut packets, mut all) = (Packets::default(), Vec::new());
        for piece in input.chunks(step) {
            packets.buffer.extend_from_slice(piece);
            while let Some(packet) = packets.next().transpose() {
                let Ok(packet) = packet else { return all };
                all.push(packet);
            }
        }
        all
    };
    assert_eq!(packets(usize::MAX), packets(1));
    let _ = payloads::pick(input, Some("/a/0"));
}

/// A temperature is within what the sensor can measure, and had a good CRC.
pub fn one_wire(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(degrees) = sysfs::one_wire(&text, false) {
        assert!((-55.0..=125.0).contains(&degrees) && text.contains("YES"));
    }
}
