//! The values on the agent's card, checked at start so that the route cannot fail on them.

use super::syntax::fault::Fault;
use super::syntax::field::Field;
use super::syntax::url;
use crate::limits::config::{ICON_URL_BYTES_MAX, PROMPT_CHARS_MAX, PROMPTS_MAX};

pub(super) fn short_text(field: &Field, bytes_max: usize) -> Result<Option<String>, Fault> {
    field.parsed(|text| match text.len() {
        bytes if bytes > bytes_max => Err(format!("is {bytes} bytes; the limit is {bytes_max}")),
        _ => Ok(text.to_owned()),
    })
}

pub(super) fn icon_url(field: &Field) -> Result<Option<String>, Fault> {
    let text = short_text(field, ICON_URL_BYTES_MAX)?;
    match field.parsed(url::parse)? {
        Some(uri) if uri.scheme_str() != Some("https") => Err(field.fault("must use https")),
        _ => Ok(text),
    }
}

pub(super) fn prompts(field: &Field) -> Result<Vec<String>, Fault> {
    let prompts = field.each(|prompt| match prompt.required()?.chars().count() {
        1..=PROMPT_CHARS_MAX => Ok(prompt.required()?.to_owned()),
        count => Err(prompt.fault(format!("must be 1 to {PROMPT_CHARS_MAX} characters: {count}"))),
    })?;
    match prompts.len() {
        0..=PROMPTS_MAX => Ok(prompts),
        count => Err(field.fault(format!("has {count} entries; the limit is {PROMPTS_MAX}"))),
    }
}
