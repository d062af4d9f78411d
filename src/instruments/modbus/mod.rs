//! Modbus, as RTU and over TCP.

pub mod frame;
pub mod words;

use std::time::Duration;

use super::call::Call;
use super::port::{Links, Request, Turn};
use super::{Error, Reading};
use crate::config::instruments::{Modbus, Point, Port, Register};
use crate::limits::instruments::REGISTERS_PER_READ_MAX;
use frame::Frame;
use words::{from_words, width};

/// The address after its last.
fn end(register: Register) -> u32 {
    u32::from(register.address) + u32::from(width(register))
}

/// The points that one request reads, by their places in `points`, lowest address first. No
/// request spans a gap: reading an address that is not there is an error, or clears a counter.
pub fn batches(points: &[&Point]) -> Vec<Vec<usize>> {
    let mut order = Vec::from_iter(0..points.len());
    order.sort_unstable_by_key(|at| (points[*at].register().table, points[*at].register().address));
    let (mut batches, mut reached) = (Vec::<Vec<usize>>::new(), 0);
    for at in order {
        let register = points[at].register();
        let adjoins = |batch: &&mut Vec<usize>| {
            let first = points[batch[0]].register();
            first.table == register.table
                && u32::from(register.address) <= reached
                && end(register) - u32::from(first.address) <= REGISTERS_PER_READ_MAX.into()
        };
        if let Some(batch) = batches.last_mut().filter(adjoins) {
            batch.push(at);
            reached = reached.max(end(register));
        } else {
            batches.push(vec![at]);
            reached = end(register);
        }
    }
    batches
}

/// `points` is one of the [`batches`].
pub async fn read(
    links: &Links,
    call: &Call<'_>,
    modbus: &Modbus,
    points: &[&Point],
) -> Result<Vec<Result<Reading, Error>>, Error> {
    let Register { table, address: first, .. } = points[0].register();
    let reached = points.iter().map(|point| end(point.register())).max().unwrap_or_default();
    let mut turn = links.turn(call, &modbus.port).await;
    let count = (reached - u32::from(first)) as u16;
    let frame = Frame::read(modbus, next_transaction(&mut turn), table, first, count);
    let name = format!("a read of unit {}", modbus.unit_id);
    let words = turn.ask(&request(modbus, &frame, &name), &|bytes| frame.reply(bytes)).await?;
    let number = |point: &&Point| {
        let register = point.register();
        Ok(Reading::Number(from_words(register, &words[usize::from(register.address - first)..])))
    };
    Ok(points.iter().map(number).collect())
}

pub async fn write(
    links: &Links,
    call: &Call<'_>,
    modbus: &Modbus,
    Register { table, address, .. }: Register,
    words: &[u16],
) -> Result<(), Error> {
    let mut turn = links.turn(call, &modbus.port).await;
    let frame = Frame::write(modbus, next_transaction(&mut turn), table, address, words);
    let name = format!("a write to unit {}", modbus.unit_id);
    turn.order(&request(modbus, &frame, &name), &|bytes| frame.reply(bytes)).await.map(drop)
}

fn next_transaction(turn: &mut Turn<'_>) -> u16 {
    turn.state.transaction = turn.state.transaction.wrapping_add(1);
    turn.state.transaction
}

fn request<'a>(modbus: &Modbus, frame: &'a Frame, name: &'a str) -> Request<'a> {
    let gap = match &modbus.port {
        Port::Serial(serial) => frame_gap(serial.baud),
        _ => Duration::ZERO,
    };
    let unnumbered = modbus.is_rtu.then_some(modbus.unit_id);
    Request { bytes: &frame.bytes, unnumbered, pause: gap.max(modbus.pause), name }
}

/// The silence between RTU frames: 3.5 characters of 11 bits, and never under 1.75 ms.
fn frame_gap(baud: u32) -> Duration {
    Duration::from_micros((38_500_000 / u64::from(baud)).max(1750))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_kept_apart() {
        assert_eq!([9600, 115_200].map(|baud| frame_gap(baud).as_micros()), [4010, 1750]);
    }
}
