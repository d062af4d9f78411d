use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::syntax::duration;
use super::*;

const FISK: &str = r#"identity: shed
system_prompt: |
  You look after the shed.
  Be brief.
description: The shed's agent
display_name: Shed
icon: "🌱"
icon_url: https://shed.example/icon.png
prompts: [How wet is bed 2?]
application_path: /usr/local/bin/shedctl
global_flags: [site]
include: {tools: ["^valve_"], tags: [""]}
exclude: {tags: [admin]}
expose:
  agent:
    web:
      listen: 127.0.0.1:8080
      base_path: /shed/v1/
      origins: ["https://Shed.example:443", "http://localhost:5173"]
llm:
  model: some-model
  thinking: {enabled: true}
  reasoning_effort: high
  budget: {max_tokens: 0, max_iterations: 7, call_timeout: 1m30s}
harness:
  tool_timeout: 0s
  confirm_tags: [impact:rw]
  human_in_the_loop: {enabled: true}
  pii: {mode: off}
  memory: {enabled: true, backend: file}
mcp_clients:
  - {name: notes, url: "https://notes.example/mcp", headers: {Authorization: "Bearer ${TOKEN}"}}
"#;

fn parse(text: &str) -> Result<Config, String> {
    let variable = |name: &str| (name == "TOKEN").then(|| "hunter2".to_owned());
    Config::parse(text, Some(Path::new("agent.yaml")), &Overrides::default(), &variable)
        .map_err(|error| error.to_string())
}

fn command(keys: &str) -> String {
    format!("commands:\n  - {{name: t, {keys}}}")
}

#[test]
fn what_would_not_do_as_it_reads_is_warned_of() {
    for (keys, warning) in [
        ("run: [a], timeout: 5M", "counts months"),
        ("run: [a, '|', b]", "as the text `|`"),
        ("run: [a], cleanup: [b, ~/c]", "as the text `~/c`"),
    ] {
        assert!(parse(&command(keys)).unwrap().warnings.concat().contains(warning), "{keys}");
    }
}

#[test]
fn a_parameters_default_is_a_switch_like_any_other() {
    let keys = "run: [a, '{x}'], parameters: {x: {type: boolean, default: Yes}}";
    assert_eq!(parse(&command(keys)).unwrap().commands[0].parameters[0].default, Some(json!(true)));
}

#[test]
fn a_no_break_space_is_dropped_around_plain_text_and_kept_inside_it() {
    let config =
        parse("llm: {model: x\u{a0}}\ndescription: Note:\u{a0}5\u{a0}µL\nicon: '\u{a0}a'").unwrap();
    assert_eq!(config.llm.model.unwrap(), "x");
    assert_eq!(config.description.unwrap(), "Note:\u{a0}5\u{a0}µL");
    assert!(config.icon.unwrap().ends_with('a'));
}

#[test]
fn long_whole_numbers_are_compared_digit_for_digit() {
    for (rule, is_taken) in [
        ("type: integer, maximum: 9007199254740992", false),
        ("type: integer, minimum: 9007199254740993", true),
        ("type: number, enum: [9007199254740992]", false),
    ] {
        let config = parse(&command(&format!("run: [a, '{{x}}'], parameters: {{x: {{{rule}}}}}")));
        let given = json!(9_007_199_254_740_993_u64);
        let checked = config.unwrap().commands[0].parameters[0].check(&given);
        assert_eq!(checked.ok(), is_taken.then_some(given), "{rule}");
    }
}

#[test]
fn a_fisk_file_loads_unchanged() {
    let config = parse(FISK).unwrap();
    assert_eq!(config.warnings, [""; 0]);
    assert_eq!(config.system_prompt, "You look after the shed.\nBe brief.\n");
    assert_eq!(config.web.listen.to_string(), "127.0.0.1:8080");
    assert_eq!(config.web.base_path, "/shed/v1");
    assert_eq!(config.web.origins, ["https://shed.example", "http://localhost:5173"]);
    let budget = &config.llm.budget;
    assert_eq!((budget.max_tokens, budget.max_iterations), (None, 7));
    assert_eq!((budget.max_output_tokens, budget.call_timeout.unwrap().as_secs()), (None, 90));
    assert_eq!(config.harness.tool_timeout, None);
    let McpTransport::Http { headers, .. } = &config.mcp_clients[0].transport else { panic!() };
    assert_eq!(headers[0].1.expose(), "Bearer hunter2");
    assert!(!format!("{config:?}").contains("hunter2"));
    assert_eq!(config.place("global_flags"), "agent.yaml:11");
}

#[test]
fn an_empty_file_gives_safe_defaults() {
    for text in ["", "# nothing yet\n", "---\n", "\u{feff}"] {
        let config = parse(text).unwrap();
        assert_eq!((&*config.identity, &config.llm.model), ("bothy", &None));
        assert_eq!(config.web.listen.to_string(), "127.0.0.1:8443");
        assert_eq!(config.harness.tool_timeout, Some(Duration::from_secs(300)));
        assert_eq!(config.harness.builtins.len(), 6);
        assert!(!config.harness.builtins.contains(&Builtin::Shell));
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean = format!("{:?}", parse(FISK).unwrap());
    let windows = format!("\u{feff}{}", FISK.replace('\n', "\r\n"));
    for text in [windows, FISK.trim_end().to_owned(), format!("{FISK}\n\n...\n")] {
        assert_eq!(format!("{:?}", parse(&text).unwrap()), clean);
    }
}

#[test]
fn a_fault_names_its_line_and_cause() {
    for (text, expected) in [
        ("llm:\n  base_ulr: x", ":2: unknown key `base_ulr` in `llm`; did you mean `base_url`?"),
        ("Identity: a", ":1: unknown key `Identity`; did you mean `identity`?"),
        ("identity: a\n\nidentity: b", ":3: `identity` is already on line 1"),
        ("identity: a b", ":1: `identity` must be letters"),
        ("llm:\n\tmodel: x", ":2: not valid YAML"),
        (
            "llm:\n  provider: openai\n  model: x\n\tbase_url: y",
            ":4: not valid YAML: it is indented with a tab",
        ),
        (
            "llm:\r\n  model: x\r\n\r\n \tbase_url: y",
            ":4: not valid YAML: it is indented with a tab",
        ),
        ("system_prompt: |\n  a\n\tb", ":3: not valid YAML: it is indented with a tab"),
        ("llm:\n  provider:\u{a0}openai\n  model: x", ":2: has a no-break space (U+00A0)"),
        ("llm:\n  provider: openai\n  model:\u{a0}x\n", ":3: has a no-break space"),
        ("llm:\n  model:\u{a0}x", ":2: has a no-break space"),
        ("llm:\n\u{3000}model: x", ":2: has an unusual space (U+3000)"),
        ("llm: {model:\u{a0}x}", ":1: has a no-break space"),
        ("commands:\n  -\u{a0}name: a\n    run: [a]", ":2: has a no-break space"),
        ("description: 5\u{a0}µL\nidentity: a: b", ":2: not valid YAML: mapping values"),
        ("identity: a\n---\nidentity: b", ":2: a second YAML document"),
        ("- a", ":1: the file must hold `key: value` lines"),
        ("llm: {provider: opnai}", "did you mean `openai`?"),
        ("llm: {budget: {max_tokens: -1}}", "`llm.budget.max_tokens` must be a whole number"),
        ("llm: {budget: {call_timeout: 0s}}", "must be above zero"),
        ("llm: {base_url: 'http://203.0.113.9'}", "is plain HTTP to a public address"),
        ("llm: {base_url: 'https://me:pw@host'}", "must not hold a user name"),
        ("harness: {tool_timeout: 30}", "must be a duration such as 90s"),
        ("harness: {pii: {mode: hide}}", "expected one of: redact, reject, off"),
        ("harness: {builtins: [shel]}", "did you mean `shell`?"),
        ("harness: {env: [A=1]}", "must be a variable's name alone"),
        ("expose: {agent: {web: {origins: ['*']}}}", "with no `*`"),
        ("expose: {agent: {web: {listen: 8443}}}", "must be an address and port"),
        ("tls: {names: ['https://lab']}", "must be a host name or an IP address"),
        ("icon_url: http://a.example/i.png", "`icon_url` must use https"),
        ("include: {tools: ['(']}", "`include.tools[0]` is not a regular expression"),
        ("root_directory: /no/such/place", "names no directory"),
        ("mcp_clients: [{name: a, url: '${NOPE}'}]", "needs the variable NOPE"),
        ("mcp_clients: [{name: a}]", "needs either `command`"),
        ("commands: [{name: t, run: [a]}, {name: t, run: [b]}]", "repeats the name `t`"),
        (&command("run: valvectl open"), ":2: `commands[0].run` must be a list of arguments"),
        (&command("run: []"), "needs a program"),
        (&command("run: [a, {id}]"), "quote it if it holds `{`"),
        (&command("run: [a, '{di}'], parameters: {id: {}}"), "did you mean `id`?"),
        (&command("run: ['{id}'], parameters: {id: {}}"), "with no placeholder"),
        (&command("run: [a, '{']"), "has an unmatched brace"),
        (&command("run: [a], parameters: {n: {minimum: 1}}"), "needs `type: integer`"),
        (&command("run: [a], parameters: {n: {enum: [a], default: b}}"), "must be one of"),
    ] {
        let error = parse(text).err().unwrap_or_else(|| panic!("{text} was accepted"));
        assert!(error.starts_with("agent.yaml:") && error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn what_is_ignored_or_risky_gets_a_warning() {
    for (text, expected) in [
        ("identity: a\ntelemetry: {enabled: true}", "agent.yaml:2: `telemetry` is ignored"),
        ("expose: {agent: {slack: {token: x}}}", "`expose.agent.slack` is ignored"),
        ("harness: {knowledge: {enabled: true}}", "`harness.knowledge` is ignored"),
        ("exclude: {tools: [a]}", "applies to `application_path`"),
        ("harness: {shell: {confirm: false}}", "until `harness.builtins` names `shell`"),
        (&command("run: [a], parameters: {x: {}}"), "is unused"),
        (&command("run: [sh, -c, 'echo {x}'], parameters: {x: {}}"), "into a shell script"),
        (&command("run: [a, --port, '{port}'], parameters: {port: {}}"), "shifts the arguments"),
        (&command("run: [a, '{x}', '{y}'], parameters: {x: {}, y: {}}"), "when `x` is absent"),
        (&command("run: [cat, Cargo.toml]"), "runs in the thread's folder"),
    ] {
        let warnings = parse(text).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(expected), "{text}: {warnings:?}");
    }
    for keys in [
        "run: [ls, -l, '{path}', ''], parameters: {path: {}}",
        "run: [cat, Cargo.toml], directory: .",
    ] {
        assert_eq!(parse(&command(keys)).unwrap().warnings, [""; 0]);
    }
    let agents = "agents: {pump: {bridge_url: 'https://pump.local', description: Dosing}}";
    assert_eq!(parse(agents).unwrap().warnings, [""; 0]);
}

#[test]
fn scalars_reach_a_program_as_they_were_typed() {
    let config = parse(&command("run: [relay, on, 007, 1.50, 0x1F, 12:30, '{{}}']")).unwrap();
    let words = ["relay", "on", "007", "1.50", "0x1F", "12:30", "{}"];
    assert_eq!(config.commands[0].run, words.map(|word| Template(vec![Piece::Text(word.into())])));
}

#[test]
fn anchors_and_merges_share_keys() {
    let text = "commands:\n- &v {name: a, run: [x], lock: l, timeout: 2m}\n- {<<: *v, name: b}";
    let second = &parse(text).unwrap().commands[1];
    assert_eq!((&*second.name, second.lock.as_deref()), ("b", Some("l")));
    assert_eq!(second.timeout, Some(Duration::from_secs(120)));
}

#[test]
fn a_file_cannot_expand_or_nest_without_bound() {
    let mut text = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        text += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(8));
    }
    assert!(parse(&text).unwrap_err().contains("expands to over"));
    let deep = format!("{}{}", "[".repeat(100), "]".repeat(100));
    assert!(parse(&deep).unwrap_err().contains("nested more than"));
}

#[test]
fn flags_win_over_the_file_and_the_file_over_the_environment() {
    let variable = |name: &str| Some(format!("https://{}.example", name.to_lowercase()));
    let url =
        |text, flags: &Overrides| Config::parse(text, None, flags, &variable).unwrap().llm.base_url;
    let (none, file) = (Overrides::default(), "llm: {base_url: 'https://file.example/'}");
    assert_eq!(url("", &none), "https://anthropic_base_url.example");
    assert_eq!(url("llm: {provider: OpenAI}", &none), "https://openai_base_url.example");
    assert_eq!(url(file, &none), "https://file.example");
    let flags = Overrides { base_url: Some("http://127.0.0.1:1".into()), ..none };
    assert_eq!(url(file, &flags), "http://127.0.0.1:1");
    assert!(Config::parse("", None, &flags, &variable).unwrap().file_sets("llm.base_url"));
}

#[test]
fn paths_start_from_the_file_or_the_root_directory() {
    let folder = tempfile::tempdir().unwrap();
    let (file, root) = (folder.path().join("lab.yaml"), folder.path().join("root"));
    std::fs::create_dir(&root).unwrap();
    for (text, base) in [("", folder.path()), ("root_directory: root", &root)] {
        std::fs::write(&file, format!("{text}\napplication_path: ./bin/app")).unwrap();
        let program = Config::load(Some(&file), Overrides::default()).unwrap().application_path;
        assert_eq!(program.map(PathBuf::from), Some(base.join("bin/app")));
    }
    std::fs::write(&file, b"identity: a\ndescription: 20 \xb0C").unwrap();
    let error = Config::load(Some(&file), Overrides::default()).unwrap_err().to_string();
    assert!(error.ends_with("lab.yaml:2: is not UTF-8 text; save the file as UTF-8"), "{error}");
}

#[test]
fn durations_are_gos_with_longer_units() {
    for (text, seconds) in
        [("0", 0.0), ("250ms", 0.25), ("1h30m", 5400.0), ("1.5h", 5400.0), ("1w1d", 691_200.0)]
    {
        assert_eq!(duration::parse(text), Ok(Duration::from_secs_f64(seconds)), "{text}");
    }
    for text in ["", "5", "s", "-1s", "1x", "1h30", "1..2s", "101y"] {
        assert!(duration::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_value_is_converted_only_where_it_can_mean_one_thing() {
    use ParameterKind::{Boolean, Integer, Number, String};
    for (kind, given, expected) in [
        (Integer, json!("5"), Some(json!(5))),
        (Integer, json!(5.0), Some(json!(5))),
        (Integer, json!(5.5), None),
        (Number, json!("1,5"), None),
        (Number, json!("NaN"), None),
        (String, json!(2), Some(json!("2"))),
        (String, json!(1.1), None),
        (Boolean, json!("False"), Some(json!(false))),
        (Boolean, json!(1), None),
    ] {
        assert_eq!(kind.convert(&given), expected, "{given} as {kind:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_loads_or_names_a_line(
        at in 0..FISK.len(),
        cut in 0..12usize,
        junk in "[-\\[\\]{}:&*!|>'\"#%, \t\néa0]{0,4}",
    ) {
        // Without the address, so that no damage to it is looked up as a host name.
        let file = FISK.replace("127.0.0.1:8080", "");
        let (start, end) = (file.floor_char_boundary(at), file.floor_char_boundary(at + cut));
        if let Err(error) = parse(&format!("{}{junk}{}", &file[..start], &file[end..])) {
            prop_assert!(error.starts_with("agent.yaml:"), "{}", error);
        }
    }
}
