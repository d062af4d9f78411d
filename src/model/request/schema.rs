//! A tool's input schema, in the form that every provider takes.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

const BRANCHING: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// The root must be a plain object with properties. Branches at the root are folded into it,
/// which can only admit more; the tool still checks its own arguments.
pub fn plain_object(schema: &Value) -> Cow<'_, Value> {
    let branches = BRANCHING.iter().any(|key| schema.get(key).is_some());
    if schema["type"] == "object" && schema["properties"].is_object() && !branches {
        return Cow::Borrowed(schema);
    }
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut forms = Map::new();
    add_properties(schema, &mut forms);
    for key in BRANCHING {
        root.shift_remove(key);
        for branch in schema[key].as_array().into_iter().flatten() {
            let target =
                branch["$ref"].as_str().and_then(|to| schema.pointer(to.strip_prefix('#')?));
            add_properties(target.unwrap_or(branch), &mut forms);
        }
    }
    for any in forms.values_mut() {
        *any = if any.get(1).is_some() { json!({ "anyOf": any.take() }) } else { any[0].take() };
    }
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), forms.into());
    Cow::Owned(root.into())
}

/// `forms` lists each property's different schemas.
fn add_properties(schema: &Value, forms: &mut Map<String, Value>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let known = forms.entry(name).or_insert(json!([])).as_array_mut().expect("it is a list");
        if !known.contains(property) {
            known.push(property.clone());
        }
    }
}
