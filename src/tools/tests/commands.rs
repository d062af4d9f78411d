//! From a call to an argv, and what a person is shown of it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::record::Behavior;

const VALVE: &str = r#"
harness: {confirm_tags: [impact:rw]}
commands:
  - name: valve_open
    description: Open a valve
    run: [echo, open, "{id}", "--minutes={minutes}", "{{{note}}}"]
    parameters:
      id: {type: string, required: true, enum: [a, b], description: Which valve}
      minutes: {type: integer, minimum: 1, maximum: 10}
      note: {pattern: "[a-z ]+"}
    tags: [impact:rw, ai:destructive]
  - name: say
    run: [echo, "{start}{text}", "{by}", "{mode}", --, "{rest}"]
    parameters:
      start: {default: ""}
      text: {required: true}
      by: {type: number, default: 0}
      mode: {enum: [-q, -v], default: -q}
      rest: {}
    tags: [ai:read_only, ai:idempotent]
"#;

#[tokio::test]
async fn parameters_become_a_schema_and_an_argv() {
    let lab = Lab::new(VALVE).await;
    let definition = lab.definition("valve_open");
    assert_eq!(definition.description, "Open a valve\n\nTags: impact:rw, ai:destructive");
    assert_eq!(
        definition.input_schema,
        json!({"type": "object", "required": ["id"], "additionalProperties": false, "properties": {
            "id": {"type": "string", "description": "Which valve", "enum": ["a", "b"]},
            "minutes": {"type": "integer", "minimum": 1, "maximum": 10},
            "note": {"type": "string", "pattern": "^(?:[a-z ]+)$"},
        }})
    );
    let full = lab.prepare("valve_open", json!({"id": "a", "minutes": "5", "note": "bed two"}));
    assert_eq!(full.action.argv(), ["echo", "open", "a", "--minutes=5", "{bed two}"]);
    assert_eq!(full.action.command(), "echo open a --minutes=5 '{bed two}'");
    assert_eq!(
        lab.prepare("valve_open", json!({"id": "b", "minutes": null})).action.command(),
        "echo open b"
    );
    assert_eq!(lab.run("valve_open", json!({"id": "b"})).await.output, "open b\n");
}

#[tokio::test]
async fn a_bad_call_is_told_what_is_wrong() {
    let lab = Lab::new(VALVE).await;
    for (name, arguments, expected) in [
        ("valve_opne", json!({}), "unknown tool `valve_opne`; did you mean `valve_open`?"),
        ("valve_open", json!([]), "must be a JSON object"),
        ("valve_open", json!({}), "`id` is required"),
        ("valve_open", json!({"id": "c"}), r#"`id` must be one of ["a","b"]"#),
        ("valve_open", json!({"id": "a", "minutes": 11}), "`minutes` must be at most 10"),
        ("valve_open", json!({"id": "a", "minutes": 1.5}), "must be of type integer"),
        ("valve_open", json!({"id": "a", "minute": 1}), "did you mean `minutes`?"),
        ("valve_open", json!({"id": "a", "note": "ok\n"}), "`note` must match"),
        ("say", json!({"text": "--help"}), "`text` must not start with `-`"),
        ("say", json!({"start": "-", "text": "n"}), "`start` must not start with `-`"),
        ("say", json!({"text": "a\0b"}), "NUL"),
        ("say", json!({"text": "a".repeat(70_000)}), "longer than 65536 bytes"),
        ("box_status", json!({"all": true}), "unknown argument `all`"),
    ] {
        assert_has(&lab.refusal(name, arguments), expected);
    }
    assert_has(&lab.tools.plan("say", "{\"text\":").err().unwrap().to_string(), "not valid JSON");
    let twice = lab.tools.plan("valve_open", r#"{"id":"a","id":"b"}"#);
    assert_has(&twice.err().unwrap().to_string(), "`id` has two values");
    assert!(lab.tools.plan("valve_open", r#"{"id":"a","id":"a"}"#).is_ok());
}

#[tokio::test]
async fn a_slip_in_the_gates_tag_still_gates() {
    for tag in ["AI:Confirm", "ai:confrim", "“ai:confirm”", "confirm", "ai:confirm ai:additive"]
    {
        let lab = Lab::new(&format!("commands: [{{name: a, run: [echo], tags: [{tag}]}}]")).await;
        assert_eq!(lab.tools.gate("a").as_deref(), Some(tag));
        assert_has(&lab.tools.warnings().concat(), "is unknown, and gates it");
    }
}

#[tokio::test]
async fn a_dash_is_taken_where_it_cannot_smuggle_an_option() {
    let lab = Lab::new(VALVE).await;
    let call = json!({"start": "x", "text": "-y", "by": -1e-7, "mode": "-v", "rest": "-z"});
    assert_eq!(lab.prepare("say", call).action.command(), "echo x-y -0.0000001 -v -- -z");
}

#[tokio::test]
async fn tags_gate_and_hint() {
    let lab = Lab::new(VALVE).await;
    let valve = lab.prepare("valve_open", json!({"id": "a"}));
    assert_eq!((valve.gate.as_deref(), valve.terms.read_only), (Some("impact:rw"), false));
    let say = lab.prepare("say", json!({"text": "a"}));
    assert_eq!((say.gate, say.terms.read_only), (None, true));
    let hints = Behavior { read_only: Some(true), idempotent: Some(true), ..Behavior::default() };
    assert_eq!(lab.definition("say").behavior, hints);

    let lab = Lab::new(
        "harness: {builtins: []}\ncommands:
  - {name: a, run: [echo], tags: [ai:confirm, ai:read_only, ai:additive]}
  - {name: b, run: [echo], tags: [ai:deny]}",
    )
    .await;
    assert_eq!(lab.names(), ["a"]);
    assert_eq!(lab.tools.gate("a").as_deref(), Some("ai:confirm"));
    assert!(!lab.tools.is_read_only("a") && !lab.tools.is_read_only("b"));
}

#[tokio::test]
async fn what_would_leave_a_tool_ungated_or_broken_is_reported() {
    for (yaml, expected) in [
        ("commands: [{name: a, run: [echo], tags: [ai:confrim]}]", "did you mean `ai:confirm`?"),
        ("commands: [{name: a, run: [echo], tags: [AI:Confirm]}]", "did you mean `ai:confirm`?"),
        ("commands: [{name: a, run: [echo], tags: [ai_confirm]}]", "did you mean `ai:confirm`?"),
        ("\nharness: {confirm_tags: [rw]}", "agent.yaml:2: no tool has the tag `rw`"),
        (
            "commands: [{name: a, run: [echo], cleanup: [no-such]}]",
            "needs no-such, which is missing",
        ),
    ] {
        assert_has(&Lab::new(yaml).await.tools.warnings().concat(), expected);
    }
    assert_eq!(Lab::new(VALVE).await.tools.warnings(), [""; 0]);
    let clash = Lab::load(home(), "commands:\n- {name: attach, run: [echo]}").await.err().unwrap();
    assert_has(&clash, "agent.yaml:2: the name `attach` is taken by another tool (built in)");
}

#[tokio::test]
async fn an_approval_lapses_only_when_its_own_tool_changes() {
    let hash = async |yaml: String| {
        Lab::new(&yaml).await.prepare("valve_open", json!({"id": "a"})).definition_hash
    };
    let first = hash(VALVE.into()).await;
    for (old, new, same) in [
        ("name: say", "name: tell", true),
        ("Open a valve", "Opens a valve", true),
        ("[echo, open", "[echo, flood", false),
        ("maximum: 10", "maximum: 99", false),
        ("    tags: [impact", "    directory: /\n    tags: [impact", false),
        ("    tags: [impact", "    cleanup: [echo]\n    tags: [impact", false),
    ] {
        assert_eq!(hash(VALVE.replace(old, new)).await == first, same, "{new}");
    }
}

#[tokio::test]
async fn the_shown_command_hides_nothing() {
    let lab = Lab::new(VALVE).await;
    let shown = |text: &str| lab.prepare("say", json!({"text": text})).action.command();
    assert_has(&shown("a  b; it's"), r"'a  b; it'\''s'");
    assert_has(&shown("20 °C 水"), "'20 °C 水'");
    assert_has(&shown("a\n\x1b[2K\u{202e}\u{200b}"), r"$'a\n\x1b[2K\xe2\x80\xae\xe2\x80\x8b'");
    assert_has(&shown(&format!("{}end", "a".repeat(10_000))), "aend 0");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bash_reads_the_shown_command_as_the_same_words(
        words in prop::collection::vec("[\\x01-\\x7f é\u{a0}\u{202e}🌱]{0,8}", 1..20),
    ) {
        let script = format!("printf '%s\\0' {}", quote::command_line(&words));
        let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
        prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("\0") + "\0");
    }

    #[test]
    fn kept_output_is_its_start_and_end_however_it_arrives(
        sizes in prop::collection::vec(0..40_000usize, 0..6),
    ) {
        let (mut kept, mut all) = (process::Kept::default(), String::new());
        for size in sizes {
            let chunk: String = (0..size).map(|at| char::from(b'a' + (at % 23) as u8)).collect();
            kept.push(chunk.as_bytes());
            all += &chunk;
        }
        if all.len() > 65_536 {
            all.replace_range(32_768..all.len() - 32_768, "\n...[output truncated]...\n");
        }
        prop_assert!(kept.into_text() == all);
    }
}
