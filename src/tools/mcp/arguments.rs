//! A call's arguments on their way to a server. They stay text: as a tree, a megabyte of small
//! values would take a hundred.

use std::collections::HashMap;
use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::value::RawValue;
use struson::reader::{JsonReader, JsonStreamReader, ReaderSettings};
use struson::writer::{JsonStreamWriter, JsonWriter};

use crate::limits::JSON_VALUES_MAX;

pub struct Arguments {
    /// On one line, with no needless escapes, and numbers as they were written.
    pub json: Box<RawValue>,
    /// The same for the same arguments in any order.
    pub digest: u64,
}

fn hash(bytes: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes)
}

impl Arguments {
    pub fn read<'a>(
        given: &str,
        mut required: impl Iterator<Item = &'a str>,
    ) -> Result<Self, String> {
        let given = crate::tools::arguments::object_text(given)?;
        let (json, members) =
            compact(given).map_err(|cause| format!("the arguments are not valid JSON: {cause}"))?;
        if let Some(name) = required.find(|name| !members.contains_key(&hash(name.as_bytes()))) {
            return Err(format!("`{name}` is required"));
        }
        Ok(Self { json, digest: members.into_values().fold(0, u64::wrapping_add) })
    }
}

/// From the hash of each name to that of its whole member.
type Members = HashMap<u64, u64>;

fn compact(given: &str) -> Result<(Box<RawValue>, Members), Box<dyn Error>> {
    let settings =
        ReaderSettings { track_path: false, restrict_number_values: false, ..Default::default() };
    let mut reader = JsonStreamReader::new_custom(given.as_bytes(), settings);
    let (mut json, mut members) = (Vec::with_capacity(given.len()), Members::new());
    json.push(b'{');
    reader.begin_object()?;
    while reader.has_next()? {
        let (start, name) = (json.len(), reader.next_name()?);
        let (key, shown) = (hash(name.as_bytes()), format!("{name:.64}"));
        serde_json::to_writer(&mut json, name)?;
        json.push(b':');
        let mut value = JsonStreamWriter::new(&mut json);
        reader.transfer_to(&mut value)?;
        value.finish_document()?;
        let member = hash(&json[start..]);
        match members.insert(key, member) {
            None if members.len() > JSON_VALUES_MAX => {
                return Err(format!("it has more than the limit of {JSON_VALUES_MAX} names").into());
            }
            None => json.push(b','),
            Some(earlier) if earlier == member => json.truncate(start),
            Some(_) => return Err(format!("`{shown}` has two values").into()),
        }
    }
    reader.end_object()?;
    reader.consume_trailing_whitespace()?;
    json.pop_if(|last| *last == b',');
    json.push(b'}');
    Ok((RawValue::from_string(String::from_utf8(json)?)?, members))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(given: &str) -> Result<Arguments, String> {
        Arguments::read(given, ["a"].into_iter())
    }

    #[test]
    fn they_become_one_line_with_their_numbers_as_written() {
        let given = " {\"\\u0061\" : [ 123456789012345678901234, 1.10 ],\r\n\"b\": \"\\u00e9\\n\", \"b\":\"é\\n\"}\n";
        let arguments = read(given).unwrap();
        assert_eq!(arguments.json.get(), r#"{"a":[123456789012345678901234,1.10],"b":"é\n"}"#);
        let digest = |given| read(given).unwrap().digest;
        assert_eq!(digest(r#"{"a":1,"b":2}"#), digest(r#"{"b":2, "a":1}"#));
        assert_ne!(digest(r#"{"a":1,"b":2}"#), digest(r#"{"a":2,"b":1}"#));
        assert_eq!(Arguments::read(" ", [].into_iter()).unwrap().json.get(), "{}");
    }

    #[test]
    fn what_is_wrong_is_named() {
        for (given, cause) in [
            (r#"{"b":{"a":1}}"#, "`a` is required"),
            (r#"{"a":1,"a":2}"#, "`a` has two values"),
            (r#"{"a":1} x"#, "not valid JSON"),
            ("[1]", "must be a JSON object"),
            (&format!("{{\"a\":{}", "[".repeat(200)), "not valid JSON"),
        ] {
            assert!(read(given).err().unwrap().contains(cause), "{given}");
        }
    }
}
