//! What a request repeats in HTTP headers. From 2026-07-28 on, servers refuse one that does not.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::protocol::{METHOD_HEADER, NAME_HEADER, header_for};
use crate::tools::arguments::word;

const MARK: &str = "x-mcp-header";

/// `arguments` come with their tool's schema, which marks those to repeat.
pub fn headers(
    method: &str,
    params: &Value,
    arguments: Option<(&RawValue, &Value)>,
) -> Vec<(String, String)> {
    let mut headers = vec![(METHOD_HEADER.to_owned(), method.to_owned())];
    headers.extend(params["name"].as_str().map(|name| (NAME_HEADER.to_owned(), header_for(name))));
    arguments.into_iter().for_each(|(json, schema)| add_arguments(json, schema, &mut headers));
    headers
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn has_mark(schema: &Value) -> bool {
    schema[MARK].is_string() || properties(schema).any(|(_, inner)| has_mark(inner))
}

fn add_arguments(json: &RawValue, schema: &Value, headers: &mut Vec<(String, String)>) {
    match json.get().as_bytes()[0] {
        _ if !has_mark(schema) => {}
        b'{' => {
            let members: HashMap<String, &RawValue> =
                serde_json::from_str(json.get()).unwrap_or_default();
            for (name, inner) in properties(schema) {
                members.get(name).into_iter().for_each(|json| add_arguments(json, inner, headers));
            }
        }
        b'[' | b'n' => {}
        _ => {
            let text = word(&serde_json::from_str(json.get()).unwrap_or_default());
            let name = schema[MARK].as_str();
            headers.extend(name.map(|name| (format!("mcp-param-{name}"), header_for(&text))));
        }
    }
}
