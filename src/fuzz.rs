//! What must hold for any input of each parser. Only tests and `cargo fuzz` build this; see
//! `fuzz/README.md`.

pub use crate::access::fuzz::redact;
pub use crate::appliance::fuzz::{backup, script};
pub use crate::config::fuzz::config;
pub use crate::instruments::fuzz::{lines, modbus, mqtt, one_wire};
pub use crate::journal::fuzz::journal;
pub use crate::model::fuzz::model_reply;
pub use crate::net::fuzz::{sse, url};
pub use crate::peers::fuzz::bridge;
pub use crate::store::jetstream::fuzz::nats;
pub use crate::tools::fuzz::{application, command, mcp};
pub use crate::web::fuzz::{header, markdown, mcp_request, request};

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::TestRunner;

    use crate::testing::seeded;

    const JUNK: &[&str] = &[
        "", "\"", "\\", "{", "}", "[", "]", ",", ":", "\n", "\r", " ", "-", "null", "1e999", "é",
        "\\ud83d", "\u{feff}", "\0",
    ];

    /// Runs a check on its fuzz seeds, and on damaged copies of them.
    fn run(name: &str, check: fn(&[u8])) {
        let folder = format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"));
        let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let mut seeds: Vec<_> = files.map(|path| fs::read(path).unwrap()).collect();
        seeds.sort();
        seeds.iter().for_each(|seed| check(seed));
        let cases = (select(seeds), vec((any::<Index>(), 0..6_usize, select(JUNK)), 1..4));
        let outcome = TestRunner::new(seeded(300)).run(&cases, |(mut input, edits)| {
            for (at, cut, junk) in edits {
                let at = at.index(input.len() + 1);
                input.splice(at..input.len().min(at + cut), junk.bytes());
            }
            check(&input);
            Ok(())
        });
        outcome.unwrap();
    }

    macro_rules! on_seeds {
        ($($name:ident)*) => {$(
            #[test]
            fn $name() {
                run(stringify!($name), super::$name);
            }
        )*};
    }

    on_seeds!(application backup bridge command config journal markdown mcp model_reply);
    on_seeds!(lines modbus mqtt one_wire);
    on_seeds!(header mcp_request nats redact request script sse url);
}
