//! Reads an event's fields where they lie, so that a delta costs no allocation.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::limits::CALLS_PER_REPLY_MAX;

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

/// An array whose first item is set apart, so that the usual array of one costs no allocation.
pub struct FirstAndRest<T>(pub Option<T>, pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for FirstAndRest<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ItemsVisitor(PhantomData))
    }
}

struct ItemsVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ItemsVisitor<T> {
    type Value = FirstAndRest<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (first, mut rest) = (items.next_element()?, Vec::new());
        while let Some(item) = items.next_element()? {
            if rest.len() > CALLS_PER_REPLY_MAX {
                return Err(serde::de::Error::custom("the array is too long"));
            }
            rest.push(item);
        }
        Ok(FirstAndRest(first, rest))
    }
}
