//! Judges one watch's readings against its limits. It reads no clock and no disk.
//!
//! It reports a condition for as long as that holds; the alarm board drops the repeats.

use std::sync::Arc;

use crate::config::lab::{Rule, Watch};
use crate::lab::clock::{Moment, millis};
use crate::limits::lab::START_GRACE;
use crate::record::Millis;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    /// A rule, by its index, has been broken for its `for`.
    Broken {
        rule: usize,
        value: f64,
    },
    Clear {
        rule: usize,
        value: f64,
    },
    Stale,
}

pub struct Monitor {
    watch: Arc<Watch>,
    rules: Vec<Timers>,
    stale_at: Option<Millis>,
}

#[derive(Clone, Default)]
struct Timers {
    /// When the limit was passed. Only leaving the deadband resets it, so that a value that
    /// wavers around the limit is caught.
    passed_at: Option<Millis>,
    clear_since: Option<Millis>,
    /// The latest value, if it is past the limit and waits for the delay.
    waiting: Option<f64>,
}

impl Monitor {
    /// `heard` is when the last reading came, if before this start.
    pub fn new(watch: Arc<Watch>, heard: Option<Millis>, now: Moment) -> Self {
        let stale_at = watch.stale_after.map(|after| {
            let earliest = now.steady + millis(after.min(START_GRACE));
            earliest.max(heard.unwrap_or(now.steady) + millis(after))
        });
        Self { rules: vec![Timers::default(); watch.rules.len()], watch, stale_at }
    }

    pub fn reading(&mut self, value: f64, at: Millis) -> Vec<Finding> {
        let stale_at = self.watch.stale_after.map(|after| at + millis(after));
        self.stale_at = self.stale_at.max(stale_at);
        let rules = self.watch.rules.iter().zip(&mut self.rules).enumerate();
        rules.filter_map(|(index, (rule, timers))| timers.reading(index, rule, value, at)).collect()
    }

    /// A reading from before this start. It raises nothing, but counts towards a delay.
    pub fn recall(&mut self, value: f64, at: Millis) {
        for (index, (rule, timers)) in self.watch.rules.iter().zip(&mut self.rules).enumerate() {
            timers.reading(index, rule, value, at);
            timers.clear_since = None;
        }
    }

    /// A polled watch waits for its next reading to confirm a delay. A source that pushes may
    /// speak only when its value changes.
    fn delay_ends(&self, index: usize) -> Option<Millis> {
        let timers = &self.rules[index];
        let passed_at =
            timers.passed_at.filter(|_| timers.waiting.is_some() && self.watch.poll.is_none());
        Some(passed_at? + millis(self.watch.rules[index].delay))
    }

    pub fn next_due(&self) -> Option<Millis> {
        (0..self.rules.len()).filter_map(|index| self.delay_ends(index)).chain(self.stale_at).min()
    }

    /// What follows from time alone. Silence clears nothing.
    pub fn tick(&mut self, now: Millis) -> Vec<Finding> {
        let mut findings =
            Vec::from_iter(self.stale_at.take_if(|at| *at <= now).map(|_| Finding::Stale));
        for rule in 0..self.rules.len() {
            if self.delay_ends(rule).is_some_and(|at| at <= now) {
                findings.extend(
                    self.rules[rule].waiting.take().map(|value| Finding::Broken { rule, value }),
                );
            }
        }
        findings
    }
}

impl Timers {
    fn reading(&mut self, index: usize, rule: &Rule, value: f64, at: Millis) -> Option<Finding> {
        self.waiting = None;
        if !rule.side.is_past(value, rule.clear) {
            self.passed_at = None;
            let is_lasting = at >= *self.clear_since.get_or_insert(at) + millis(rule.clear_delay);
            return is_lasting.then_some(Finding::Clear { rule: index, value });
        }
        self.clear_since = None;
        if !rule.side.is_past(value, rule.limit) {
            return None;
        }
        if at < *self.passed_at.get_or_insert(at) + millis(rule.delay) {
            self.waiting = Some(value);
            return None;
        }
        Some(Finding::Broken { rule: index, value })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn monitor(keys: &str, heard: Option<Millis>, now: Millis) -> Monitor {
        let watch =
            Config::from_yaml(&format!("watches: [{{name: a, {keys}}}]")).lab.watches[0].clone();
        Monitor::new(watch, heard, Moment { wall: 0, steady: now })
    }

    /// A reading a minute, and for each `!` if it broke the rule, `.` if it cleared it, else `-`.
    fn story(rule: &str, values: &[f64]) -> String {
        let mut monitor = monitor(&format!("alarms: [{{{rule}}}]"), None, 0);
        let mark = |(minute, value): (u64, &f64)| match monitor.reading(*value, minute * 60_000)[..]
        {
            [Finding::Broken { .. }] => '!',
            [Finding::Clear { .. }] => '.',
            _ => '-',
        };
        (0..).zip(values).map(mark).collect()
    }

    #[test]
    fn the_limit_itself_is_no_alarm() {
        assert_eq!(story("above: -70", &[-70.0, -69.9, -70.0]), ".!.");
        assert_eq!(story("below: 2", &[2.0, 1.9, 2.0]), ".!.");
    }

    #[test]
    fn a_door_that_is_open_briefly_raises_nothing() {
        assert_eq!(story("above: -70, for: 2m", &[-60., -60., -80., -60., -60., -60.]), "--.--!");
    }

    #[test]
    fn a_value_that_wavers_around_the_limit_is_caught_and_does_not_flap() {
        let wavering = [-69., -71., -69., -71., -69., -71., -72.];
        assert_eq!(story("above: -70, clear: -72, for: 3m", &wavering), "----!-.");
    }

    #[test]
    fn an_alarm_ends_only_after_its_off_delay() {
        assert_eq!(story("above: 5, clear_for: 2m", &[9., 1., 1., 9., 1., 1., 1.]), "!--!--.");
    }

    #[test]
    fn silence_is_stale_once_and_clears_nothing() {
        let mut monitor = monitor("tool: t, every: 10s, alarms: [{above: 0, for: 5s}]", None, 0);
        assert_eq!(monitor.reading(1.0, 5000), []);
        assert_eq!((monitor.next_due(), monitor.tick(34_999)), (Some(35_000), vec![]));
        assert_eq!((monitor.tick(35_000), monitor.next_due()), (vec![Finding::Stale], None));
        assert_eq!(monitor.reading(1.0, 99_000), [Finding::Broken { rule: 0, value: 1.0 }]);
    }

    #[test]
    fn a_source_that_pushes_once_and_falls_silent_still_raises() {
        let mut monitor = monitor("alarms: [{above: 0, for: 1m}]", None, 0);
        monitor.reading(1.0, 0);
        assert_eq!(monitor.next_due(), Some(60_000));
        assert_eq!(monitor.tick(60_000), [Finding::Broken { rule: 0, value: 1.0 }]);
        assert_eq!(monitor.next_due(), None);
    }

    #[test]
    fn restarts_put_off_neither_a_delay_nor_staleness() {
        let hour = 3_600_000;
        let mut monitor =
            monitor("stale_after: 1d, alarms: [{above: 0, for: 24h}]", Some(hour), 23 * hour);
        assert_eq!(monitor.next_due(), Some(25 * hour));
        monitor.recall(1.0, 0);
        assert_eq!(monitor.reading(2.0, 24 * hour), [Finding::Broken { rule: 0, value: 2.0 }]);
    }
}
