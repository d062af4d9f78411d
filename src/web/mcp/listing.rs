//! The tools that an MCP client is offered.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::access::Role;
use crate::config::suggest;
use crate::record::ToolDefinition;
use crate::runs::may_use;
use crate::tools::{Entry, Gate, PlanError, Toolbox};

pub const ALARMS: &str = "bothy_alarms";
pub const COLLECT: &str = "bothy_collect";
pub const STOP: &str = "bothy_stop";

/// Whatever the role. A tool of the owner's with one of the three names above is hidden by it.
pub fn is_offered(name: &str, entry: &Entry) -> bool {
    !entry.kind.belongs_to_chats() && ![ALARMS, COLLECT, STOP].contains(&name)
}

fn offered<'a>(
    toolbox: &'a Toolbox,
    definitions: &'a [Arc<ToolDefinition>],
    role: Role,
) -> impl Iterator<Item = (&'a ToolDefinition, Arc<Entry>)> {
    let entries = definitions.iter().filter_map(|tool| Some((&**tool, toolbox.entry(&tool.name)?)));
    entries.filter(move |(tool, entry)| is_offered(&tool.name, entry) && may_use(role, entry.terms))
}

pub fn tools(toolbox: &Toolbox, role: Role) -> Vec<Value> {
    let mut tools = Vec::new();
    for (tool, entry) in offered(toolbox, &toolbox.definitions(), role) {
        let approval = match entry.terms.gate {
            Gate::Open => "",
            Gate::OnePerson => "\n\nA person must approve each call in the box's console.",
            Gate::TwoPeople => "\n\nTwo people must approve each call in the box's console.",
        };
        let read_only = entry.terms.read_only;
        let hints = Hints {
            read_only,
            destructive: !read_only && tool.behavior.destructive != Some(false),
            idempotent: read_only || entry.terms.idempotent,
            // Only of its own reads does bothy know what they reach.
            open_world: !(entry.is_built_in && read_only),
        };
        let description = format!("{}{approval}", tool.description);
        tools.push(described(&tool.name, description.trim(), &tool.input_schema, hints));
    }
    tools.extend(own(role));
    tools
}

/// It suggests only what this role is offered.
pub fn unknown(toolbox: &Toolbox, role: Role, name: &str) -> PlanError {
    let (definitions, own) = (toolbox.definitions(), Vec::from_iter(own(role)));
    let names = offered(toolbox, &definitions, role).map(|(tool, _)| &*tool.name);
    let names = Vec::from_iter(names.chain(own.iter().filter_map(|tool| tool["name"].as_str())));
    PlanError::UnknownTool(format!("unknown tool `{name:.64}`; {}", suggest(name, &names)))
}

fn own(role: Role) -> impl Iterator<Item = Value> {
    let nothing = json!({ "type": "object", "properties": {}, "additionalProperties": false });
    let run = json!({
        "type": "object",
        "properties": { "run": { "type": "string", "description": "The run's id" } },
        "required": ["run"],
        "additionalProperties": false,
    });
    let reads = Hints { read_only: true, destructive: false, idempotent: true, open_world: false };
    let stops = Hints { read_only: false, destructive: true, ..reads };
    let collects = "Wait for the result of a call that was not run yet, or was still running.";
    let stop = described(STOP, "Stop such a call, and run its cleanup.", &run, stops);
    [
        described(ALARMS, "List the alarms that are not over.", &nothing, reads),
        described(COLLECT, collects, &run, reads),
    ]
    .into_iter()
    .chain((role > Role::Viewer).then_some(stop))
}

/// All four are always sent, since the protocol's defaults assume the worst.
#[derive(Clone, Copy)]
struct Hints {
    read_only: bool,
    destructive: bool,
    idempotent: bool,
    open_world: bool,
}

fn described(name: &str, description: &str, schema: &Value, hints: Hints) -> Value {
    json!({
        "name": name,
        "description": description,
        "inputSchema": schema,
        "annotations": {
            "readOnlyHint": hints.read_only,
            "destructiveHint": hints.destructive,
            "idempotentHint": hints.idempotent,
            "openWorldHint": hints.open_world,
        },
    })
}
