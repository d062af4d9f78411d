//! One command of a Fisk-built application: its schema, and its argv for a call.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::introspect::Input;
use crate::config::{Parameter, ParameterKind};
use crate::tools::arguments::{self, Object};
use crate::tools::kind::{Action, Kind, Offered, Plan};
use crate::tools::program::Program;

#[derive(Serialize)]
pub struct Leaf {
    /// The program, then the command's path.
    pub start: Vec<String>,
    /// Global ones first.
    pub flags: Vec<Input>,
    pub args: Vec<Input>,
    pub directory: Option<PathBuf>,
    #[serde(skip)]
    pub timeout: Option<Duration>,
}

/// The application's own schema, or one built from `own`, with the `globals` added.
pub fn schema<'a>(
    given: Option<Value>,
    own: impl Iterator<Item = &'a Input>,
    globals: &[&'a Input],
) -> Value {
    let given = given.filter(|schema| schema["type"] == "object");
    let built = given.is_none();
    let mut schema = given.unwrap_or_else(|| arguments::object_schema(Object::new(), Vec::new()));
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    if !schema["properties"].is_object() {
        schema["properties"] = json!({});
    }
    for input in own.filter(|input| built && !input.hidden).chain(globals.iter().copied()) {
        schema["properties"][&input.name] = property(input);
        required.extend(input.required.then(|| input.name.clone().into()));
    }
    schema["required"] = required.into();
    schema
}

fn property(input: &Input) -> Value {
    let description = match &input.default[..] {
        [] => input.help.clone(),
        default => format!("{} (default: {})", input.help, default.join(", ")),
    };
    match (input.boolean, input.cumulative) {
        (true, _) => json!({"type": "boolean", "description": description}),
        (_, true) => {
            json!({"type": "array", "items": {"type": "string"}, "description": description})
        }
        _ => json!({"type": "string", "description": description}),
    }
}

impl Kind for Leaf {
    fn plan(&self, tool: Offered<'_>, given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        let program = Program {
            argv: self.argv(&tool.definition.input_schema, given)?,
            fixed: self.start[..1].to_vec(),
            hides_name: true,
            timeout: self.timeout,
            directory: self.directory.clone(),
            ..Program::default()
        };
        program.plan()
    }
}

impl Leaf {
    fn argv(&self, schema: &Value, given: Object) -> Result<Vec<String>, String> {
        let given = self.checked(schema, given)?;
        let mut argv = self.start.clone();
        for flag in &self.flags {
            if let Some(value) = given.get(&flag.name) {
                argv.extend(
                    flag_words(flag, value).map_err(|why| format!("`{}` {why}", flag.name))?,
                );
            }
        }
        let positionals = self.positionals(&given)?;
        if !positionals.is_empty() {
            argv.push("--".into());
            argv.extend(positionals);
        }
        Ok(argv)
    }

    fn checked(&self, schema: &Value, mut given: Object) -> Result<Object, String> {
        let properties = &schema["properties"];
        // What the schema leaves out, such as a hidden flag, is not for the model to set.
        let names = self.flags.iter().chain(&self.args).map(|input| &*input.name);
        let offered: Vec<&str> = names.filter(|name| properties.get(name).is_some()).collect();
        arguments::refuse_unknown(&given, &offered)?;
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if given.get(name).is_none_or(Value::is_null) {
                return Err(format!("`{name}` is required"));
            }
        }
        for (name, value) in &mut given {
            if let Some(parameter) = scalar_parameter(&properties[name])
                && !value.is_null()
            {
                *value = parameter.check(value).map_err(|why| format!("`{name}` {why}"))?;
            }
        }
        Ok(given)
    }

    fn positionals(&self, given: &Object) -> Result<Vec<String>, String> {
        let count = self.args.iter().rposition(|arg| given.contains_key(&arg.name));
        let mut words = Vec::new();
        for Input { name, default, .. } in &self.args[..count.map_or(0, |last| last + 1)] {
            match given.get(name) {
                Some(value) => {
                    words.extend(spread(value).map_err(|why| format!("`{name}` {why}"))?)
                }
                None if default.is_empty() => {
                    return Err(format!("`{name}` is needed, since a later argument is given"));
                }
                None => words.extend(default.iter().cloned()),
            }
        }
        Ok(words)
    }
}

/// Types and choices are checked here, so that nobody approves a call that cannot work. Formats
/// are left to the application.
fn scalar_parameter(property: &Value) -> Option<Parameter> {
    use ParameterKind::{Boolean, Integer, Number, String};
    let mut kinds = [String, Integer, Number, Boolean].into_iter();
    Some(Parameter {
        kind: kinds.find(|kind| property["type"] == kind.name())?,
        choices: property["enum"].as_array().cloned().unwrap_or_default(),
        ..Parameter::default()
    })
}

fn flag_words(flag: &Input, value: &Value) -> Result<Vec<String>, &'static str> {
    let name = &flag.name;
    let is_true = |text: &String| matches!(&*text.to_lowercase(), "true" | "t" | "1");
    let values = match value {
        Value::Bool(true) if flag.boolean => return Ok(vec![format!("--{name}")]),
        Value::Bool(false) if flag.boolean && flag.negatable => {
            return Ok(vec![format!("--no-{name}")]);
        }
        Value::Bool(false) if flag.boolean && flag.default.iter().any(is_true) => {
            return Err("is on by default and cannot be turned off");
        }
        Value::Bool(false) | Value::Null if flag.boolean => Vec::new(),
        _ if flag.boolean => return Err("must be of type boolean"),
        Value::Object(pairs) => {
            let mut pairs: Vec<_> = pairs.iter().collect();
            pairs.sort_by_key(|(key, _)| *key);
            let pair = |(key, value)| scalar(value).map(|value| format!("{key}={value}"));
            pairs.into_iter().map(pair).collect::<Result<_, _>>()?
        }
        _ => spread(value)?,
    };
    Ok(values.iter().map(|value| format!("--{name}={value}")).collect())
}

fn spread(value: &Value) -> Result<Vec<String>, &'static str> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().map(scalar).collect()
}

fn scalar(value: &Value) -> Result<String, &'static str> {
    match value {
        Value::Array(_) | Value::Object(_) => Err("is nested too deeply for a command line"),
        _ => Ok(arguments::word(value)),
    }
}
