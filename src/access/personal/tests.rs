use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::testing::seeded;

fn masked(text: &str) -> String {
    Masker::default().finish(text)
}

fn pem(label: &str, head: &str, tail: &str) -> String {
    let body = format!("{}\n", "Ab3+/xYz".repeat(8)).repeat(40);
    format!("-----BEGIN {label}-----\n{head}{body}{tail}\n-----END {label}-----")
}

/// The numbers are those that card schemes, banks and regulators publish as examples.
fn samples() -> Vec<(Kind, String)> {
    let written = |kind, texts: &str| texts.split('|').map(|it| (kind, it.to_owned())).collect();
    let kinds: [Vec<_>; 6] = [
        written(Kind::Email, "al@example.org|Zoë.O'Neil+lab@mail.example.ac.uk|4711@EXAMPLE.COM"),
        written(
            Kind::Phone,
            "+44 20 7946 0958|+442079460958|+1 (415) 555-0132|+1-415-555-0132|+14155550132|\
             +33 1 99 00 12 34|+44 (0)20 7946 0958|+353\u{a0}20\u{a0}912\u{a0}3456",
        ),
        written(Kind::Card, "4111 1111 1111 1111|5555-5555-5555-4444|3782 822463 10005"),
        written(
            Kind::Iban,
            "GB82 WEST 1234 5698 7654 32|DE89370400440532013000|NO93 8601 1117 947",
        ),
        [
            pem("PRIVATE KEY", "", "Ab=="),
            pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", "Ab3x"),
            pem("PGP PRIVATE KEY BLOCK", "\n", "Ab3x\n=Ab3x"),
            pem("OPENSSH PRIVATE KEY", "", "Ab==").replace('\n', "\r\n"),
            pem("EC PRIVATE KEY", "", "Ab==").replace('\n', " "),
        ]
        .map(|key| (Kind::PrivateKey, key))
        .into(),
        [("sk-ant-api03-", 30), ("ghp_", 12), ("bothy_", 16), ("pypi-AgE", 400), ("AKIAX", 5)]
            .map(|(prefix, times)| (Kind::Token, format!("{prefix}{}", "A2B".repeat(times))))
            .into(),
    ];
    kinds.concat()
}

const READINGS: &[&str] = &[
    "+1.23456789E+01,+4.50000000E-03",
    "ST,GS,+0012.345 g +00123456 +12345678 +1798270053",
    "1798270053184 +1798270053184 4111111111111111 1798270053184007",
    "2026-01-05T08:00:00+01:00 Mon, 5 Jan 08:00:00 +0100 2026",
    "+25.3 26.1 27.0 28.4 +120 130 125 128 +21 22 23 24 25",
    "+44 -12 -13 -14 -15 +20 21.5 22.5 23.5 24.5",
    "4111 1111 1111 1112",
    "17 4111 1111 1111 1111",
    "4111 1111 1111 1111 1093",
    "4110 1109 1112 1113\n4111 1111 1111 1111\n",
    "4111 1111 1111 1111\r\n4110 1109 1112 1113",
    "0.4111 1111 1111 1111 lot-4111-1111-1111-1111",
    "GB82 WEST 1234 5698 7654 33 XX82WEST12345698765432",
    "pi@raspberrypi.local getty@tty1.service od@600nm.csv zod@3.22.4 git@example.org 5V@2.5A",
    "AKIAGLLSTVRDEQWYPMNH bothy_reading_seconds_total task-0123456789abcdef0123456789abcdef",
    "-----BEGIN CERTIFICATE----- 550e8400-e29b-41d4-a716-446655440000 192.168.1.20",
];

#[test]
fn what_is_unmistakable_goes_wherever_it_stands() {
    for (kind, sample) in samples() {
        for around in ["#", "Use #.", "a\n#\nb", "17,#,12", "<#>", "请用#谢谢", "\x1b[1m(#)", "'#'"]
        {
            let (text, wanted) =
                (around.replace('#', &sample), around.replace('#', kind.placeholder()));
            assert_eq!(masked(&text), wanted, "{text}");
            let [text, wanted] = [text, wanted].map(|it| serde_json::Value::from(it).to_string());
            assert_eq!(masked(&text), wanted, "{text}");
        }
    }
    assert_eq!(masked("4111 1111 1111 1111 12/27"), "[CARD-REDACTED] 12/27");
    assert_eq!(masked("+44 20 7946 0958 9am"), "[PHONE-REDACTED] 9am");
}

#[test]
fn readings_times_and_names_of_things_stay() {
    for text in READINGS {
        let quoted = serde_json::Value::from(*text).to_string();
        assert_eq!((masked(text), masked(&quoted)), (text.to_string(), quoted));
    }
}

#[test]
fn a_key_that_is_cut_off_takes_nothing_after_it() {
    let cut = format!("{}\nThe pump is off.", &pem("PRIVATE KEY", "", "")[..600]);
    assert_eq!(masked(&cut), "[PRIVATE-KEY-REDACTED]\nThe pump is off.");
}

fn fragments() -> impl Strategy<Value = String> {
    let known = samples().into_iter().map(|(_, text)| text);
    let known: Vec<_> = known.chain(READINGS.iter().map(|it| it.to_string())).collect();
    vec(prop_oneof![select(known), "[ \n\t\"\\\\a1ü🌡@.+\u{1}-]{0,8}"], 0..30)
        .prop_map(|it| it.concat())
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_size_of_the_pieces_changes_nothing(text in fragments(), size in 4..700_usize) {
        let (mut masker, mut out, mut rest) = (Masker::default(), String::new(), &text[..]);
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(size));
            out += &masker.push(piece);
        }
        prop_assert_eq!(out + &masker.finish(""), masked(&text));
    }

    #[test]
    fn json_stays_json(text in fragments()) {
        let json = serde_json::json!({ "text": text, "count": 4111111111111111_u64 }).to_string();
        let read: serde_json::Value = serde_json::from_str(&masked(&json)).unwrap();
        prop_assert_eq!(read["count"].as_u64(), Some(4111111111111111));
    }

    #[test]
    fn a_table_of_counts_stays(rows in vec(vec(1000..7000_u32, 4), 2..60), sign in "[+]?") {
        let row = |row: &Vec<u32>| row.iter().map(|it| format!("{sign}{it}")).collect::<Vec<_>>();
        let table = rows.iter().map(|it| row(it).join(" ")).collect::<Vec<_>>().join("\n");
        prop_assert_eq!(masked(&table), table);
    }
}
