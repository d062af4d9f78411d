//! Taking secrets out of text, whole or as it streams.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::limits::access::{REDACTED_BYTES_MIN, REDACTED_ENCODED_BYTES_MAX};

/// Iris's mark.
const MARK: &str = "[REDACTED-SECRET]";
const RESERVED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Default)]
pub struct Redactor {
    /// Every spelling of every secret, sorted.
    spellings: Arc<[String]>,
    /// A bit for each byte that one of them starts with.
    first_bytes: [u64; 4],
}

fn spellings_of(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let mut spellings = vec![secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()];
    if secret.len() <= REDACTED_ENCODED_BYTES_MAX {
        spellings.extend([
            STANDARD.encode(secret),
            hex::encode(secret),
            hex::encode_upper(secret),
            utf8_percent_encode(secret, RESERVED_IN_URLS).to_string(),
        ]);
        // Inside longer base64 it has one of three forms, less the characters at its edges.
        for (before, shared) in [("", 0), (" ", 2), ("  ", 3)] {
            let encoded = STANDARD_NO_PAD.encode(format!("{before}{secret}"));
            let end = encoded.len() - usize::from(encoded.len() % 4 != 0);
            spellings.push(encoded[shared..end].to_owned());
        }
    }
    spellings
}

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let secrets = secrets.into_iter().map(str::trim);
        let mut spellings: Vec<String> =
            secrets.filter(|it| it.len() >= REDACTED_BYTES_MIN).flat_map(spellings_of).collect();
        spellings.sort();
        spellings.dedup();
        let mut first_bytes = [0; 4];
        for first in spellings.iter().map(|spelling| spelling.as_bytes()[0]) {
            first_bytes[usize::from(first / 64)] |= 1 << (first % 64);
        }
        Self { spellings: spellings.into(), first_bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let bytes = text.as_bytes();
        let mut starts = (0..bytes.len()).filter(|at| self.may_start_with(bytes[*at]));
        if starts.all(|at| self.longest(&bytes[at..]).is_none()) {
            return text.into();
        }
        let mut stream = self.stream();
        stream.held.extend_from_slice(text.as_bytes());
        stream.finish_text().to_owned().into()
    }

    pub fn stream(&self) -> Redacting {
        Redacting { redactor: self.clone(), held: Vec::new(), hidden: 0, out: Vec::new(), count: 0 }
    }

    fn may_start_with(&self, byte: u8) -> bool {
        self.first_bytes[usize::from(byte / 64)] & (1 << (byte % 64)) != 0
    }

    fn candidates(&self, rest: &[u8]) -> impl Iterator<Item = &[u8]> {
        let first = rest[0];
        let from = self.spellings.partition_point(|spelling| spelling.as_bytes()[0] < first);
        self.spellings[from..].iter().map(String::as_bytes).take_while(move |it| it[0] == first)
    }

    /// The length of the longest spelling that `rest` starts with.
    fn longest(&self, rest: &[u8]) -> Option<usize> {
        self.candidates(rest).filter(|it| rest.starts_with(it)).map(<[u8]>::len).max()
    }

    fn may_go_on(&self, rest: &[u8]) -> bool {
        self.candidates(rest).any(|it| it.len() > rest.len() && it.starts_with(rest))
    }
}

/// Holds back only an end that could be the start of a secret. Whole characters stay whole.
pub struct Redacting {
    redactor: Redactor,
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that has had its mark.
    hidden: usize,
    out: Vec<u8>,
    /// Marks written so far.
    pub count: usize,
}

impl Redacting {
    pub fn push<'a>(&'a mut self, piece: &'a [u8]) -> &'a [u8] {
        if self.redactor.is_empty() {
            return piece;
        }
        self.held.extend_from_slice(piece);
        self.release(false)
    }

    /// What was held back. The stream may then be used for another text.
    pub fn finish(&mut self) -> &[u8] {
        self.release(true)
    }

    pub fn push_text<'a>(&'a mut self, piece: &'a str) -> &'a str {
        str::from_utf8(self.push(piece.as_bytes())).expect("whole characters stay whole")
    }

    pub fn finish_text(&mut self) -> &str {
        str::from_utf8(self.finish()).expect("whole characters stay whole")
    }

    fn release(&mut self, is_end: bool) -> &[u8] {
        self.out.clear();
        let mut at = 0;
        loop {
            let rest = self.held[at..].iter();
            let next = at + rest.take_while(|byte| !self.redactor.may_start_with(**byte)).count();
            self.out.extend_from_slice(&self.held[self.hidden.clamp(at, next)..next]);
            at = next;
            if at == self.held.len() || !is_end && self.redactor.may_go_on(&self.held[at..]) {
                break;
            }
            let found = self.redactor.longest(&self.held[at..]);
            match found {
                _ if at < self.hidden => {}
                Some(_) => {
                    self.out.extend_from_slice(MARK.as_bytes());
                    self.count += 1;
                }
                None => self.out.push(self.held[at]),
            }
            self.hidden = self.hidden.max(found.map_or(0, |length| at + length));
            at += 1;
        }
        self.held.drain(..at);
        self.hidden = self.hidden.saturating_sub(at);
        &self.out
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn knows_the_usual_encodings() {
        let redactor = Redactor::new(["p\"ss wörd/123\n", "short"]);
        for spelling in [
            "p\"ss wörd/123",
            r#"p\"ss wörd/123"#,
            "p%22ss%20w%C3%B6rd%2F123",
            "702273732077c3b672642f313233",
            "cCJzcyB3w7ZyZC8xMjM=",
        ] {
            assert_eq!(redactor.redact(&format!("<{spelling}> short")), format!("<{MARK}> short"));
        }
        for user in ["me:", "you:", "them:"] {
            let header = STANDARD.encode(format!("{user}p\"ss wörd/123 and more"));
            assert!(redactor.redact(&header).contains(MARK), "{user}");
        }
    }

    #[test]
    fn secrets_that_overlap_leave_nothing_of_either() {
        let redactor = Redactor::new(["abcdefgh", "efghijklmn", "abcdefgh-2"]);
        assert_eq!(redactor.redact("<abcdefghijklmn> <abcdefgh-2>"), format!("<{MARK}> <{MARK}>"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn chunk_borders_change_nothing(
            secrets in prop::collection::vec("[aö]{8,10}", 1..4),
            pieces in prop::collection::vec("[aö ]{0,12}", 0..12),
        ) {
            let redactor = Redactor::new(secrets.iter().map(String::as_str));
            let (mut stream, mut streamed) = (redactor.stream(), String::new());
            let mut pieces = pieces;
            pieces.insert(pieces.len() / 2, secrets[0].clone());
            for character in pieces.iter().flat_map(|piece| piece.split_inclusive(['ö', ' '])) {
                streamed += stream.push_text(character);
            }
            streamed += stream.finish_text();
            let text = pieces.concat();
            prop_assert_eq!(&streamed, &redactor.redact(&text));
            prop_assert!(secrets.iter().all(|secret| !streamed.contains(secret)));
        }
    }
}
