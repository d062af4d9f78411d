//! Modbus requests and replies. It does no I/O.
//!
//! rmodbus makes the requests, and checks a reply's CRC and ids. Lengths and exceptions are read
//! here: it takes a reply that is too short, refuses 125 registers over TCP, and misnames the
//! gateways' exceptions.

use rmodbus::client::ModbusRequest;
use rmodbus::{ErrorKind, ModbusProto};

use crate::config::instruments::{Modbus, Table};
use crate::instruments::Error;

const TCP_HEAD_BYTES: usize = 6;
const CRC_BYTES: usize = 2;
const EXCEPTION: u8 = 0x80;

pub struct Frame {
    pub bytes: Vec<u8>,
    request: ModbusRequest,
    echoes: bool,
    /// Of a read's reply, after its count. `None` for a write.
    data_bytes: Option<usize>,
    is_bits: bool,
}

impl Frame {
    fn new(modbus: &Modbus, transaction: u16, table: Table) -> Self {
        let protocol = if modbus.is_rtu { ModbusProto::Rtu } else { ModbusProto::TcpUdp };
        let request =
            ModbusRequest { tr_id: transaction, ..ModbusRequest::new(modbus.unit_id, protocol) };
        let is_bits = matches!(table, Table::Coil | Table::Discrete);
        Self { bytes: Vec::new(), request, echoes: modbus.echoes, data_bytes: None, is_bits }
    }

    pub fn read(modbus: &Modbus, transaction: u16, table: Table, first: u16, count: u16) -> Self {
        let mut frame = Self::new(modbus, transaction, table);
        let Self { request, bytes, .. } = &mut frame;
        let made = match table {
            Table::Coil => request.generate_get_coils(first, count, bytes),
            Table::Discrete => request.generate_get_discretes(first, count, bytes),
            Table::Input => request.generate_get_inputs(first, count, bytes),
            Table::Holding => request.generate_get_holdings(first, count, bytes),
        };
        made.expect("a vector has room");
        let count = usize::from(count);
        frame.data_bytes = Some(if frame.is_bits { count.div_ceil(8) } else { count * 2 });
        frame
    }

    pub fn write(
        modbus: &Modbus,
        transaction: u16,
        table: Table,
        first: u16,
        words: &[u16],
    ) -> Self {
        let mut frame = Self::new(modbus, transaction, table);
        let Self { request, bytes, is_bits, .. } = &mut frame;
        let made = match (words, is_bits, modbus.writes_multiple) {
            (_, true, false) => request.generate_set_coil(first, words[0] != 0, bytes),
            (_, true, true) => request.generate_set_coils_bulk(first, &[words[0] != 0], bytes),
            ([word], false, false) => request.generate_set_holding(first, *word, bytes),
            // Both halves in one request, or the instrument would act on half a number.
            _ => request.generate_set_holdings_bulk(first, words, bytes),
        };
        made.expect("a vector has room");
        frame
    }

    /// The registers or bits of the reply in `received`, once it is whole. It goes by length and
    /// not by silence, since USB adapters deliver in batches.
    pub fn reply(&self, received: &[u8]) -> Result<Option<Vec<u16>>, Error> {
        let sent = &self.bytes[..];
        let garbled = |cause: &str| {
            let is_echo = !self.echoes && received.iter().zip(sent).all(|(a, b)| a == b);
            let hint =
                if is_echo { "; the adapter seems to echo, so set `echo: true`" } else { "" };
            Err(Error::Garbled(format!("{cause}{hint}")))
        };
        let reply = match received.split_at_checked(if self.echoes { sent.len() } else { 0 }) {
            Some((echo, reply)) if sent.starts_with(echo) => reply,
            Some(_) => return garbled("the adapter's echo is not what was sent"),
            None => return Ok(None),
        };
        let is_rtu = self.request.proto == ModbusProto::Rtu;
        let (head, tail) = if is_rtu { (0, CRC_BYTES) } else { (TCP_HEAD_BYTES, 0) };
        let Some(&[unit, function, third, ..]) = reply.get(head..) else { return Ok(None) };
        let is_exception = function == sent[head + 1] | EXCEPTION;
        let length = if is_exception { 3 } else { self.data_bytes.map_or(6, |count| 3 + count) };
        if !is_rtu && reply[..4] != sent[..4] {
            return garbled("it answers another request, or is not Modbus TCP");
        } else if unit != sent[head] {
            return garbled(&format!("it is from unit {unit}, not {}", sent[head]));
        } else if !is_exception && function != sent[head + 1] {
            return garbled(&format!("it is for function {function}, not {}", sent[head + 1]));
        }
        let is_miscounted =
            !is_exception && self.data_bytes.is_some_and(|it| it != usize::from(third));
        let is_misdeclared = !is_rtu && reply[4..head] != (length as u16).to_be_bytes();
        if is_miscounted || is_misdeclared || reply.len() > head + length + tail {
            return garbled("its length is not what was asked for");
        } else if reply.len() < head + length + tail {
            return Ok(None);
        }
        match self.request.parse_ok(reply) {
            Err(ErrorKind::FrameCRCError) => garbled("its CRC is wrong"),
            _ if is_exception => Err(Error::Refused(exception(third))),
            Err(cause) => garbled(&cause.to_string()),
            Ok(()) => match self.data_bytes {
                Some(count) => Ok(Some(self.values(&reply[head + 3..][..count]))),
                None if reply[head..][..6] == sent[head..][..6] => Ok(Some(Vec::new())),
                None => garbled("it confirms another write"),
            },
        }
    }

    fn values(&self, data: &[u8]) -> Vec<u16> {
        let value = |at: usize| match self.is_bits {
            true => u16::from(data[at / 8] >> (at % 8) & 1),
            false => u16::from_be_bytes([data[2 * at], data[2 * at + 1]]),
        };
        (0..self.request.count.into()).map(value).collect()
    }
}

fn exception(code: u8) -> String {
    let meaning = match code {
        1 => "illegal function; check `register`, or try `write_multiple`",
        2 => "illegal data address; addresses count from 0, so a manual's 40001 is 0",
        3 => "illegal data value",
        4 => "the device has failed",
        5 => "acknowledged, but not yet done",
        6 => "the device is busy",
        10 => "the gateway has no path to that unit",
        11 => "the unit behind the gateway did not answer",
        _ => "unknown",
    };
    format!("Modbus exception {code}: {meaning}")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::instruments::Port;

    fn device(is_rtu: bool, echoes: bool) -> Modbus {
        let (port, pause) = (Port::Usbtmc("/".into()), Duration::ZERO);
        Modbus { port, unit_id: 1, is_rtu, echoes, writes_multiple: false, pause }
    }

    /// Holding register 0 of unit 1 is 1.
    const REPLY: [u8; 7] = [1, 3, 2, 0, 1, 0x79, 0x84];

    #[test]
    fn no_flipped_bit_gives_a_value() {
        let frame = Frame::read(&device(true, false), 0, Table::Holding, 0, 1);
        assert_eq!(frame.bytes, [1, 3, 0, 0, 0, 1, 0x84, 0x0a]);
        assert_eq!(frame.reply(&REPLY), Ok(Some(vec![1])));
        assert!((0..REPLY.len()).all(|count| frame.reply(&REPLY[..count]) == Ok(None)));
        for bit in 0..REPLY.len() * 8 {
            let mut damaged = REPLY;
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(frame.reply(&damaged), Err(Error::Garbled(_))), "{bit}");
        }
    }

    #[test]
    fn an_echo_is_passed_over_or_named() {
        let frame = |echoes| Frame::read(&device(true, echoes), 0, Table::Holding, 0, 1);
        let received = [&frame(true).bytes[..], &REPLY].concat();
        assert_eq!(frame(true).reply(&received), Ok(Some(vec![1])));
        assert!(frame(false).reply(&received).unwrap_err().to_string().contains("`echo: true`"));
    }

    #[test]
    fn exceptions_are_named_and_other_replies_refused() {
        let frame = Frame::read(&device(false, false), 7, Table::Input, 0, 2);
        let error = |bytes: &[u8]| frame.reply(bytes).unwrap_err().to_string();
        let names = ["function", "address", "value", "failed", "busy", "no path", "did not answer"];
        for (code, name) in [1, 2, 3, 4, 6, 10, 11].into_iter().zip(names) {
            assert!(error(&[0, 7, 0, 0, 0, 3, 1, 0x84, code]).contains(name));
        }
        assert!(error(&[0, 6, 0, 0, 0, 7, 1, 4, 4, 0, 1, 0, 2]).contains("another request"));
        assert!(error(&[0, 7, 0, 0, 0, 5, 1, 4, 2, 0, 1]).contains("length"));
        let write = Frame::write(&device(false, false), 7, Table::Holding, 3, &[50]);
        assert!(write.reply(&[0, 7, 0, 0, 0, 6, 1, 6, 0, 3, 0, 40]).is_err());
    }
}
