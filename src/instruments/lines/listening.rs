//! Instruments that talk unasked.
//!
//! Nothing reads the port between calls, since a command may be having its turn on it. The kernel
//! keeps what arrives, and a line that is found there is taken to be as old as the last look.

use std::time::Duration;

use tokio::time::Instant;

use super::heard::Heard;
use crate::config::instruments::{Lines, Point};
use crate::instruments::call::Call;
use crate::instruments::error::{Error, quoted};
use crate::instruments::port::Turn;
use crate::instruments::value::Reading;
use crate::limits::instruments::BACKLOG_BYTES_MAX;

pub async fn read(
    turn: &mut Turn<'_>,
    call: &Call<'_>,
    lines: &Lines,
    life: Duration,
    points: &[&Point],
) -> Result<Vec<Result<Reading, Error>>, Error> {
    catch_up(turn, lines, life).await?;
    let deadline = Instant::now() + call.timeout();
    let mut found = Vec::from_iter(points.iter().map(|point| turn.state.heard.latest(point, life)));
    while found.iter().any(Option::is_none) && turn.receive(deadline).await? {
        let (bytes, now) = (std::mem::take(&mut turn.received), Instant::now());
        turn.state.heard.add(&bytes, lines.reply_terminator, now);
        turn.state.heard.looked = Some(now);
        for (found, point) in found.iter_mut().zip(points).filter(|(found, _)| found.is_none()) {
            *found = turn.state.heard.latest(point, life);
        }
    }
    let missing = match turn.state.heard.lines.last().filter(|(since, _)| since.elapsed() <= life) {
        Some((_, Ok(line))) => {
            Error::NoValue(format!("no line fits the pattern; the last was {}", quoted(line)))
        }
        Some((_, Err(cause))) => cause.clone(),
        None => Error::silent("whole line", call.timeout()),
    };
    if matches!(missing, Error::Silent { .. }) && turn.is_tcp() {
        // An instrument that has restarted has forgotten the connection, and cannot say so.
        turn.close();
    }
    let outcome = |found: Option<Result<String, Error>>| {
        found.unwrap_or_else(|| Err(missing.clone())).map(Reading::Text)
    };
    Ok(found.into_iter().map(outcome).collect())
}

/// Takes in what has arrived since the last look, unless its age is in doubt.
pub async fn catch_up(turn: &mut Turn<'_>, lines: &Lines, life: Duration) -> Result<(), Error> {
    match look(turn, lines, life).await {
        Err(Error::Cut(_)) => look(turn, lines, life).await,
        outcome => outcome,
    }
}

async fn look(turn: &mut Turn<'_>, lines: &Lines, life: Duration) -> Result<(), Error> {
    turn.open().await?;
    turn.received.clear();
    let now = Instant::now();
    while turn.received.len() <= BACKLOG_BYTES_MAX && turn.take_waiting()? {}
    let bytes = std::mem::take(&mut turn.received);
    match turn.state.heard.looked.filter(|looked| looked.elapsed() <= life) {
        Some(looked) if bytes.len() <= BACKLOG_BYTES_MAX => {
            turn.state.heard.add(&bytes, lines.reply_terminator, looked);
        }
        // The sender holds what the socket had no room for, and that would look new.
        _ if turn.is_tcp() && bytes.len() > BACKLOG_BYTES_MAX => {
            turn.close();
            turn.open().await?;
        }
        _ if bytes.len() > BACKLOG_BYTES_MAX => {
            turn.state.heard = Heard::default();
            turn.flush()?;
        }
        _ => {
            turn.state.heard.add(&bytes, lines.reply_terminator, now);
            turn.state.heard.forget();
        }
    }
    turn.state.heard.looked = Some(now);
    Ok(())
}
