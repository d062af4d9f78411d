//! The routes of watches, readings, alarms, jobs and channels. `docs/api.md` lists them.

pub mod alarms;
pub mod channels;
pub mod jobs;
pub mod readings;
pub mod watches;

use std::ops::Range;

use hyper::StatusCode;
use serde_json::{Value, json};

use crate::access::Caller;
use crate::config::lab::{Definition, parse_time};
use crate::lab::definitions::{Defined, Listed};
use crate::lab::{LabError, edit};
use crate::record::Millis;
use crate::web::http::context::{RequestContext, ok};
use crate::web::http::failure::{Failure, Outcome};

impl From<LabError> for Failure {
    fn from(error: LabError) -> Self {
        let message = error.to_string();
        match error {
            LabError::Refused(_) => Self::bad_request(message),
            LabError::Missing(..) => Self::not_found(message),
            LabError::Conflict(_) => Self::new(StatusCode::CONFLICT, message),
            LabError::Storage(cause) => cause.into(),
        }
    }
}

pub async fn put<T: Listed>(mut ctx: RequestContext, caller: Caller) -> Outcome {
    let definition = ctx.json_body().await?;
    let must_be_new = ctx.request.headers().get("if-none-match").is_some_and(|it| it == "*");
    if must_be_new && ctx.app.lab.catalog().find::<T>(&ctx.params[0]).is_ok() {
        let cause = format!("there is a {} `{}` already", T::NOUN, ctx.params[0]);
        return Err(Failure::new(StatusCode::PRECONDITION_FAILED, cause));
    }
    let revision = ctx.query("revision").next();
    edit::put::<T>(&ctx.app.lab, &ctx.params[0], definition, &caller, revision).await?;
    Ok(ok())
}

pub async fn remove<T: Listed>(ctx: RequestContext, caller: Caller) -> Outcome {
    edit::remove::<T>(&ctx.app.lab, &ctx.params[0], &caller).await?;
    Ok(ok())
}

/// What every listed definition has.
fn heading<T: Definition>(defined: &Defined<T>) -> Value {
    let by = defined.maker.as_ref().map(|maker| &maker.name);
    json!({ "name": defined.name(), "locked": by.is_none(), "by": by })
}

/// As `PUT` takes it.
fn source<T: Definition>(defined: &Defined<T>) -> Value {
    serde_json::from_str(&defined.definition.head().source).unwrap_or_default()
}

fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(members), Value::Object(more)) = (object.as_object_mut(), more) {
        members.extend(more);
    }
    object
}

/// The query's `from` and `to`. `to` itself is left out, so that ranges can be joined.
fn bounds(ctx: &RequestContext) -> Result<[Option<Millis>; 2], Failure> {
    let bound = |name| {
        let Some(mut text) = ctx.query(name).find(|text| !text.is_empty()) else { return Ok(None) };
        // An offset's `+` that was not encoded arrives as a space.
        if text.contains('T') {
            text = text.replace(' ', "+");
        }
        let time = parse_time(&text, &ctx.app.lab.config().timezone);
        time.map(Some).map_err(|cause| Failure::bad_request(format!("`{name}` {cause}")))
    };
    match [bound("from")?, bound("to")?] {
        [Some(from), Some(to)] if from > to => Err(Failure::bad_request("`from` is after `to`")),
        bounds => Ok(bounds),
    }
}

/// With no bound where the query has none.
fn range(ctx: &RequestContext) -> Result<Range<Millis>, Failure> {
    let [from, to] = bounds(ctx)?;
    Ok(from.unwrap_or(0)..to.unwrap_or(Millis::MAX))
}
