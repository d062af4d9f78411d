//! What the property tests share.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Rich in what needs escaping.
pub fn any_text() -> impl Strategy<Value = String> {
    let awkward: Vec<_> = "\"\\/\n\r\t\u{8}\u{c}\0 u{}[],:é€🌡\u{2028}\u{feff}".chars().collect();
    vec(prop_oneof![3 => prop::sample::select(awkward), 1 => any::<char>()], 0..24)
        .prop_map(String::from_iter)
}

pub fn any_json() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any_text().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 24, 4, |inner| {
        let members = vec((any_text(), inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![vec(inner, 0..4).prop_map(Value::from), members]
    })
}

/// The inside of a JSON string. The bits of `style` pick the characters that are written as `\u`.
pub fn spelled(text: &str, style: u64) -> String {
    let spell = |(index, character): (usize, char)| match style >> (index % 64) & 1 {
        1 => character.encode_utf16(&mut [0; 2]).iter().map(|it| format!("\\u{it:04X}")).collect(),
        _ => {
            let quoted = Value::from(character.to_string()).to_string().replace('/', "\\/");
            quoted[1..quoted.len() - 1].to_owned()
        }
    };
    text.chars().enumerate().map(spell).collect()
}
