//! The one place that answers keys for what bothy does not do. None is ignored silently.

use super::Config;
use super::syntax::field::Field;

/// Keys, separated by spaces, and why they have no effect.
const IGNORED: [(&str, &str); 10] = [
    ("remote_tools remote_agents", "bothy calls no tools or agents over NATS"),
    ("telemetry", "bothy exports no OpenTelemetry"),
    (
        "expose.agent.mcp expose.agent.a2a expose.agent.jobs expose.agent.slack expose.agent.tools",
        "bothy serves only the web channel",
    ),
    ("llm.no_tool_search", "bothy always sends every tool"),
    ("harness.knowledge", "bothy has no knowledge base"),
    ("harness.tools", "`harness.builtins` chooses the built-in tools"),
    ("harness.no_tui harness.no_bell", "bothy has no terminal interface"),
    ("harness.sessions.options.directory", "threads are kept in the state directory"),
    ("harness.memory.options.directory", "memories are kept in the state directory, per account"),
    (
        "harness.memory.options.bucket harness.memory.options.prefix \
         harness.memory.options.no_require_read_before_update",
        "memories are kept where threads are, per account",
    ),
];

pub(super) fn warn(root: &Field, config: &Config) {
    let at = |path: &str| path.split('.').fold(root.clone(), |field, key| field.get(key));
    for (paths, reason) in IGNORED {
        for field in paths.split_whitespace().map(at).filter(Field::is_set) {
            field.warn(format!("is ignored: {reason}"));
        }
    }
    if config.application_path.is_none() {
        for field in ["global_flags", "include", "exclude"].map(at) {
            if field.is_set() {
                field.warn("is ignored: it applies to `application_path`, which is not set");
            }
        }
    }
}
