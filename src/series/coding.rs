//! Readings as bytes, and back, bit for bit.
//!
//! Equipment prints decimals, which float codings pack badly. So a value is split into a scaled
//! integer and a correction, which is zero unless the value has more digits than its neighbours.
//! Intervals, integers and corrections are each a column of Rice-coded differences.

use super::Reading;
use crate::limits::lab::BLOCK_READINGS_MAX;

/// The largest power of ten that a float holds exactly.
const DECIMALS_MAX: u8 = 22;
const DECIMAL_COUNTS: u64 = DECIMALS_MAX as u64 + 1;
/// A quotient this large is written as a plain 64-bit number instead.
const ESCAPE: u32 = 24;

/// Appends from one to `BLOCK_READINGS_MAX` readings.
pub fn encode(readings: &[Reading], out: &mut Vec<u8>) {
    assert!((1..=BLOCK_READINGS_MAX).contains(&readings.len()));
    let decimals = best_decimals(readings);
    let scale = scale(decimals);
    put_number(readings.len() as u64, out);
    put_number(readings[0].time, out);
    out.push(decimals);
    let intervals = readings.windows(2).map(|pair| pair[1].time.wrapping_sub(pair[0].time) as i64);
    put_column(intervals.collect(), out);
    let (integers, corrections) = readings.iter().map(|it| split(it.value, scale)).unzip();
    put_column(integers, out);
    put_column(corrections, out);
}

/// Takes what one call of [`encode`] wrote off the front of `bytes`. `None` if that is not it.
pub fn decode(bytes: &mut &[u8], out: &mut Vec<Reading>) -> Option<()> {
    let count = usize::try_from(take_number(bytes)?).ok()?;
    let mut time = take_number(bytes)?;
    let decimals = *bytes.split_off_first()?;
    if !(1..=BLOCK_READINGS_MAX).contains(&count) || decimals > DECIMALS_MAX {
        return None;
    }
    let (start, scale) = (out.len(), scale(decimals));
    out.resize(start + count, Reading { time, value: 0.0 });
    let new = &mut out[start..];
    take_column(bytes, &mut new[1..], |reading, interval| {
        time = time.wrapping_add(interval as u64);
        reading.time = time;
    })?;
    take_column(bytes, new, |reading, integer| reading.value = integer as f64 / scale)?;
    take_column(bytes, new, |reading, correction| {
        reading.value = f64::from_bits(reading.value.to_bits().wrapping_add(correction as u64));
    })
}

/// One number that takes `before` to `value`: the difference in units of the last decimal, and
/// which decimal that is. `None` if no such difference gives it bit for bit.
pub fn change(before: f64, value: f64) -> Option<u64> {
    (0..=DECIMALS_MAX).find_map(|decimals| {
        let scale = scale(decimals);
        let difference = split(value, scale).0.checked_sub(split(before, scale).0)?;
        let change =
            zigzag(difference).checked_mul(DECIMAL_COUNTS)?.checked_add(decimals.into())?;
        (changed(before, change).to_bits() == value.to_bits()).then_some(change)
    })
}

pub fn changed(before: f64, change: u64) -> f64 {
    let scale = scale((change % DECIMAL_COUNTS) as u8);
    split(before, scale).0.wrapping_add(unzigzag(change / DECIMAL_COUNTS)) as f64 / scale
}

/// Not `powi`, whose rounding may differ between the box that writes and the one that reads.
fn scale(decimals: u8) -> f64 {
    10u128.pow(decimals.into()) as f64
}

fn split(value: f64, scale: f64) -> (i64, i64) {
    let integer = (value * scale).round() as i64;
    (integer, value.to_bits().wrapping_sub((integer as f64 / scale).to_bits()) as i64)
}

fn best_decimals(readings: &[Reading]) -> u8 {
    let mut best = (usize::MAX, 0);
    for decimals in 0..=DECIMALS_MAX {
        let digit_bits = readings.len() * usize::from(decimals) * 10 / 3;
        if digit_bits >= best.0 {
            break;
        }
        let scale = scale(decimals);
        let bits = |it: &Reading| bit_length(zigzag(split(it.value, scale).1)) as usize;
        best = best.min((digit_bits + readings.iter().map(bits).sum::<usize>(), decimals));
    }
    best.1
}

/// The first value; the differences' common divisor, which is zero if they all are; the number of
/// low bits; and the codes.
fn put_column(values: Vec<i64>, out: &mut Vec<u8>) {
    let Some(first) = values.first() else { return };
    put_number(zigzag(*first), out);
    if values.len() == 1 {
        return;
    }
    let differences = || values.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
    let divisor = differences().fold(0, |divisor, it| gcd(it.unsigned_abs(), divisor));
    put_number(divisor, out);
    if divisor == 0 {
        return;
    }
    let codes: Vec<u64> = differences().map(|it| zigzag(it.wrapping_div(divisor as i64))).collect();
    let low_bits = best_low_bits(&codes);
    out.push(low_bits as u8);
    let mut bits = BitWriter { out, waiting: 0, count: 0 };
    for code in codes {
        match code >> low_bits {
            quotient if quotient < ESCAPE.into() => {
                bits.put(1 << quotient, quotient as u32 + 1);
                bits.put(code & ((1 << low_bits) - 1), low_bits);
            }
            _ => {
                bits.put(0, ESCAPE);
                bits.put(code, 64);
            }
        }
    }
    bits.put(0, 7);
}

fn take_column(
    bytes: &mut &[u8],
    readings: &mut [Reading],
    mut set: impl FnMut(&mut Reading, i64),
) -> Option<()> {
    let Some((first, rest)) = readings.split_first_mut() else { return Some(()) };
    let mut value = unzigzag(take_number(bytes)?);
    set(first, value);
    let divisor = if rest.is_empty() { 0 } else { take_number(bytes)? as i64 };
    if divisor == 0 {
        rest.iter_mut().for_each(|reading| set(reading, value));
        return Some(());
    }
    let low_bits = u32::from(*bytes.split_off_first().filter(|bits| **bits < 64)?);
    let mut bits = BitReader { bytes, at: 0 };
    for reading in rest {
        let quotient = bits.peek().trailing_zeros();
        let code = if quotient < ESCAPE {
            bits.at += quotient as usize + 1;
            u64::from(quotient) << low_bits | bits.take(low_bits)
        } else {
            bits.at += ESCAPE as usize;
            bits.take(64)
        };
        value = value.wrapping_add(unzigzag(code).wrapping_mul(divisor));
        set(reading, value);
    }
    *bytes = bytes.get(bits.at.div_ceil(8)..)?;
    Some(())
}

/// Near the length of the median code, which outliers do not move.
fn best_low_bits(codes: &[u64]) -> u32 {
    let mut lengths = [0; 65];
    codes.iter().for_each(|code| lengths[bit_length(*code) as usize] += 1);
    let mut seen = 0;
    let median = lengths.iter().take_while(|count| {
        seen += **count;
        seen <= codes.len() / 2
    });
    let median = median.count() as u32;
    let cost = |low_bits: &u32| -> u64 {
        let bits = |code: &u64| match code >> low_bits {
            quotient if quotient < ESCAPE.into() => quotient + 1 + u64::from(*low_bits),
            _ => u64::from(ESCAPE) + 64,
        };
        codes.iter().map(bits).sum()
    };
    (median.saturating_sub(1)..=(median + 1).min(63)).min_by_key(cost).unwrap_or(63)
}

struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    waiting: u128,
    count: u32,
}

impl BitWriter<'_> {
    fn put(&mut self, bits: u64, count: u32) {
        self.waiting |= u128::from(bits) << self.count;
        self.count += count;
        while self.count >= 8 {
            self.out.push(self.waiting as u8);
            (self.waiting, self.count) = (self.waiting >> 8, self.count - 8);
        }
    }
}

struct BitReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl BitReader<'_> {
    /// At least the next 57 bits. Past the end they are zero.
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.at / 8..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        u64::from_le_bytes(word) >> (self.at % 8)
    }

    fn take(&mut self, count: u32) -> u64 {
        if count > 32 {
            return self.take(32) | self.take(count - 32) << 32;
        }
        let bits = self.peek() & ((1 << count) - 1);
        self.at += count as usize;
        bits
    }
}

/// LEB128.
pub fn put_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

pub fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

pub fn unzigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

fn bit_length(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
