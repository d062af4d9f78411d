//! Numbers as a register's words, and back. It does no I/O.

use crate::config::instruments::{NumberType, Register};

pub fn width(register: Register) -> u16 {
    match register.number_type {
        NumberType::Bit | NumberType::Int16 | NumberType::Uint16 => 1,
        NumberType::Int32 | NumberType::Uint32 | NumberType::Float32 => 2,
    }
}

/// The number that `words` begins with.
pub fn from_words(register: Register, words: &[u16]) -> f64 {
    let wide = || {
        let (high, low) = if register.is_low_word_first { (1, 0) } else { (0, 1) };
        u32::from(words[high]) << 16 | u32::from(words[low])
    };
    match register.number_type {
        NumberType::Bit | NumberType::Uint16 => words[0].into(),
        NumberType::Int16 => words[0].cast_signed().into(),
        NumberType::Uint32 => wide().into(),
        NumberType::Int32 => wide().cast_signed().into(),
        // By way of its shortest decimal, so that 21.1 is not 21.100000381469727.
        NumberType::Float32 => f32::from_bits(wide()).to_string().parse().unwrap_or(f64::NAN),
    }
}

/// The nearest that the type holds. The error is the type's range.
pub fn to_words(register: Register, number: f64) -> Result<Vec<u16>, [f64; 2]> {
    let [least, most]: [f64; 2] = match register.number_type {
        NumberType::Bit => [0.0, 1.0],
        NumberType::Int16 => [i16::MIN.into(), i16::MAX.into()],
        NumberType::Uint16 => [0.0, u16::MAX.into()],
        NumberType::Int32 => [i32::MIN.into(), i32::MAX.into()],
        NumberType::Uint32 => [0.0, u32::MAX.into()],
        NumberType::Float32 => [f32::MIN.into(), f32::MAX.into()],
    };
    let is_float = register.number_type == NumberType::Float32;
    let number = if is_float { number } else { number.round() };
    if !(least..=most).contains(&number) {
        return Err([least, most]);
    }
    let bits = if is_float { (number as f32).to_bits() } else { number as i64 as u32 };
    let (high, low) = ((bits >> 16) as u16, bits as u16);
    Ok(match (width(register), register.is_low_word_first) {
        (1, _) => vec![low],
        (_, false) => vec![high, low],
        (_, true) => vec![low, high],
    })
}
