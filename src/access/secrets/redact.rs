//! Taking secrets out of text, whole or as it streams.

use std::borrow::Cow;
use std::io::{self, BufRead};
use std::sync::Arc;

use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::contiguous::NFA;
use aho_corasick::{Input, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::limits::access::{
    REDACTED_BYTES_MIN, REDACTED_ENCODED_BYTES_MAX, REDACTED_ENCODED_BYTES_MIN,
    REDACTED_PIECE_BYTES,
};

/// What stands in a secret's place, as in Iris.
pub const MARK: &str = "[REDACTED-SECRET]";
/// The automaton knows only this much of each spelling. Whole, long ones would cost megabytes.
const HEAD_BYTES: usize = 8;
/// Enough to see a `%20` before a number.
const LOOK_BEHIND_BYTES: usize = 3;
const RESERVED_IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Default)]
pub struct Redactor(Option<Arc<Spellings>>);

/// Every spelling of every secret.
struct Spellings {
    sorted: Vec<String>,
    heads: NFA,
}

fn spellings_of(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let mut spellings = vec![secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()];
    if secret.len() <= REDACTED_ENCODED_BYTES_MAX {
        spellings.push(utf8_percent_encode(secret, RESERVED_IN_URLS).to_string());
        let mut encodings =
            vec![STANDARD.encode(secret), hex::encode(secret), hex::encode_upper(secret)];
        // Inside longer base64 it has one of three forms, less the characters at its edges.
        for (before, shared) in [("", 0), (" ", 2), ("  ", 3)] {
            let encoded = STANDARD_NO_PAD.encode(format!("{before}{secret}"));
            let end = encoded.len() - usize::from(encoded.len() % 4 != 0);
            encodings.push(encoded[shared..end].to_owned());
        }
        spellings.extend(encodings.into_iter().filter(|it| it.len() >= REDACTED_ENCODED_BYTES_MIN));
    }
    spellings
}

/// Such as a PIN, whose digits may also be a part of a reading or a time.
fn is_short_number(spelling: &[u8]) -> bool {
    spelling.len() < REDACTED_BYTES_MIN && spelling.iter().all(u8::is_ascii_digit)
}

fn is_inside_number(before: &[u8], after: &[u8]) -> bool {
    let follows_digit = match before {
        [.., b'%', _, _] => false,
        _ => matches!(before, [.., b'0'..=b'9'] | [.., b'0'..=b'9', b'.']),
    };
    follows_digit || matches!(after, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

impl Spellings {
    fn starting_with(&self, start: &[u8]) -> impl Iterator<Item = &[u8]> {
        let from = self.sorted.partition_point(|spelling| spelling.as_bytes() < start);
        let rest = self.sorted[from..].iter().map(String::as_bytes);
        rest.take_while(move |spelling| spelling.starts_with(start))
    }

    /// Where in `text` one may start, from `at` on.
    fn next_head(&self, text: &[u8], at: usize) -> Option<usize> {
        let found = self.heads.try_find(&Input::new(text).range(at..));
        found.expect("it was built for this search").map(|head| head.start())
    }

    /// The length of the longest one that starts at `at`.
    fn longest(&self, text: &[u8], at: usize) -> Option<usize> {
        let (before, rest) = text.split_at(at);
        let found = self.starting_with(&rest[..1]).filter(|it| {
            rest.strip_prefix(*it)
                .is_some_and(|after| !(is_short_number(it) && is_inside_number(before, after)))
        });
        found.map(<[u8]>::len).max()
    }

    /// Whether what comes after `rest` could change what is found at its start.
    fn is_undecided(&self, rest: &[u8]) -> bool {
        let number = rest.strip_suffix(b".").unwrap_or(rest);
        self.starting_with(rest).any(|spelling| spelling.len() > rest.len())
            || is_short_number(number) && self.starting_with(number).next() == Some(number)
    }
}

impl Redactor {
    /// Short secrets are left out: they would match readings and ordinary words.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        Self::with_given(secrets, [])
    }

    /// For what comes from a tool. The secrets that it was `given` count however short they are.
    pub fn with_given<'a>(
        secrets: impl IntoIterator<Item = &'a str>,
        given: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let long = secrets.into_iter().map(str::trim).filter(|it| it.len() >= REDACTED_BYTES_MIN);
        let given = given.into_iter().map(str::trim).filter(|it| !it.is_empty());
        let mut sorted: Vec<String> = long.chain(given).flat_map(spellings_of).collect();
        if sorted.is_empty() {
            return Self(None);
        }
        sorted.sort();
        sorted.dedup();
        let heads = sorted.iter().map(|it| &it.as_bytes()[..it.len().min(HEAD_BYTES)]);
        let mut builder = NFA::builder();
        builder.match_kind(MatchKind::LeftmostFirst).prefilter(false).dense_depth(1);
        let heads = builder.build(heads).expect("the heads are few and short");
        Self(Some(Arc::new(Spellings { sorted, heads })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut whole = Whole::new(self, text);
        while whole.advance() {}
        whole.redacted
    }

    /// As [`Redactor::redact`], for a text so long that other tasks must run meanwhile.
    pub async fn redact_long<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut whole = Whole::new(self, text);
        while whole.advance() {
            tokio::task::yield_now().await;
        }
        whole.redacted
    }

    pub fn stream(&self) -> Redacting {
        let (held, out) = (Vec::new(), Vec::new());
        Redacting { redactor: self.clone(), held, released: 0, hidden: 0, out, count: 0 }
    }
}

/// Redacts a text a piece at a time, and copies it only once a secret is found.
struct Whole<'a> {
    stream: Redacting,
    text: &'a str,
    rest: &'a str,
    redacted: Cow<'a, str>,
}

impl<'a> Whole<'a> {
    fn new(redactor: &Redactor, text: &'a str) -> Self {
        Self { stream: redactor.stream(), text, rest: text, redacted: "".into() }
    }

    /// Says whether there is more.
    fn advance(&mut self) -> bool {
        let Some(spellings) = self.stream.redactor.0.clone() else {
            self.redacted = self.text.into();
            return false;
        };
        let piece;
        (piece, self.rest) =
            self.rest.split_at(self.rest.floor_char_boundary(REDACTED_PIECE_BYTES));
        self.stream.held.extend_from_slice(piece.as_bytes());
        self.stream.release(&spellings, self.rest.is_empty());
        let out = str::from_utf8(&self.stream.out).expect("whole characters stay whole");
        match self.stream.count {
            0 => self.redacted = self.text[..self.redacted.len() + out.len()].into(),
            _ => self.redacted.to_mut().push_str(out),
        }
        !self.rest.is_empty()
    }
}

/// Holds back only an end that could be the start of a secret. Whole characters stay whole.
pub struct Redacting {
    redactor: Redactor,
    held: Vec<u8>,
    /// How much of `held` has been passed on, and is kept only to look back at.
    released: usize,
    /// How much of `held` belongs to a secret that has had its mark.
    hidden: usize,
    out: Vec<u8>,
    /// Marks written so far.
    pub count: usize,
}

impl Redacting {
    pub fn push<'a>(&'a mut self, piece: &'a [u8]) -> &'a [u8] {
        let Some(spellings) = self.redactor.0.clone() else { return piece };
        self.held.extend_from_slice(piece);
        self.release(&spellings, false);
        &self.out
    }

    /// What was held back. The stream may then be used for another text.
    pub fn finish(&mut self) -> &[u8] {
        if let Some(spellings) = self.redactor.0.clone() {
            self.release(&spellings, true);
        }
        &self.out
    }

    /// Whether the text holds a secret. Blocks.
    pub fn finds_in(&mut self, mut text: impl BufRead) -> io::Result<bool> {
        while let piece @ [_, ..] = text.fill_buf()? {
            let length = piece.len();
            self.push(piece);
            text.consume(length);
        }
        self.finish();
        Ok(self.count > 0)
    }

    pub fn push_text<'a>(&'a mut self, piece: &'a str) -> &'a str {
        str::from_utf8(self.push(piece.as_bytes())).expect("whole characters stay whole")
    }

    pub fn finish_text(&mut self) -> &str {
        str::from_utf8(self.finish()).expect("whole characters stay whole")
    }

    fn release(&mut self, spellings: &Spellings, is_end: bool) {
        self.out.clear();
        // A head that the end cuts short is not found, so from here each place is looked at.
        let edge = self.held.len().saturating_sub(if is_end { 0 } else { HEAD_BYTES - 1 });
        let mut at = self.released;
        loop {
            let next = spellings.next_head(&self.held, at).unwrap_or(edge).min(edge).max(at);
            self.out.extend_from_slice(&self.held[self.hidden.clamp(at, next)..next]);
            at = next;
            if at == self.held.len() || !is_end && spellings.is_undecided(&self.held[at..]) {
                break;
            }
            let found = spellings.longest(&self.held, at);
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
        self.released = if is_end { 0 } else { at.min(LOOK_BEHIND_BYTES) };
        self.held.drain(..at - self.released);
        self.hidden = self.hidden.saturating_sub(at - self.released);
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

    #[test]
    fn a_pin_goes_from_the_tool_that_was_given_it_but_not_from_inside_a_number() {
        let (given, other) =
            (Redactor::with_given([], ["739155", "ab1"]), Redactor::new(["739155"]));
        for shown in ["#", "PIN=#.", "1,#,2", "pin#x", "pin%20#", "\\n#"] {
            for spelling in ["739155", "ab1", "NzM5MTU1"] {
                let text = shown.replace('#', spelling);
                assert_eq!(given.redact(&text), shown.replace('#', MARK));
                assert_eq!(other.redact(&text), text);
            }
        }
        let readings = "21.739155 739155.5 1798739155 7391550";
        assert_eq!(given.redact(readings), readings);
    }

    #[test]
    fn a_long_text_lets_other_tasks_run_and_is_copied_only_if_it_holds_a_secret() {
        let redactor = Redactor::new(["12345678"]);
        let clean = "1234567,".repeat(REDACTED_PIECE_BYTES);
        assert!(matches!(redactor.redact(&clean), Cow::Borrowed(text) if text == clean));
        let text = format!("{clean}{}12345678{clean}", " ".repeat(REDACTED_PIECE_BYTES - 4));
        let (mut redacting, mut yields) = (std::pin::pin!(redactor.redact_long(&text)), 0);
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let redacted = loop {
            match redacting.as_mut().poll(&mut context) {
                std::task::Poll::Ready(redacted) => break redacted,
                std::task::Poll::Pending => yields += 1,
            }
        };
        assert!(redacted == text.replace("12345678", MARK));
        assert_eq!(yields, text.len() / REDACTED_PIECE_BYTES);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn chunk_borders_change_nothing_for_short_secrets(
            given in prop::collection::vec("[12]{1,4}|[1a.]{1,3}", 1..3),
            pieces in prop::collection::vec("[12a.% ]{0,9}", 0..12),
        ) {
            let redactor = Redactor::with_given([], given.iter().map(String::as_str));
            let (mut stream, mut streamed) = (redactor.stream(), String::new());
            for piece in &pieces {
                streamed += stream.push_text(piece);
            }
            streamed += stream.finish_text();
            let text = pieces.concat();
            prop_assert_eq!(&streamed, &redactor.redact(&text));
        }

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
