//! What holds for any arguments of a command.

use std::sync::{Arc, LazyLock};

pub use super::application::fuzz::application;
pub use super::mcp::fuzz::mcp;
use super::{arguments, quote};
use crate::config::{self, Config};

static COMMAND: LazyLock<Arc<config::Command>> = LazyLock::new(|| {
    let yaml = r#"commands: [{name: c, description: c,
        run: [program, "{a}{b}", "--n={n}", "{on}", "{word}", --, "{a}"],
        parameters: {a: {required: true}, b: {default: ""}, n: {type: integer, default: 1, minimum: 1, maximum: 9},
            on: {type: boolean, default: false}, word: {default: x, pattern: "[a-z]+"}}}]"#;
    Config::from_yaml(yaml).commands.remove(0)
});

/// Values keep their limits, are never split and never become options. Nothing is shown unseen.
pub fn command(input: &[u8]) {
    let given = arguments::parse(&String::from_utf8_lossy(input));
    let Ok(job) = given.and_then(|given| super::command::program(&COMMAND, given)) else { return };
    let [_, text, number, on, word, _, _] = &job.argv[..] else { panic!("{:?}", job.argv) };
    assert!(!text.starts_with('-'));
    assert!((1..=9).any(|n| *number == format!("--n={n}")), "{number}");
    assert!(on.parse::<bool>().is_ok());
    assert!(!word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase()));
    let shown = quote::command_line(&job.argv);
    assert!(!shown.contains(char::is_control));
    // That way of quoting is bash's own, and is tested against bash.
    assert!(shown.contains("$'") || shlex::split(&shown).as_ref() == Some(&job.argv));
}
