//! A watch's readings for those who ask: the routes and the agent.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::config::lab::Watch;
use crate::lab::clock::millis;
use crate::lab::words::{self, rfc3339};
use crate::net::pipe::Sink;
use crate::record::{Millis, now};
use crate::series::{Buckets, Export, Reading, Series, Summary};

pub struct Readings {
    pub(super) series: Series,
    pub(super) watch: Arc<Watch>,
}

impl Readings {
    /// `range`, less what `keep` has given up.
    fn kept(&self, range: Range<Millis>) -> Range<Millis> {
        let oldest = self.watch.keep.map_or(0, |keep| now().saturating_sub(millis(keep)));
        range.start.max(oldest)..range.end
    }

    pub async fn extent(&self, range: Range<Millis>) -> io::Result<Option<Range<Millis>>> {
        self.series.extent(&self.watch.head.name, self.kept(range)).await
    }

    pub async fn buckets(&self, range: Range<Millis>, count: usize) -> io::Result<Buckets> {
        self.series
            .buckets(&self.watch.head.name, self.kept(range.clone()).start, range, count)
            .await
    }

    /// Gaps are the silences that are longer than `stale_after`.
    pub async fn summary(&self, range: Range<Millis>) -> io::Result<Summary> {
        let (range, gap) = (self.kept(range), self.watch.stale_after.map_or(Millis::MAX, millis));
        let watched = range.start..range.end.min(now()).max(range.start);
        self.series.summary(&self.watch.head.name, range, watched, gap).await
    }

    pub async fn export(&self, range: Range<Millis>) -> io::Result<Export> {
        self.series.export(&self.watch.head.name, self.kept(range)).await
    }
}

/// Every reading, in the order recorded.
pub async fn write_csv(mut export: Export, sink: Sink) -> io::Result<()> {
    sink.raw("time,value\n");
    let mut line = Vec::new();
    while let Some(readings) = export.next().await? {
        for Reading { time, value } in readings {
            line.clear();
            writeln!(line, "{},{}", rfc3339(time), words::number(value))?;
            sink.raw(&line);
            sink.room().await;
        }
    }
    Ok(())
}

pub fn summary_json(summary: &Summary, time: impl Fn(Millis) -> String) -> Value {
    let reading =
        |it: Option<Reading>| it.map(|it| json!({ "value": it.value, "time": time(it.time) }));
    let gaps =
        summary.gaps.iter().map(|gap| json!({ "from": time(gap.start), "to": time(gap.end) }));
    json!({
        "count": summary.totals.count,
        "mean": (summary.totals.count > 0).then(|| summary.totals.mean()),
        "min": reading(summary.lowest),
        "max": reading(summary.highest),
        "first": reading(summary.first),
        "last": reading(summary.last),
        "gaps": Vec::from_iter(gaps),
        "gap_count": summary.gap_count,
    })
}
