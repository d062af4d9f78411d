//! What holds for any configuration file.

use super::syntax::yaml::{self, Node, Value};
use super::{Config, Overrides};
use crate::limits::config::VALUES_MAX;

/// It loads, or the fault names a line that the file has.
pub fn config(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if yaml::parse(&text, VALUES_MAX).is_ok_and(|tree| names_a_listener(&tree)) {
        return;
    }
    let variable = |name: &str| (name == "SET").then(|| "value".to_owned());
    if let Err(error) = Config::parse(&text, None, &Overrides::default(), &variable) {
        assert!(error.line.is_none_or(|line| line <= text.split(['\n', '\r']).count() + 1));
        assert!(!error.cause.is_empty());
    }
}

/// Its address would be looked up as a host name.
fn names_a_listener(node: &Node) -> bool {
    let Value::Map(entries) = &node.value else { return false };
    entries.iter().any(|(key, value)| key.ends_with("listen") || names_a_listener(value))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use serde_json::Value as Json;

    use super::*;
    use crate::config::syntax::duration;
    use crate::config::{Piece, Template};
    use crate::testing::{any_json, any_text, seeded};

    fn assert_same(node: &Node, json: &Json) {
        match (&node.value, json) {
            (Value::Null, Json::Null) => {}
            (Value::Scalar(text), Json::String(expected)) => assert_eq!(text, expected),
            (Value::Scalar(text), other) => assert_eq!(*text, other.to_string()),
            (Value::List(items), Json::Array(expected)) if items.len() == expected.len() => {
                items.iter().zip(expected).for_each(|(item, json)| assert_same(item, json));
            }
            (Value::Map(entries), Json::Object(expected)) if entries.len() == expected.len() => {
                entries.iter().for_each(|(key, value)| assert_same(value, &expected[key]));
            }
            _ => panic!("{json} was read as something else"),
        }
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn json_is_read_as_yaml(json in any_json()) {
            // YAML takes some characters only as escapes.
            let escape = |c: char| if c > '~' { format!("\\U{:08x}", c as u32) } else { c.into() };
            let text: String = format!("{json:#}").chars().map(escape).collect();
            assert_same(&yaml::parse(&text, VALUES_MAX).ok().unwrap(), &json);
        }

        #[test]
        fn a_duration_is_the_sum_of_its_parts(
            parts in vec((0..999_u64, select(&[("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)][..])), 1..5),
        ) {
            let text: String = parts.iter().map(|(count, (unit, _))| format!("{count}{unit}")).collect();
            let millis: u64 = parts.iter().map(|(count, (_, millis))| count * millis).sum();
            prop_assert_eq!((duration::parse(&text).unwrap().as_micros() + 500) / 1000, millis.into());
        }

        #[test]
        fn a_template_keeps_its_text_and_finds_its_placeholders(texts in vec(any_text(), 1..4)) {
            let escaped: Vec<_> = texts.iter().map(|it| it.replace('{', "{{").replace('}', "}}")).collect();
            let Template(pieces) = Template::parse(&escaped.join("{id}"), &["id"]).unwrap();
            let filled = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => text,
                Piece::Placeholder(_) => "<value>",
            });
            prop_assert_eq!(filled.collect::<String>(), texts.join("<value>"));
        }
    }
}
