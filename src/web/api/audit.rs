//! The audit log, searched and exported. Both are streamed, since one entry may be large.

use hyper::header::{CONTENT_DISPOSITION, HeaderValue};
use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::access::Caller;
use crate::access::audit::{Filter, Logged};
use crate::limits::access::{AUDIT_LISTING_DEFAULT, AUDIT_LISTING_MAX};
use crate::net::pipe::Pipe;
use crate::record::{Millis, rfc3339};
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::csv;
use crate::web::http::failure::{Failure, Outcome};

const COLUMNS: &str =
    "seq,time,who,token,action,tool,detail,approved_by,state,exit_code,cleanup,run";

/// `GET /api/audit`: `{entries}`, newest first.
pub async fn list(ctx: RequestContext, _: Caller) -> Outcome {
    let limit = ctx.query_number("limit")?.unwrap_or(AUDIT_LISTING_DEFAULT).min(AUDIT_LISTING_MAX);
    let mut search = ctx.app.access.audit.search(filter(&ctx)?).await?;
    let body = Pipe::new(|sink| async move {
        sink.raw(r#"{"entries":["#);
        for index in 0..limit {
            let Some(entry) = search.next().await? else { break };
            let mut shown = json!(entry);
            shown["time"] = rfc3339(entry.time).into();
            sink.raw(if index == 0 { "" } else { "," });
            sink.json(&shown);
            sink.room().await;
        }
        sink.raw("]}");
        Ok(())
    });
    Ok(typed("application/json", body))
}

/// `GET /api/audit.csv`: every entry that passes the same filter.
pub async fn export(ctx: RequestContext, _: Caller) -> Outcome {
    let mut search = ctx.app.access.audit.search(filter(&ctx)?).await?;
    let permit = ctx.open_stream()?;
    let body = Pipe::new(|sink| async move {
        let _permit = permit;
        // Without a byte order mark, Excel takes UTF-8 for the system's code page.
        sink.raw(format!("\u{feff}{COLUMNS}\r\n"));
        while let Some(entry) = search.next().await? {
            sink.raw(row(entry));
            sink.room().await;
        }
        Ok(())
    });
    let mut response = typed("text/csv; charset=utf-8", body);
    let attachment = HeaderValue::from_static("attachment; filename=\"audit.csv\"");
    response.headers_mut().insert(CONTENT_DISPOSITION, attachment);
    Ok(response)
}

fn row(Logged { seq, time, who, token, action, detail, run, .. }: Logged) -> String {
    let run = run.unwrap_or_default();
    let cells = [
        seq.to_string(),
        rfc3339(time),
        csv::text(&who),
        csv::text(&token.unwrap_or_default()),
        csv::text(&action),
        csv::text(&run.tool),
        csv::text(&detail),
        csv::text(&run.approved_by.join(", ")),
        csv::text(&run.state.unwrap_or_default()),
        run.exit_code.map(|code| code.to_string()).unwrap_or_default(),
        csv::text(&run.cleanup.unwrap_or_default()),
        csv::text(&run.id),
    ];
    cells.join(",") + "\r\n"
}

fn filter(ctx: &RequestContext) -> Result<Filter, Failure> {
    let given = |name| ctx.query(name).find(|text| !text.trim().is_empty());
    let second = |name, time_of_day| {
        let parsed = given(name).map(|text| parse_second(&text, time_of_day));
        parsed.transpose().map_err(|_| {
            Failure::bad_request(format!(
                "`{name}` must be a time such as 2027-01-05T08:00:00Z, or a day such as 2027-01-05"
            ))
        })
    };
    let from = second("from", "00:00:00")?;
    // Times are shown to the second, so `to` takes in all of its second.
    let to = second("to", "23:59:59")?.map(|start| start + 999);
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err(Failure::bad_request("`from` is later than `to`"));
    }
    let (before, text) = (ctx.query_number("before")?, given("q").unwrap_or_default());
    Ok(Filter { before, text, who: given("who"), from, to })
}

/// A day alone means `time_of_day` on it, in UTC.
fn parse_second(text: &str, time_of_day: &str) -> Result<Millis, time::error::Parse> {
    let text = match text.trim() {
        day if !day.contains(':') => format!("{day}T{time_of_day}Z"),
        // An offset's `+` arrives as a space, unless the client encoded it.
        time => time.replacen(' ', "T", usize::from(!time.contains(['T', 't']))).replace(' ', "+"),
    };
    Ok(OffsetDateTime::parse(&text, &Rfc3339)?.unix_timestamp().max(0) as Millis * 1000)
}
