//! Instruments that talk unasked.
//!
//! Nothing reads the port between calls, since a command may be having its turn on it. The kernel
//! keeps what arrives, and a line that is found there is taken to be as old as the last look.

use std::time::Duration;

use tokio::time::Instant;

use super::text;
use crate::config::instruments::{Lines, Point};
use crate::instruments::call::Call;
use crate::instruments::error::{Error, quoted};
use crate::instruments::port::Turn;
use crate::instruments::value::Reading;
use crate::limits::instruments::{BACKLOG_BYTES_MAX, LINE_BYTES_MAX};

/// The latest lines on one connection.
#[derive(Default)]
pub struct Heard {
    /// Oldest first, each with the earliest time at which it may have arrived.
    lines: Vec<(Instant, Result<String, Error>)>,
    /// The start of the next line. `None` until the end of one has been seen.
    unfinished: Option<Vec<u8>>,
    looked: Option<Instant>,
}

impl Heard {
    pub fn add(&mut self, bytes: &[u8], terminator: Option<u8>, since: Instant) {
        // A line whose start was missed gets one that no instrument sends, and is left out.
        const MISSED: &[u8] = b"\0missed";
        let all = [self.unfinished.as_deref().unwrap_or(MISSED), bytes].concat();
        let (lines, rest) = text::split(&all, terminator);
        let lines = lines.filter(|line| !line.starts_with(MISSED));
        self.lines.extend(lines.map(|line| (since, text::decode(line))));
        self.unfinished = Some(rest[..rest.len().min(LINE_BYTES_MAX + 1)].to_vec());
        let mut room = BACKLOG_BYTES_MAX;
        let kept = self.lines.iter().rev().take_while(|(_, line)| {
            let size = line.as_ref().map_or(0, String::len) + size_of::<Instant>();
            room.checked_sub(size).map(|left| room = left).is_some()
        });
        let old = self.lines.len() - kept.count();
        self.lines.drain(..old);
    }

    pub fn forget(&mut self) {
        self.lines.clear();
    }

    /// From the latest line that is the point's. With no pattern, every line is.
    pub fn latest(&self, point: &Point, life: Duration) -> Option<Result<String, Error>> {
        let mut fresh = self.lines.iter().rev().take_while(|(since, _)| since.elapsed() <= life);
        fresh.find_map(|(_, line)| match line {
            Ok(line) => text::pick(point.line(), line),
            Err(cause) => point.line().pattern.is_none().then(|| Err(cause.clone())),
        })
    }
}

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
