//! The box's status in Prometheus's text format. A reading that the hardware lacks is left out.

use std::fmt::Write;

use crate::access::Caller;
use crate::lab::Lab;
use crate::lab::watches::{State, Status};
use crate::net::pipe::Pipe;
use crate::web::http::context::{RequestContext, typed};
use crate::web::http::failure::Outcome;

pub async fn get(ctx: RequestContext, _: Caller) -> Outcome {
    let status = ctx.app.health.status().await?;
    let (readings, counts) = (&status.readings, status.since_start.turns);
    let number = |value: Option<u64>| value.map(|value| value as f64);
    let count = |value: u64| Some(value as f64);
    let flag = |value: Option<bool>| value.map(f64::from);
    #[rustfmt::skip]
    let metrics = [
        ("uptime_seconds", "Since bothy started", count(status.bothy_uptime_seconds)),
        ("system_uptime_seconds", "Since the system started", number(readings.uptime_seconds)),
        ("resident_bytes", "bothy's memory", number(readings.bothy_rss_bytes)),
        ("resident_peak_bytes", "The most that it has been", number(readings.bothy_peak_rss_bytes)),
        ("memory_size_bytes", "The system's memory", number(readings.memory_total_bytes)),
        ("memory_available_bytes", "What is left of it", number(readings.memory_available_bytes)),
        ("disk_size_bytes", "The disk that holds the state", number(readings.disk_total_bytes)),
        ("disk_free_bytes", "What is left of it", number(readings.disk_free_bytes)),
        ("load1", "The load over one minute", readings.load.map(|[minute, ..]| minute)),
        ("cpu_celsius", "The processor's temperature", readings.cpu_celsius),
        ("under_voltage", "Whether the supply has sagged", flag(readings.under_voltage)),
        ("clock_trusted", "Whether a time server has set the clock", flag(Some(status.clock_trusted))),
        ("certificate_expiry_seconds", "As Unix time", count(status.certificate.expires_seconds)),
        ("model_reachable", "Whether its server answers", flag(status.model.map(|model| model.reachable))),
        ("slots", "Turns that can run at once", count(status.slots_total as u64)),
        ("slots_busy", "Turns that run now", count(status.slots_busy as u64)),
        ("turns_total", "Turns that have ended", count(counts.turns)),
        ("failed_turns_total", "Those that ended in an error", count(counts.failed_turns)),
        ("tool_runs_total", "Tools that were started", count(status.since_start.tool_runs)),
        ("input_tokens_total", "Sent to the model, cached ones included", count(counts.input_tokens)),
        ("cached_tokens_total", "Read from the provider's cache", count(counts.cached_tokens)),
        ("output_tokens_total", "Written by the model", count(counts.output_tokens)),
    ];
    let mut text =
        format!("# TYPE bothy_info gauge\nbothy_info{{version=\"{}\"}} 1\n", status.version);
    for (name, help, value) in metrics {
        let Some(value) = value else { continue };
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let name = format!("bothy_{name}");
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}");
    }
    write_lab(&ctx.app.lab, &mut text);
    Ok(typed("text/plain; version=0.0.4; charset=utf-8", Pipe::whole(text)))
}

/// A stale value is left out, so that nobody takes it for the present one.
fn write_lab(lab: &Lab, text: &mut String) {
    type Measure = fn(&Status) -> Option<f64>;
    let watches = lab.watches.all();
    #[rustfmt::skip]
    let of_watches: [(_, _, Measure); 4] = [
        ("reading", "A watch's latest value", |it| Some(it.latest.filter(|_| it.state != State::Stale)?.value)),
        ("reading_time_seconds", "When that was read, as Unix time", |it| Some(it.latest?.time as f64 / 1000.0)),
        ("watch_alarm", "Whether it is past a limit", |it| Some(f64::from(it.is_past_limit))),
        ("watch_stale", "Whether it has fallen silent", |it| Some(f64::from(it.state == State::Stale))),
    ];
    for (name, help, measure) in of_watches.into_iter().filter(|_| !watches.is_empty()) {
        let _ = writeln!(text, "# HELP bothy_{name} {help}\n# TYPE bothy_{name} gauge");
        for watcher in &watches {
            if let Some(value) = measure(&watcher.status()) {
                let _ =
                    writeln!(text, "bothy_{name}{{watch=\"{}\"}} {value}", watcher.defined.name());
            }
        }
    }
    let unseen = lab.alarms.board().alarms().iter().filter(|it| it.acknowledged.is_none()).count();
    let name = "bothy_unacknowledged_alarms";
    let _ = writeln!(
        text,
        "# HELP {name} The box's own included\n# TYPE {name} gauge\n{name} {unseen}"
    );
}
