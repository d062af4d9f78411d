//! What holds for any description that an application prints.

use std::sync::LazyLock;

use super::{Node, Walk, globals};
use crate::config::{Config, is_tool_name};
use crate::tools::arguments;
use crate::tools::kind::{Offered, Plan};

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
        let (definition, entry) = tool.register(&[]);
        let offered = Offered { definition: &definition, hash: &entry.hash };
        let plan = arguments::parse(call).and_then(|given| entry.kind.plan(offered, given));
        if let Ok(Plan::Run(action)) = plan {
            let after_path = action.argv().into_iter().skip(1 + entry.path.split(' ').count());
            assert!(after_path.take_while(|it| it != "--").all(|word| word.starts_with("--")));
        }
    }
}
