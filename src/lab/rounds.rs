//! The box's checks of its disk, clock and downtime, once a minute while anything is defined.

use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::alarms::{Alarms, Cause};
use super::clock::{Moment, millis};
use super::definitions::Catalog;
use super::history::{Entry, What};
use super::words;
use crate::limits::MIB;
use crate::limits::lab::{
    CLOCK_STEP_NOTED, DISK_LOW_BYTES, OFF_NOTED_AFTER, OWN_READINGS_KEPT, TIME_SERVER_WAIT_MAX,
};
use crate::record::Millis;
use crate::series::{Reading, Series};
use crate::store::on_disk;

/// A series of one reading a round: 1, or 0 when the rounds ended because nothing was left to look
/// after. No watch can have this name.
const ALIVE: &str = "box.alive";
const ROUNDS_PER_TRIM: u32 = 60;

pub struct Rounds {
    alarms: Arc<Alarms>,
    series: Series,
    state_dir: Arc<Path>,
    /// The last round before this start, until it is known whether the box was off for long.
    last_alive: Option<Millis>,
    previous: Option<Moment>,
    count: u32,
}

impl Rounds {
    pub async fn new(alarms: Arc<Alarms>, series: Series, state_dir: Arc<Path>) -> Self {
        let last = series.latest(ALIVE, alarms.clock.now().wall + 1).await.ok().flatten();
        let last_alive = last.filter(|it| it.value == 1.0).map(|it| it.time);
        Self { alarms, series, state_dir, last_alive, previous: None, count: 0 }
    }

    pub async fn go(&mut self, catalog: &Catalog, zone: &TimeZone) {
        let now = self.alarms.clock.now();
        self.note_absence(now, zone);
        self.note_clock_step(now);
        self.look_at_disk().await;
        // If it cannot be stored, the disk's alarm has said why.
        let _ = self.mark(!catalog.is_empty()).await;
        if self.count.is_multiple_of(ROUNDS_PER_TRIM) {
            let watches =
                catalog.watches.iter().filter_map(|it| Some((it.name(), it.definition.keep?)));
            for (name, keep) in Vec::from_iter(watches.chain([(ALIVE, OWN_READINGS_KEPT)])) {
                if let Err(error) = self.series.trim(name, now.wall, millis(keep)).await {
                    tracing::warn!(watch = name, %error, "Could not delete old readings");
                }
            }
        }
        self.count += 1;
    }

    pub async fn mark(&self, is_needed: bool) -> std::io::Result<()> {
        let reading = Reading { time: self.alarms.clock.now().wall, value: is_needed.into() };
        self.series.append(ALIVE, vec![reading]).await
    }

    /// Without a battery clock, the absence shows only once a time server has set the time.
    fn note_absence(&mut self, now: Moment, zone: &TimeZone) {
        let uptime = self.alarms.clock.uptime();
        let started = now.wall.saturating_sub(millis(uptime));
        self.last_alive.take_if(|_| uptime > TIME_SERVER_WAIT_MAX);
        if let Some(last) =
            self.last_alive.take_if(|last| started > *last + millis(OFF_NOTED_AFTER))
        {
            let (from, to) = (words::time(last, zone), words::time(started, zone));
            let span = words::span((started - last) / 60_000 * 60_000);
            let text = format!(
                "The box was off for about {span}, from {from} to {to}. Nothing was watched."
            );
            self.alarms.note(Cause::of_box(format!("off/{last}"), text));
        }
    }

    /// Readings keep the time that the clock showed, so a report must say when that changed.
    fn note_clock_step(&mut self, now: Moment) {
        let Some(previous) = self.previous.replace(now) else { return };
        let expected = previous.wall + (now.steady - previous.steady);
        let step = expected.abs_diff(now.wall);
        if step >= millis(CLOCK_STEP_NOTED) {
            let way = if now.wall > expected { "forward" } else { "back" };
            let text = format!(
                "The clock was set {way} by {}. Earlier times are as it showed them.",
                words::span(step)
            );
            self.alarms.change(|board, _| board.record(Entry::new(What::Note, text, now.wall)));
        }
    }

    async fn look_at_disk(&self) {
        if self.series.take_damage() {
            let text = "Some stored readings are damaged, and are left out of plots and exports. The card may be failing.";
            self.alarms.note(Cause::of_box("damaged readings", text.into()));
        }
        let state_dir = self.state_dir.clone();
        let Ok(disk) = on_disk(move || Ok(rustix::fs::statvfs(&*state_dir)?)).await else { return };
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let mib = free / MIB as u64;
        if free < DISK_LOW_BYTES {
            self.alarms.raise(Cause::of_box(
                "disk",
                format!("The box's disk is nearly full: {mib} MiB are free."),
            ));
        } else if free > DISK_LOW_BYTES + DISK_LOW_BYTES / 4 {
            self.alarms
                .clear("disk", &format!("The box's disk has room again: {mib} MiB are free."));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::folder::Folder;

    #[tokio::test]
    async fn a_step_of_the_clock_is_noted_either_way_and_its_drift_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let (alarms, _) = Alarms::load(Folder::open(folder.path()).unwrap()).unwrap();
        let series = Series::new(folder.path());
        let mut rounds = Rounds::new(alarms.clone(), series, folder.path().into()).await;
        let (start, hour) = (1_700_000_000_000, 3_600_000);
        for (steady, ahead) in (0..).step_by(60_000).zip([0, 2000, 2000 + 2 * hour, 2000 + hour]) {
            rounds.note_clock_step(Moment { wall: start + steady + ahead, steady });
        }
        let (notes, _) = alarms.history(0..2 * start, None).await.unwrap();
        let mut texts = Vec::from_iter(notes.iter().map(|it| it.text.split('.').next().unwrap()));
        texts.sort_unstable();
        let (back, forward) = (words::span(hour), words::span(2 * hour));
        let expected = [format!("back by {back}"), format!("forward by {forward}")];
        assert_eq!(texts, expected.map(|how| format!("The clock was set {how}")));
    }
}
