//! The agent's tools for the lab. They are few and flat, so that a small model copes, and each is
//! on offer only while it has a use.

mod define;
mod read;

use std::path::Path;
use std::sync::{Arc, Weak};

use serde_json::{Map, Value, json};

use super::Lab;
use super::definitions::{Catalog, Stored};
use crate::config::{Config, suggest};
use crate::tools::{Action, Kind, Offered, Plan};
use crate::tools::{BUILT_IN, CONFIRM, Gate, READ_ONLY, Source, Tool, Toolbox};

type Object = Map<String, Value>;
type Planner = fn(Arc<Lab>, Object) -> Result<Box<dyn Action>, String>;

struct LabTool(Weak<Lab>, Planner);

impl Kind for LabTool {
    fn plan(&self, tool: Offered<'_>, mut given: Object) -> Result<Plan<Box<dyn Action>>, String> {
        // Small models fill in every field.
        given.retain(|_, value| !value.is_null() && value != "" && *value != json!({}));
        let schema = &tool.definition.input_schema;
        let known = Vec::from_iter(
            schema["properties"].as_object().into_iter().flatten().map(|(name, _)| &**name),
        );
        if let Some(name) = given.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(format!("unknown argument `{name:.64}`; {}", suggest(name, &known)));
        }
        self.1(self.0.upgrade().ok_or("the box is shutting down")?, given).map(Plan::Run)
    }
}

/// Replaces the lab's tools in `toolbox`.
pub fn offer(lab: &Arc<Lab>, toolbox: &Toolbox) {
    offer_for(&Arc::downgrade(lab), &lab.catalog(), toolbox);
}

/// Adds the tools that a server would offer, only to be listed. Blocks.
pub fn offer_for_listing(config: &Config, state_dir: &Path, toolbox: &Toolbox) {
    let (catalog, _) = Stored::peek(state_dir).catalog(config, &Catalog::default());
    offer_for(&Weak::new(), &catalog, toolbox);
}

fn offer_for(lab: &Weak<Lab>, catalog: &Catalog, toolbox: &Toolbox) {
    let equipment = toolbox.terms_of_own_tools();
    let has_probe = equipment.iter().any(|it| it.read_only && it.gate == Gate::Open);
    let has_stored = catalog.watches.iter().any(|it| it.maker.is_some())
        || catalog.jobs.iter().any(|it| it.maker.is_some());
    let has_watch = !catalog.watches.is_empty();
    let text = |description: &str| json!({ "type": "string", "description": description });
    let number = |description: &str| json!({ "type": "number", "description": description });
    let arguments =
        || json!({ "type": "object", "description": "The tool's arguments, if it has any" });
    let mut tools = Vec::new();
    let mut add = |name: &str,
                   tag: &str,
                   description: &str,
                   required: &[&str],
                   properties: Value,
                   planner: Planner| {
        tools.push(Tool {
            name: name.into(),
            path: name.into(),
            description: description.into(),
            schema: json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }),
            tags: vec![tag.into()],
            effect: String::new(),
            origin: BUILT_IN.into(),
            kind: Box::new(LabTool(lab.clone(), planner)),
        });
    };
    let is_wanted = toolbox.offers_lab;
    if is_wanted && !catalog.is_empty() {
        let description = "Sum up a watch's readings and alarms over a period, and show the user a plot. \
            Without `watch`, list the watches, alarms and jobs.";
        let properties = json!({
            "watch": text("Its name"),
            "last": text("The period's length, such as 12h or 7d. Default 24h"),
            "to": text("The period's end, such as 2027-01-05T08:00. Default now"),
            "csv": { "type": "boolean", "description": "Also give the user the readings as a file" },
        });
        add("watch_read", READ_ONLY, description, &[], properties, read::plan);
    }
    if is_wanted && (has_probe || has_watch) {
        let description = "Keep reading a tool, store its readings, and tell the user when they pass a limit. \
            Use it when asked to watch, log or alert. It also changes a watch.";
        let properties = json!({
            "name": text("A short name, such as freezer"),
            "tool": text("The read-only tool that prints the reading"),
            "above": number("Alarm above this value"),
            "below": number("Alarm below this value"),
            "for": text("Alarm only after this long, such as 5m"),
            "unit": text("Such as °C"),
            "every": text("How often to read. Default 10s"),
            "arguments": arguments(),
            "pattern": text("Only if the tool prints several numbers: a regular expression with the one in a group"),
        });
        add("watch_set", CONFIRM, description, &["name"], properties, define::plan_watch);
    }
    if is_wanted && !(equipment.is_empty() && catalog.is_empty()) {
        let description = "Schedule a tool, or a prompt to yourself whose answer is sent to the lab. \
            Give one of cron, every and at, and one of tool and prompt.";
        let properties = json!({
            "name": text("A short name, such as morning-report"),
            "cron": text("Such as 0 8 * * 1-5, in local time"),
            "every": text("Such as 2h"),
            "at": text("Once, such as 2027-01-05T08:00"),
            "until": text("The last time for cron or every"),
            "prompt": text("What to do then"),
            "tool": text("The tool to run then"),
            "arguments": arguments(),
        });
        add("job_set", CONFIRM, description, &["name"], properties, define::plan_job);
    }
    if is_wanted && has_stored {
        let properties = json!({ "watch": text("A watch's name"), "job": text("Or a job's name") });
        add(
            "lab_remove",
            CONFIRM,
            "Remove a watch or a job.",
            &[],
            properties,
            define::plan_removal,
        );
    }
    toolbox.offer(Source::Lab, tools);
}

fn text<'a>(given: &'a Object, name: &str) -> Result<Option<&'a str>, String> {
    given
        .get(name)
        .map(|value| value.as_str().ok_or_else(|| format!("`{name}` must be text")))
        .transpose()
}
