//! Reads an event's fields where they lie, so that a delta costs no allocation.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A field of any type, or none. Servers disagree on types, so each is judged when it is used.
pub type Field<'a> = Option<&'a RawValue>;

pub fn read<'a, T: Deserialize<'a>>(field: Field<'a>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

/// The inside of a string that is not empty, still escaped.
pub fn escaped(field: Field<'_>) -> Option<&str> {
    field?.get().strip_prefix('"')?.strip_suffix('"').filter(|inside| !inside.is_empty())
}

/// A count, whether it is written as a number or as a string.
pub fn count(field: Field<'_>) -> Option<u64> {
    field?.get().trim_matches('"').parse().ok()
}

/// The first item of an array.
pub struct First<T>(pub Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(FirstVisitor(PhantomData))
    }
}

struct FirstVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for FirstVisitor<T> {
    type Value = First<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<First<T>, A::Error> {
        let first = items.next_element()?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(First(first))
    }
}

/// Decodes one string that comes in pieces. Servers that count in UTF-16 cut between the halves
/// of a surrogate pair, which no JSON library can read back.
#[derive(Default)]
pub struct Unescaper {
    high_half: Option<u16>,
}

impl Unescaper {
    /// `escaped` is the inside of a string that has been parsed, so its escapes are well formed.
    pub fn append(&mut self, mut escaped: &str, out: &mut String) {
        while !escaped.is_empty() {
            let plain = memchr::memchr(b'\\', escaped.as_bytes()).unwrap_or(escaped.len());
            if plain > 0 {
                out.extend(self.high_half.take().map(|_| char::REPLACEMENT_CHARACTER));
                out.push_str(&escaped[..plain]);
                escaped = &escaped[plain..];
                continue;
            }
            let (unit, width) = match escaped.as_bytes()[1] {
                b'u' => (u16::from_str_radix(&escaped[2..6], 16).unwrap_or(0xfffd), 6),
                b'b' => (8, 2),
                b't' => (9, 2),
                b'n' => (10, 2),
                b'f' => (12, 2),
                b'r' => (13, 2),
                itself => (itself.into(), 2),
            };
            self.push(unit, out);
            escaped = &escaped[width..];
        }
    }

    fn push(&mut self, unit: u16, out: &mut String) {
        let is_high = (0xd800..0xdc00).contains(&unit);
        let earlier = std::mem::replace(&mut self.high_half, is_high.then_some(unit));
        let units = earlier.into_iter().chain((!is_high).then_some(unit));
        out.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
    }
}
