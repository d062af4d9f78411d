//! `bothy check`: what a configuration amounts to, without starting anything.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use crate::config::Config;
use crate::folder::LabFolder;
use crate::instruments;
use crate::store::Store;
use crate::store::jetstream::Address;
use crate::tools::Toolbox;

/// The tools go to stdout, and all else to stderr.
pub async fn run(config: &Config, state_dir: &Path, store: Arc<dyn Store>) -> Result<(), String> {
    config.nats.as_ref().map(Address::of).transpose().map_err(|cause| cause.to_string())?;
    let added = instruments::tools::all(&Arc::default(), &config.instruments)?;
    let folder = LabFolder::new(store.clone(), state_dir);
    let tools = Toolbox::load(config, added, state_dir, store, folder).await?;
    crate::lab::worker::check_file(config, &tools)?;
    crate::lab::check_heartbeat(config, state_dir)?;
    crate::lab::tools::offer_for_listing(config, state_dir, &tools);
    let mut warnings = [config.warnings.clone(), tools.warnings()].concat();
    let notes: Vec<_> = tools.notes().into_iter().filter(|note| !warnings.contains(note)).collect();
    warnings.extend(notes);
    crate::tools::mcp::end_sessions().await;
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    // A reader that has seen enough, such as `head`, is no fault of the configuration.
    let _ = std::io::stdout().write_all(table(&tools).as_bytes());
    let source = match &config.path {
        Some(path) => format!("{} is valid", path.display()),
        None => "There is no agent.yaml here, so the defaults apply".into(),
    };
    let model = match &config.llm.model {
        Some(model) => format!("model {model} ({})", config.llm.provider.name()),
        None => "no model".into(),
    };
    eprintln!("{source}: {} tools, {model}.", tools.definitions().len());
    Ok(())
}

/// A line for each tool: its name, who can run it, and what it is for.
fn table(tools: &Toolbox) -> String {
    let definitions = tools.definitions();
    let width = definitions.iter().map(|tool| tool.name.len()).max().unwrap_or_default();
    let lines = definitions.iter().map(|tool| {
        let access = match (tools.gate(&tool.name), tools.is_read_only(&tool.name)) {
            (Some(_), _) => "gated",
            (None, true) => "read-only",
            (None, false) => "ungated",
        };
        let summary = tool.description.lines().next().unwrap_or_default();
        let summary = summary.split(". ").next().unwrap_or_default().replace(char::is_control, " ");
        format!("{:width$}  {access:9}  {}\n", tool.name, summary.trim_end_matches('.'))
    });
    lines.collect()
}
