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

/// Whether a field holds more than a placeholder for its absence.
pub fn is_filled(field: Field<'_>) -> bool {
    field.is_some_and(|raw| !matches!(raw.get(), "\"\"" | "{}" | "[]" | "false"))
}

pub fn is_document(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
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
