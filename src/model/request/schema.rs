//! A tool's input schema, in the form that both providers take.

use std::borrow::Cow;

use serde_json::{Map, Value};

const BRANCHING: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The root must be a plain object with properties. Branches at the root are folded into it,
/// which can only admit more; the tool still checks its own arguments.
pub fn plain_object(schema: &Value) -> Cow<'_, Value> {
    let branches = BRANCHING.iter().any(|key| schema.get(key).is_some());
    if schema["type"] == "object" && schema["properties"].is_object() && !branches {
        return Cow::Borrowed(schema);
    }
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_else(Map::new);
    for key in BRANCHING {
        root.shift_remove(key);
        for branch in schema[key].as_array().into_iter().flatten() {
            let target =
                branch["$ref"].as_str().and_then(|to| schema.pointer(to.strip_prefix('#')?));
            for (name, property) in
                target.unwrap_or(branch)["properties"].as_object().into_iter().flatten()
            {
                offer(&mut properties, name, property);
            }
        }
    }
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    Cow::Owned(root.into())
}

fn offer(properties: &mut Map<String, Value>, name: &str, property: &Value) {
    let known = properties.entry(name).or_insert_with(|| property.clone());
    if known != property {
        let either = Value::Array(vec![known.take(), property.clone()]);
        *known = Map::from_iter([("anyOf".to_owned(), either)]).into();
    }
}
