//! What can be told of JSON text without building its tree.

use crate::limits::JSON_VALUES_MAX;

/// For text that is about to become a tree, in which two bytes can take a hundred. The error
/// completes a sentence about the text.
pub fn check_value_count(json: &str) -> Result<(), String> {
    let mut separators = outside_strings(json).filter(|(_, byte)| b",:[{".contains(byte));
    match separators.nth(JSON_VALUES_MAX) {
        Some(_) => Err(format!("more than the limit of {JSON_VALUES_MAX} names and values")),
        None => Ok(()),
    }
}

/// Each byte that is no part of a string, with its place.
fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        while *bytes.get(at)? == b'"' {
            at += 1;
            loop {
                at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
                if bytes[at - 1] == b'"' {
                    break;
                }
                at += 1;
            }
        }
        at += 1;
        Some((at - 1, bytes[at - 1]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        let text = serde_json::json!({"a\\": "\",[{:".repeat(JSON_VALUES_MAX), "": ""});
        assert_eq!(check_value_count(&text.to_string()), Ok(()));
        let list = |count| serde_json::to_string(&vec!["\\"; count]).unwrap();
        assert_eq!(check_value_count(&list(JSON_VALUES_MAX)), Ok(()));
        assert!(check_value_count(&list(JSON_VALUES_MAX + 1)).is_err());
        assert_eq!(check_value_count("[\"cut\\"), Ok(()));
    }
}
