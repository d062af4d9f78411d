//! A command's parameter, and which values it takes.

use std::cmp::Ordering;

use regex_lite::Regex;
use serde_json::{Number, Value};

use crate::config::is_plain_name;
use crate::config::syntax::fault::Fault;
use crate::config::syntax::field::Field;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ParameterKind {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
}

impl ParameterKind {
    /// Its name in the file and in JSON Schema.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
        }
    }

    /// `value` as this kind. Small models quote numbers and unquote names, so a value that can
    /// mean only one thing is taken.
    pub fn convert(self, value: &Value) -> Option<Value> {
        match (self, value) {
            (Self::String, Value::String(_)) | (Self::Boolean, Value::Bool(_)) => {
                Some(value.clone())
            }
            // A fraction is not taken as text: `1.10` has already lost its zero.
            (Self::String, Value::Number(number)) if !number.is_f64() => {
                Some(number.to_string().into())
            }
            (Self::Boolean, Value::String(text)) => {
                text.to_ascii_lowercase().parse().ok().map(Value::Bool)
            }
            (Self::Integer | Self::Number, Value::String(text)) => {
                self.convert(&Value::Number(text.trim().parse().ok()?))
            }
            (Self::Integer, Value::Number(number)) if number.is_f64() => {
                const EXACT_MAX: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
                let whole = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < EXACT_MAX)?;
                Some((whole as i64).into())
            }
            (Self::Integer | Self::Number, Value::Number(_)) => Some(value.clone()),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    pub description: Option<String>,
    pub required: bool,
    pub default: Option<Value>,
    /// `enum`. Empty: any value.
    pub choices: Vec<Value>,
    pub minimum: Option<Number>,
    pub maximum: Option<Number>,
    /// A valid one, anchored at both ends. It is compiled for each use, as that takes kilobytes.
    pub pattern: Option<String>,
}

impl Parameter {
    pub fn is_free_text(&self) -> bool {
        self.kind == ParameterKind::String && self.choices.is_empty() && self.pattern.is_none()
    }

    /// The value to use, or what it must be.
    pub fn check(&self, value: &Value) -> Result<Value, String> {
        let kind = self.kind.name();
        let value = self.kind.convert(value).ok_or_else(|| format!("must be of type {kind}"))?;
        let against = |other: &Number| compare(value.as_number()?, other);
        if !self.choices.is_empty() {
            let same = |choice: &&Value| match choice.as_number() {
                Some(choice) => against(choice) == Some(Ordering::Equal),
                None => **choice == value,
            };
            let choices = || format!("must be one of {}", Value::from(self.choices.clone()));
            return self.choices.iter().find(same).cloned().ok_or_else(choices);
        }
        match (&self.minimum, &self.maximum, &self.pattern) {
            (Some(least), ..) if against(least) == Some(Ordering::Less) => {
                Err(format!("must be at least {least}"))
            }
            (_, Some(most), _) if against(most) == Some(Ordering::Greater) => {
                Err(format!("must be at most {most}"))
            }
            (.., Some(pattern)) if !value.as_str().is_some_and(|text| matches(pattern, text)) => {
                Err(format!("must match {pattern}"))
            }
            _ => Ok(value),
        }
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

/// Whole numbers past 2^53 may differ and still be the same double.
fn compare(one: &Number, other: &Number) -> Option<Ordering> {
    match (one.as_i128(), other.as_i128()) {
        (Some(one), Some(other)) => Some(one.cmp(&other)),
        _ => one.as_f64().partial_cmp(&other.as_f64()),
    }
}

pub(in crate::config) fn read(name: &str, field: Field) -> Result<Parameter, Fault> {
    use ParameterKind::{Boolean, Integer, Number, String};
    let field =
        field.with_keys("type description required default enum minimum maximum pattern")?;
    if !is_plain_name(name) {
        return Err(field.fault("must be named with letters, digits, `-` and `_`"));
    }
    let kinds = [String, Integer, Number, Boolean].map(|kind| (kind.name(), kind));
    let kind = field.get("type").choice(&kinds)?.unwrap_or(String);
    let mut parameter = Parameter {
        name: name.to_owned(),
        kind,
        description: field.get("description").text()?,
        required: field.get("required").flag()?.unwrap_or(false),
        minimum: bound(&field.get("minimum"), kind)?,
        maximum: bound(&field.get("maximum"), kind)?,
        pattern: pattern(&field.get("pattern"), kind)?,
        ..Parameter::default()
    };
    if let (Some(least), Some(most)) = (&parameter.minimum, &parameter.maximum)
        && least.as_f64() > most.as_f64()
    {
        return Err(field.get("minimum").fault("is above `maximum`"));
    }
    parameter.choices = field.get("enum").each(|choice| value(choice, &parameter))?;
    if field.get("enum").is_set() && parameter.choices.is_empty() {
        return Err(field.get("enum").fault("is empty, so no value would do"));
    }
    if field.get("default").is_set() {
        parameter.default = Some(value(&field.get("default"), &parameter)?);
    }
    Ok(parameter)
}

fn value(field: &Field, parameter: &Parameter) -> Result<Value, Fault> {
    let typed: Value = match parameter.kind {
        ParameterKind::Boolean => field.flag()?.into(),
        _ => field.required()?.into(),
    };
    parameter.check(&typed).map_err(|cause| field.fault(cause))
}

fn bound(field: &Field, kind: ParameterKind) -> Result<Option<Number>, Fault> {
    field.parsed(|text| match kind {
        ParameterKind::Integer | ParameterKind::Number => {
            text.parse().map_err(|_| format!("must be a number such as 10 or 0.5, not `{text}`"))
        }
        _ => Err("needs `type: integer` or `type: number`".to_owned()),
    })
}

fn pattern(field: &Field, kind: ParameterKind) -> Result<Option<String>, Fault> {
    if field.is_set() {
        field.regex()?;
    }
    field.parsed(|text| match kind {
        ParameterKind::String => Regex::new(&format!("^(?:{text})$"))
            .map(|it| it.as_str().to_owned())
            .map_err(|e| e.to_string()),
        _ => Err("needs `type: string`".to_owned()),
    })
}
