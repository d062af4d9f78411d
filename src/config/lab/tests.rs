use serde_json::json;

use super::*;
use crate::config::{Config, Overrides};

fn refusal(yaml: &str) -> String {
    Config::parse(yaml, None, &Overrides::default(), &|_| None).unwrap_err().to_string()
}

#[test]
fn defaults_are_filled_in_and_a_point_is_its_instruments_tool() {
    let config = Config::from_yaml(
        "timezone: Europe/London\n\
         watches: [{name: a, point: chiller.temperature, every: 10s, alarms: [{above: −70}]}]\n\
         jobs: [{name: j, at: 2027-07-05T08:00, tool: t, arguments: {id: 007}}]",
    );
    let (watch, job) = (&config.lab.watches[0], &config.lab.jobs[0]);
    let (poll, rule) = (watch.poll.as_ref().unwrap(), &watch.rules[0]);
    assert_eq!(
        (&*poll.call.tool, &*poll.call.arguments),
        ("chiller_read", r#"{"point":"temperature"}"#)
    );
    assert!(matches!(&poll.pick, Pick::Pointer(it) if it == "/temperature/value"));
    assert_eq!((&*watch.label, watch.stale_after), ("a", Some(Duration::from_secs(30))));
    assert_eq!((rule.limit, rule.clear, rule.delay), (-70.0, -70.0, Duration::ZERO));
    let in_summer = parse_time("2027-07-05T07:00:00Z", &TimeZone::UTC).unwrap();
    assert!(matches!(job.schedule, Schedule::At(at) if at == in_summer));
    assert_eq!(&*job.calls()[0].0.arguments, r#"{"id":"007"}"#);
}

#[test]
fn mistakes_are_named() {
    for (yaml, expected) in [
        ("watches: [{name: ../a}]", "letters, digits"),
        ("watches: [{name: a}, {name: A}]", "repeats the name"),
        ("watches: [{name: a, tool: t}]", "`watches[0].every` needs a value"),
        ("watches: [{name: a, tool: t, every: 10}]", "such as 90s"),
        ("watches: [{name: a, tool: t, every: 500ms}]", "at least 1s"),
        ("watches: [{name: a, every: 1s}]", "needs a `tool` or a `point`"),
        ("watches: [{name: a, tool: t, every: 1m, stale_after: 30s}]", "longer than `every`"),
        ("watches: [{name: a, tool: t, every: 1m, pointer: temp}]", "as in /temp"),
        ("watches: [{name: a, tool: t, every: 1m, pattern: (a)(b)}]", "one group"),
        ("watches: [{name: a, keep: 6m}]", "months are `M`"),
        ("watches: [{name: a, notify: [phone]}]", "unknown channel `phone`"),
        ("watches: [{name: a, alarms: [{above: 1, for: 5M}]}]", "minutes are `m`"),
        ("watches: [{name: a, alarms: [{above: -70, clear: -68}]}]", "cannot be above the limit"),
        ("watches: [{name: a, alarms: [{above: -70 °C}]}]", "with no unit"),
        ("watches: [{name: a, alarms: [{above: nan}]}]", "must be a number"),
        ("watches: [{name: a, alarms: [{above: 1, below: 0}]}]", "an alarm of its own"),
        ("watches: [{name: a, alarms: [{for: 1m}]}]", "needs `above` or `below`"),
        ("jobs: [{name: a, cron: 0 8 30 2 *, prompt: p}]", "never comes"),
        ("jobs: [{name: a, cron: 8am, prompt: p}]", "minute, hour, day"),
        ("jobs: [{name: a, every: 1h, at: 2027-01-01, prompt: p}]", "choose one"),
        ("jobs: [{name: a, at: 05/01/2027, prompt: p}]", "such as 2027-01-05T08:00"),
        ("jobs: [{name: a, every: 1h}]", "needs a `tool` or a `prompt`"),
        ("notify: [{name: a, ntfy: 'https://ntfy.example.org/'}]", "must end in a topic"),
        ("notify: [{name: a, smtp: 'smtp://me:pw@h', from: a@b.c, to: a@b.c}]", "no user name"),
        ("notify: [{name: a, smtp: 'smtp://h', from: a@b.c, to: [nobody]}]", "not `nobody`"),
        ("heartbeat: {notify: [phone, pager]}", "one ntfy channel"),
        ("{heartbeat: {notify: a}, notify: [{name: a, webhook: 'https://h/'}]}", "one ntfy"),
    ] {
        assert!(refusal(yaml).contains(expected), "{yaml}: {}", refusal(yaml));
    }
    let many = Vec::from_iter((0..=WATCHES_MAX).map(|it| json!({ "name": format!("w{it}") })));
    assert!(refusal(&json!({ "watches": many }).to_string()).contains("past the limit of 256"));
}

#[test]
fn json_is_read_as_the_yaml_is() {
    let read = |json| Job::from_json(&json, &TimeZone::UTC).unwrap_err();
    assert_eq!(
        read(json!({"name": "a", "prompt": "p"})),
        "the definition needs `cron`, `every` or `at`"
    );
    assert_eq!(read(json!({"name": "a", "corn": 1})), "unknown key `corn`; did you mean `cron`?");
}
