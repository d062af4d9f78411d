//! A watch's readings: pushing them, and getting them as buckets, as figures or as CSV.

use std::io::BufReader;

use hyper::StatusCode;
use hyper::header::CONTENT_DISPOSITION;
use jiff::tz::TimeZone;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::{bounds, range};
use crate::access::Caller;
use crate::config::lab::{Pick, parse_time};
use crate::lab::clock::millis;
use crate::lab::watches::{Pushed, number, readings};
use crate::lab::words::rfc3339;
use crate::limits::lab::{
    BUCKETS_DEFAULT, BUCKETS_MAX, OWN_READINGS_KEPT, PUSH_BYTES_MAX, PUSHED_READINGS_MAX,
};
use crate::net::pipe::Pipe;
use crate::record::now;
use crate::series::Buckets;
use crate::store::ReadSeek;
use crate::web::http::context::{RequestContext, json, typed};
use crate::web::http::failure::{Failure, Outcome};

/// All are stored, or none.
pub async fn push(mut ctx: RequestContext, _: Caller) -> Outcome {
    let (watcher, bodies) = (ctx.app.lab.watches.find(&ctx.params[0])?, ctx.bodies.clone());
    let (_admitted, zone) = (bodies.admit()?, ctx.app.lab.config().timezone.clone());
    let mut body = ctx.spool_body(PUSH_BYTES_MAX).await?;
    let readings = bodies.parse(&mut body, move |reader| parse(reader, &zone)).await?;
    let stored = readings.len();
    // In a task, so that a hang-up cannot come between an alarm and its readings.
    let pushing = ctx.app.shutdown.tasks.spawn(async move { watcher.push(readings).await });
    let judged = pushing.await.map_err(std::io::Error::from)??;
    let mut response = json(&json!({ "stored": stored, "judged": judged }));
    *response.status_mut() = StatusCode::ACCEPTED;
    Ok(response)
}

fn parse(reader: &mut dyn ReadSeek, zone: &TimeZone) -> Result<Vec<Pushed>, Failure> {
    let mut reader = BufReader::new(reader);
    if std::io::BufRead::fill_buf(&mut reader)?.starts_with("\u{feff}".as_bytes()) {
        std::io::BufRead::consume(&mut reader, '\u{feff}'.len_utf8());
    }
    let mut json = serde_json::Deserializer::from_reader(reader);
    let readings =
        json.deserialize_seq(Readings(zone)).and_then(|readings| json.end().map(|()| readings));
    let readings =
        readings.map_err(|cause| Failure::bad_request(format!("invalid readings: {cause}")))?;
    match readings.len() > PUSHED_READINGS_MAX {
        true => Err(Failure::too_large(format!(
            "a request takes at most {PUSHED_READINGS_MAX} readings"
        ))),
        false => Ok(readings),
    }
}

struct Readings<'a>(&'a TimeZone);

impl<'de> Visitor<'de> for Readings<'_> {
    type Value = Vec<Pushed>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(r#"a list such as [{"value": 21.5}]"#)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<Pushed>, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Item {
            value: Box<RawValue>,
            time: Option<String>,
        }
        let mut readings = Vec::new();
        while let Some(Item { value, time }) = items.next_element()? {
            let fault =
                |cause| A::Error::custom(format!("in reading {}, {cause}", readings.len() + 1));
            let value = number::read(value.get(), &Pick::Pointer(String::new())).map_err(fault)?;
            let time = time.map(|time| parse_time(&time, self.0)).transpose();
            let time = time.map_err(|cause| fault(format!("`time` {cause}")))?;
            if readings.len() <= PUSHED_READINGS_MAX {
                readings.push(Pushed { value, time });
            }
        }
        Ok(readings)
    }
}

pub async fn buckets(ctx: RequestContext, _: Caller) -> Outcome {
    let (watcher, count) = (ctx.app.lab.watches.find(&ctx.params[0])?, bucket_count(&ctx)?);
    let shown = match bounds(&ctx)? {
        [Some(from), Some(to)] => from..to,
        [from, to] => {
            let extent = watcher.readings().extent(range(&ctx)?).await?.unwrap_or(now()..now());
            from.unwrap_or(extent.start)..to.unwrap_or(extent.end)
        }
    };
    Ok(buckets_response(watcher.readings().buckets(shown, count).await?))
}

/// `GET /api/box/readings/{name}`
pub async fn of_box(ctx: RequestContext, _: Caller) -> Outcome {
    let [from, to] = bounds(&ctx)?;
    let to = to.unwrap_or_else(now);
    let range = from.unwrap_or(to.saturating_sub(millis(OWN_READINGS_KEPT)))..to;
    let buckets = ctx.app.health.buckets(&ctx.params[0], range, bucket_count(&ctx)?).await?;
    buckets
        .map(buckets_response)
        .ok_or_else(|| Failure::not_found("the box keeps no such readings"))
}

fn bucket_count(ctx: &RequestContext) -> Result<usize, Failure> {
    match ctx.query_number("buckets")?.unwrap_or(BUCKETS_DEFAULT as u64) {
        count if (1..=BUCKETS_MAX as u64).contains(&count) => Ok(count as usize),
        _ => Err(Failure::bad_request(format!("`buckets` must be from 1 to {BUCKETS_MAX}"))),
    }
}

fn buckets_response(Buckets { start, width, totals }: Buckets) -> hyper::Response<Pipe> {
    let body = Pipe::new(|sink| async move {
        sink.raw(format!(r#"{{"from":"{}","bucket_ms":{width},"buckets":["#, rfc3339(start)));
        for (shown, (index, it)) in (0..).zip(totals).filter(|(_, it)| it.count > 0).enumerate() {
            let time = rfc3339(start + index * width);
            sink.raw(if shown > 0 { "," } else { "" });
            sink.json(&json!({ "time": time, "min": it.min, "max": it.max, "mean": it.mean(), "count": it.count }));
            sink.room().await;
        }
        sink.raw("]}");
        Ok(())
    });
    typed("application/json", body)
}

pub async fn summary(ctx: RequestContext, _: Caller) -> Outcome {
    let (watcher, mut range) = (ctx.app.lab.watches.find(&ctx.params[0])?, range(&ctx)?);
    if bounds(&ctx)?[0].is_none() {
        range.start =
            watcher.readings().extent(range.clone()).await?.map_or(now(), |extent| extent.start);
    }
    Ok(json(&readings::summary_json(&watcher.readings().summary(range).await?, rfc3339)))
}

pub async fn csv(ctx: RequestContext, _: Caller) -> Outcome {
    let (watcher, permit) = (ctx.app.lab.watches.find(&ctx.params[0])?, ctx.open_stream()?);
    let export = watcher.readings().export(range(&ctx)?).await?;
    let body = Pipe::new(|sink| async move {
        let _permit = permit;
        readings::write_csv(export, sink).await
    });
    let mut response = typed("text/csv; charset=utf-8", body);
    let attachment = format!("attachment; filename=\"{}.csv\"", watcher.defined.name());
    response
        .headers_mut()
        .insert(CONTENT_DISPOSITION, attachment.try_into().expect("a name is plain"));
    Ok(response)
}
