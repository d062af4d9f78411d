//! An application that answers `--fisk-introspect`.

use super::*;

fn description() -> Value {
    json!({"name": "shedctl", "help": "Shed", "flags": [
        {"name": "site", "help": "Site"},
        {"name": "debug", "help": "Debug", "boolean": true},
    ], "commands": [
        {"name": "valve", "help": "Valves", "flags": null, "commands": [
            {"name": "open", "help": "Open a valve", "help_long": "Slowly.", "tags": ["ai:confirm"],
             "flags": [{"name": "minutes"}, {"name": "force", "hidden": true, "boolean": true}],
             "args": [{"name": "id", "required": true}],
             "restricted_schema": {"type": "object", "required": ["id"], "properties": {
                 "id": {"type": "string", "enum": ["1", "2"]}, "minutes": {"type": "integer"}}}},
            {"name": "wipe", "tags": ["ai:deny"]},
        ]},
        {"name": "secret", "hidden": true, "commands": [{"name": "show"}]},
        {"name": "log", "help": "Read the log", "flags": [
            {"name": "colour", "help": "Tint", "boolean": true, "negatable": true},
            {"name": "head", "boolean": true, "default": ["true"]},
            {"name": "raw", "boolean": true},
            {"name": "match", "cumulative": true},
            {"name": "site", "help": "Own site"},
            {"name": "trace", "hidden": true},
        ], "args": [
            {"name": "unit"},
            {"name": "since", "help": "Age", "default": ["1h"]},
            {"name": "words", "cumulative": true},
        ]},
        {"name": "attach", "tags": ["admin"]},
    ]})
}

async fn load(description: &str, yaml: &str) -> Result<Lab, String> {
    let home = home();
    program_printing(&home, description);
    Lab::load(home, &format!("application_path: ./app\n{yaml}")).await
}

async fn shed(yaml: &str) -> Lab {
    load(&description().to_string(), &format!("harness: {{builtins: []}}\n{yaml}")).await.unwrap()
}

#[tokio::test]
async fn leaves_become_tools_and_the_application_is_read_once() {
    let lab = shed("global_flags: [site]").await;
    assert_eq!(lab.names(), ["valve_open", "log", "attach"]);
    let definition = lab.definition("valve_open");
    assert_eq!(definition.description, "Open a valve\n\nSlowly.\n\nTags: ai:confirm");
    assert_eq!(definition.input_schema["properties"]["site"]["description"], "Site");
    let call = json!({"id": 2, "minutes": 5, "site": "north shed"});
    let prepared = lab.prepare("valve_open", call.clone());
    assert_eq!(prepared.action.command(), "valve open '--site=north shed' --minutes=5 -- 2");
    assert_eq!((&*prepared.path, prepared.gate.as_deref()), ("valve open", Some("ai:confirm")));
    assert_eq!(
        lab.result("valve_open", call).await,
        json!({
            "exit_code": 0,
            "output": "<valve><open><--site=north shed><--minutes=5><--><2>",
        })
    );
    assert_eq!(lab.read("app.log"), "started\n");
}

#[tokio::test]
async fn a_missing_schema_is_built_from_flags_and_arguments() {
    let lab = shed("global_flags: [site]").await;
    let properties = &lab.definition("log").input_schema["properties"];
    let names: Vec<&String> = properties.as_object().unwrap().keys().collect();
    assert_eq!(names, ["colour", "head", "raw", "match", "site", "unit", "since", "words"]);
    assert_eq!(properties["colour"], json!({"type": "boolean", "description": "Tint"}));
    assert_eq!(properties["words"]["items"], json!({"type": "string"}));
    assert_eq!(properties["since"]["description"], "Age (default: 1h)");
    assert_eq!(properties["site"]["description"], "Own site");
}

#[tokio::test]
async fn values_follow_fisks_argv_rules() {
    let lab = shed("global_flags: [--debug, site]").await;
    for (call, expected) in [
        (json!({}), "log"),
        (json!({"site": "a", "raw": true, "debug": true}), "log --debug --raw --site=a"),
        (json!({"colour": false, "raw": false, "site": null}), "log --no-colour --site="),
        (json!({"match": ["a", 2]}), "log --match=a --match=2"),
        (json!({"match": {"z": 1, "a": true}}), "log --match=a=true --match=z=1"),
        (json!({"unit": "-x", "words": ["a b", ""]}), "log -- -x 1h 'a b' ''"),
    ] {
        assert_eq!(lab.prepare("log", call).action.command(), expected);
    }
    for (name, call, expected) in [
        ("log", json!({"head": false}), "`head` is on by default"),
        ("log", json!({"since": "2h"}), "`unit` is needed"),
        ("log", json!({"unit": ["a", "b"]}), "`unit` must be of type string"),
        ("log", json!({"match": [["a"]]}), "nested too deeply"),
        ("log", json!({"trace": "x"}), "unknown argument `trace`"),
        ("valve_open", json!({"id": "1", "force": true}), "unknown argument `force`"),
        ("valve_open", json!({"id": null}), "`id` is required"),
        ("valve_open", json!({"id": "3"}), "must be one of"),
        ("valve_open", json!({"id": "1", "minutes": "soon"}), "must be of type integer"),
    ] {
        assert_has(&lab.refusal(name, call), expected);
    }
    assert_has(&shed("").await.refusal("log", json!({"debug": true})), "unknown argument");
}

#[tokio::test]
async fn filters_choose_by_name_or_tag_and_never_admit_a_denied_tool() {
    for (yaml, expected) in [
        ("include: {tools: [alve]}", &["valve_open"][..]),
        ("include: {tools: [^log$], tags: [admin, ai:deny]}", &["log", "attach"]),
        ("exclude: {tags: ['']}", &["valve_open", "attach"]),
        ("include: {tools: [.]}\nexclude: {tools: [_], tags: [admin]}", &["log"]),
    ] {
        assert_eq!(shed(yaml).await.names(), expected, "{yaml}");
    }
}

#[tokio::test]
async fn required_flags_above_a_command_join_it() {
    let app = json!({"flags": [{"name": "site", "required": true}], "commands": [
        {"name": "pump", "tags": ["ai:confirm"], "flags": [{"name": "id", "required": true}],
         "commands": [{"name": "on"}, {"name": "v1.2"}]},
    ]});
    let lab = load(&app.to_string(), "").await.unwrap();
    assert_eq!(lab.definition("pump_on").input_schema["required"], json!(["site", "id"]));
    assert_eq!(
        lab.prepare("pump_on", json!({"id": 1, "site": "a"})).action.command(),
        "pump on --site=a --id=1"
    );
    let warnings = lab.tools.warnings().concat();
    assert_has(&warnings, "the tag `ai:confirm` of the group `pump` does not reach its commands");
    assert_has(&warnings, "`pump_v1.2` is left out");
}

#[tokio::test]
async fn an_application_keeps_a_name_that_only_a_default_tool_of_ours_has() {
    let lab = load(&description().to_string(), "").await.unwrap();
    assert_eq!(lab.prepare("attach", json!({})).action.argv().len(), 2);
    assert_has(&lab.tools.warnings().concat(), "`attach` replaces the built-in tool");
}

#[tokio::test]
async fn a_fault_names_the_line_and_the_cause() {
    let shed = description().to_string();
    for (output, yaml, expected) in [
        ("usage: app", "", "--fisk-introspect` did not print a description in JSON"),
        (&" ".repeat(17 << 20), "", "printed over 16777216 bytes"),
        (&shed, "global_flags: [stie]", "agent.yaml:2: the application has no global flag `stie`"),
        (&shed, "harness: {builtins: [attach]}", "agent.yaml:1: the name `attach` is taken"),
        (&shed, "commands: [{name: log, run: [a]}]", "agent.yaml:2: the name `log` is taken"),
    ] {
        assert_has(&load(output, yaml).await.err().unwrap(), expected);
    }
    for (program, expected) in [("./gone", "cannot be run: No such file"), ("ls", "failed (exit")] {
        let yaml = format!("application_path: {program}");
        assert_has(&Lab::load(home(), &yaml).await.err().unwrap(), expected);
    }
}
