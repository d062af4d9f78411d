//! From a server's list of tools to those that the box offers.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::connection::Connection;
use super::message::Fault;
use crate::config::{Filter, McpClient, McpConfirm, McpTransport};
use crate::limits::KIB;
use crate::limits::config::TOOL_NAME_BYTES_MAX;
use crate::limits::mcp::{DEFINITIONS_BYTES_MAX, PAGES_MAX, TOOLS_MAX};
use crate::record::sha256_hex;
use crate::tools::kind::Kind;
use crate::tools::tool::{ADDITIVE, CONFIRM, DESTRUCTIVE, IDEMPOTENT, READ_ONLY, Tool};

/// Gives what calls the tool that its server knows by this name.
pub type KindOf = dyn Fn(&str) -> Box<dyn Kind> + Send + Sync;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    #[serde(borrow)]
    tools: Vec<&'a RawValue>,
    next_cursor: Option<String>,
}

#[derive(Default)]
pub struct Listing {
    pub tools: Vec<Tool>,
    /// What the owner should know, each completing a sentence that begins with the server's name.
    pub remarks: Vec<String>,
    bytes: usize,
    matched: Vec<String>,
}

pub async fn list(
    connection: &Connection,
    config: &McpClient,
    kind_of: &KindOf,
) -> Result<Listing, Fault> {
    let (mut listing, mut params) = (Listing::default(), json!({}));
    for _ in 0..PAGES_MAX {
        let answer = connection.request(connection.next_id(), "tools/list", params, None).await?;
        let page: Page = answer.result()?;
        for entry in page.tools {
            if !listing.add(entry.get(), config, kind_of) {
                return Ok(listing);
            }
        }
        match page.next_cursor.filter(|cursor| !cursor.is_empty()) {
            Some(cursor) => params = json!({"cursor": cursor}),
            None => return Ok(listing.with_idle_patterns(config)),
        }
    }
    Err(Fault::Refused(format!("its list of tools has more than {PAGES_MAX} pages")))
}

impl Listing {
    /// Returns whether there is room for more.
    pub fn add(&mut self, json: &str, config: &McpClient, kind_of: &KindOf) -> bool {
        let entry: Value = serde_json::from_str(json).unwrap_or_default();
        let Some(name) = entry["name"].as_str().filter(|name| !name.is_empty()) else {
            return true;
        };
        for pattern in config.include.tools.iter().chain(&config.exclude.tools) {
            if pattern.is_match(name) && !self.matched.iter().any(|it| it == pattern.as_str()) {
                self.matched.push(pattern.as_str().to_owned());
            }
        }
        let needs_tasks = entry["execution"]["taskSupport"] == "required";
        if needs_tasks || !Filter::admits(&config.include, &config.exclude, name, &[]) {
            return true;
        }
        self.bytes += json.len();
        if self.tools.len() == TOOLS_MAX || self.bytes > DEFINITIONS_BYTES_MAX {
            self.remarks.push(format!(
                "has more than {TOOLS_MAX} tools or {} KiB of definitions, so the rest are left \
                 out; choose with `include`",
                DEFINITIONS_BYTES_MAX / KIB
            ));
            return false;
        }
        self.tools.push(tool(name, &entry, config, kind_of));
        true
    }

    /// A misspelt `exclude` leaves a tool on offer, so it does not pass in silence.
    fn with_idle_patterns(mut self, config: &McpClient) -> Self {
        for pattern in config.include.tools.iter().chain(&config.exclude.tools) {
            if !self.matched.iter().any(|it| it == pattern.as_str()) {
                self.remarks.push(format!(
                    "has no tool that matches `{pattern}`; patterns see names without the alias"
                ));
            }
        }
        self
    }
}

fn tool(name: &str, entry: &Value, config: &McpClient, kind_of: &KindOf) -> Tool {
    let local = local_name(&config.alias, name);
    let words = entry["description"].as_str().or(entry["title"].as_str());
    let place = match &config.transport {
        McpTransport::Stdio { command, args, .. } => json!([command, args]),
        McpTransport::Http { url, .. } => json!(url.expose()),
    };
    Tool {
        path: local.clone(),
        name: local,
        description: words.unwrap_or_default().to_owned(),
        schema: match &entry["inputSchema"] {
            schema @ Value::Object(_) => schema.clone(),
            _ => json!({"type": "object"}),
        },
        tags: tags(&entry["annotations"], config.confirm),
        effect: json!([place, name, words]).to_string(),
        origin: format!("the MCP server `{}`", config.name),
        kind: kind_of(name),
    }
}

fn tags(hints: &Value, confirm: McpConfirm) -> Vec<String> {
    let destructive = hints["destructiveHint"].as_bool();
    // Hints that contradict each other are read the careful way.
    let read_only = hints["readOnlyHint"] == true && destructive != Some(true);
    let gated = match confirm {
        McpConfirm::UnlessReadOnly => !read_only,
        McpConfirm::Always => true,
        McpConfirm::Never => false,
    };
    let tags = [
        (CONFIRM, gated),
        (READ_ONLY, read_only),
        (DESTRUCTIVE, destructive == Some(true)),
        (ADDITIVE, destructive == Some(false) && !read_only),
        (IDEMPOTENT, hints["idempotentHint"] == true),
    ];
    tags.into_iter().filter(|(_, holds)| *holds).map(|(tag, _)| tag.to_owned()).collect()
}

/// Legal for every provider. A name that is cut ends in a hash, so that it stays unique.
fn local_name(alias: &str, name: &str) -> String {
    let legal = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let whole = format!("{alias}_{legal}");
    if whole.len() <= TOOL_NAME_BYTES_MAX {
        return whole;
    }
    format!("{}_{:.8}", &whole[..TOOL_NAME_BYTES_MAX - 9], sha256_hex(&[alias, name]))
}
