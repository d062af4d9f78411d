//! A call's arguments, checked against its tool's parameters.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::{Map, Value, json};

use crate::config::{Parameter, suggest};
use crate::record::json::check_value_count;

pub type Object = Map<String, Value>;

pub fn parse(json: &str) -> Result<Object, String> {
    let json = object_text(json)?;
    check_value_count(json).map_err(|excess| format!("the arguments have {excess}"))?;
    let mut reader = serde_json::Deserializer::from_str(json);
    (reader.deserialize_map(OneValueEach))
        .and_then(|object| reader.end().map(|()| object))
        .map_err(|error| format!("the arguments are not valid JSON: {error}"))
}

/// No text at all stands for no arguments.
pub fn object_text(json: &str) -> Result<&str, String> {
    match json.trim_start().bytes().next() {
        None => Ok("{}"),
        Some(b'{') => Ok(json),
        Some(_) => Err("the arguments must be a JSON object".into()),
    }
}

/// Refuses a name with two values, where serde would pick the last.
struct OneValueEach;

impl<'de> Visitor<'de> for OneValueEach {
    type Value = Object;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Object, A::Error> {
        let mut object = Object::new();
        while let Some((name, value)) = entries.next_entry::<String, Value>()? {
            if object.get(&name).is_some_and(|earlier| *earlier != value) {
                return Err(A::Error::custom(format!("`{name:.64}` has two values")));
            }
            object.insert(name, value);
        }
        Ok(object)
    }
}

pub fn refuse_unknown(given: &Object, known: &[&str]) -> Result<(), String> {
    match given.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(format!("unknown argument `{name:.64}`; {}", suggest(name, known))),
        None => Ok(()),
    }
}

pub fn schema(parameters: &[Parameter]) -> Value {
    let property = |parameter: &Parameter| {
        let property = json!({
            "type": parameter.kind.name(),
            "description": parameter.description,
            "enum": Some(&parameter.choices).filter(|choices| !choices.is_empty()),
            "minimum": parameter.minimum,
            "maximum": parameter.maximum,
            "pattern": parameter.pattern,
            "default": parameter.default,
        });
        // Collected anew, since a map keeps the room of what is taken out of it.
        let given = property.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null());
        (parameter.name.clone(), given.map(|(name, value)| (name, value.clone())).collect())
    };
    let required = parameters.iter().filter(|p| p.required && p.default.is_none());
    object_schema(parameters.iter().map(property).collect(), required.map(|p| &*p.name).collect())
}

pub fn object_schema(properties: Object, required: Vec<&str>) -> Value {
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

/// Each value has its parameter's type, and defaults are filled in.
pub struct Arguments(Object);

impl Arguments {
    pub fn check(parameters: &[Parameter], mut given: Object) -> Result<Self, String> {
        let names: Vec<&str> = parameters.iter().map(|parameter| &*parameter.name).collect();
        refuse_unknown(&given, &names)?;
        let mut checked = Object::new();
        for parameter @ Parameter { name, .. } in parameters {
            let value = given.remove(name).filter(|value| !value.is_null());
            match value.or_else(|| parameter.default.clone()) {
                // Moved, not copied: a file's content may be a megabyte.
                Some(text @ Value::String(_)) if parameter.is_free_text() => {
                    checked.insert(name.clone(), text);
                }
                Some(value) => {
                    let value = parameter.check(&value).map_err(|why| format!("`{name}` {why}"))?;
                    checked.insert(name.clone(), value);
                }
                None if parameter.required => return Err(format!("`{name}` is required")),
                None => {}
            }
        }
        Ok(Self(checked))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    /// The name, then the arguments as JSON.
    pub fn argv(&self, tool: &str) -> Vec<String> {
        vec![tool.to_owned(), serde_json::to_string(&self.0).unwrap_or_default()]
    }

    pub fn digest(&self) -> u64 {
        digest(&self.0)
    }

    /// Empty if it is absent.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).and_then(Value::as_str).unwrap_or_default()
    }
}

/// The same for the same arguments in any order.
fn digest(arguments: &Object) -> u64 {
    let of_one = |argument: (&String, &Value)| {
        let mut hasher = DefaultHasher::new();
        argument.hash(&mut hasher);
        hasher.finish()
    };
    arguments.iter().map(of_one).fold(0, u64::wrapping_add)
}

/// A scalar as it stands in a command line.
pub fn word(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        // Without `.0` or an exponent, which few programs read.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}
