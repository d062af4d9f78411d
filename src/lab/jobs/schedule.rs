//! When a job is due, and what became of its due times. It reads no clock and no disk.

use serde::{Deserialize, Serialize};

use crate::config::lab::{Job, Schedule, Task};
use crate::lab::clock::millis;
use crate::lab::words::timestamp;
use crate::limits::lab::{CLOCK_BEHIND_RESET, JOB_LATE_MAX};
use crate::record::Millis;

/// What is stored of a job, and shared by all boxes that run it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The schedule that the times below belong to.
    schedule: String,
    /// `every` counts from here, so restarts do not move it.
    anchor: Millis,
    /// Every due time up to here has been dealt with. So none runs twice, whatever the clock does.
    pub handled: Millis,
    pub is_paused: bool,
    pub last: Option<Last>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Last {
    pub time: Millis,
    pub state: LastState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastState {
    Running,
    Done,
    /// Its prompt led to a question.
    Waiting,
    Failed,
    Stopped,
    Missed,
    Interrupted,
}

#[derive(Debug, Default, PartialEq)]
pub struct Due {
    /// The due time to run now.
    pub run: Option<Millis>,
    /// The first and the last of those that will never run.
    pub missed: Option<[Millis; 2]>,
}

fn identity(job: &Job) -> String {
    let times = match &job.schedule {
        Schedule::Cron(cron) => {
            format!("cron {} in {}", cron.as_str(), job.zone.iana_name().unwrap_or_default())
        }
        Schedule::Every(every) => format!("every {}", millis(*every)),
        Schedule::At(at) => format!("at {at}"),
    };
    job.until.map_or(times.clone(), |until| format!("{times} until {until}"))
}

impl Progress {
    /// A new or changed schedule owes nothing from before `now`.
    pub fn of(job: &Job, stored: Option<Self>, now: Millis) -> Self {
        let new = Self {
            schedule: identity(job),
            anchor: now,
            handled: now,
            is_paused: false,
            last: None,
        };
        match stored {
            Some(stored) if stored.schedule == new.schedule => stored,
            Some(Self { handled, is_paused, last, .. }) => {
                Self { handled: handled.max(now), is_paused, last, ..new }
            }
            None => new,
        }
    }

    /// The due times that are still to be dealt with.
    pub fn upcoming<'a>(&'a self, job: &'a Job, from: Millis) -> impl Iterator<Item = Millis> + 'a {
        std::iter::successors(self.after(job, self.handled.max(from)), |time| {
            self.after(job, *time)
        })
    }

    fn after(&self, job: &Job, time: Millis) -> Option<Millis> {
        let next = match &job.schedule {
            Schedule::Cron(cron) => {
                let start = timestamp(time / 1000 * 1000).to_zoned_datetime(job.zone.clone());
                cron.find_next_occurrence(&start, false)
                    .ok()?
                    .timestamp()
                    .as_millisecond()
                    .try_into()
                    .ok()?
            }
            Schedule::Every(every) => {
                let every = millis(*every);
                self.anchor + (time.saturating_sub(self.anchor) / every + 1) * every
            }
            Schedule::At(at) => *at,
        };
        (next > time && job.until.is_none_or(|until| next <= until)).then_some(next)
    }

    /// The last due time up to `end`, given that `first` is one. It bisects, since years of them
    /// may have passed.
    fn last_until(&self, job: &Job, first: Millis, end: Millis) -> Millis {
        let (mut found, mut end) = (first, end);
        while found < end {
            let middle = found + (end - found) / 2;
            match self.after(job, middle).filter(|next| *next <= end) {
                Some(next) => found = next,
                None => end = middle,
            }
        }
        found
    }

    /// Deals with all due times up to `now`. `awake_since` is when this box began to mind the job.
    pub fn take_due(&mut self, job: &Job, now: Millis, awake_since: Millis, is_busy: bool) -> Due {
        let first = self.after(job, self.handled).filter(|first| *first <= now && !self.is_paused);
        let Some(first) = first else { return Due::default() };
        let latest = self.last_until(job, first, now);
        self.handled = latest;
        // A prompt may run late, but a tool may not: a late dose can do harm.
        let is_in_time = latest >= awake_since && now - latest <= millis(JOB_LATE_MAX);
        if is_busy || !is_in_time && matches!(job.task, Task::Tool(_)) {
            self.last = Some(Last { time: latest, state: LastState::Missed });
            return Due { run: None, missed: Some([first, latest]) };
        }
        self.last = Some(Last { time: latest, state: LastState::Running });
        let is_skipping = first < latest && matches!(job.task, Task::Tool(_));
        Due {
            run: Some(latest),
            missed: is_skipping.then(|| [first, self.last_until(job, first, latest - 1)]),
        }
    }

    /// Gives up the due times up to `end`, and returns the first and the last of them.
    pub fn skip_until(&mut self, job: &Job, end: Millis) -> Option<[Millis; 2]> {
        let first =
            self.after(job, self.handled).filter(|first| *first <= end && !self.is_paused)?;
        self.handled = self.last_until(job, first, end);
        Some([first, self.handled])
    }

    /// Due times that passed during the pause are not owed.
    pub fn resume(&mut self, now: Millis) {
        if std::mem::take(&mut self.is_paused) {
            self.handled = self.handled.max(now);
        }
        // The clock was once far ahead, and a person vouches for it now.
        if self.handled > now + millis(CLOCK_BEHIND_RESET) {
            (self.anchor, self.handled) = (self.anchor.min(now), now);
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::config::Config;
    use crate::config::lab::parse_time;
    use crate::lab::words::rfc3339;
    use crate::testing::seeded;

    const HOUR: Millis = 3_600_000;

    fn job(keys: &str) -> std::sync::Arc<Job> {
        Config::from_yaml(&format!("timezone: Europe/London\njobs: [{{name: j, {keys}}}]")).lab.jobs
            [0]
        .clone()
    }

    fn utc(text: &str) -> Millis {
        parse_time(text, &TimeZone::UTC).unwrap()
    }

    /// The runs of a box that looks every 30 s for two days.
    fn runs(cron: &str, from: &str) -> Vec<String> {
        let (job, start) = (job(&format!("cron: '{cron}', tool: t")), utc(from));
        let mut progress = Progress::of(&job, None, start);
        let looks = (start..start + 48 * HOUR).step_by(30_000);
        looks
            .filter_map(|now| progress.take_due(&job, now + 7, start, false).run)
            .map(rfc3339)
            .collect()
    }

    #[test]
    fn a_time_that_spring_skips_runs_once_after_the_gap() {
        assert_eq!(
            runs("30 1 * * *", "2027-03-27T12:00"),
            ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]
        );
    }

    #[test]
    fn a_time_that_autumn_repeats_runs_once() {
        assert_eq!(
            runs("30 1 * * *", "2027-10-30T12:00"),
            ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]
        );
        assert_eq!(runs("30 1,13 * * *", "2027-10-30T12:00").len(), 4);
        assert_eq!(runs("30 * * * *", "2027-10-30T12:00").len(), 48);
    }

    #[test]
    fn rare_days_are_found() {
        let (leap, start) = (job("cron: '0 0 29 2 *', tool: t"), utc("2027-01-01"));
        let upcoming = Vec::from_iter(Progress::of(&leap, None, start).upcoming(&leap, 0).take(2));
        assert_eq!(upcoming, [utc("2028-02-29"), utc("2032-02-29")]);
    }

    #[test]
    fn a_missed_tool_is_reported_and_a_missed_prompt_runs_once() {
        let (tool, prompt, back) =
            (job("every: 1h, tool: t"), job("every: 1h, prompt: p"), 3 * HOUR + 1000);
        let mut progress = Progress::of(&tool, None, 0);
        assert_eq!(
            progress.take_due(&tool, back, back, false),
            Due { run: None, missed: Some([HOUR, 3 * HOUR]) }
        );
        assert_eq!(
            progress.upcoming(&tool, 0).next(),
            Some(4 * HOUR),
            "a restart moved the interval"
        );
        let mut progress = Progress::of(&prompt, None, 0);
        assert_eq!(
            progress.take_due(&prompt, back, back, false),
            Due { run: Some(3 * HOUR), missed: None }
        );
        assert_eq!(progress.take_due(&prompt, back, back, false), Due::default());
    }

    #[test]
    fn a_job_neither_overlaps_itself_nor_outlives_until() {
        let job = job("every: 1h, until: '1970-01-01T02:00:00Z', tool: t");
        let mut progress = Progress::of(&job, None, 0);
        assert_eq!(progress.take_due(&job, HOUR, 0, true).missed, Some([HOUR; 2]));
        assert_eq!(progress.take_due(&job, 2 * HOUR, 0, false).run, Some(2 * HOUR));
        assert_eq!(progress.upcoming(&job, 0).next(), None);
    }

    #[test]
    fn a_pause_owes_nothing_and_resuming_undoes_a_clock_that_leapt_ahead() {
        let job = job("every: 1h, tool: t");
        let mut progress = Progress { is_paused: true, ..Progress::of(&job, None, 0) };
        assert_eq!(progress.take_due(&job, HOUR, 0, false), Due::default());
        progress.resume(HOUR + 5);
        assert_eq!(progress.take_due(&job, HOUR + 5, 0, false), Due::default());
        assert_eq!(progress.take_due(&job, 90_000 * HOUR + HOUR / 2, 0, false).run, None);
        progress.resume(2 * HOUR + 5);
        assert_eq!(progress.upcoming(&job, 0).next(), Some(3 * HOUR));
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn no_due_time_runs_twice_however_the_clock_jumps(
            keys in prop::sample::select(&["every: 7m, tool: t", "cron: '*/5 * * * *', prompt: p"][..]),
            steps in vec(-(HOUR as i64)..HOUR as i64, 1..40),
        ) {
            let (job, mut now) = (job(keys), utc("2027-10-31T00:00"));
            let (mut progress, mut ran) = (Progress::of(&job, None, now), Vec::new());
            for step in steps {
                now = now.saturating_add_signed(step);
                progress = Progress::of(&job, Some(progress), now);
                ran.extend(progress.take_due(&job, now, 0, false).run);
                prop_assert!(progress.upcoming(&job, 0).next() > Some(now));
            }
            prop_assert!(ran.is_sorted_by(|a, b| a < b));
        }
    }
}
