//! Instruments that speak in lines of text, SCPI among them.

pub mod heard;
mod listening;
pub mod text;

use std::time::Duration;

use super::call::{Call, Purpose};
use super::error::{Error, quoted};
use super::port::{Links, Request, Turn};
use super::value::Reading;
use crate::config::instruments::{Lines, Point};
use crate::limits::instruments::{QUIET, SCPI_ERRORS_MAX};

/// The points that one query answers, by their places in `points`.
pub fn batches(points: &[&Point]) -> Vec<Vec<usize>> {
    let mut batches: Vec<Vec<usize>> = Vec::new();
    for (at, point) in points.iter().enumerate() {
        match batches.iter_mut().find(|it| points[it[0]].line().query == point.line().query) {
            Some(batch) => batch.push(at),
            None => batches.push(vec![at]),
        }
    }
    batches
}

pub async fn read(
    links: &Links,
    call: &Call<'_>,
    lines: &Lines,
    points: &[&Point],
) -> Result<Vec<Result<Reading, Error>>, Error> {
    let mut turn = links.turn(call, &lines.port).await;
    if let Some(life) = lines.listens_for {
        return listening::read(&mut turn, call, lines, life, points).await;
    }
    let query = points[0].line().query.as_deref().expect("a readable point has a query");
    let reply = exchange(&mut turn, lines, query, false).await?;
    let unlike =
        || Err(Error::NoValue(format!("the reply {} does not fit the pattern", quoted(&reply))));
    let pick = |point: &&Point| text::pick(point.line(), &reply).unwrap_or_else(unlike);
    Ok(points.iter().map(pick).map(|part| part.map(Reading::Text)).collect())
}

pub async fn write(
    links: &Links,
    call: &Call<'_>,
    lines: &Lines,
    point: &Point,
    command: &str,
) -> Result<(), Error> {
    let mut turn = links.turn(call, &lines.port).await;
    // Older errors are not this write's. The safe value does not wait for them to be read.
    let error_query = lines.error_query.as_deref().filter(|_| call.purpose != Purpose::Safety);
    if let Some(query) = error_query {
        errors(&mut turn, lines, query).await?;
    }
    let line = format!("{command}{}", lines.terminator);
    if let Some(ack) = &point.line().ack {
        let reply = exchange(&mut turn, lines, command, true).await?;
        if !ack.is_match(&reply) {
            return Err(Error::Refused(format!("the instrument answered {}", quoted(&reply))));
        }
    } else if let Some(life) = lines.listens_for {
        listening::catch_up(&mut turn, lines, life).await?;
        // What it said before the write confirms nothing.
        turn.state.heard.forget();
        turn.tell(line.as_bytes()).await?;
    } else {
        turn.get_ready(Duration::ZERO).await?;
        turn.tell(line.as_bytes()).await?;
        if lines.error_query.is_none() {
            // It may answer the write, and that must not pass for the read-back.
            turn.wait_for_quiet(QUIET).await?;
        }
    }
    let Some(query) = error_query else { return Ok(()) };
    match errors(&mut turn, lines, query).await?.join("; ") {
        none if none.is_empty() => Ok(()),
        errors => Err(Error::Refused(format!("the instrument reports {errors}"))),
    }
}

async fn exchange(
    turn: &mut Turn<'_>,
    lines: &Lines,
    sent: &str,
    is_write: bool,
) -> Result<String, Error> {
    let (bytes, name) = (format!("{sent}{}", lines.terminator), quoted(sent));
    let request = Request {
        bytes: bytes.as_bytes(),
        unnumbered: Some(0),
        pause: Duration::ZERO,
        name: &name,
    };
    // Some instruments acknowledge a write by repeating it.
    let echo = if is_write { "" } else { sent };
    let framing = |bytes: &[u8]| text::reply(bytes, lines.reply_terminator, echo);
    if is_write { turn.order(&request, &framing).await } else { turn.ask(&request, &framing).await }
}

/// Empties SCPI's error queue.
async fn errors(turn: &mut Turn<'_>, lines: &Lines, query: &str) -> Result<Vec<String>, Error> {
    let mut errors = Vec::new();
    while errors.len() < SCPI_ERRORS_MAX {
        let entry = exchange(turn, lines, query, false).await?;
        if !text::is_error(&entry)? {
            return Ok(errors);
        }
        errors.push(quoted(&entry.replace('"', "")));
    }
    Err(Error::Refused(format!("its error queue never empties; it begins with {}", errors[0])))
}
