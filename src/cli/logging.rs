//! Where log lines go: to journald with their fields under systemd, else to stderr as `key=value`.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::record::{now, rfc3339};

pub fn start(verbose: bool) {
    let journald = is_stderr_the_journal().then(tracing_journald::layer).and_then(Result::ok);
    let stderr = journald.is_none().then_some(KeyValues);
    // By default these would be notices, which journalctl shows in bold.
    let priorities = PriorityMappings {
        info: Priority::Informational,
        debug: Priority::Debug,
        ..PriorityMappings::new()
    };
    let journald = journald.map(|layer| {
        layer
            .with_field_prefix(None)
            .with_syslog_identifier("bothy".into())
            .with_priority_mappings(priorities)
    });
    let level = if verbose { LevelFilter::DEBUG } else { LevelFilter::INFO };
    // The HTTP library's own events would drown ours.
    let ours = tracing_subscriber::filter::Targets::new().with_target("bothy", level);
    tracing_subscriber::registry().with(journald).with(stderr).with(ours).init();
}

/// systemd names the stream that it gave us. A shell inherits the name, but not the stream.
fn is_stderr_the_journal() -> bool {
    let stream = rustix::fs::fstat(io::stderr())
        .map(|stderr| format!("{}:{}", stderr.st_dev, stderr.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

struct KeyValues;

impl<S: Subscriber> Layer<S> for KeyValues {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(format!("time={} level={}", rfc3339(now()), event.metadata().level()));
        event.record(&mut line);
        line.0.push('\n');
        // A closed stderr must not stop the box.
        let _ = io::stderr().write_all(line.0.as_bytes());
    }
}

struct Line(String);

impl Visit for Line {
    /// Quotes all but plain words, so that nobody's text can pose as a field or a line.
    fn record_str(&mut self, field: &Field, value: &str) {
        let key = if field.name() == "message" { "msg" } else { field.name() };
        let is_word = !value.is_empty()
            && value.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"=\\".contains(&byte));
        let _ = if is_word {
            write!(self.0, " {key}={value}")
        } else {
            write!(self.0, " {key}={value:?}")
        };
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
