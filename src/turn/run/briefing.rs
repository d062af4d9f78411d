//! What the model is told before the conversation.

use std::sync::Arc;

use jiff::Timestamp;

use super::context::RunContext;
use super::personal::Screen;
use crate::access::Role;
use crate::model::Model;
use crate::record::{Seq, ToolDefinition, sha256_hex};
use crate::turn::halt::Halt;

/// The digits of each hash in a reply's `prefix`.
const HASH_DIGITS: usize = 8;

/// It is fixed for a run, and the same from run to run within a day. That keeps the server's
/// cache and the reasoning's signatures valid.
pub struct Briefing {
    pub system: Arc<str>,
    pub tools: Arc<[Arc<ToolDefinition>]>,
    pub screen: Screen,
    model_hash: String,
    hash: String,
}

impl Briefing {
    pub async fn new(run: &mut RunContext, model: &Model) -> Result<Self, Halt> {
        let screen = Screen::of(run).await?;
        let (toolbox, read_only) = (&run.setup.toolbox, run.caller.role == Role::Viewer);
        let has_lab_files = toolbox.has_lab_files().await;
        let mut tools = toolbox.definitions_in(&run.writer.key, has_lab_files).await;
        if read_only {
            tools = tools.iter().filter(|tool| toolbox.is_read_only(&tool.name)).cloned().collect();
        }
        let guidance =
            screen.mask(toolbox.guidance(&run.memories(), read_only, has_lab_files).await);
        // What changes most often comes last.
        let paragraphs =
            [&run.setup.config.system_prompt, guidance.trim_start(), &situation(run, &screen)];
        let system = paragraphs.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>();
        let system = system.join("\n\n");
        let tools_json = serde_json::to_string(&*tools).expect("definitions are JSON");
        let hash = |pieces: &[&str]| sha256_hex(pieces)[..HASH_DIGITS].to_owned();
        Ok(Self {
            model_hash: hash(&[model.provider().name(), model.authority(), model.name()]),
            hash: hash(&[&system, &tools_json]),
            system: system.into(),
            tools,
            screen,
        })
    }

    /// Names all that comes before a reply's conversation, starting with the model.
    pub fn prefix(&self, summarised_through: Seq) -> String {
        format!("{}{}.{summarised_through}", self.model_hash, self.hash)
    }
}

/// The start of a `prefix` that names the model alone.
pub fn model_of(prefix: &str) -> &str {
    prefix.get(..HASH_DIGITS).unwrap_or(prefix)
}

/// Who is asking, and when. The time of day is left out, as it would change with every call.
fn situation(run: &RunContext, screen: &Screen) -> String {
    let end_user = run.writer.state.prompt.as_ref().and_then(|prompt| prompt.end_user.as_ref());
    let name = end_user.and_then(|person| person.name.as_ref()).unwrap_or(&run.caller.name);
    // A name may be an email address.
    let name = screen.mask(name.clone());
    let role = match run.caller.role {
        Role::Owner => "an owner of this box",
        Role::Member => "a member of this box",
        Role::Viewer => {
            "a viewer of this box. You are given only read-only tools for a viewer: a member or \
             an owner must ask for anything that changes something"
        }
    };
    let zone = &run.setup.config.timezone;
    let today = Timestamp::now().to_zoned_datetime(zone.clone());
    format!(
        "The user is {name:?}, {role}. Today is {:?}, {}, in the time zone {} (UTC offset {}).",
        today.weekday(),
        today.date(),
        zone.iana_name().unwrap_or("of this box"),
        today.offset(),
    )
}
