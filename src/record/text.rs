//! Text of any length, kept in records of bounded size.

use serde::{Deserialize, Serialize};

use super::Seq;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Text {
    Inline(String),
    /// The parts on `channel` among records `first..=last`.
    Parts {
        channel: Channel,
        first: Seq,
        last: Seq,
        bytes: u64,
    },
}

impl Text {
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Inline(text) => text.len() as u64,
            Self::Parts { bytes, .. } => *bytes,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub channel: Channel,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    /// The model's answer, shown as it streams.
    Text,
    Reasoning,
    /// What the running tool prints.
    Output,
    /// A long field of a later record. Not streamed.
    Value,
}

fn escaped_width(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..0x20 => 6,
        _ => 1,
    }
}

/// At least the size of `text` inside a JSON string.
pub fn escaped_bytes(text: &str) -> usize {
    text.bytes().map(escaped_width).sum()
}

/// Splits off the longest start of `text` that takes at most `room` bytes inside a JSON string.
pub fn split_escaped(text: &str, room: usize) -> (&str, &str) {
    let mut used = 0;
    let fitting = text.bytes().position(|byte| {
        used += escaped_width(byte);
        used > room
    });
    text.split_at(text.floor_char_boundary(fitting.unwrap_or(text.len())))
}
