//! Replacing personal data with placeholders, in a text that comes in pieces.
//!
//! A text may be JSON, as a call's arguments and most results are. No escape or quote is ever a
//! part of what is replaced, so it stays valid.

mod numbers;
#[cfg(test)]
mod tests;
mod words;

use crate::limits::access::{PERSONAL_LOOK_AHEAD_BYTES, PERSONAL_LOOK_BEHIND_BYTES};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Email,
    Phone,
    Card,
    Iban,
    PrivateKey,
    Token,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Email, Self::Phone, Self::Card, Self::Iban, Self::PrivateKey, Self::Token];

    /// The first is the placeholder that Fisk AI uses.
    pub fn placeholder(self) -> &'static str {
        match self {
            Self::Email => "[EMAIL-REDACTED]",
            Self::Phone => "[PHONE-REDACTED]",
            Self::Card => "[CARD-REDACTED]",
            Self::Iban => "[IBAN-REDACTED]",
            Self::PrivateKey => "[PRIVATE-KEY-REDACTED]",
            Self::Token => "[TOKEN-REDACTED]",
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Email => "an e-mail address",
            Self::Phone => "a phone number",
            Self::Card => "a card number",
            Self::Iban => "an IBAN",
            Self::PrivateKey => "a private key",
            Self::Token => "an access token",
        }
    }
}

/// Where the pieces are cut changes nothing: each step sees the same stretch around it.
#[derive(Default)]
pub struct Masker {
    held: String,
    /// How much of `held` has been passed on, and is kept only to look back at.
    released: usize,
    /// A key or a token that may go on beyond what one step sees.
    open: Option<Kind>,
    /// The first thing that was replaced.
    pub found: Option<Kind>,
}

impl Masker {
    pub fn push(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        self.release(PERSONAL_LOOK_AHEAD_BYTES)
    }

    /// The last piece, with all that was held back.
    pub fn finish(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        self.release(1)
    }

    fn release(&mut self, needed_bytes: usize) -> String {
        let (held, mut at) = (&self.held, self.released);
        let mut out = String::with_capacity(held.len() - at);
        let behind =
            |at: usize| held.ceil_char_boundary(at.saturating_sub(PERSONAL_LOOK_BEHIND_BYTES));
        while held.len() - at >= needed_bytes {
            let rest = &held[at..held.floor_char_boundary(at + PERSONAL_LOOK_AHEAD_BYTES)];
            if let Some(kind) = self.open.take() {
                let (bytes, goes_on) = words::continuation(kind, rest);
                (at, self.open) = (at + bytes, goes_on.then_some(kind));
            } else if let Some((kind, bytes)) = find(&held[behind(at)..at], rest) {
                out.push_str(kind.placeholder());
                self.found.get_or_insert(kind);
                self.open = matches!(kind, Kind::PrivateKey | Kind::Token).then_some(kind);
                at += bytes;
            } else {
                let bytes = plain_bytes(rest);
                out.push_str(&rest[..bytes]);
                at += bytes;
            }
        }
        let forgotten = behind(at);
        self.held.drain(..forgotten);
        self.released = at - forgotten;
        out
    }
}

/// What starts exactly where `rest` does, and its length.
fn find(before: &str, rest: &str) -> Option<(Kind, usize)> {
    let as_kind = |kind, bytes: Option<usize>| Some((kind, bytes?));
    match rest.chars().next()? {
        '+' => as_kind(Kind::Phone, numbers::phone(before, rest)),
        '-' => as_kind(Kind::PrivateKey, words::key_heading(rest)),
        first if is_word_character(first) => as_kind(Kind::Email, words::email(rest))
            .or_else(|| as_kind(Kind::Card, numbers::card(before, rest)))
            .or_else(|| as_kind(Kind::Iban, numbers::iban(rest)))
            .or_else(|| as_kind(Kind::Token, words::token(rest))),
        _ => None,
    }
}

/// Only of the scripts that put spaces between words: Latin, Greek and Cyrillic.
fn is_word_character(c: char) -> bool {
    c < '\u{530}' && c.is_alphanumeric()
}

/// The length of the start of `text` whose characters all fit.
fn run_of(text: &str, fits: impl Fn(char) -> bool) -> usize {
    text.len() - text.trim_start_matches(fits).len()
}

/// One word, one JSON escape, one colour code or one other character.
fn plain_bytes(rest: &str) -> usize {
    let escape = match rest.as_bytes() {
        [b'\\', b'u', digits @ ..]
            if digits.iter().take(4).filter(|it| it.is_ascii_hexdigit()).count() == 4 =>
        {
            6
        }
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
        [b'[', ..] => {
            let end = 1 + run_of(&rest[1..], |c| c.is_ascii_digit() || c == ';');
            if end > 1 && rest[end..].starts_with('m') { end + 1 } else { 1 }
        }
        _ => run_of(rest, is_word_character),
    };
    escape.max(rest.ceil_char_boundary(1))
}
