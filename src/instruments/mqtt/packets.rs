//! From a broker's bytes to its packets. It does no I/O.

use bytes::{Buf, BytesMut};
use rumqttc::mqttbytes::Error as Fault;
use rumqttc::mqttbytes::v4::Packet;

use crate::instruments::Error;
use crate::limits::instruments::PACKET_BYTES_MAX;

const PUBLISH: u8 = 3;

#[derive(Debug, PartialEq)]
pub enum Incoming {
    Packet(Packet),
    /// A message on this topic. It is passed over, since a retained one would otherwise end every
    /// connection, and with it all the other topics.
    TooLong(String),
}

#[derive(Default)]
pub struct Packets {
    pub buffer: BytesMut,
    to_skip: usize,
}

impl Packets {
    pub fn next(&mut self) -> Result<Option<Incoming>, Error> {
        let skipped = self.to_skip.min(self.buffer.len());
        self.buffer.advance(skipped);
        self.to_skip -= skipped;
        match Packet::read(&mut self.buffer, PACKET_BYTES_MAX) {
            Ok(packet) => Ok(Some(Incoming::Packet(packet))),
            Err(Fault::InsufficientBytes(_)) => Ok(None),
            Err(Fault::PayloadSizeLimitExceeded(length)) if self.buffer[0] >> 4 == PUBLISH => {
                // The type, then the length, whose last byte has no top bit.
                let head = 2 + self.buffer[1..].iter().take_while(|byte| **byte >= 0x80).count();
                let [high, low, rest @ ..] = &self.buffer[head..] else { return Ok(None) };
                let topic = rest.get(..u16::from_be_bytes([*high, *low]).into());
                let Some(topic) = topic else { return Ok(None) };
                self.to_skip = head + length;
                Ok(Some(Incoming::TooLong(String::from_utf8_lossy(topic).into())))
            }
            Err(fault) => Err(Error::Garbled(format!("it is not MQTT ({fault})"))),
        }
    }
}
