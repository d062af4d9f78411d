//! What holds for any description that an application prints.

use std::sync::LazyLock;

use super::{Kind, Node, Walk, globals};
use crate::config::{Config, is_tool_name};
use crate::tools::arguments;

static CONFIG: LazyLock<Config> = LazyLock::new(|| Config::from_yaml(""));

/// A call's arguments on the first line, then the description. Values are in flags or after `--`.
pub fn application(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some((call, description)) = text.split_once('\n') else { return };
    let Ok(root) = serde_json::from_str::<Node>(description) else { return };
    let (program, warnings) = (&"program".to_owned(), &mut Vec::new());
    let mut walk =
        Walk { config: &CONFIG, program, origin: String::new(), warnings, tools: Vec::new() };
    walk.visit(&root, &[], &globals(&CONFIG, &root).unwrap());
    for tool in walk.tools {
        assert!(is_tool_name(&tool.name) && tool.schema["properties"].is_object());
        let Kind::Application(leaf) = &tool.kind else { panic!() };
        if let Ok(job) = arguments::parse(call).and_then(|given| leaf.job(&tool.schema, given)) {
            let mut flags =
                job.argv.strip_prefix(&*leaf.start).unwrap().iter().take_while(|it| *it != "--");
            assert!(flags.all(|word| word.starts_with("--")));
        }
    }
}
