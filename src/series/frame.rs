//! The frames of the log.
//!
//! A full frame stands alone: its length; twice its series' number, plus one if it names that
//! series; its content; and a checksum. A step is one reading as its difference from the one before,
//! in about 8 bytes. Its checksum also covers the reading that it stands for, so a step whose
//! predecessor was lost is dropped, never misread. Zeros between frames mean nothing.

use super::Reading;
use super::coding::{self, put_number, take_number, unzigzag, zigzag};
use super::segment::{End, add_checksum, checked};
use crate::limits::lab::BLOCK_READINGS_MAX;

/// Larger than the worst block, in which every number is written in full.
pub const FRAME_BYTES_MAX: usize = 36 * BLOCK_READINGS_MAX;
/// A step begins with one of these. No full frame is so short.
const SAME_INTERVAL: u8 = 1;
const OTHER_INTERVAL: u8 = 2;

/// What a series' next step starts from.
#[derive(Clone, Copy)]
pub struct Base {
    pub reading: Reading,
    /// That of the last step, and zero after a full frame.
    pub interval: u64,
}

fn put_full(tag: usize, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let (mut content, start) = (Vec::new(), out.len());
    put_number(tag as u64, &mut content);
    write(&mut content);
    put_number(content.len() as u64, out);
    out.extend(content);
    add_checksum(out, start);
}

pub fn put_name(number: usize, name: &str, end: End, out: &mut Vec<u8>) {
    put_full(2 * number + 1, out, |content| {
        put_number(end.segment, content);
        put_number(end.bytes, content);
        content.extend(name.as_bytes());
    });
}

pub fn put_readings(number: usize, readings: &[Reading], out: &mut Vec<u8>) {
    for block in readings.chunks(BLOCK_READINGS_MAX) {
        put_full(2 * number, out, |content| coding::encode(block, content));
    }
}

/// The content of the sound full frame that `bytes` begin with, and the frame's length.
pub fn take_full(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let mut rest = bytes;
    let length = take_number(&mut rest).filter(|it| (1..FRAME_BYTES_MAX as u64).contains(it))?;
    let start = bytes.len() - rest.len();
    let whole = bytes.get(..start + length as usize + 4)?;
    Some((&checked(whole)?[start..], whole.len()))
}

/// Gives the next base. `None`, with nothing written, if the value needs a full frame.
pub fn put_step(number: usize, base: Base, reading: Reading, out: &mut Vec<u8>) -> Option<Base> {
    let change = coding::change(base.reading.value, reading.value)?;
    let (start, interval) = (out.len(), reading.time.wrapping_sub(base.reading.time));
    out.push(if interval == base.interval { SAME_INTERVAL } else { OTHER_INTERVAL });
    put_number(number as u64, out);
    if interval != base.interval {
        put_number(zigzag(interval.wrapping_sub(base.interval) as i64), out);
    }
    put_number(change, out);
    out.extend(step_checksum(&out[start..], reading));
    Some(Base { reading, interval })
}

/// Of the sound step that `bytes` begin with: its series' number, its reading and its length.
pub fn take_step(
    bytes: &[u8],
    base_of: impl Fn(usize) -> Option<Base>,
) -> Option<(usize, Base, usize)> {
    let (&kind @ (SAME_INTERVAL | OTHER_INTERVAL), mut rest) = bytes.split_first()? else {
        return None;
    };
    let number = usize::try_from(take_number(&mut rest)?).ok()?;
    let Base { reading: before, mut interval } = base_of(number)?;
    if kind == OTHER_INTERVAL {
        interval = interval.wrapping_add(unzigzag(take_number(&mut rest)?) as u64);
    }
    let value = coding::changed(before.value, take_number(&mut rest)?);
    let reading = Reading { time: before.time.wrapping_add(interval), value };
    let length = bytes.len() - rest.len();
    let is_sound = rest.starts_with(&step_checksum(&bytes[..length], reading));
    is_sound.then_some((number, Base { reading, interval }, length + 4))
}

fn step_checksum(step: &[u8], Reading { time, value }: Reading) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    [step, &time.to_le_bytes(), &value.to_le_bytes()].iter().for_each(|it| hasher.update(it));
    hasher.finalize().to_le_bytes()
}
