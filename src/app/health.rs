//! How the box is doing: now, and once a minute for the last hour.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::UNIX_EPOCH;

use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::config::LiveConfig;
use crate::appliance::backup::unapplied;
use crate::config::Config;
use crate::limits::TURNS_MAX;
use crate::limits::lab::OWN_READINGS_KEPT;
use crate::limits::web::{REACH_REMEMBERED, SAMPLE_EVERY, SAMPLES_MAX};
use crate::record::{Millis, now, rfc3339};
use crate::runs::Executor;
use crate::series::{Buckets, Reading, Series};
use crate::store::on_disk;
use crate::tls::Certificates;
use crate::tools::readings::Readings;
use crate::turn::{Agent, Counts, Setup, Tally};

pub struct Health {
    sources: Sources,
    started: Instant,
    samples: Mutex<VecDeque<Sample>>,
    /// How many of the latest samples are not in the series yet.
    unstored: AtomicUsize,
    reach: Mutex<Option<Reach>>,
}

struct Reach {
    of: Weak<Setup>,
    at: Instant,
    error: Option<String>,
}

/// What the status is read from.
pub struct Sources {
    pub config: Arc<LiveConfig>,
    pub certificates: Arc<Certificates>,
    pub agent: Arc<Agent>,
    pub runs: Arc<Executor>,
    pub series: Series,
    pub tally: Arc<Tally>,
    pub state_dir: Arc<Path>,
}

#[derive(Clone, Serialize)]
pub struct Sample {
    at: Millis,
    rss_bytes: Option<u64>,
    memory_available_bytes: Option<u64>,
    cpu_celsius: Option<f64>,
    load: Option<f64>,
    under_voltage: Option<bool>,
    slots_busy: usize,
    /// Input and output since bothy started.
    tokens: u64,
}

type Measure = fn(&Sample) -> Option<f64>;

/// What of a sample is kept for longer than an hour, each as the series `box.NAME`.
const STORED: [(&str, Measure); 5] = [
    ("rss_bytes", |it| it.rss_bytes.map(|bytes| bytes as f64)),
    ("memory_available_bytes", |it| it.memory_available_bytes.map(|bytes| bytes as f64)),
    ("cpu_celsius", |it| it.cpu_celsius),
    ("load", |it| it.load),
    ("slots_busy", |it| Some(it.slots_busy as f64)),
];

#[derive(Serialize)]
pub struct Status {
    pub version: &'static str,
    pub bothy_uptime_seconds: u64,
    #[serde(flatten)]
    pub readings: Readings,
    pub clock_trusted: bool,
    pub certificate: Certificate,
    pub model: Option<ModelStatus>,
    pub slots_busy: usize,
    pub slots_total: usize,
    pub since_start: SinceStart,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct SinceStart {
    #[serde(flatten)]
    pub turns: Counts,
    pub tool_runs: u64,
}

#[derive(Serialize)]
pub struct Certificate {
    names: Vec<String>,
    expires: String,
    #[serde(skip)]
    pub expires_seconds: u64,
    is_site: bool,
    root_fingerprint: String,
}

#[derive(Serialize)]
pub struct ModelStatus {
    name: String,
    pub reachable: bool,
    error: Option<String>,
}

impl Health {
    pub fn new(sources: Sources) -> Self {
        Self {
            sources,
            started: Instant::now(),
            samples: Mutex::default(),
            unstored: AtomicUsize::default(),
            reach: Mutex::default(),
        }
    }

    /// The samples of the last hour, and one for `now`.
    pub async fn history(&self, now: &Readings) -> Vec<Sample> {
        let mut history = Vec::from(self.samples.lock().await.clone());
        history.push(self.sample(now));
        history
    }

    pub async fn keep_sampling(self: Arc<Self>) {
        loop {
            if let Ok(readings) = self.readings().await {
                let sample = self.sample(&readings);
                let mut samples = self.samples.lock().await;
                if samples.len() == SAMPLES_MAX {
                    samples.pop_front();
                }
                samples.push_back(sample);
                self.unstored.fetch_add(1, Ordering::Relaxed);
            }
            // Once an hour, so that an idle box seldom writes to its SD card.
            if self.unstored.load(Ordering::Relaxed) >= SAMPLES_MAX
                && let Err(error) = Box::pin(self.store_samples()).await
            {
                tracing::warn!(%error, "Could not store the box's own readings");
            }
            tokio::time::sleep(SAMPLE_EVERY).await;
        }
    }

    async fn store_samples(&self) -> io::Result<()> {
        let (series, samples) = (&self.sources.series, self.samples.lock().await);
        let stored = samples.len().saturating_sub(self.unstored.swap(0, Ordering::Relaxed));
        let new = Vec::from_iter(samples.range(stored..).cloned());
        drop(samples);
        for (name, measure) in STORED {
            let reading =
                |it: &Sample| Some(Reading { time: it.at / 1000 * 1000, value: measure(it)? });
            let (name, readings) =
                (format!("box.{name}"), Vec::from_iter(new.iter().filter_map(reading)));
            if !readings.is_empty() {
                series.append(&name, readings).await?;
                series.trim(&name, now(), OWN_READINGS_KEPT.as_millis() as Millis).await?;
            }
        }
        Ok(())
    }

    /// `None` if no such measure is stored.
    pub async fn buckets(
        &self,
        name: &str,
        range: Range<Millis>,
        count: usize,
    ) -> io::Result<Option<Buckets>> {
        if STORED.iter().all(|(stored, _)| *stored != name) {
            return Ok(None);
        }
        self.store_samples().await?;
        self.sources.series.buckets(&format!("box.{name}"), 0, range, count).await.map(Some)
    }

    async fn readings(&self) -> io::Result<Readings> {
        let state_dir = self.sources.state_dir.clone();
        on_disk(move || Ok(Readings::take(&state_dir))).await
    }

    fn sample(&self, readings: &Readings) -> Sample {
        let counts = self.sources.tally.counts();
        Sample {
            at: now(),
            rss_bytes: readings.bothy_rss_bytes,
            memory_available_bytes: readings.memory_available_bytes,
            cpu_celsius: readings.cpu_celsius,
            load: readings.load.map(|[minute, ..]| minute),
            under_voltage: readings.under_voltage,
            slots_busy: self.sources.agent.slots_busy(),
            tokens: counts.input_tokens.saturating_add(counts.output_tokens),
        }
    }

    /// Warnings about what the latest restore could not put to use.
    pub async fn unapplied(&self) -> io::Result<Vec<String>> {
        let yaml = Config::location(self.sources.config.current().file.path.as_deref())?;
        let state_dir = self.sources.state_dir.clone();
        on_disk(move || Ok(unapplied(&state_dir, &yaml))).await
    }

    pub async fn status(&self) -> io::Result<Status> {
        let (setup, tls) = (self.sources.config.fresh().await, self.sources.certificates.status());
        let expires = tls.expires.duration_since(UNIX_EPOCH).unwrap_or_default();
        let unapplied = self.unapplied().await?;
        let model = self.model_status(&setup).await;
        let no_tools = setup.model.as_ref().and_then(|model| model.tools_warning());
        let no_tools = Vec::from_iter(no_tools.map(str::to_owned));
        Ok(Status {
            version: env!("CARGO_PKG_VERSION"),
            bothy_uptime_seconds: self.started.elapsed().as_secs(),
            model,
            readings: self.readings().await?,
            clock_trusted: tls.clock_trusted,
            certificate: Certificate {
                names: tls.names,
                expires: rfc3339(expires.as_millis() as Millis),
                expires_seconds: expires.as_secs(),
                is_site: tls.is_site,
                root_fingerprint: self.sources.certificates.root_fingerprint(),
            },
            slots_busy: self.sources.agent.slots_busy(),
            slots_total: TURNS_MAX,
            since_start: SinceStart {
                turns: self.sources.tally.counts(),
                tool_runs: self.sources.runs.started(),
            },
            warnings: [
                self.sources.runs.notes(),
                unapplied,
                tls.warnings,
                setup.toolbox.notes(),
                no_tools,
            ]
            .concat(),
        })
    }

    /// The model's server is asked only while someone looks, and not too often.
    async fn model_status(&self, setup: &Arc<Setup>) -> Option<ModelStatus> {
        let model = setup.model.as_ref()?;
        let (mut known, of) = (self.reach.lock().await, Arc::downgrade(setup));
        known.take_if(|known| known.at.elapsed() > REACH_REMEMBERED || !known.of.ptr_eq(&of));
        if known.is_none() {
            let error = model.reach().await.err().map(|error| error.message);
            *known = Some(Reach { of, at: Instant::now(), error });
        }
        let error = known.as_ref()?.error.clone();
        Some(ModelStatus { name: model.name().to_owned(), reachable: error.is_none(), error })
    }
}
