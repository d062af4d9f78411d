//! What a request repeats in HTTP headers. From 2026-07-28 on, servers refuse one that does not.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

const ENCODED: &str = "=?base64?";

/// `schema` is the called tool's, which marks the arguments to repeat.
pub fn headers(method: &str, params: &Value, schema: &Value) -> Vec<(String, String)> {
    let mut headers = vec![("mcp-method".to_owned(), method.to_owned())];
    headers.extend(params["name"].as_str().map(|name| ("mcp-name".to_owned(), encode(name))));
    add_arguments(&params["arguments"], schema, &mut headers);
    headers
}

fn add_arguments(value: &Value, schema: &Value, headers: &mut Vec<(String, String)>) {
    let text = match value {
        Value::Object(members) => {
            let add = |(key, value)| add_arguments(value, &schema["properties"][key], headers);
            return members.iter().for_each(add);
        }
        Value::Null | Value::Array(_) => return,
        scalar => crate::tools::arguments::word(scalar),
    };
    let name = schema["x-mcp-header"].as_str();
    headers.extend(name.map(|name| (format!("mcp-param-{name}"), encode(&text))));
}

fn encode(text: &str) -> String {
    let is_printable = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    match is_printable && text.trim() == text && !text.starts_with(ENCODED) {
        true => text.to_owned(),
        false => format!("{ENCODED}{}?=", STANDARD.encode(text)),
    }
}
